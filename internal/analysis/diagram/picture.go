// Package diagram draws machines as Mermaid, dot or SVG.
//
// A machine is first made into a picture, which says what there is to draw in
// any format. Mermaid and dot leave the layout to whoever renders them. SVG has
// it done by package layout.
package diagram

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/chart"
	"github.com/heddle-go/heddle/internal/analysis/interp"
)

const (
	maxLabelLines   = 6 // on an arrow
	postponedPerRow = 4
)

// A picture is what there is to draw of one machine.
type picture struct {
	root   *node // has the machine's name, and its outermost states for children
	arrows []*arrow
}

// A node is a state, with a line for each thing that goes on in it, or one of
// the dots that arrows start and end at.
type node struct {
	kind     nodeKind
	id, name string
	lines    []string
	parent   *node
	children []*node // the states among them
	start    *node   // the dot in a node that has children
	end      *node   // the dot in a root, if any arrow ends there
}

type nodeKind int

const (
	stateNode nodeKind = iota
	startDot
	endDot
)

type arrow struct {
	from, to *node
	labels   []string
}

// isComposite reports whether n is drawn around other nodes.
func (n *node) isComposite() bool { return n.start != nil }

// contains reports whether other is drawn inside n.
func (n *node) contains(other *node) bool {
	for p := other.parent; p != nil; p = p.parent {
		if p == n {
			return true
		}
	}
	return false
}

// scope returns the innermost node that contains both ends of a.
func (a *arrow) scope() *node {
	n := a.from.parent
	for !n.contains(a.to) {
		n = n.parent
	}
	return n
}

// pictures draws machines with identifiers that are distinct across them all.
// Machines that look the same, as those from one factory may, have one picture.
func pictures(machines []*chart.Machine) []*picture {
	var all []*picture
	ids := identifiers{}
	seen := map[string]bool{}
	for _, m := range machines {
		look := bytes.NewBufferString(m.Name + " " + string(m.StateType))
		alone := draw(m, identifiers{})
		alone.writeMermaid(look, alone.root, "")
		if seen[look.String()] {
			continue
		}
		seen[look.String()] = true
		p := draw(m, ids)
		p.root.id = ids.next("machine" + strconv.Itoa(len(all)+1))
		all = append(all, p)
	}
	return all
}

// A drawing is a picture in the making.
type drawing struct {
	picture
	machine   *chart.Machine
	ids       identifiers
	nodes     map[*chart.State]*node
	byEnds    map[[2]*node]*arrow
	postponed map[*node][]string
	unknown   *node // where the arrows go that could not be followed
}

func draw(m *chart.Machine, ids identifiers) *picture {
	d := &drawing{
		machine:   m,
		ids:       ids,
		nodes:     map[*chart.State]*node{},
		byEnds:    map[[2]*node]*arrow{},
		postponed: map[*node][]string{},
	}
	d.root = &node{name: m.Name}
	d.root.start = &node{kind: startDot, parent: d.root}
	for _, s := range m.States {
		// Where a machine's states are declared, "(cannot follow)" stands for the computed ones.
		if s.Parent == nil && !s.Spare && (!s.Other || !m.ComputedStates) {
			d.addState(d.root, s)
		}
	}
	for _, r := range m.Reactions {
		d.addReaction(r)
	}
	for n, events := range d.postponed {
		for row := range slices.Chunk(events, postponedPerRow) {
			n.lines = append(n.lines, "postpones "+strings.Join(row, ", "))
		}
	}
	for _, a := range d.arrows {
		a.labels = intoRows(a.labels)
	}
	return &d.picture
}

func (d *drawing) addNode(parent *node, name string) *node {
	n := &node{id: d.ids.next(name), name: name, parent: parent}
	parent.children = append(parent.children, n)
	return n
}

func (d *drawing) addState(parent *node, s *chart.State) *node {
	n := d.addNode(parent, s.Name)
	d.nodes[s] = n
	for _, a := range s.Actions {
		n.lines = appendNew(n.lines, describeAction(a))
	}
	for _, child := range s.Children {
		inner := d.addState(n, child)
		if n.start == nil {
			n.start = &node{kind: startDot, parent: n}
			d.addArrow(n.start, inner, "")
		}
	}
	return n
}

