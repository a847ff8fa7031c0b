package machinetest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/value/deep"
)

// A route is a path, as the keys of the configurations along it.
type route struct {
	hops []hop
	end  []byte // nil if the last move failed
}

type hop struct {
	from    []byte
	ordinal uint32 // of the move
}

// routeTo returns the path that first led to a configuration.
func (x *search[S, D, E]) routeTo(id uint32) route {
	if id == 0 {
		return route{end: x.rootKey}
	}
	return route{x.routeThrough(x.trail[id]).hops, x.seen.Key(id)}
}

// routeThrough returns the path that ends with a move that failed.
func (x *search[S, D, E]) routeThrough(last arrival) (r route) {
	for a := last; ; a = x.trail[a.parent] {
		if r.hops = append(r.hops, hop{x.seen.Key(a.parent), a.ordinal}); a.parent == 0 {
			slices.Reverse(r.hops)
			return r
		}
	}
}

// export returns m, which is possible in c, as the user sees it.
func (x *search[S, D, E]) export(c *config, m move) Move {
	in := x.inputList.List[m.input]
	out := Move{Kind: m.kind, Node: m.node, From: x.sender(c, m), Name: in.name, several: x.nodes > 1}
	if m.kind != Crash {
		out.Event = x.event(in.event)
	}
	if m.kind == Expire {
		out.timer = in.timer.String()
	}
	for i := m.at - 1; i >= 0 && x.link(c.flight[i]) == x.link(c.flight[m.at]); i-- {
		out.place++
	}
	return out
}

// explain follows the route of the failure, taking each step again for its transcript.
func (x *search[S, D, E]) explain() *Failure {
	f := &Failure{Err: x.err}
	if x.rootKey == nil {
		return f
	}
	var story strings.Builder
	var c config
	for i, h := range x.route.hops {
		x.unpack(&c, h.from)
		m := x.moves(nil, &c)[h.ordinal]
		f.Moves = append(f.Moves, x.export(&c, m))
		fmt.Fprintf(&story, "%3d. %v\n", i+1, f.Moves[i])
		if m.runs() && !errors.Is(x.err, ErrNondeterministic) {
			if i == len(x.route.hops)-1 && errors.Is(x.err, ErrEndless) {
				x.node[m.node].headStart = restless - 2*fewLines // no more would be told
			}
			x.narrate(&story, &c, m)
		}
	}
	if x.route.end == nil {
		story.WriteString("before the last move:\n")
	} else {
		story.WriteString("at the end:\n")
		x.unpack(&c, x.route.end)
	}
	for i, local := range c.locals {
		if story.WriteString("     "); x.nodes > 1 {
			fmt.Fprintf(&story, "node %d: ", i)
		}
		story.WriteString(formatLocal(x.open(local)) + "\n")
	}
	f.story = story.String()
	return f
}

func (x *search[S, D, E]) narrate(story *strings.Builder, c *config, m move) {
	n := x.node[m.node]
	n.log = &transcript{limit: fewLines}
	_ = x.attempt(n, c.locals[m.node], m.input) // the transcript has it
	for _, l := range n.log.lines {
		story.WriteString("       " + l.text + "\n")
	}
	n.log = nil
}

func formatLocal[S comparable, D, E any](state S, f *frozen[D, E]) string {
	text := deep.Format(state) + " " + deep.Format(*f.Data)
	if len(f.Postponed) > 0 {
		text += ", postponed " + deep.Format(f.Postponed)
	}
	if len(f.Mailbox) > 0 {
		text += ", mailbox " + deep.Format(f.Mailbox)
	}
	if len(f.Timeouts) > 0 {
		var events []E
		for _, t := range f.Timeouts {
			events = append(events, t.Event)
		}
		text += ", timeouts " + deep.Format(events)
	}
	for _, t := range f.Tasks {
		text += ", " + taskName(t.Name)
	}
	return text
}

func (w *world[S, D, E]) formatSends(ids []uint32) string {
	sends := make([]string, len(ids))
	for i, id := range ids {
		m := w.messages[id]
		sends[i] = fmt.Sprintf("%s to node %d", deep.Format(w.eventOf(m)), m.to)
	}
	return "[" + strings.Join(sends, ", ") + "]"
}
