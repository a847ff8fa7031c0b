package engine

// count is Postponed, for a callback.
func (m *Machine[S, E]) count() int {
	m.counted = true
	return m.Postponed()
}

// Counted reports whether any callback has asked how many events are postponed,
// so that what the machine does may depend on that.
func (m *Machine[S, E]) Counted() bool { return m.counted }
