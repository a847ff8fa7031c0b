package machinetest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/heddle-go/heddle/internal/container/intern"
	"github.com/heddle-go/heddle/internal/value/deep"
	"github.com/heddle-go/heddle/machine"
)

// A starvation finds a postponed event that no path goes on to handle:
//
//  1. Each distinct event that a configuration has postponed is a debt.
//  2. A move that handles the event pays the debt. One that takes it out of sight,
//     by a stop, a crash or leaving Within, excuses it, provided that the machine
//     handles that event somewhere.
//  3. Any other move is an edge, over which payment flows backwards. Whatever a
//     bound kept the search from opening is taken to pay.
//  4. The first debt left unpaid is the failure.
//
// An event that can be sent again and again, and is never handled, makes every
// search end at a bound, so step 3 would always excuse it. A twin of a
// configuration differs from it only in how often, and in what order, it holds the
// same events. If every configuration left unopened has an open twin, the search
// had nothing left to find but longer queues, and the twins stand in for them.
//
// A machine that is shutting down has one debt instead, which only its stopping pays.
type starvation struct {
	opened  []bool // by configuration: all of its moves have been seen
	debts   []debt // sorted by configuration
	edges   []edge
	current int // the first debt of the configuration being committed
}

// A debt is an event that a node has postponed in one configuration.
type debt struct {
	config uint32
	nodeEvent
	paid, excused bool
}

// A nodeEvent is an event at one node.
type nodeEvent struct{ node, event uint32 }

// unfinishedShutdown stands in place of an event in the debt of a shutdown.
const unfinishedShutdown = ^uint32(0)

type edge struct{ from, to uint32 }

// nowhere is where a move leads that leaves Within.
const nowhere = ^uint32(0)

// size returns about how many bytes v holds.
func (v *starvation) size() int { return 16*len(v.debts) + 8*len(v.edges) }

// open is step 1.
func (v *starvation) open(s *space, id uint32, c *config) {
	v.current = len(v.debts)
	skipped := int(id) - len(v.opened)
	v.opened = append(v.opened, make([]bool, skipped)...)
	v.opened = append(v.opened, true)
	for node, local := range c.locals {
		for _, event := range s.lists[s.locals[local].owed] {
			v.debts = append(v.debts, debt{config: id, nodeEvent: nodeEvent{uint32(node), event}})
		}
	}
}

// abandon undoes open, for a configuration whose moves were not all seen.
func (v *starvation) abandon() {
	v.debts = v.debts[:v.current]
	v.opened = v.opened[:len(v.opened)-1]
}

func (v *starvation) isOpen(id uint32) bool { return int(id) < len(v.opened) && v.opened[id] }

// addEdge is step 2, for a move from the configuration opened last.
func (v *starvation) addEdge(s *space, by *successor, to uint32) {
	anyUnpaid := false
	for i := v.current; i < len(v.debts); i++ {
		d := &v.debts[i]
		if int(d.node) == by.node {
			d.settle(s, by)
		}
		d.excused = d.excused || to == nowhere
		anyUnpaid = anyUnpaid || !d.paid
	}
	if anyUnpaid && to != nowhere && to != by.parent {
		v.edges = append(v.edges, edge{by.parent, to})
	}
}

// settle pays or excuses d, if a move of its own node does so.
func (d *debt) settle(s *space, by *successor) {
	after := s.locals[by.step.local]
	_, handled := slices.BinarySearch(s.lists[by.step.handled], d.event)
	_, stillOwed := slices.BinarySearch(s.lists[after.owed], d.event)
	switch {
	case by.kind == Shutdown || by.kind == Kill:
		// These are always possible, so they would excuse everything.
	case d.event == unfinishedShutdown:
		d.paid = d.paid || after.stopped
	case handled:
		d.paid = true
	case after.closed || by.kind == Crash:
		d.excused = true
	case !stillOwed:
		d.paid = true // a callback has modified the event, so it cannot be followed
	}
}

// debtsOf returns those of a configuration.
func (v *starvation) debtsOf(config uint32) []debt {
	first, _ := slices.BinarySearchFunc(v.debts, config, func(d debt, id uint32) int { return cmp.Compare(d.config, id) })
	last := first
	for last < len(v.debts) && v.debts[last].config == config {
		last++
	}
	return v.debts[first:last]
}

