package worker

import "github.com/heddle-go/heddle/internal/hook/sched"

// Block gives the worker up, calls fn, and waits to have it back. It is for a
// file, a lock, or anything else that waits without a *Task.
//
// Other work runs on the worker meanwhile, so fn must not touch what is shared
// there. If fn panics, the task has its worker again before it unwinds.
func (w *Task) Block(fn func()) {
	if fn == nil {
		panic("worker: Block with a nil function")
	}
	sched.Enter()
	w.beginCall()
	if !w.inBlock {
		w.beginBlock()
		defer w.endBlock()
	}
	fn()
}

// beginBlock ends the task's turn without suspending it. The task keeps its
// carrier, and the worker finds another if it has work.
func (t *Task) beginBlock() {
	t.unnest()
	c := t.carrier
	w := c.worker
	c.rereadClock()
	t.inBlock = true

	w.mu.Lock()
	t.state = blocking
	w.endTurnLocked()
	w.releaseLocked()
	w.keepPolledLocked()
	w.mu.Unlock()

	if t.pool.tasksOffered.Load() {
		t.pool.rebalance()
	}
}

// endBlock returns once the task holds its worker again.
func (t *Task) endBlock() {
	sched.Enter()
	c := t.carrier
	began := c.now
	c.rereadClock()
	if c.now-began > clockInterval {
		c.startSlice() // it has waited, so Go's scheduler has had the core
	}
	t.inBlock = false
	taken := t.takeIdleHome()
	if !taken {
		t.suspend() // the carrier sees that it holds nothing, and calls requeueAfterBlock
	}
}

// takeIdleHome begins a turn of t at once if its worker is idle, and reports
// whether it did.
func (t *Task) takeIdleHome() bool {
	w := t.lockHome()
	defer w.mu.Unlock()
	if !w.is(idle) || t.loanEnded() {
		return false
	}
	w.holdLocked(t.carrier)
	w.beginTurnLocked(entry{task: t})
	return true
}

// requeueAfterBlock queues a task that could not take its worker at the end of a
// Block, and returns that worker. The carrier calls it once the task has
// suspended, since any carrier may resume a task that is queued.
func (t *Task) requeueAfterBlock() *worker {
	home := t.lockHome()
	t.state = queued
	if t.loanEnded() {
		t.returnToLenderLocked()
	}
	home.mu.Unlock()

	w := t.home.Load()
	w.enqueue(t)
	return w
}

// parkInBlock is park for a task that has no worker to give up: it blocks the
// goroutine.
func (t *Task) parkInBlock() {
	w := t.lockHome()
	if t.blockWake == nil {
		t.blockWake = make(chan struct{}, 1)
	}
	notified := t.notified
	t.notified = false
	w.mu.Unlock()

	if !notified {
		<-t.blockWake
		sched.Current().Resume()
	}
}
