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
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// A Task is a running worker task's hold on its worker. Unlike a context, it
// must stay with the function that was given it: no other goroutine or task may
// wait with it.
type Task struct {
	// The fields from pool to listWait are used in every wait for a socket. They are
	// together because a task among thousands is seldom in the processor's cache.

	// Fixed before the task's function is called.
	values context.Context // the scope's context, and what its observers add
	placed owner.Placed    // the task as its scope sees it
	pool   *Pool
	scope  owner.Scope
	pinned bool

	// home is the worker that the task runs on or waits for. It changes only
	// while the task is queued, under the lock of the old home.
	home  atomic.Pointer[worker]
	ended atomic.Bool // its function has returned

	// Guarded by home's lock.
	state     taskState
	notified  bool          // it was woken before it had parked
	blockWake chan struct{} // wakes it from a wait inside Block; made on demand
	loan      *loan         // the one that brought it to home, if any

	// These belong to the task while it runs. At other times they are guarded by
	// home's lock.
	active       bool       // its code is running, so its methods may be called
	inBlock      bool       // it is inside Block, and holds no worker
	yielding     bool       // it is to be queued, not parked, when this turn ends
	unsubscribed bool       // the future that woke it has dropped futureWait
	steps        int        // calls in this turn, against turnBudget
	co           *coroutine // from its first turn until it ends
	carrier      *carrier   // of its present or last turn

	// What its waits need, kept so that a wait allocates nothing.
	ownCtx     contextWatch        // for its own context
	listWait   list.Element[*Task] // among the waiters of a Chan or a Conn, whose lock guards it
	otherCtx   contextWatch        // for the last other context that it waited with
	timer      *time.Timer         // for Sleep
	futureWait future.Waiter
	callCtx    *call.WorkerContext // for Call; nil while in use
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
	w.beginCall()
	w.yield()
}

// Sleep gives the worker up for d, or until the task's context ends. If d is
// not positive, it yields.
func (w *Task) Sleep(d time.Duration) error {
	sched.Enter()
	w.beginCall()
	if d <= 0 {
		w.yield()
		return abort.Check(w.scope)
	}
	start := time.Now()
	left := d
	for w.scope.Err() == nil {
		if w.timer == nil {
			w.timer = sched.AfterFunc(left, timerWho, w.wake)
		} else {
			w.timer.Reset(left)
		}
		if !w.inBlock {
			// If the next turn computes, this task's rescue depends on its age.
			w.carrier.timeNextTurn()
		}
		announceWait("sleeps", "", nil)
		w.park()
		left = d - time.Since(start)
		if left <= 0 {
			return nil
		}
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	return abort.Check(w.scope)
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

// String keeps fmt from reading the task's fields, which would be a data race.
func (c *taskContext) String() string { return fmt.Sprintf("%v.WithWorkerTask", c.scope) }

func (c *taskContext) Value(key any) any {
	if key == (taskKey{}) {
		return (*Task)(c)
	}
	return c.values.Value(key)
}
