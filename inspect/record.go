package inspect

import (
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/support/clock"
)

const (
	maxTransitions = 50
	maxEdges       = 200
	maxEdgeEvents  = 4
)

// A record is what is known of one machine's past, live or durable: its latest
// changes, and the arrows of its diagram.
type record struct {
	recent []change
	edges  []recordedEdge // in the order first seen
}

// A change is one step of a machine.
type change struct {
	from, to             *state // from is nil for the step that created a durable machine
	event, payload, note string
	at                   clock.Time
	timed                bool // at is known
}

type recordedEdge struct {
	edge
	from, to *state
}

func (r *record) add(c change) {
	r.recent = append(r.recent, c)
	if len(r.recent) > maxTransitions {
		r.recent = r.recent[1:]
	}
	if c.from == nil {
		return
	}

	i := slices.IndexFunc(r.edges, func(e recordedEdge) bool { return e.From == c.from.name && e.To == c.to.name })
	if i < 0 {
		if len(r.edges) == maxEdges {
			r.edges = r.edges[1:]
		}
		i = len(r.edges)
		r.edges = append(r.edges, recordedEdge{edge{From: c.from.name, To: c.to.name}, c.from, c.to})
	}
	e := &r.edges[i]
	e.Count++
	if c.event != "" && len(e.Events) < maxEdgeEvents && !slices.Contains(e.Events, c.event) {
		e.Events = append(e.Events, c.event)
	}
}

// describe returns the record, and the nesting of its states and of some others.
func (r *record) describe(others ...*state) (h history) {
	now := clock.Now()
	for _, c := range r.recent {
		t := transition{To: c.to.name, Event: c.event, Payload: c.payload, Note: c.note, Created: c.from == nil}
		if c.from != nil {
			t.From = c.from.name
		}
		if c.timed {
			t.Ago = new(inSeconds(now - c.at))
		}
		h.Transitions = append(h.Transitions, t)
	}
	states := slices.Clone(others)
	for _, e := range r.edges {
		h.Edges = append(h.Edges, e.edge)
		states = append(states, e.from, e.to)
	}

	listed := map[string]bool{}
	for _, s := range states {
		for level := 1; level < len(s.path); level++ {
			name := strings.Join(s.path[:level+1], "/")
			if !listed[name] {
				listed[name] = true
				h.Nesting = append(h.Nesting, nesting{State: name, Name: s.path[level], Parent: strings.Join(s.path[:level], "/")})
			}
		}
	}
	return h
}
