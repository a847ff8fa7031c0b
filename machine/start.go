package machine

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/exec"
	"github.com/heddle-go/heddle/internal/hook/owner"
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
// for it; OnStop will not run, so tie its cleanup to [Entry.Context].
func Start[S comparable, D, E any](s *task.Scope, spec Spec[S, D, E]) (*Machine[S, D, E], error) {
	if s == nil {
		panic("machine: Start with a nil Scope")
	}
	spec.check()
	m := newMachine(owner.Of(s.Context()), &spec)
	p := &m.p
	if err := p.scope.Adopt(&p.service, m.inner(), spec.Unlinked); err != nil {
		return nil, labelled(p.label, err)
	}
	err := abort.Check(p.scope)
	if err == nil && m.name != nil {
		err = m.name.claim(m)
	}
	if err != nil {
		p.mu.Lock()
		p.phase = stopped
		p.mu.Unlock()
		p.scope.Release(&p.service)
		return nil, err
	}
	if spec.Init != nil {
		return m.awaitInit(spec.Init, cmp.Or(spec.InitTimeout, defaultInitTimeout))
	}
	m.eng.Start(engine.Step[S, E]{}, 0)
	p.mu.Lock()
	p.starting = false
	m.release()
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

// newMachine returns a machine whose runner is the caller.
func newMachine[S comparable, D, E any](scope owner.Scope, spec *Spec[S, D, E]) *Machine[S, D, E] {
	m := &Machine[S, D, E]{
		name: spec.Name, data: spec.Data,
		onEvent: spec.OnEvent, onEnter: spec.OnEnter, onStop: spec.OnStop, onDrop: spec.OnDrop,
	}
	m.trail[trailLen-1] = spec.State
	m.eng.Reset(m.inner(), spec.State, spec.OnEnter != nil, spec.MaxPostponed)

	p := &m.p
	p.sched, p.starting, p.since = busy, true, clock.Now()
	p.label, p.trap, p.unlinked = spec.Label, spec.TrapExits, spec.Unlinked
	p.capacity = int32(min(cmp.Or(spec.Mailbox, defaultMailbox), math.MaxInt32))
	p.scope = scope
	p.runner, p.inline = exec.Of(spec.On)
	if inherited := scope.Env().Observers(); inherited != nil {
		p.observers.Store(new(inherited))
	}
	return m
}

func (m *Machine[S, D, E]) awaitInit(init func(*D, Entry[S, E]) Step[S, E], limit time.Duration) (*Machine[S, D, E], error) {
	p := &m.p
	job := &initJob[S, D, E]{m, init, make(chan struct{})}
	timeout := time.NewTimer(limit)
	defer timeout.Stop()
	if p.runner != nil {
		p.runner.Submit(job)
	} else {
		go job.Run()
	}

	// A failed Init is waited for until the machine has stopped, so that its name
	// is free and its children are gone.
	var gaveUp error
	for over := (<-chan struct{})(job.over); gaveUp == nil; over = m.Done() {
		select {
		case <-over:
		case <-timeout.C:
			gaveUp = fmt.Errorf("%w after %v", ErrInitTimeout, limit)
		case <-p.scope.Done():
			gaveUp = abort.Check(p.scope)
		}
		p.mu.Lock()
		if !p.starting {
			p.mu.Unlock()
			return m, nil
		}
		if gaveUp != nil {
			m.exitLocked(gaveUp, byStart)
			break
		}
		done := p.phase == stopped
		p.mu.Unlock()
		if done {
			break
		}
	}
	if m.name != nil {
		m.name.release(m)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return nil, labelled(p.label, cmp.Or(p.reason(), ErrStopped))
}

// An initJob runs Init, as the machine's first runner.
type initJob[S comparable, D, E any] struct {
	m    *Machine[S, D, E]
	init func(*D, Entry[S, E]) Step[S, E]
	over chan struct{}
}

func (j *initJob[S, D, E]) Label() string { return j.m.p.label }

func (j *initJob[S, D, E]) Run() {
	m, returned := j.m, false
	defer func() {
		if !returned {
			m.crash(recover())
		}
		m.p.mu.Lock()
		m.p.starting = m.p.phase >= stopping
		m.trail[trailLen-1] = m.eng.State()
		m.release() // first, so that an Inline machine is idle when Start returns
		close(j.over)
	}()
	if m.p.interrupted.Load() { // while it waited for its worker
		returned = true
		return
	}
	step := engine.Step[S, E](j.init(&m.data, Entry[S, E](m.eng.Entry())))
	if m.p.interrupted.Load() {
		m.eng.EndTurn()
	} else {
		m.applied(m.eng.Start(step, m.timeFor(step)), nil)
	}
	returned = true
}
