package machinetest

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/heddle-go/heddle/internal/container/intern"
	"github.com/heddle-go/heddle/internal/value/deep"
)

const (
	maxPairs = 10_000
	maxChain = 10_000 // of the injected events in one step, only so many are looked at
)

// A coverage notes which events are handled in which states, for Report.Pairs and
// for the search for starvation. It watches only the first run of each step.
type coverage[S comparable, D, E any] struct {
	stepper *stepper[S, D, E]

	names   intern.Values[string]
	nameOf  map[uint32]uint32 // by event
	pairs   map[stateAndName]*Pair
	handled map[nodeEvent]bool // the events that a node has ever not postponed

	// The step being watched.
	watching  bool
	fromInput bool     // the next event is the input's own, whose number is in event
	replayed  []uint32 // the postponed events that it has handled

	// The event in hand.
	numbered bool // event is its number
	event    uint32
	pair     *Pair // nil if it does not count
}

type stateAndName struct{ state, name uint32 }

func newCoverage[S comparable, D, E any](s *stepper[S, D, E]) coverage[S, D, E] {
	return coverage[S, D, E]{
		stepper: s,
		nameOf:  make(map[uint32]uint32),
		pairs:   make(map[stateAndName]*Pair),
		handled: make(map[nodeEvent]bool),
	}
}

// begin starts watching a step.
func (c *coverage[S, D, E]) begin(in input) {
	c.watching = true
	c.fromInput, c.event = in.reachesOnEvent(), in.event
	c.replayed = c.replayed[:0]
}

// end returns the list of postponed events that the step handled.
func (c *coverage[S, D, E]) end() uint32 {
	c.watching = false
	slices.Sort(c.replayed)
	return c.stepper.numberList(slices.Compact(c.replayed))
}

// before is called ahead of OnEvent, which may modify the event or not return.
func (c *coverage[S, D, E]) before(n *node[S, D, E], ev E, replayed bool) {
	c.numbered, c.pair = false, nil
	if !c.watching || !replayed && n.callbacks > maxChain {
		return
	}
	if !c.fromInput {
		var err error
		c.event, err = c.stepper.numberEvent(ev)
		if err != nil {
			return // that is no failure, unless the machine comes to rest with the event
		}
	}
	c.fromInput, c.numbered = false, true
	if !c.stepper.pastBound {
		c.pair = c.pairFor(n, ev)
	}
}

// pairFor returns the Pair of n's state and the event in hand, or nil if there
// is no room for another.
func (c *coverage[S, D, E]) pairFor(n *node[S, D, E], ev E) *Pair {
	hasRoom := len(c.pairs) < maxPairs
	name, ok := c.nameOf[c.event]
	if !ok {
		if !hasRoom {
			return nil
		}
		name = c.names.Add(eventName(ev))
		c.nameOf[c.event] = name
	}
	key := stateAndName{c.stepper.states.Add(n.state()), name}
	pair := c.pairs[key]
	if pair == nil && hasRoom {
		pair = &Pair{State: n.formatState(n.state()), Event: c.names.List[name]}
		c.pairs[key] = pair
	}
	return pair
}

// after is called when OnEvent has returned.
func (c *coverage[S, D, E]) after(node int, replayed, postponed bool) {
	if c.pair != nil {
		c.pair.Handled = c.pair.Handled || !postponed
		c.pair.Postponed = c.pair.Postponed || postponed
	}
	if !c.numbered || postponed {
		return
	}
	c.handled[nodeEvent{uint32(node), c.event}] = true
	if replayed {
		c.replayed = append(c.replayed, c.event)
	}
}

func eventName[E any](ev E) string {
	v := reflect.Indirect(reflect.ValueOf(ev))
	if reflect.TypeFor[E]().Kind() == reflect.Interface && v.Kind() == reflect.Struct && v.Type().Name() != "" {
		return deep.TypeName(v.Type())
	}
	return deep.Format(ev)
}

// list returns the pairs in order. States that print alike are merged.
func (c *coverage[S, D, E]) list() []Pair {
	var pairs []Pair
	for _, p := range c.pairs {
		pairs = append(pairs, *p)
	}
	compare := func(a, b Pair) int { return cmp.Or(cmp.Compare(a.State, b.State), cmp.Compare(a.Event, b.Event)) }
	slices.SortFunc(pairs, compare)

	var merged []Pair
	for _, p := range pairs {
		if len(merged) == 0 || compare(merged[len(merged)-1], p) != 0 {
			merged = append(merged, p)
			continue
		}
		last := &merged[len(merged)-1]
		last.Handled = last.Handled || p.Handled
		last.Postponed = last.Postponed || p.Postponed
	}
	return merged
}
