// Package diagram draws machines as Mermaid, dot or SVG.
package diagram

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/heddle-go/heddle/internal/analysis/chart"
	"github.com/heddle-go/heddle/internal/analysis/interp"
)

// A picture is what there is to draw of one machine, in any format.
type picture struct {
	id, title string
	nodes     []*node
	arrows    []*arrow
}

// A node is a state, with a line for each thing that goes on in it.
type node struct {
	id, name string
	lines    []string
}

// An arrow comes from the start if from is nil, and goes to the end if to is.
type arrow struct {
	from, to *node
	labels   []string
}

const maxLabels = 6 // lines on an arrow

// pictures lays out machines with identifiers that are distinct across them all.
// Machines that look the same, as those from one factory may, have one picture.
func pictures(machines []*chart.Machine) (ps []*picture) {
	ids, seen := identifiers{}, map[string]bool{}
	for _, m := range machines {
		look := bytes.NewBufferString(m.Name + " " + string(m.StateType))
		if draw(m, identifiers{}).mermaid(look, ""); seen[look.String()] {
			continue
		}
		seen[look.String()] = true
		p := draw(m, ids)
		p.id, ps = ids.next("machine"+strconv.Itoa(len(ps)+1)), append(ps, p)
	}
	return ps
}

func draw(m *chart.Machine, ids identifiers) *picture {
	p := &picture{title: m.Name}
	nodes := map[*chart.State]*node{}
	add := func(name string) *node {
		n := &node{id: ids.next(name), name: name}
		p.nodes = append(p.nodes, n)
		return n
	}
	for _, s := range m.States {
		if !s.Spare {
			nodes[s] = add(s.Name)
			for _, a := range s.Actions {
				nodes[s].lines = append(nodes[s].lines, describe(a))
			}
		}
	}
	var unknown *node
	arrows, postponed := map[[2]*node]*arrow{}, map[*node][]string{}
	for _, r := range m.Reactions {
		from, to, label := nodes[r.From], nodes[r.To], cause(m, r)
		switch {
		case r.Kind == interp.Postpone || r.Kind == interp.PostponeInto && !r.Changes:
			postponed[from] = appendNew(postponed[from], label)
			continue
		case r.Kind == interp.Unhandled, r.Moves() && !r.Changes && r.From != nil, r.From == nil && (r.Kind == interp.Stop || r.Kind == interp.Fail):
			continue
		case r.Kind == interp.Opaque || r.Moves() && to == nil:
			if unknown == nil {
				unknown = add("(cannot follow)")
			}
			to = unknown
		case r.Kind == interp.Reenter:
			to, label = from, label+" (reenters)"
		case r.Kind == interp.Fail:
			label += " (fails)"
		}
		if r.Kind == interp.PostponeInto {
			label += " (postponed)"
		}
		a := arrows[[2]*node{from, to}]
		if a == nil {
			a = &arrow{from: from, to: to}
			arrows[[2]*node{from, to}], p.arrows = a, append(p.arrows, a)
		}
		if label != "" {
			a.labels = appendNew(a.labels, label)
		}
	}
	for n, events := range postponed {
		for row := range slices.Chunk(events, 4) {
			n.lines = append(n.lines, "postpones "+strings.Join(row, ", "))
		}
	}
	for _, a := range p.arrows {
		var rows []string
		for row := range slices.Chunk(a.labels, max(1, (len(a.labels)+maxLabels-1)/maxLabels)) {
			rows = append(rows, strings.Join(row, ", "))
		}
		a.labels = rows
	}
	return p
}

func appendNew(list []string, s string) []string {
	if slices.Contains(list, s) {
		return list
	}
	return append(list, s)
}

// cause says what a reaction is to.
func cause(m *chart.Machine, r chart.Reaction) string {
	switch {
	case r.From == nil:
		return ""
	case r.Event == nil:
		return "on entry"
	case r.Event.Other && len(m.Events) > 1:
		return "any other"
	}
	return r.Event.Name
}

func describe(a chart.Action) string {
	event := cmp.Or(a.Event, "an event")
	after := strings.TrimSuffix(strings.Replace(a.After, "h0m0s", "h", 1), "m0s")
	if len(after) < len(a.After) && !strings.HasSuffix(after, "h") {
		after += "m"
	}
	switch a.Method {
	case "StateTimeout":
		return event + " after " + after
	case "EventTimeout":
		return event + " after " + after + " of quiet"
	case "NamedTimeout":
		return event + " after " + after + " (" + a.Name + ")"
	case "Every":
		return event + " every " + after + " (" + a.Name + ")"
	case "StateTask":
		return "runs " + cmp.Or(a.Name, "a task")
	case "NamedTask":
		return "starts task " + a.Name
	}
	return "injects " + event
}

// identifiers hands out names that need no quoting in any format.
type identifiers map[string]bool

var (
	plain    = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)
	reserved = regexp.MustCompile(`(?i)^(state(diagram)?|note|end|as|class(def)?|style|default|direction|scale|hide|click|href|left|right|acctitle|accdescr|root.*|.*_(start|end)|node|edge|graph|digraph|subgraph|strict|tb|bt|rl|lr)$`)
)

// next returns name itself where it can, so that the diagram's source is readable.
func (ids identifiers) next(name string) string {
	if !plain.MatchString(name) || reserved.MatchString(name) || strings.HasSuffix(strings.ToLower(name), "direction") {
		name = "s" + strconv.Itoa(len(ids))
	}
	id := name
	for n := 2; ids[id]; n++ {
		id = name + "_" + strconv.Itoa(n)
	}
	ids[id] = true
	return id
}

// visible spells out the characters of s that cannot be drawn.
func visible(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
