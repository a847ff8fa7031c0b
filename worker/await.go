package worker

import (
	"context"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/hook/future"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// Await is [task.Future.Await] that gives the worker up while it waits. The
// context is usually w.Context(), or one derived from it to add a timeout.
func Await[T any](ctx context.Context, w *Task, f *task.Future[T]) (T, error) {
	if f == nil {
		panic("worker: Await of a nil future")
	}
	sched.Enter()
	w.beginCall()
	impl := (*future.Future[T])(f)
	if impl.Settled() {
		return impl.Result()
	}
	var zero T
	release, err := impl.Block(ctx)
	if err != nil {
		return zero, err
	}
	subscribed := impl.Subscribe(&w.futureWait)
	if subscribed {
		for !impl.Settled() && ctx.Err() == nil {
			announceWait("waits for", "future", impl)
			w.parkForFuture(ctx, w.waitsOn(impl.Mark()))
		}
		// In the usual case the future woke the task, and this saves its lock.
		if !w.unsubscribed {
			impl.Unsubscribe(&w.futureWait)
		}
		w.unsubscribed = false
	}
	release()
	if impl.Settled() {
		return impl.Result()
	}
	return zero, abort.Check(ctx)
}

// waitsOn returns what the inspector shows t to be waiting on: the machine that is to
// answer, if t is in Call, or else the future.
func (t *Task) waitsOn(future observe.Mark) observe.Mark {
	if t.callCtx != nil && t.callCtx.Answerer != nil {
		return t.callCtx.Answerer
	}
	return future
}

// futureWaker is a Task as a future sees it.
type futureWaker Task

func (f *futureWaker) Wake() { (*Task)(f).wakeFor(true) }

// Call is [machine.Call] that gives the worker up while it waits, for room in
// the mailbox or for the reply. The machine may be pinned to the same worker.
func Call[E, R any](ctx context.Context, w *Task, to machine.Ref[E], request func(machine.Reply[R]) E) (R, error) {
	if to == nil {
		panic("worker: Call with a nil Ref")
	}
	if request == nil {
		panic("worker: Call with a nil function")
	}
	w.beginCall()

	// Ask waits for room in the mailbox inside Block. The task gives its reusable
	// context up meanwhile, since request may itself make a Call.
	callCtx := w.callCtx
	w.callCtx = nil
	if callCtx == nil {
		callCtx = &call.WorkerContext{Block: w.Block}
	}
	callCtx.Context = ctx
	reply := machine.Ask(callCtx, to, request)
	ticket := callCtx.Ticket
	callCtx.Context = nil
	callCtx.Ticket = call.Ticket{}
	w.callCtx = callCtx

	v, err := Await(ctx, w, reply)
	callCtx.Answerer = nil
	if err == nil {
		return v, nil
	}
	abandoned := ticket.Abandon(err)
	if abandoned {
		// The cause of a cancellation may be another call's ErrNotDelivered.
		return v, call.HideNotDelivered(err)
	}
	// The call was answered or failed first, so its future settles promptly.
	return Await(context.Background(), w, reply)
}
