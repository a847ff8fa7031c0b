package machine

import (
	"context"
	"errors"
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/task"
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
		select {
		case <-p.Done():
			emit(as(p.Err()))
		case <-ctx.Done():
		}
	}
}

// A work is a Work that has not returned.
type work struct {
	name   string
	fn     any
	since  clock.Time
	ctx    context.Context
	cancel context.CancelFunc
}

// liveWorks counts those that are not cancelled. The caller holds the lock.
func (p *proc) liveWorks() (n int) {
	if p.rare != nil {
		for _, w := range p.rare.works {
			if w.ctx.Err() == nil {
				n++
			}
		}
	}
	return n
}

func (h *inner[S, D, E]) StartTask(t engine.Task, fn func(context.Context, func(E) bool)) {
	m, children := h.outer(), h.Scope()
	w := &work{name: t.Name, fn: fn, since: clock.Now()}
	w.ctx, w.cancel = context.WithCancel(children.Context())
	m.p.mu.Lock()
	r := m.p.rarely()
	if r.works == nil {
		r.works = make(map[uint64]*work)
	}
	r.works[t.Gen] = w
	m.p.mu.Unlock()

	owner.Of(children.Context()).Place(&workJob[S, D, E]{m, children, t.Gen, w, fn})
}

func (h *inner[S, D, E]) CancelTask(t engine.Task) {
	h.p.mu.Lock()
	w := h.p.rare.works[t.Gen]
	h.p.mu.Unlock()
	if w != nil {
		w.cancel()
	}
}

// A workJob is a Work as a task of the machine's own scope.
type workJob[S comparable, D, E any] struct {
	m     *Machine[S, D, E]
	scope *task.Scope
	gen   uint64
	*work
	run func(context.Context, func(E) bool)
}

func (j *workJob[S, D, E]) Launch()   { go owner.Of(j.scope.Context()).Execute(j) }
func (j *workJob[S, D, E]) Func() any { return j.fn }

func (j *workJob[S, D, E]) Run(context.Context) error {
	j.run(j.ctx, j.emit)
	return nil
}

func (j *workJob[S, D, E]) Settle(error) {
	j.cancel()
	m := j.m
	m.p.mu.Lock()
	delete(m.p.rare.works, j.gen)
	m.needBox().note(markDone, j.gen)
	m.mailAndUnlock()
}

func (j *workJob[S, D, E]) emit(ev E) bool {
	m := j.m
	if j.ctx.Err() == nil {
		m.p.mu.Lock()
		if m.accept(&post{ctx: j.ctx, mode: modeEmit, task: j.gen}, ev) == nil {
			return j.ctx.Err() == nil
		}
	}
	// It goes to OnDrop by way of the mailbox, full or not, as the event of a
	// generation that is never live. That keeps the order, and the callbacks apart.
	m.p.mu.Lock()
	if m.p.phase >= finishing {
		m.p.mu.Unlock()
		return false
	}
	m.needBox().push(ev, engine.Origin{}, 1<<64-1)
	m.mailAndUnlock()
	return false
}

// Scope returns the scope of the machine's tasks and children.
func (h *inner[S, D, E]) Scope() *task.Scope {
	p := &h.p
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.rarely()
	if r.children == nil {
		r.children = task.Open(p.contextLocked(), task.Label(p.label), task.Isolate(h.childFailed))
		if p.phase >= joining {
			_ = r.children.Close() // it is empty, and too late for work
		}
	}
	return r.children
}

func (h *inner[S, D, E]) childFailed(err error) {
	// Being refused by a machine that is stopping is as much an echo as being
	// cancelled by it, and comes first.
	_, panicked := err.(*task.PanicError)
	refused := errors.Is(err, ErrStopped) && h.p.refuses()
	if panicked || !refused && (!h.p.interrupted.Load() || !owner.Echo(h.p.context(), err)) {
		h.exit(err, byFault)
	}
}

func (h *inner[S, D, E]) Self() Ref[E] {
	if h.name != nil {
		return h.name
	}
	return h.outer()
}

func (h *inner[S, D, E]) Process() Process { return h.outer() }
func (h *inner[S, D, E]) Now() time.Time   { return time.Now() }
