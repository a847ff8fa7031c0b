package lifecycle

import "context"

// Stop takes a machine that is stopping through these phases:
//
//  1. Stopping: its open calls fail.
//  2. Leaving: it leaves its states, innermost first. Then its context and the rest
//     of its tasks are cancelled, and the rest of its resources closed.
//  3. Joining: it waits for its tasks and children.
//  4. Dropping: OnDrop gets each event that is left, oldest first.
//  5. Departing: OnStop runs, if Init succeeded.
//
// It reports false if it has to wait in step 3. Otherwise the driver calls
// Status.Finish. Any callback here may panic: Stop can then be called again, and
// carries on with the next.
func (m *Machine[S, D, E]) Stop() (done bool) {
	for {
		switch m.Phase() {
		case Stopping:
			m.advance(Stopping, Leaving)
			m.Host.FailCalls()
		case Leaving:
			m.leave()
			m.advance(Leaving, Joining)
		case Joining:
			if !m.Host.Join() {
				return false
			}
			m.advance(Joining, Dropping)
		case Dropping:
			m.dropLeftovers()
			m.advance(Dropping, Departing)
			m.runOnStop()
			return true
		default:
			return true
		}
	}
}

// leave is step 2.
func (m *Machine[S, D, E]) leave() {
	m.Mu.Lock()
	started, seized := !m.Status.starting, m.Status.details != nil && m.Status.details.seized
	m.Mu.Unlock()
	if seized {
		m.Engine.CloseAll() // with any that a step has owned since
	}

	if started && m.hasOnExit() {
		m.Engine.LeaveAll(m.runOnExit)
	} else {
		m.Engine.LeaveAll(nil)
	}

	m.Mu.Lock()
	effects := m.Status.interrupt()
	m.Mu.Unlock()
	effects.Cancel()
	m.Engine.CloseAll()
}

func (m *Machine[S, D, E]) hasOnExit() bool { return m.Options != nil && m.Options.onExit != nil }

// runOnExit calls OnExit with a live context. That is an ordinary callback's, so
// that an exit from outside can still cancel it, unless one has come already.
func (m *Machine[S, D, E]) runOnExit(state S) {
	ctx := m.Host.Context(m.Engine.Turns())
	if m.Status.Interrupted() {
		m.Engine.CloseSeized()
		var cancel context.CancelCauseFunc
		ctx, cancel = m.lateContext(lateOnExit)
		defer cancel(ErrStopped)
	}
	m.Options.onExit(m.Data, ctx, state)
	m.Engine.EndTurn()
}

// dropLeftovers is step 4. What the engine holds is older than what is in the mailbox.
func (m *Machine[S, D, E]) dropLeftovers() {
	for {
		it, ok := m.Engine.Leftover()
		if !ok {
			it, ok = m.Host.Leftover()
		}
		if !ok {
			return
		}
		m.Drop(it)
	}
}

// runOnStop is step 5.
func (m *Machine[S, D, E]) runOnStop() {
	if m.Callbacks.onStop == nil {
		return
	}
	m.Mu.Lock()
	started, reason := !m.Status.starting, m.Status.Reason()
	m.Mu.Unlock()
	if !started {
		return
	}
	ctx, cancel := m.lateContext(lateOnStop)
	defer cancel(ErrStopped)
	m.Callbacks.onStop(m.Data, ctx, m.Engine.State(), reason)
	m.Engine.EndTurn()
}

// lateContext returns a context that only Kill cancels.
func (m *Machine[S, D, E]) lateContext(callback lateCallback) (context.Context, context.CancelCauseFunc) {
	parent := m.Host.LateContext()
	m.Mu.Lock()
	defer m.Mu.Unlock()
	return m.Status.lateContext(parent, callback)
}
