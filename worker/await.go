package worker

import (
	"context"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/hook/future"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// Await is [task.Future.Await] that gives the worker up while it waits. The
// context is usually w.Context(), or one derived from it to add a timeout.
func Await[T any](ctx context.Context, w *Task, f *task.Future[T]) (T, error) {
	if f == nil {
		panic("worker: Await of a nil future")
	}
	w.enter()
	impl := (*future.Future[T])(f)
	if impl.Settled() {
		return impl.Result()
	}
	var zero T
	release, err := impl.Block(ctx)
	if err != nil {
		return zero, err
	}
	w.waiter.Value = (*waker)(w)
	if impl.Subscribe(&w.waiter) {
		for !impl.Settled() && ctx.Err() == nil {
			w.park(ctx)
		}
		if !w.answered {
			impl.Unsubscribe(&w.waiter)
		}
		w.answered = false
	}
	release()
	if impl.Settled() {
		return impl.Result()
	}
	return zero, abort.Check(ctx)
}

// waker is a Task as a future sees it.
type waker Task

func (k *waker) Wake() {
	t := (*Task)(k)
	w := t.lockHome()
	if t.state == parked {
		t.answered = true
	}
	t.wakeAndUnlock(w)
}

// Call is [machine.Call] that gives the worker up while it waits, for room in
// the mailbox or for the reply. The machine may be pinned to the same worker.
func Call[E, R any](ctx context.Context, w *Task, to machine.Ref[E], request func(machine.Reply[R]) E) (R, error) {
	if to == nil {
		panic("worker: Call with a nil Ref")
	}
	if request == nil {
		panic("worker: Call with a nil function")
	}
	w.enter()
	patient := w.patient
	if w.patient = nil; patient == nil {
		patient = &call.Patient{Block: w.Block}
	}
	patient.Context = ctx
	f := machine.Ask(patient, to, request)
	ticket := patient.Ticket
	patient.Context, patient.Ticket, w.patient = nil, call.Ticket{}, patient

	v, err := Await(ctx, w, f)
	if err == nil || ticket.Abandon(err) {
		return v, err
	}
	return Await(context.Background(), w, f) // the call has closed, so this is brief
}
