package machinetest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/heddle-go/heddle/internal/container/intern"
	"github.com/heddle-go/heddle/internal/value/deep"
)

// How a postponed event that no path handles is found:
//
//  1. Each distinct event that a configuration holds is a debt.
//  2. A move that handles the event pays it. One that takes it out of sight, by a
//     stop, a crash or leaving Within, excuses it if it is handled anywhere at all.
//  3. Any other move is an edge, over which payment flows backwards. Whatever a
//     bound kept the search from opening is taken to pay.
//  4. The first debt left unpaid is the failure.
//
// An event that can be sent again and again, and is never handled, makes every
// search end at a bound. So if each configuration left unopened has an open twin,
// which differs only in how often and in what order it holds the same events, the
// twin stands in for it: the search had nothing left to find but longer queues.
type starvation struct {
	opened  []bool // by configuration
	debts   []debt // by configuration
	edges   []edge
	current int // the first debt of the configuration being committed
}

type debt struct {
	config uint32
	holding
	paid, excused bool
}

type edge struct{ from, to uint32 }

// nowhere is where a move leads that leaves Within.
const nowhere = ^uint32(0)

func (v *starvation) size() int { return 16*len(v.debts) + 8*len(v.edges) }

// open is step 1.
func (v *starvation) open(s *space, id uint32, c *config) {
	v.current = len(v.debts)
	v.opened = append(append(v.opened, make([]bool, int(id)-len(v.opened))...), true)
	for node, local := range c.locals {
		for _, event := range s.lists[s.locals[local].held] {
			v.debts = append(v.debts, debt{config: id, holding: holding{uint32(node), event}})
		}
	}
}

// abandon forgets the debts of a configuration whose moves were not all seen.
func (v *starvation) abandon() {
	v.debts, v.opened = v.debts[:v.current], v.opened[:len(v.opened)-1]
}

func (v *starvation) isOpen(id uint32) bool { return int(id) < len(v.opened) && v.opened[id] }

// edge is step 2, for a move from the configuration that is open.
func (v *starvation) edge(s *space, by *successor, to uint32) {
	after, unpaid := s.locals[by.step.local], false
	for i := v.current; i < len(v.debts); i++ {
		d := &v.debts[i]
		if int(d.node) == by.node {
			_, handled := slices.BinarySearch(s.lists[by.step.handled], d.event)
			_, held := slices.BinarySearch(s.lists[after.held], d.event)
			lost := after.stopped || by.crash
			d.paid = d.paid || handled || !held && !lost // then a callback has changed it
			d.excused = d.excused || lost
		}
		d.excused = d.excused || to == nowhere
		unpaid = unpaid || !d.paid
	}
	if unpaid && to != nowhere && to != by.parent {
		v.edges = append(v.edges, edge{by.parent, to})
	}
}

// of returns the debts of a configuration.
func (v *starvation) of(config uint32) []debt {
	first, _ := slices.BinarySearchFunc(v.debts, config, func(d debt, id uint32) int { return cmp.Compare(d.config, id) })
	last := first
	for last < len(v.debts) && v.debts[last].config == config {
		last++
	}
	return v.debts[first:last]
}

// unpaid is steps 3 and 4. twins is nil unless all that is unopened has one.
func (v *starvation) unpaid(handled map[holding]bool, twins map[uint32]uint32) *debt {
	var paid []*debt
	pay := func(d *debt) { d.paid, paid = true, append(paid, d) }
	for i := range v.debts {
		if d := &v.debts[i]; d.paid || d.excused && (twins == nil || handled[d.holding]) {
			pay(d)
		}
	}
	for i, e := range v.edges {
		if v.isOpen(e.to) {
			continue
		}
		debts := v.of(e.from)
		for j := range debts {
			if d := &debts[j]; !d.paid && (twins == nil || handled[d.holding]) {
				pay(d)
			}
		}
		if twins != nil {
			v.edges[i].to = twins[e.to]
		}
	}
	slices.SortFunc(v.edges, func(a, b edge) int { return cmp.Compare(a.to, b.to) })
	for len(paid) > 0 {
		d := paid[len(paid)-1]
		paid = paid[:len(paid)-1]
		i, _ := slices.BinarySearchFunc(v.edges, d.config, func(e edge, id uint32) int { return cmp.Compare(e.to, id) })
		for ; i < len(v.edges) && v.edges[i].to == d.config; i++ {
			debts := v.of(v.edges[i].from)
			if j := slices.IndexFunc(debts, func(b debt) bool { return b.holding == d.holding }); j >= 0 && !debts[j].paid {
				pay(&debts[j])
			}
		}
	}
	if i := slices.IndexFunc(v.debts, func(d debt) bool { return !d.paid }); i >= 0 {
		return &v.debts[i]
	}
	return nil
}

// twins returns the latest open twin of each unopened configuration, or nil if
// one has none, or if a machine can tell twins apart.
func (x *search[S, D, E]) twins() map[uint32]uint32 {
	twins := make(map[uint32]uint32)
	if x.report.Cut == "" {
		return twins
	}
	if slices.ContainsFunc(x.node, func(n *node[S, D, E]) bool { return n.Engine.Counted() || n.Engine.Limited() }) {
		return nil
	}
	var cores, classes intern.Table
	coreOf := make([]uint32, len(x.locals)) // a local less its queue
	for id, l := range x.locals {
		state, f := x.open(uint32(id))
		f.Postponed = nil
		x.key = appendNumbers(x.key[:0], x.states.Add(state), l.held, l.menu)
		x.key, _ = deep.Append(&x.codec, x.key, f) // it has been encoded once already
		if l.stopped {
			x.key = append(x.key, 0)
		}
		coreOf[id], _ = cores.Add(x.key)
	}
	classOf := func(id uint32) uint32 {
		x.unpack(&x.c, x.seen.Key(id))
		for i, local := range x.c.locals {
			x.c.locals[i] = coreOf[local]
		}
		x.packed, _ = x.c.pack(x.packed[:0])
		class, _ := classes.Add(x.packed)
		return class
	}
	latest := make(map[uint32]uint32) // by class
	for id := range uint32(x.seen.Len()) {
		if x.starved.isOpen(id) {
			latest[classOf(id)] = id
		}
	}
	for id := range uint32(x.seen.Len()) {
		if !x.starved.isOpen(id) {
			twin, ok := latest[classOf(id)]
			if !ok {
				return nil
			}
			twins[id] = twin
		}
	}
	return twins
}

func (x *search[S, D, E]) findStarved() {
	if len(x.starved.debts) == 0 {
		return
	}
	d := x.starved.unpaid(x.cover.handled, x.twins())
	if d == nil {
		return
	}
	x.unpack(&x.c, x.seen.Key(d.config))
	state, _ := x.open(x.c.locals[d.node])
	where := "state " + deep.Format(state)
	if x.nodes > 1 {
		where += fmt.Sprintf(" of node %d", d.node)
	}
	x.fail(fmt.Errorf("%w: %s, on any path from here, in %s", ErrNeverHandled, deep.Format(x.event(d.event)), where), x.routeTo(d.config))
}
