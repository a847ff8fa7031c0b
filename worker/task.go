package worker

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/hook/future"
	"github.com/heddle-go/heddle/internal/hook/owner"
)

// A Task is a running worker task's hold on its worker. Unlike a context, it
// must stay with the function that was given it: no other goroutine or task may
// wait with it.
type Task struct {
	pool   *Pool
	scope  owner.Scope
	values context.Context // the scope's, and what its observers add; set as the task starts
	placed owner.Placed
	pinned bool
	home   atomic.Pointer[worker] // changed under its own lock
	ended  atomic.Bool

	// Guarded by home's lock.
	state    state
	notified bool          // woken before it had parked
	bell     chan struct{} // for waits inside Block; made on demand
	loan     *loan         // that brought it to home

	// The task's own while it runs, and otherwise its worker's.
	active   bool // its code is running
	outside  bool // in Block
	yielding bool
	answered bool // the future that it awaits has let go of waiter
	steps    int  // calls in this turn
	co       *coroutine
	driver   *driver

	own, other watch // for the end of its context, and of the last other one
	timer      *time.Timer
	waiter     future.Waiter
	link       list.Element[*Task] // in a Chan, and guarded by its lock
	patient    *call.Patient       // to use again
}

// Context returns the context of the task's scope, in which [Current] finds the
// task. It may go to any goroutine.
func (w *Task) Context() context.Context { return (*taskContext)(w) }

// Pool returns the pool that runs the task.
func (w *Task) Pool() *Pool { return w.pool }

// Worker returns the index of the task's worker. For an unpinned task, it can
// change in any call that gives the worker up.
func (w *Task) Worker() int { return w.home.Load().index }

// Here returns a Place whose tasks start on this task's present worker, and may
// move. To pin them there, use w.Pool().At(w.Worker()).
func (w *Task) Here() Place { return Place{pool: w.pool, worker: w.home.Load(), from: w} }

// Yield lets all that is ready on the worker run first.
func (w *Task) Yield() {
	w.enter()
	w.yield()
}

// Sleep gives the worker up for d, or until the task's context ends. If d is
// not positive, it yields.
func (w *Task) Sleep(d time.Duration) error {
	w.enter()
	if d <= 0 {
		w.yield()
		return abort.Check(w.scope)
	}
	start := time.Now()
	for left := d; w.scope.Err() == nil; {
		if w.timer == nil {
			w.timer = time.AfterFunc(left, w.wake)
		} else {
			w.timer.Reset(left)
		}
		if !w.outside {
			w.driver.left = 0 // so that the next turn is timed, for a prompt rescue
		}
		w.park(w.Context())
		if left = d - time.Since(start); left <= 0 {
			return nil
		}
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	return abort.Check(w.scope)
}

// Block gives the worker up, calls fn, and waits to have it back. It is for a
// socket read, a lock, or anything else that waits without a *Task.
//
// Other work runs on the worker meanwhile, so fn must not touch what is shared
// there. If fn panics, the task has its worker again before it unwinds.
func (w *Task) Block(fn func()) {
	if fn == nil {
		panic("worker: Block with a nil function")
	}
	if w.enter(); !w.outside {
		w.stepOut()
		defer w.stepIn()
	}
	fn()
}

// Current returns the worker of the task whose context ctx is, or is derived
// from. It returns 0 for any other context, and once that task has ended.
func Current(ctx context.Context) int {
	if t, ok := ctx.Value(taskKey{}).(*Task); ok && !t.ended.Load() {
		return t.Worker()
	}
	return 0
}

type taskKey struct{}

// taskContext is a Task seen as its own context.
type taskContext Task

func (c *taskContext) Deadline() (time.Time, bool) { return c.scope.Deadline() }
func (c *taskContext) Done() <-chan struct{}       { return c.scope.Done() }
func (c *taskContext) Err() error                  { return c.scope.Err() }

// String keeps fmt from reading the task's fields.
func (c *taskContext) String() string { return fmt.Sprintf("%v.WithWorkerTask", c.scope) }

func (c *taskContext) Value(key any) any {
	if key == (taskKey{}) {
		return (*Task)(c)
	}
	return c.values.Value(key)
}
