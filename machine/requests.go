package machine

import (
	"context"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/core/waitgraph"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// Status describes a machine between two events.
type Status struct {
	Label     string
	State     any    // the innermost active state
	Path      string // with a Hierarchy, all active states, as in "Connected/Ready"; otherwise ""
	Suspended bool
	Mailbox   int    // events waiting there
	Postponed int    // events waiting for a change of state
	Handled   uint64 // times that an event has been offered to OnEvent, replays included
	Timers    int    // timeouts armed, or expired and not yet handled
	Tasks     int    // state tasks and named ones
	Ending    int    // tasks that have been cancelled, and have not returned
}

// Status describes the machine.
//
// Like State, Inspect, Suspend and Resume, it is answered between any two
// events, ahead of the mailbox, even during a replay or while the machine is
// suspended. All five fail with [ErrStopped] once the machine has stopped.
func (m *Machine[S, D, E]) Status(ctx context.Context) (s Status, err error) {
	err = m.request(ctx, "Status", func() error {
		path := ""
		if m.eng.Nested() {
			path = observe.StateName(m.observedState(m.eng.State())) // runs users' String methods
		}
		m.p.mu.Lock()
		defer m.p.mu.Unlock()
		tasks, ending := m.p.countTasks()
		s = Status{
			Label: m.p.label, State: m.eng.State(), Path: path, Suspended: m.p.suspended,
			Mailbox: m.box.waiting(), Postponed: m.eng.Postponed(), Handled: m.handled,
			Timers: m.eng.TimerCount(), Tasks: tasks, Ending: ending,
		}
		return nil
	})
	return s, err
}

// State returns the current state. It does not wait for events sent earlier to
// be handled: use [Call] for that.
func (m *Machine[S, D, E]) State(ctx context.Context) (state S, err error) {
	err = m.request(ctx, "State", func() error {
		state = m.eng.State()
		return nil
	})
	return state, err
}

// Inspect runs fn as a callback of the machine, so it may use the data but must
// not keep it. If Inspect returns ctx's error, fn has not run and never will.
func (m *Machine[S, D, E]) Inspect(ctx context.Context, fn func(state S, data *D)) error {
	checkFunc("Inspect", fn == nil)
	return m.request(ctx, "Inspect", func() error {
		fn(m.eng.State(), &m.data)
		return nil
	})
}

// Suspend stops the machine from handling events until Resume or Stop. Sends
// are still accepted, timeouts and tasks run on, and exit signals take effect.
// A machine that is draining cannot be suspended: that is [ErrStopped].
func (m *Machine[S, D, E]) Suspend(ctx context.Context) error {
	return m.request(ctx, "Suspend", func() error { return m.p.suspend(true) })
}

// Resume undoes Suspend.
func (m *Machine[S, D, E]) Resume(ctx context.Context) error {
	return m.request(ctx, "Resume", func() error { return m.p.suspend(false) })
}

func (p *proc) suspend(on bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if on && !p.status.TakesSends() {
		return p.errStopped()
	}
	p.suspended = on
	return nil
}

// A request is a function for the runner to call between events, ahead of the mailbox.
// Whoever takes it off the mailbox's list, under the lock, answers it or withdraws it.
type request struct {
	link list.Element[*request]
	fn   func() error
	response
}

// request has the runner call fn, and returns its result. op names the caller's method,
// for a report of a call cycle.
func (m *Machine[S, D, E]) request(ctx context.Context, op string, fn func() error) error {
	p := &m.p
	if sched.Active() {
		sched.Yield("calls "+op+" of", m.who())
	}
	if ctx.Err() != nil && !p.Stopped() { // that it has stopped is the more useful answer
		return abort.Check(ctx)
	}
	wait, err := waitgraph.Begin(ctx, op, p)
	if err != nil {
		return err
	}
	defer wait.End()

	r := &request{fn: fn, response: response{answer: make(chan error, 1), wait: wait}}
	r.link.Value = r
	p.mu.Lock()
	if p.status.Phase() == lifecycle.Stopped {
		defer p.mu.Unlock()
		return p.errStopped()
	}
	b := m.needBox()
	b.requests.PushBack(&r.link)
	p.alert.Store(true)
	m.wakeAndUnlock()

	var answered bool
	observe.Waiting(p.mark(), observe.InRequest, func() {
		err, answered = sched.Receive("waits for an answer from", m.who(), r.answer, ctx.Done(), nil)
	})
	if answered {
		return err
	}
	p.mu.Lock()
	withdrawn := b.requests.Remove(&r.link)
	p.mu.Unlock()
	if withdrawn {
		return abort.Check(ctx)
	}
	// fn is running, and may be using the caller's variables.
	return sched.Await("waits for an answer from", m.who(), r.answer)
}

// answerRequests answers the requests that have arrived, but not those that follow,
// which could keep events waiting for ever. It is for the runner.
func (m *Machine[S, D, E]) answerRequests(b *mailbox[E]) {
	m.p.mu.Lock()
	arrived := 0
	for range b.requests.All() {
		arrived++
	}
	m.p.mu.Unlock()
	for range arrived {
		r := m.takeRequest(b)
		if r == nil {
			return
		}
		m.answer(r)
	}
}

// takeRequest removes the oldest request. It returns nil if there is none, or this is no
// moment to answer one: within a change of state, or during a stop. A stop that is waiting
// for tasks does answer, so that Status can show them.
func (m *Machine[S, D, E]) takeRequest(b *mailbox[E]) *request {
	m.p.mu.Lock()
	defer m.p.mu.Unlock()
	phase, oldest := m.p.status.Phase(), b.requests.Front()
	betweenEvents := phase < lifecycle.Stopping && !m.eng.Entering()
	if oldest == nil || !betweenEvents && phase != lifecycle.Joining {
		return nil
	}
	b.requests.Remove(oldest)
	return oldest.Value
}

// answer runs a request's function. A panic in that fails the machine, as one in any
// callback does, and the request with it.
func (m *Machine[S, D, E]) answer(r *request) {
	returned := false
	defer func() {
		if !returned {
			m.crash(recover())
			m.p.mu.Lock()
			defer m.p.mu.Unlock()
			r.give(m.p.errStopped())
		}
	}()
	err := r.fn()
	returned = true
	r.give(err)
}
