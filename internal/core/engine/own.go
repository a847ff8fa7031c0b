package engine

import (
	"io"
	"slices"
)

// This file is how steps and changes of state use the machine's Resources.

// Claim makes the machine responsible for what s owns. It comes before anything
// else is done with a step that a callback has returned, even if that is nothing.
func (m *Machine[S, E]) Claim(s Step[S, E]) {
	if s.word&owns != 0 {
		m.claim(s)
	}
}

func (m *Machine[S, E]) claim(s Step[S, E]) {
	if m.stale(s) {
		return // its actions are gone, and applying it will panic
	}
	var closers []io.Closer
	for a := s.last; a != nil; a = a.prev {
		if a.op == opOwn {
			closers = append(closers, a.value.(io.Closer))
		}
	}
	resources := m.needResources()
	for _, c := range slices.Backward(closers) {
		resources.claim(c)
	}
}

// Owns reports whether the machine has owned a resource since the last Trim.
func (m *Machine[S, E]) Owns() bool { return m.resources() != nil }

// resources returns nil if the machine has no need of them.
func (m *Machine[S, E]) resources() *Resources {
	if m.work == nil {
		return nil
	}
	return m.work.resources
}

func (m *Machine[S, E]) needResources() *Resources {
	w := m.needWork()
	if w.resources == nil {
		w.resources = m.host.Resources()
	}
	return w.resources
}

func ownerGroup(kind Kind, level int) group {
	if kind == Named {
		return namedGroup
	}
	return stateGroup + group(level)
}

// own gives c, which has been claimed, to the state at that level or to a name.
func (m *Machine[S, E]) own(c io.Closer, kind Kind, name string, level int) {
	displaced := m.resources().assign(c, ownerGroup(kind, level), name)
	if displaced != nil {
		m.host.CloseResource(displaced)
	}
}

func (m *Machine[S, E]) closeNamed(name string) {
	r := m.resources()
	if r == nil {
		return
	}
	c := r.takeNamed(name)
	if c != nil {
		m.host.CloseResource(c)
	}
}

func (m *Machine[S, E]) closeStateResources(level int) {
	r := m.resources()
	owner := ownerGroup(OfState, level)
	for c := r.takeNewestOf(owner); c != nil; c = r.takeNewestOf(owner) {
		m.host.CloseResource(c)
	}
}

// CloseSeized returns when all that Resources.Seize has taken is closed.
func (m *Machine[S, E]) CloseSeized() {
	if r := m.resources(); r != nil {
		r.CloseSeized(m.host.CloseResource)
	}
}

// CloseAll closes all that the machine owns, newest first. After a panic it can be
// called again, and carries on.
func (m *Machine[S, E]) CloseAll() {
	r := m.resources()
	if r == nil {
		return
	}
	m.CloseSeized()
	for c := r.takeNewest(); c != nil; c = r.takeNewest() {
		m.host.CloseResource(c)
	}
	m.CloseSeized() // an exit may have seized the rest meanwhile
}
