package machine

import (
	"context"
	"math"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/hook/source"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// Work is the function of a state task or a named task. It runs beside the
// machine, so it must not touch the data: it reports by emitting events.
//
// emit waits while the mailbox is full, and reports whether to go on. Whatever
// it is given before the Work returns is handled or dropped: what a cancelled
// task has emitted, or still emits, goes to OnDrop. A panic fails the machine.
type Work[E any] func(ctx context.Context, emit func(E) bool)

// FromChan returns the Work that emits as(v, true) for each value received from
// ch, and as(zero, false) once if ch is closed.
func FromChan[T, E any](ch <-chan T, as func(v T, ok bool) E) Work[E] {
	checkFunc("FromChan", as == nil)
	return func(ctx context.Context, emit func(E) bool) {
		for ctx.Err() == nil {
			select {
			case v, ok := <-ch:
				if !emit(as(v, ok)) || !ok {
					return
				}
			case <-ctx.Done():
			}
		}
	}
}

// ExitOf returns a monitor: the Work that emits as(reason) when p has stopped.
func ExitOf[E any](p Process, as func(reason error) E) Work[E] {
	checkFunc("ExitOf", as == nil)
	if p == nil {
		panic("machine: ExitOf with a nil Process")
	}
	return func(ctx context.Context, emit func(E) bool) {
		_, stopped := sched.Receive("waits for a machine to stop", sched.Who{}, p.Done(), ctx.Done(), nil)
		if stopped {
			emit(as(p.Err()))
		}
	}
}

func (w Work[E]) source() source.Source[E] { return source.FromWorker(source.Plain[E](w)) }

// StartTask starts a task with a goroutine, or a feed for a source that needs none.
func (h *inner[S, D, E]) StartTask(t engine.Task, src source.Source[E], site uintptr) (handle any) {
	if worker := src.Worker(); worker != nil {
		return h.outer().startWork(t, worker, site)
	}
	return h.outer().startFeed(t, src.Puller())
}

func (h *inner[S, D, E]) CancelTask(t engine.Task) {
	switch running := t.Handle.(type) {
	case *feed[S, D, E]:
		running.close()
	case *work:
		var cause error // nil, unless it is the machine's stop that cancels the task
		h.p.mu.Lock()
		if h.p.status.Phase() >= lifecycle.Stopping {
			cause = h.p.status.Cause()
		}
		h.p.mu.Unlock()
		running.cancel(cause)
	}
}

// A work is a task that has a goroutine, and has not returned. Apart from link, it
// never changes.
type work struct {
	link   list.Element[*work] // in extras.works
	name   string
	fn     any     // the user's function
	site   uintptr // of the call that started it
	since  clock.Time
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func (w *work) describe() observe.Task {
	return observe.Task{Name: w.name, Func: w.fn, Since: w.since, Cancelled: w.ctx.Err() != nil, Mark: observe.MarkOf(w)}
}

// countTasks returns how many tasks are running, and how many have been cancelled
// and have not returned. The caller holds the lock.
func (p *proc) countTasks() (running, ending int) {
	if p.extras == nil {
		return 0, 0
	}
	for e := range p.extras.works.All() {
		if e.Value.ctx.Err() == nil {
			running++
		} else {
			ending++
		}
	}
	for range p.extras.feeds.All() {
		running++
	}
	return running, ending
}

// A workJob is a work as a task of the machine's own scope, which catches its panic
// and joins it.
type workJob[S comparable, D, E any] struct {
	work
	m      *Machine[S, D, E]
	scope  owner.Scope
	gen    uint64
	worker source.Worker[E]
}

func (m *Machine[S, D, E]) startWork(t engine.Task, worker source.Worker[E], site uintptr) *work {
	scope := owner.Of(m.inner().Scope().Context())
	j := &workJob[S, D, E]{m: m, scope: scope, gen: t.Gen, worker: worker}
	j.work = work{name: t.Name, fn: worker.Func(), site: site, since: clock.Now()}
	j.link.Value = &j.work
	j.ctx, j.cancel = context.WithCancelCause(scope)

	m.p.mu.Lock()
	m.p.extras.works.PushBack(&j.link)
	m.p.mu.Unlock()
	scope.Place(j)
	return &j.work
}

func (j *workJob[S, D, E]) Launch() {
	sched.Go(sched.Who{Kind: "task", Label: j.name, Func: j.fn, Owner: j.scope}, func() { j.scope.Execute(j) })
}

func (j *workJob[S, D, E]) Func() any { return j.fn }

func (j *workJob[S, D, E]) Run(context.Context) error {
	observe.Running(observe.MarkOf(&j.work), func() { j.worker.Work(j.ctx, j.emit) })
	return nil
}

// Settle tells the runner that the task has returned. That goes through the mailbox,
// so that the task stays live until all that it has emitted has been handled.
func (j *workJob[S, D, E]) Settle(error) {
	m := j.m
	m.p.mu.Lock()
	m.p.extras.works.Remove(&j.link)
	m.needBox().addMark(markDone, j.gen)
	m.wakeForEventAndUnlock()
	j.cancel(nil)
}

// neverLive is a generation that no task has.
const neverLive = math.MaxUint64

func (j *workJob[S, D, E]) emit(ev E) bool {
	m := j.m
	if sched.Active() {
		m.beforeSend(modeEmit)
	}
	if j.ctx.Err() == nil {
		m.p.mu.Lock()
		err := m.acceptAndUnlock(&delivery{ctx: j.ctx, mode: modeEmit, task: j.gen}, ev)
		if err == nil {
			return j.ctx.Err() == nil
		}
	}

	// The event has been refused, and belongs to OnDrop. It goes there by way of the
	// mailbox, full or not, which keeps it in order and has the runner make the call.
	m.p.mu.Lock()
	if m.p.status.Phase() >= lifecycle.Dropping {
		m.p.mu.Unlock()
		return false // the Work has returned, and some goroutine has kept its emit
	}
	m.needBox().push(ev, engine.Origin{}, neverLive)
	m.wakeForEventAndUnlock()
	return false
}
