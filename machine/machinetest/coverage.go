package machinetest

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/heddle-go/heddle/internal/container/intern"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/value/deep"
)

const (
	maxPairs = 10_000
	maxChain = 10_000 // injected events in one step that are looked at
)

// coverage watches the first run of each step, for which events are handled where.
type coverage[S comparable, D, E any] struct {
	w *world[S, D, E]

	names   intern.Values[string]
	nameOf  map[uint32]uint32 // by event
	pairs   map[[2]uint32]*Pair
	handled map[holding]bool // events that a node has ever not postponed

	// The step being watched.
	watching bool
	first    bool // the next event is the input's
	known    bool // event is that of the callback in progress
	event    uint32
	pair     *Pair
	replayed []uint32 // and then handled
}

// A holding is an event, in a node.
type holding struct{ node, event uint32 }

func (c *coverage[S, D, E]) begin(in input) {
	if c.pairs == nil {
		c.nameOf, c.pairs, c.handled = make(map[uint32]uint32), make(map[[2]uint32]*Pair), make(map[holding]bool)
	}
	c.watching, c.first, c.event, c.replayed = true, in.kind != Crash, in.event, c.replayed[:0]
}

// end returns the list of postponed events that the step handled.
func (c *coverage[S, D, E]) end() uint32 {
	c.watching = false
	slices.Sort(c.replayed)
	return c.w.numberList(slices.Compact(c.replayed))
}

// before comes ahead of OnEvent, which may change the event or not return.
func (c *coverage[S, D, E]) before(n *node[S, D, E], it *engine.Item[E]) {
	c.known, c.pair = false, nil
	if !c.watching || it.Serial == 0 && n.callbacks > maxChain {
		return
	}
	if !c.first {
		var err error
		if c.event, err = c.w.numberEvent(it.Event); err != nil {
			return // which is no failure, unless the machine comes to rest with it
		}
	}
	c.first, c.known = false, true
	name, ok := c.nameOf[c.event]
	if room := len(c.pairs) < maxPairs; c.w.beyond || !ok && !room {
		return
	} else if !ok {
		name = c.names.Add(eventName(it.Event))
		c.nameOf[c.event] = name
	}
	key := [2]uint32{c.w.states.Add(n.Engine.State()), name}
	if c.pair = c.pairs[key]; c.pair == nil && len(c.pairs) < maxPairs {
		c.pair = &Pair{State: deep.Format(n.Engine.State()), Event: c.names.List[name]}
		c.pairs[key] = c.pair
	}
}

func (c *coverage[S, D, E]) after(node int, replayed, postponed bool) {
	if p := c.pair; p != nil {
		p.Handled, p.Postponed = p.Handled || !postponed, p.Postponed || postponed
	}
	if c.known && !postponed {
		if c.handled[holding{uint32(node), c.event}] = true; replayed {
			c.replayed = append(c.replayed, c.event)
		}
	}
}

func eventName[E any](ev E) string {
	v := reflect.Indirect(reflect.ValueOf(ev))
	if reflect.TypeFor[E]().Kind() == reflect.Interface && v.Kind() == reflect.Struct && v.Type().Name() != "" {
		return deep.TypeName(v.Type())
	}
	return deep.Format(ev)
}

func (c *coverage[S, D, E]) list() []Pair {
	var pairs []Pair
	for _, p := range c.pairs {
		pairs = append(pairs, *p)
	}
	slices.SortFunc(pairs, func(a, b Pair) int { return cmp.Or(cmp.Compare(a.State, b.State), cmp.Compare(a.Event, b.Event)) })
	var merged []Pair // states may print alike
	for _, p := range pairs {
		if last := len(merged) - 1; last >= 0 && merged[last].State == p.State && merged[last].Event == p.Event {
			p.Handled, p.Postponed = p.Handled || merged[last].Handled, p.Postponed || merged[last].Postponed
			merged = merged[:last]
		}
		merged = append(merged, p)
	}
	return merged
}
