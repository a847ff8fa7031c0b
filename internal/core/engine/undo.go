package engine

// Undo ends the handling of an event whose step was never applied, or was Unhandled,
// and arms again the timeouts that were used up for it. It is for a driver that goes
// on after such an event. The step must have had no actions performed.
func (m *Machine[S, E]) Undo(consumed []Timer[E]) {
	m.EndTurn()
	w := m.needWork()
	if w.timers.isTicking() {
		m.rearmTick()
	}
	for _, t := range consumed {
		m.arm(t.Kind, t.Name, t.Level, t.Deadline, t.After).event = t.Event
	}
	w.endStep()
}
