package chart

// A state's timeout and tasks end with the state, so their events cannot reach
// another one. An event is confined to the states that deliver it if all of
// this holds:
//
//   - Every value of it that the program makes goes to a StateTimeout, a
//     StateTask or a Run, and nobody outside can make one. Package ir shows that.
//   - The machines of this package were seen to make each of those calls, and
//     this one was followed to the end of every callback.
//   - No callback that is given the event postpones it, stores it or passes it on.
//
// Which states deliver an event depends on which calls can happen, and that
// depends in turn on which states deliver their events. So the answer starts
// from nothing and grows until it stops changing.

import (
	"slices"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// A confinement says in which states a machine can be given each event.
type confinement struct {
	sites    map[*Event][]ir.Site // of the events that are confined, as far as is known
	timeouts map[delivery]bool    // the event may be that of the state's timeout
	tasks    map[delivery]bool    // one of the state's tasks may emit it
}

// A delivery is an event that comes with a state. A nil state is any.
type delivery struct {
	state *State
	event *Event
}

// possibleCalls returns those of x's calls that the code does not show to be
// impossible. all has the explorers of the package, and whole says that nothing imports it.
func (x *explorer) possibleCalls(all []*explorer, whole bool) []*call {
	k := &confinement{x.confinedEvents(all, whole), map[delivery]bool{}, map[delivery]bool{}}
	waiting := slices.Clone(x.calls)
	for {
		before := len(waiting)
		var impossible []*call
		for _, c := range waiting {
			if k.allows(c) {
				k.add(c, x.Events)
			} else {
				impossible = append(impossible, c)
			}
		}
		waiting = impossible
		if len(waiting) == before {
			return slices.DeleteFunc(slices.Clone(x.calls), func(c *call) bool { return !k.allows(c) })
		}
	}
}

// markImported marks the reactions of the calls that are not among those possible without importers.
func markImported(calls, withoutImporters []*call) {
	possible := map[*call]bool{}
	for _, c := range withoutImporters {
		possible[c] = true
	}
	for _, c := range calls {
		for i := range c.reactions {
			c.reactions[i].Imported = !possible[c]
		}
	}
}

// confinedEvents returns the sites of the events that meet every condition,
// apart from what x's own OnEvent does with them.
func (x *explorer) confinedEvents(all []*explorer, whole bool) map[*Event][]ir.Site {
	confined := map[*Event][]ir.Site{}
	if slices.ContainsFunc(x.calls, func(c *call) bool { return c.incomplete }) {
		return confined
	}
	seen := map[ir.Site]bool{}
	for _, y := range all {
		for _, c := range y.calls {
			for _, a := range c.actions {
				seen[a.site] = true
			}
		}
	}
	for _, e := range x.Events {
		// A value that is also a state can come back out of m.State().
		if e.Other || e.variant.Type == x.StateType || x.EventType == x.StateType {
			continue
		}
		sites, ok := x.prog.Confined(x.EventType, e.variant, whole)
		allSeen := !slices.ContainsFunc(sites, func(s ir.Site) bool { return !seen[s] })
		if ok && allSeen && !slices.ContainsFunc(all, func(y *explorer) bool { return y.mayPassOn(e.variant, x) }) {
			confined[e] = sites
		}
	}
	return confined
}

// mayPassOn reports whether x may hand an event of the variant v to the machine
// to: from its OnDrop, or if it is another machine, from its OnEvent.
func (x *explorer) mayPassOn(v ir.Variant, to *explorer) bool {
	i := slices.IndexFunc(x.Events, func(e *Event) bool { return e.is(v) })
	if i < 0 {
		return false
	}
	e := x.Events[i]
	for _, spec := range x.specs {
		if x.in.DropKeeps(spec, e.value) {
			return true
		}
	}
	return x != to && slices.ContainsFunc(x.calls, func(c *call) bool {
		return c.event == e && (c.keepsEvent || c.incomplete)
	})
}

// allows reports whether c can happen, given the calls added so far.
func (k *confinement) allows(c *call) bool {
	if c.event == nil || c.event.value == nil {
		return true
	}
	if k.timeouts[delivery{c.first.State, c.event}] || k.timeouts[delivery{nil, c.event}] {
		return true
	}
	if c.first != c.at.leaf {
		return false // only its own timeout goes straight to a parent
	}
	if _, confined := k.sites[c.event]; !confined || k.tasks[delivery{nil, c.event}] {
		return true
	}
	return slices.ContainsFunc(c.first.lineage(), func(f *form) bool { return k.tasks[delivery{f.State, c.event}] })
}

// add takes in what follows from c's happening.
func (k *confinement) add(c *call, events []*Event) {
	if c.keepsEvent {
		delete(k.sites, c.event)
	}
	for _, a := range c.actions {
		var owner *State
		if a.owner != nil {
			owner = a.owner.State
		}
		switch a.Method {
		case "StateTimeout":
			for _, e := range events {
				if k.mayBeTimeoutOf(a, e) {
					k.timeouts[delivery{owner, e}] = true
				}
			}
		case "StateTask", "Run":
			for e, sites := range k.sites {
				if slices.Contains(sites, a.site) {
					k.tasks[delivery{owner, e}] = true
				}
			}
		}
	}
}

// mayBeTimeoutOf reports whether e may be the event of the state timeout a.
func (k *confinement) mayBeTimeoutOf(a ownedAction, e *Event) bool {
	if a.event != nil {
		return e.is(*a.event)
	}
	sites, confined := k.sites[e]
	// A parent is allowed any: an event may cease to be confined after this is asked.
	return !confined || slices.Contains(sites, a.site) || a.owner != nil && a.owner.initial != nil
}
