package chart

import (
	"slices"

	"github.com/heddle-go/heddle/internal/analysis/interp"
)

// summarise fills in the Machine from the calls that can happen.
func (x *explorer) summarise(calls []*call) {
	seen := map[Reaction]bool{}
	for _, c := range calls {
		for _, r := range c.reactions {
			if !seen[r] {
				seen[r] = true
				x.Reactions = append(x.Reactions, r)
			}
		}
		for _, a := range c.actions {
			if a.owner != nil && !slices.Contains(a.owner.Actions, a.Action) {
				a.owner.Actions = append(a.owner.Actions, a.Action)
			}
		}
		markTargets(c)
	}
	x.markReached(calls)
	x.markSwallowed(calls)
}

// markTargets marks the states that c enters from some other state.
func markTargets(c *call) {
	for _, p := range c.next {
		if p.entering != nil && (c.first == nil || c.first.State != p.entering.State) {
			p.entering.Targeted = true
		}
	}
}

// markReached marks the states that calls lead to from the start.
func (x *explorer) markReached(calls []*call) {
	next := map[*place][]*place{}
	for _, c := range calls {
		next[c.at] = append(next[c.at], c.next...)
	}
	reached := map[*place]bool{}
	for queue := next[nil]; len(queue) > 0; queue = queue[1:] {
		p := queue[0]
		if reached[p] {
			continue
		}
		reached[p] = true
		if p.entering != nil {
			p.entering.Reached = true
		}
		queue = append(queue, next[p]...)
	}
	for _, s := range x.States {
		s.Reached = s.Reached || s.bypassed
	}
}

// markSwallowed sets Swallowed for the events that no state names and some state
// ends in a plain Keep for. It also drops the reactions to sentinels, which do
// not occur, except where the code has a case that does something about one.
func (x *explorer) markSwallowed(calls []*call) {
	named := map[*Event]bool{}
	for _, c := range x.calls { // a case in a state that never gets the event still names it
		named[c.event] = named[c.event] || c.namesEvent
	}
	for _, c := range calls {
		e := c.event
		if e == nil || e.value == nil || e.Other || e.sentinel || named[e] || x.EventType == "bool" {
			continue
		}
		if !e.Swallowed.IsValid() {
			e.Swallowed = c.swallows
		}
	}
	x.Reactions = slices.DeleteFunc(x.Reactions, func(r Reaction) bool {
		return r.Event != nil && r.Event.sentinel && (!named[r.Event] || r.Kind == interp.Unhandled)
	})
}

// setAsideSpares marks the states that have the machine's type and are not its
// own, and drops their reactions. all has the machines of the package.
func (m *Machine) setAsideSpares(all []*Machine) {
	blind := m.Blind() != nil
	for _, s := range m.States {
		switch {
		case s.Reached || s.Other:
		case s.sentinel:
			s.Spare = true
		case !s.Declared && !blind: // a value that only unreachable states lead to
			s.Spare = true
		case !s.Declared || !s.Named:
			s.Spare = m.belongsToAnother(s, all)
		}
	}
	m.Reactions = slices.DeleteFunc(m.Reactions, func(r Reaction) bool { return r.From != nil && r.From.Spare })
}

// belongsToAnother reports whether another machine with the same type of state reaches s.
func (m *Machine) belongsToAnother(s *State, all []*Machine) bool {
	return slices.ContainsFunc(all, func(other *Machine) bool {
		return other != m && other.StateType == m.StateType &&
			slices.ContainsFunc(other.States, func(t *State) bool { return t.Name == s.Name && t.Reached })
	})
}