// firstUnpaid is steps 3 and 4. handled has the events that are handled somewhere.
// twins is nil unless every unopened configuration has one.
func (v *starvation) firstUnpaid(handled map[nodeEvent]bool, twins map[uint32]uint32) *debt {
	var newlyPaid []*debt
	pay := func(d *debt) {
		d.paid = true
		newlyPaid = append(newlyPaid, d)
	}
	// Without twins, the event may be handled in what the search did not reach.
	mayBeHandled := func(d *debt) bool { return twins == nil || handled[d.nodeEvent] || d.event == unfinishedShutdown }

	for i := range v.debts {
		d := &v.debts[i]
		if d.paid || d.excused && mayBeHandled(d) {
			pay(d)
		}
	}
	for i, e := range v.edges {
		if v.isOpen(e.to) {
			continue
		}
		debts := v.debtsOf(e.from)
		for j := range debts {
			if !debts[j].paid && mayBeHandled(&debts[j]) {
				pay(&debts[j])
			}
		}
		if twins != nil {
			v.edges[i].to = twins[e.to]
		}
	}

	slices.SortFunc(v.edges, func(a, b edge) int { return cmp.Compare(a.to, b.to) })
	for len(newlyPaid) > 0 {
		d := newlyPaid[len(newlyPaid)-1]
		newlyPaid = newlyPaid[:len(newlyPaid)-1]
		i, _ := slices.BinarySearchFunc(v.edges, d.config, func(e edge, id uint32) int { return cmp.Compare(e.to, id) })
		for ; i < len(v.edges) && v.edges[i].to == d.config; i++ {
			debts := v.debtsOf(v.edges[i].from)
			j := slices.IndexFunc(debts, func(earlier debt) bool { return earlier.nodeEvent == d.nodeEvent })
			if j >= 0 && !debts[j].paid {
				pay(&debts[j])
			}
		}
	}

	i := slices.IndexFunc(v.debts, func(d debt) bool { return !d.paid })
	if i < 0 {
		return nil
	}
	return &v.debts[i]
}

// twins returns the latest open twin of each unopened configuration. It returns
// nil if one has none, or if a machine can tell twins apart.
func (x *search[S, D, E]) twins() map[uint32]uint32 {
	twins := make(map[uint32]uint32)
	if x.report.Cut == "" {
		return twins
	}
	if slices.ContainsFunc(x.node, (*node[S, D, E]).countsPostponed) {
		return nil
	}

	// Twins are in one class: their locals are equal but for the queues.
	withoutQueue := x.localsWithoutQueues()
	var classes intern.Table
	classOf := func(id uint32) uint32 {
		x.unpack(&x.c, x.seen.Key(id))
		for i, local := range x.c.locals {
			x.c.locals[i] = withoutQueue[local]
		}
		x.packed, _ = x.c.pack(x.packed[:0])
		class, _ := classes.Add(x.packed)
		return class
	}

	latestOpen := make(map[uint32]uint32) // by class
	for id := range uint32(x.seen.Len()) {
		if x.starvation.isOpen(id) {
			latestOpen[classOf(id)] = id
		}
	}
	for id := range uint32(x.seen.Len()) {
		if x.starvation.isOpen(id) {
			continue
		}
		twin, ok := latestOpen[classOf(id)]
		if !ok {
			return nil
		}
		twins[id] = twin
	}
	return twins
}

// localsWithoutQueues numbers the locals again, ignoring the order and the
// repeats of their postponed events.
func (x *search[S, D, E]) localsWithoutQueues() []uint32 {
	var keys intern.Table
	numbers := make([]uint32, len(x.locals))
	for id, l := range x.locals {
		state, f := x.open(uint32(id))
		f.Postponed = nil
		x.key = appendNumbers(x.key[:0], x.states.Add(state), l.owed, l.menu)
		x.key, _ = deep.Append(&x.codec, x.key, f) // it has been encoded once already
		if l.stopped {
			x.key = append(x.key, 0)
		}
		numbers[id], _ = keys.Add(x.key)
	}
	return numbers
}

func (x *search[S, D, E]) findStarved() {
	if len(x.starvation.debts) == 0 {
		return
	}
	d := x.starvation.firstUnpaid(x.coverage.handled, x.twins())
	if d == nil {
		return
	}
	x.unpack(&x.c, x.seen.Key(d.config))
	state, _ := x.open(x.c.locals[d.node])
	where := "state " + x.node[d.node].formatState(state)
	if x.nodes > 1 {
		where += fmt.Sprintf(" of node %d", d.node)
	}
	var err error
	if d.event == unfinishedShutdown {
		err = fmt.Errorf("%w: no path from here stops the machine, in %s", machine.ErrShutdownTimeout, where)
	} else {
		err = fmt.Errorf("%w: %s, on any path from here, in %s", ErrNeverHandled, deep.Format(x.event(d.event)), where)
	}
	x.fail(err, x.routeTo(d.config))
}
