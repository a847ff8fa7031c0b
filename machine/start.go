package machine

import (
	"fmt"
	"math"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/task"
)

// Start runs a machine as a service of s, and returns once its Init has. The
// initial OnEnter and the events that Init injects precede anything sent.
//
// The scope is the machine's parent. When its tasks are done it stops the
// machine as [Machine.Stop] does or, if it is cancelled, without the drain. An
// abnormal stop of the machine is the scope's error, unless it is Unlinked.
//
// An error from Start does not fail the scope. It is Init's failure,
// [ErrInitTimeout], [ErrNameTaken], the scope's cancellation or [task.ErrEnded].
// An Init that Start has given up on is cancelled, and the scope still waits
// for it; OnStop will not run, so give what it acquires to [Step.Own].
func Start[S comparable, D, E any](s *task.Scope, spec Spec[S, D, E]) (*Machine[S, D, E], error) {
	if s == nil {
		panic("machine: Start with a nil Scope")
	}
	spec.check()
	sched.Enter()
	m := newMachine(owner.Of(s.Context()), &spec)
	if err := m.enterScope(); err != nil {
		return nil, err
	}
	if spec.Init == nil {
		m.runInit(nil) // no code of the user's runs, so the caller's goroutine will do
		return m, nil
	}
	if err := m.awaitInit(spec.internal().Init, spec.internal().InitLimit()); err != nil {
		return nil, err
	}
	return m, nil
}

// StartWith is [Start] with an init function, in place of spec.Init, that also
// hands a value back.
func StartWith[S comparable, D, E, R any](s *task.Scope, spec Spec[S, D, E],
	init func(data *D, m Entry[S, E]) (Step[S, E], R)) (*Machine[S, D, E], R, error) {
	checkFunc("StartWith", init == nil)
	if spec.Init != nil {
		panic("machine: StartWith with a Spec that has an Init already")
	}
	var result, zero R
	spec.Init = func(data *D, m Entry[S, E]) (step Step[S, E]) {
		step, result = init(data, m)
		return step
	}
	m, err := Start(s, spec)
	if err != nil {
		return nil, zero, err
	}
	return m, result, nil
}

// newMachine returns a machine whose runner is the caller, until that calls runInit
// or launchInit. It accepts events already.
func newMachine[S comparable, D, E any](scope owner.Scope, public *Spec[S, D, E]) *Machine[S, D, E] {
	spec := public.internal()
	m := &Machine[S, D, E]{name: public.Name, callbacks: spec.Callbacks(), data: spec.Data}

	p := &m.p
	p.busy, p.since = true, clock.Now()
	p.scope, p.label, p.unlinked = scope, spec.Label, spec.Unlinked
	p.capacity = int32(min(spec.Capacity(), math.MaxInt32))
	p.place, p.runner = placeOf(public.On)
	if inherited := scope.Env().Observers(); inherited != nil {
		p.observers.Store(new(inherited))
	}
	if options := spec.Options(); options != nil {
		p.needExtras().options = options
		p.hasOptions = true
	}

	life := m.lifecycle()
	life.Reset(spec)
	m.recent[recentStates-1] = m.eng.State()
	return m
}

// enterScope makes the machine a service of its scope, and claims its name. If that
// fails, the machine is over without ever having run.
func (m *Machine[S, D, E]) enterScope() error {
	p := &m.p
	if err := p.scope.Adopt(&p.service, m.inner(), p.unlinked); err != nil {
		return labelled(p.label, err)
	}
	err := abort.Check(p.scope)
	if err == nil && m.name != nil {
		err = m.name.claim(m)
	}
	if err != nil {
		p.mu.Lock()
		p.status.Finish()
		p.mu.Unlock()
		p.scope.Release(&p.service)
	}
	return err
}

// runInit runs init, which may be nil, as the machine's first runner. It then passes
// that part on, so an Inline machine with nothing to do is idle when it returns.
func (m *Machine[S, D, E]) runInit(init lifecycle.EntryFunc[S, D, E]) {
	returned := false
	defer func() {
		if !returned {
			m.crash(recover())
		}
		m.p.mu.Lock()
		m.p.status.EndInit()
		m.recent[recentStates-1] = m.eng.State()
		m.releaseAndUnlock(mayLinger)
	}()
	life := m.lifecycle()
	observe.Running(observe.MarkOf(m), func() {
		out := life.Init(init)
		m.applied(&out, nil)
	})
	returned = true
}

// launchInit is runInit where the machine's callbacks run. It does not wait, and has
// over called afterwards, however init ends.
func (m *Machine[S, D, E]) launchInit(init lifecycle.EntryFunc[S, D, E], over func()) {
	job := &initJob[S, D, E]{m, init, over}
	if m.p.runner != nil {
		m.p.runner.Submit(job)
	} else {
		sched.Go(m.who(), job.Run)
	}
}

// An initJob is the exec.Job of launchInit.
type initJob[S comparable, D, E any] struct {
	m    *Machine[S, D, E]
	init lifecycle.EntryFunc[S, D, E]
	over func()
}

func (j *initJob[S, D, E]) Label() string { return j.m.p.label }

func (j *initJob[S, D, E]) Run() {
	defer j.over()
	j.m.runInit(j.init)
}

// awaitInit launches init, and returns nil once it has succeeded.
//
// If it fails, awaitInit waits on until the machine has stopped, so that its children
// are gone when Start returns. It gives up on either wait at the limit, or when the
// scope is cancelled, and leaves the machine for the scope to wait for.
func (m *Machine[S, D, E]) awaitInit(init lifecycle.EntryFunc[S, D, E], limit time.Duration) error {
	p := &m.p
	timeout := time.NewTimer(limit)
	defer timeout.Stop()
	await := func(done <-chan struct{}) (gaveUp error) {
		_, ok := sched.Receive("waits for the Init of", m.who(), done, p.scope.Done(), timeout.C)
		switch {
		case ok:
			return nil
		case p.scope.Err() != nil:
			return abort.Check(p.scope)
		}
		return fmt.Errorf("%w after %v", ErrInitTimeout, limit)
	}

	over := make(chan struct{})
	m.launchInit(init, func() { close(over) })
	gaveUp := await(over)

	p.mu.Lock()
	switch {
	case !p.status.Starting(): // it has succeeded, if only at the last moment
		p.mu.Unlock()
		return nil
	case gaveUp != nil:
		m.exitAndUnlock(gaveUp, lifecycle.ByStart)
	default:
		p.mu.Unlock()
		gaveUp = await(m.Done())
		if gaveUp != nil {
			m.inner().Exit(gaveUp, lifecycle.ByStart)
		}
	}

	if m.name != nil {
		m.name.release(m) // a successor need not wait for an Init that is stuck
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return labelled(p.label, p.status.Cause())
}