func (d *drawing) addReaction(r chart.Reaction) {
	from, to := d.nodes[r.From], d.nodes[r.To]
	label := d.describeCause(r)
	if r.From == nil {
		from = d.root.start
	}
	switch {
	case from == nil, r.Kind == interp.Unhandled:
		return
	case r.Kind.Postpones() && !r.Changes:
		d.postponed[from] = appendNew(d.postponed[from], label)
		return
	case r.Kind.Moves() && !r.Changes, r.Kind.Stops() && r.From == nil:
		return
	case r.Kind == interp.Stop && r.Event != nil && r.Event.Shutdown:
		return // which every machine does in every state, unless it says otherwise
	case r.Kind == interp.Opaque, r.Kind.Moves() && to == nil:
		if d.unknown == nil {
			d.unknown = d.addNode(d.root, "(cannot follow)")
		}
		to = d.unknown
	case r.Kind == interp.Reenter:
		to = from
	case !r.Kind.Moves():
		d.root.end = cmp.Or(d.root.end, &node{kind: endDot, parent: d.root})
		to = d.root.end
	case r.Event == nil && from.contains(to): // a parent chooses its child
		from = from.start
	case from.contains(to): // neither Mermaid nor dot can draw an arrow from a box into itself
		from = cmp.Or(d.nodes[r.Leaf], from)
	}
	d.addArrow(from, to, label+remarks[r.Kind])
}

// remarks has what follows the event on an arrow.
var remarks = map[interp.StepKind]string{
	interp.Reenter:      " (reenters)",
	interp.Fail:         " (fails)",
	interp.StopIfIdle:   " (if idle)",
	interp.PostponeInto: " (postponed)",
}

func (d *drawing) addArrow(from, to *node, label string) {
	a := d.byEnds[[2]*node{from, to}]
	if a == nil {
		a = &arrow{from: from, to: to}
		d.byEnds[[2]*node{from, to}] = a
		d.arrows = append(d.arrows, a)
	}
	if label != "" {
		a.labels = appendNew(a.labels, label)
	}
}

func appendNew(list []string, s string) []string {
	if slices.Contains(list, s) {
		return list
	}
	return append(list, s)
}

// intoRows joins labels, if need be, so that they take at most maxLabelLines.
func intoRows(labels []string) []string {
	perRow := max(1, (len(labels)+maxLabelLines-1)/maxLabelLines)
	var rows []string
	for row := range slices.Chunk(labels, perRow) {
		rows = append(rows, strings.Join(row, ", "))
	}
	return rows
}

// describeCause says what a reaction is to.
func (d *drawing) describeCause(r chart.Reaction) string {
	switch {
	case r.From == nil:
		return ""
	case r.Event == nil:
		return "on entry"
	case r.Event.Other && len(d.machine.Events) > 1:
		return "any other"
	}
	return r.Event.Name
}

func describeAction(a chart.Action) string {
	event := cmp.Or(a.Event, "an event")
	after := shortDuration(a.After)
	switch a.Method {
	case "StateTimeout":
		return event + " after " + after
	case "EventTimeout":
		return event + " after " + after + " of quiet"
	case "NamedTimeout":
		return event + " after " + after + " (" + a.Name + ")"
	case "Every":
		return event + " every " + after + " (" + a.Name + ")"
	case "StateTask", "Run":
		return "runs " + cmp.Or(a.What, "a task")
	case "NamedTask", "RunNamed":
		return "starts task " + a.Name
	case "Own":
		return "owns " + cmp.Or(a.What, "a resource")
	case "OwnNamed":
		return "takes resource " + a.Name
	}
	return "injects " + event
}

// shortDuration turns 1h0m0s into 1h, and 10m0s into 10m.
func shortDuration(d string) string {
	if rest, ok := strings.CutSuffix(d, "h0m0s"); ok {
		return rest + "h"
	}
	if rest, ok := strings.CutSuffix(d, "m0s"); ok {
		return rest + "m"
	}
	return d
}
