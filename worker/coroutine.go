package worker

import (
	"iter"
	"runtime"

	"github.com/heddle-go/heddle/internal/hook/sched"
)

// keepCoroutines is how many free coroutines a worker keeps. Reusing one saves
// starting a goroutine, and growing its stack again.
const keepCoroutines = 64

// A coroutine runs tasks, one after another. It is built on iter.Pull, which
// switches between goroutines without going through Go's scheduler.
//
// Its fields belong to whoever holds its task's worker.
type coroutine struct {
	task  *Task                   // from when the task is first resumed until it ends
	next  func() (struct{}, bool) // switches to the coroutine; nil before its first task
	yield func(struct{}) bool     // switches back to whoever called next
	stop  func()                  // ends a coroutine that has no task

	simulated func() // in a simulation, runs task in place of task.execute
}

// takeCoroutineLocked returns a coroutine that has no task.
func (w *worker) takeCoroutineLocked() *coroutine {
	last := len(w.freeCoros) - 1
	if last < 0 {
		return new(coroutine)
	}
	co := w.freeCoros[last]
	w.freeCoros[last] = nil
	w.freeCoros = w.freeCoros[:last]
	return co
}

// recycleLocked keeps a coroutine whose task has ended, and returns nil. If the
// worker has no use for it, it returns it for the caller to stop.
func (w *worker) recycleLocked(co *coroutine) (surplus *coroutine) {
	if len(w.freeCoros) == keepCoroutines || w.pool.stopped.Load() {
		return co
	}
	w.freeCoros = append(w.freeCoros, co)
	return nil
}

// resume runs t until it gives its worker up, or ends. If t calls
// runtime.Goexit, so does resume.
func (t *Task) resume() {
	co := t.co
	if co.task == nil {
		co.task = t
		if t.pool.simulated {
			co.simulated = sched.Callback(t.who(), t.execute)
		}
		if co.next == nil {
			co.next, co.stop = iter.Pull(co.run)
		}
	}
	co.next()
}

// run is the body of the coroutine.
func (co *coroutine) run(yield func(struct{}) bool) {
	co.yield = yield
	defer func() {
		if co.task != nil {
			// The task called runtime.Goexit, which will also end the goroutine
			// that resumed it. That must be the carrier, and not another task.
			co.task.unnest()
		}
	}()
	for more := true; more; {
		if co.simulated != nil {
			co.simulated()
		} else {
			co.task.execute()
		}
		co.task = nil
		more = yield(struct{}{})
	}
}

// execute runs the task's function. It is a frame of its own, with t's address as
// an argument, so that stackdump.go can find the goroutine.
//
//go:noinline
func (t *Task) execute() {
	t.active = true
	t.scope.Execute(t.placed)
	runtime.KeepAlive(t) // a dump shows only live arguments reliably
}
