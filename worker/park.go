package worker

import (
	"context"
	"runtime"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// How a task waits:
//
//  1. It arranges for its wake method to be called, and parks: it switches to its
//     carrier.
//  2. It is marked as parked only when its turn is ended, so it is never resumed
//     while it still runs. A wake that comes before then sets Task.notified, and
//     the task is queued again instead.
//  3. A wake may be left over from an earlier wait, so every wait is a loop that
//     checks its own condition. That also lets one subscription to a context
//     serve all of a task's waits.

// A taskState is where a task is. A new task is queued.
type taskState uint8

const (
	queued   taskState = iota // in its home's queue, or on its way there
	running                   // it is its turn, or that turn has yet to be ended
	parked                    // in no queue, until it is woken
	blocking                  // inside Block, running without its worker
)

// turnBudget is how many calls a task may make in one turn before one of them
// yields. Without it, a task whose calls always succeed or fail at once would
// keep its worker for ever.
const turnBudget = 256

// beginCall starts each call that may give the worker up.
func (t *Task) beginCall() {
	if t == nil || !t.active || t.steps >= turnBudget {
		t.beginCallSlow()
	}
	t.steps++
}

// beginCallSlow is a function of its own so that beginCall is inlined.
//
//go:noinline
func (t *Task) beginCallSlow() {
	if t == nil || !t.active {
		panic("worker: a *Task was used outside its own function")
	}
	t.yield()
}

// yield goes to the back of the queue. Inside Block there is no worker to give up.
func (t *Task) yield() {
	if !t.inBlock {
		t.yielding = true
		announceWait("waits for its next turn", "", nil)
		t.suspend()
	}
}

// suspend ends the task's turn, and returns when its next has begun. Inside Block
// there is no turn to end, and it returns when the task is woken.
func (t *Task) suspend() {
	if t.inBlock {
		t.parkInBlock()
		return
	}
	if t.pool.simulated {
		t.suspendSimulated()
		return
	}
	t.active = false
	resumed := t.switchDirectly()
	if !resumed {
		t.co.yield(struct{}{})
	}
	t.active = true
}

// park gives the worker up until wake is called or the task's context ends. It may
// return sooner.
func (t *Task) park() {
	if t.ownCtx.cancel == nil {
		t.ownCtx.start(t.scope, t)
	}
	t.suspend()
}

// parkForFuture is park for a wait that follows ctx, in place of the task's own context.
//
// The inspector finds this frame in a goroutine dump by its name, and what the task waits
// on by its last argument. That spares every switch the two frames of observe.Waiting.
//
//go:noinline
func (t *Task) parkForFuture(ctx context.Context, on observe.Mark) {
	if c, ok := ctx.(*taskContext); ok && ((*Task)(c) == t || c.scope == t.scope) {
		t.park()
	} else {
		if done := ctx.Done(); done != nil && done != t.otherCtx.done {
			t.otherCtx.stop()
			t.otherCtx.start(ctx, t)
		}
		t.suspend()
	}
	runtime.KeepAlive(on) // a dump shows only the arguments that are still in use
}

// A contextWatch wakes a task when a context ends. The zero value watches none.
type contextWatch struct {
	done   <-chan struct{} // identifies the context
	cancel func() bool
}

func (c *contextWatch) start(ctx context.Context, t *Task) {
	c.done = ctx.Done()
	c.cancel = context.AfterFunc(ctx, sched.Callback(timerWho, t.wake))
}

func (c *contextWatch) stop() {
	if c.cancel != nil {
		c.cancel()
		*c = contextWatch{}
	}
}

// finish marks the task as ended, and stops watching contexts for it.
func (t *Task) finish() {
	t.active = false
	t.ended.Store(true)
	t.ownCtx.stop()
	t.otherCtx.stop()
}

// lockHome locks the task's home and returns it. The caller must unlock it.
func (t *Task) lockHome() *worker {
	for {
		w := t.home.Load()
		w.mu.Lock()
		if t.pinned || t.home.Load() == w {
			return w
		}
		w.mu.Unlock() // it moved meanwhile
	}
}

// wake ends the task's present or next park. It may be called from anywhere.
func (t *Task) wake() { t.wakeFor(false) }

// wakeFor is wake. If byFuture is set, the caller is the future that the task
// awaits, which has dropped the task's subscription.
func (t *Task) wakeFor(byFuture bool) {
	var offer, recalled bool

	w := t.lockHome()
	switch {
	case t.state == parked:
		t.unsubscribed = byFuture
		t.state = queued
		if t.loanEnded() {
			t.returnToLenderLocked()
			recalled = true
		} else {
			offer = w.addTaskLocked(t)
		}
	case t.state == blocking && t.blockWake != nil:
		select {
		case t.blockWake <- struct{}{}:
		default: // a wake is pending already
		}
	case t.state != queued:
		t.notified = true
	}
	w.mu.Unlock()

	if recalled {
		t.home.Load().enqueue(t)
	}
	if offer {
		w.pool.offerTasks()
	}
}

// putAwayLocked deals with a task whose turn has just ended: it has finished,
// parks, or is queued again. After unlocking, the caller must stop the surplus
// coroutine and enqueue the recalled task at its new home, if either is returned.
func (w *worker) putAwayLocked(t *Task) (surplus *coroutine, recalled *Task) {
	runAgain := t.yielding || t.notified
	t.yielding = false
	t.notified = false
	switch co := t.co; {
	case co.task == nil: // its function has returned
		t.co = nil
		t.carrier = nil
		return w.recycleLocked(co), nil
	case !runAgain:
		t.state = parked
	case t.loanEnded():
		t.state = queued
		t.returnToLenderLocked()
		return nil, t
	default:
		t.state = queued
		w.queue.push(entry{task: t})
	}
	return nil, nil
}
