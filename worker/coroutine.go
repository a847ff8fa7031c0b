package worker

import (
	"iter"
	"runtime"
)

// keepCoroutines is how many unused coroutines a worker keeps, with the stacks
// that they have grown.
const keepCoroutines = 64

// A coroutine runs tasks, one after another.
type coroutine struct {
	task  *Task
	next  func() (struct{}, bool) // nil until its first task
	yield func(struct{}) bool
	stop  func()
}

// coroutine returns one that has no task. The caller holds w.mu.
func (w *worker) coroutine() *coroutine {
	n := len(w.unused) - 1
	if n < 0 {
		return new(coroutine)
	}
	co := w.unused[n]
	w.unused[n] = nil
	w.unused = w.unused[:n]
	return co
}

// recycle takes a coroutine whose task has ended. The caller holds w and w.mu,
// which may be released for a while.
func (w *worker) recycle(co *coroutine) {
	if len(w.unused) < keepCoroutines && !w.pool.stopped.Load() {
		w.unused = append(w.unused, co)
		return
	}
	w.mu.Unlock()
	co.stop()
	w.mu.Lock()
}

// resume runs t until it gives its worker up, or ends. If t calls
// runtime.Goexit, so does resume.
func (t *Task) resume() {
	co := t.co
	if co.task == nil {
		co.task = t
		if co.next == nil {
			co.next, co.stop = iter.Pull(co.run)
		}
	}
	co.next()
}

func (co *coroutine) run(yield func(struct{}) bool) {
	co.yield = yield
	defer func() {
		if co.task != nil { // it is exiting, and takes along whoever resumed it
			co.task.leaveHost()
		}
	}()
	for {
		co.task.execute()
		co.task = nil
		if !yield(struct{}{}) {
			return
		}
	}
}

// execute is a frame of its own, by which a stack dump shows whose it is.
//
//go:noinline
func (t *Task) execute() {
	t.active = true
	t.scope.Execute(t.placed)
	runtime.KeepAlive(t) // so that the dump has its address
}
