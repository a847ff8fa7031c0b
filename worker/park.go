package worker

import "context"

// How a task waits:
//
//  1. It arranges for wake to be called, and parks: it switches to its driver.
//  2. It is marked parked only as its turn is ended, so it is never resumed while
//     it runs. A wake that comes before then leaves a note, and it is queued again.
//  3. A wake may be stale, so every wait is a loop that checks its own condition.
//     That also lets one subscription to a context serve all of a task's waits.

// A state is where a task is. The zero state is queued.
type state uint8

const (
	queued state = iota
	running
	parked
	blocking // inside Block
)

// budget is how many calls a task may make without having to wait, before one
// of them yields. Otherwise a task whose calls always succeed or fail at once
// would keep its worker for ever.
const budget = 256

// enter begins each call that may give the worker up.
func (t *Task) enter() {
	if t == nil || !t.active || t.steps >= budget {
		t.enterSlowly()
	}
	t.steps++
}

// enterSlowly is apart so that enter is inlined.
//
//go:noinline
func (t *Task) enterSlowly() {
	if t == nil || !t.active {
		panic("worker: a *Task was used outside its own function")
	}
	t.yield()
}

func (t *Task) yield() {
	if !t.outside {
		t.yielding = true
		t.suspend()
	}
}

func (t *Task) suspend() {
	t.active = false
	if !t.host() {
		t.co.yield(struct{}{})
	}
	t.active = true
}

// park gives the worker up until wake is called or ctx ends, or less long.
func (t *Task) park(ctx context.Context) {
	if c, ok := ctx.(*taskContext); ok && c.scope == t.scope {
		if t.own.stop == nil {
			t.own.start(t.scope, t)
		}
	} else if done := ctx.Done(); done != nil && done != t.other.done {
		t.other.end()
		t.other.start(ctx, t)
	}
	if t.outside {
		t.parkOutside()
	} else {
		t.suspend()
	}
}

// parkOutside is park for a task that has no worker to give up.
func (t *Task) parkOutside() {
	w := t.lockHome()
	if t.bell == nil {
		t.bell = make(chan struct{}, 1)
	}
	notified := t.notified
	t.notified = false
	w.mu.Unlock()
	if !notified {
		<-t.bell
	}
}

// A watch wakes a task when a context ends.
type watch struct {
	done <-chan struct{}
	stop func() bool
}

func (c *watch) start(ctx context.Context, t *Task) {
	c.done, c.stop = ctx.Done(), context.AfterFunc(ctx, t.wake)
}

func (c *watch) end() {
	if c.stop != nil {
		c.stop()
		*c = watch{}
	}
}

// finish lets go of what a task that has ended no longer needs.
func (t *Task) finish() {
	t.active = false
	t.ended.Store(true)
	t.own.end()
	t.other.end()
}

func (t *Task) lockHome() *worker {
	for {
		w := t.home.Load()
		w.mu.Lock()
		if t.pinned || t.home.Load() == w {
			return w
		}
		w.mu.Unlock()
	}
}

// wake ends the task's present or next park. It may be called from anywhere.
func (t *Task) wake() { t.wakeAndUnlock(t.lockHome()) }

func (t *Task) wakeAndUnlock(w *worker) {
	switch {
	case t.state == parked:
		t.requeueAndUnlock(w)
		return
	case t.state == blocking && t.bell != nil:
		select {
		case t.bell <- struct{}{}:
		default:
		}
	case t.state != queued:
		t.notified = true
	}
	w.mu.Unlock()
}

// requeueAndUnlock queues t at w, its home, or where it was borrowed from.
func (t *Task) requeueAndUnlock(w *worker) {
	t.state = queued
	if t.recalled() {
		lender := t.loan.from
		t.loan = nil
		t.home.Store(lender)
		w.mu.Unlock()
		w = lender
		w.mu.Lock()
	}
	w.addAndUnlock(t)
}

// suspended deals with a task whose turn has just been ended. The caller
// holds w and w.mu, which may be released for a while.
func (t *Task) suspended(w *worker) {
	again := t.yielding || t.notified
	t.yielding, t.notified = false, false
	switch co := t.co; {
	case co.task == nil:
		t.co, t.driver = nil, nil
		w.recycle(co)
	case !again:
		t.state = parked
	case t.recalled():
		t.requeueAndUnlock(w)
		w.mu.Lock()
	default:
		t.state = queued
		w.queue.push(entry{task: t})
	}
}

// stepOut begins a Block. The task keeps its driver, and the worker finds
// another if it needs one.
func (t *Task) stepOut() {
	t.leaveHost()
	d := t.driver
	w := d.worker
	d.exact = false
	d.look()
	w.mu.Lock()
	t.outside, t.state = true, blocking
	w.endTurn()
	w.release()
	w.mu.Unlock()
	if p := t.pool; p.backlog.Load() {
		p.rebalance()
	}
}

// stepIn ends a Block. The task goes straight on if its worker is idle.
func (t *Task) stepIn() {
	d := t.driver
	left := d.now
	d.exact = false
	if d.look(); d.now-left > glance {
		d.rested()
	}
	w := t.lockHome()
	t.outside = false
	if !w.is(idle) || t.recalled() {
		w.mu.Unlock()
		t.suspend()
		return
	}
	w.hold(d)
	w.beginTurn(t, nil)
	w.stamp(d.now)
	w.mu.Unlock()
}

// rejoin queues a task that came out of Block to find its worker taken. It
// returns that worker, locked.
func (t *Task) rejoin() *worker {
	w := t.lockHome()
	t.requeueAndUnlock(w)
	w.mu.Lock()
	return w
}
