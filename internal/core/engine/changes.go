package engine

import (
	"cmp"
	"slices"
)

// A driver that stores machines needs to know what each step did to the
// timeouts. Save would tell it, but at a cost that grows with their number, so
// that a burst of steps would take quadratic time. With the methods here the
// cost is that of the step itself.

// Generation returns a number to give to ArmedSince.
func (m *Machine[S, E]) Generation() uint64 { return m.gen }

// TimeoutNames appends to names those of the named timeouts that s arms or
// cancels. Call it before s is applied.
func (s Step[S, E]) TimeoutNames(names []string) []string {
	if s.word&inArena != 0 && !s.current() {
		return names // its actions are gone, and applying it will panic
	}
	for a := s.last; a != nil; a = a.prev {
		if (a.op == opArm || a.op == opDisarm) && a.kind >= Named {
			names = append(names, a.name)
		}
	}
	return names
}

// HasTimeout reports whether a named timeout, or an Every, is armed.
func (m *Machine[S, E]) HasTimeout(name string) bool {
	return m.work != nil && m.work.timers.named[name] != nil
}

// ArmedSince returns, in the order armed, the timeouts that were armed after
// Generation returned gen. Of the named ones it looks only at those in names.
func (m *Machine[S, E]) ArmedSince(gen uint64, names []string) (timers []Timer[E]) {
	if m.work == nil {
		return nil
	}
	b := &m.work.timers
	candidates := []*timer[E]{&b.state, &b.event}
	for _, name := range names {
		candidates = append(candidates, b.named[name])
	}
	armed := slices.DeleteFunc(candidates, func(t *timer[E]) bool { return t == nil || t.gen <= gen })
	slices.SortFunc(armed, func(t, u *timer[E]) int { return cmp.Compare(t.gen, u.gen) })
	for _, t := range slices.Compact(armed) {
		timers = append(timers, t.describe())
	}
	return timers
}
