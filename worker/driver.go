package worker

import (
	"runtime"

	"github.com/heddle-go/heddle/internal/hook/exec"
)

// A driver is a goroutine that runs workers' turns. While it runs a task, its
// fields belong to that task.
type driver struct {
	worker *worker // that it holds, or nil
	pace
	hosting
	_ cacheLine
}

// answer is a new driver for w.
func answer(w *worker) {
	d := new(driver)
	w.mu.Lock()
	w.summoned = false
	d.rested()
	d.run(w)
}

// run is the life of a driver. It is called with w.mu held.
func (d *driver) run(w *worker) {
	returned := false
	defer func() {
		if !returned { // a task or a callback called runtime.Goexit
			go d.carryOn()
		}
	}()
	for d.worker != nil || d.await(w) {
		w = d.serve()
	}
	w.mu.Unlock()
	returned = true
}

// carryOn takes the place of a goroutine that ended in the middle of a turn.
func (d *driver) carryOn() {
	w := d.worker
	d.lockAndEnd(w, nil)
	d.run(w)
}

// await stands by until d holds w, or reports that d is not needed. The caller
// holds w.mu.
func (d *driver) await(w *worker) bool {
	for !w.is(wanted) {
		if w.standby != nil || w.pool.stopped.Load() {
			return false
		}
		for w.standby = d; w.standby == d; w.bell.Wait() {
			if w.pool.stopped.Load() {
				w.standby = nil
				w.bell.Broadcast()
				return false
			}
		}
		w.summoned = false
		d.rested()
	}
	w.hold(d)
	return true
}

// serve runs turns until d holds no worker, and returns one to try next. It is
// called with the lock of d's worker, and returns with that of the result.
func (d *driver) serve() *worker {
	w := d.worker
	for w.queue.len > 0 {
		if d.winded {
			d.breathe(w)
			continue
		}
		t, job := d.beginAndUnlock(w)
		if t == nil {
			d.runJob(job)
		} else if t = d.runTask(t); d.worker == nil {
			return t.rejoin()
		}
		if w = d.worker; d.locked {
			d.locked = false
		} else {
			d.lockAndEnd(w, t)
		}
	}
	d.look()
	w.release()
	w.mu.Unlock()

	p := w.pool
	if p.backlog.Load() {
		p.rebalance()
	}
	if next := p.called.Load(); next.is(wanted) {
		w = next
	}
	w.mu.Lock()
	return w
}

// beginAndUnlock starts the next turn, and returns whose it is.
func (d *driver) beginAndUnlock(w *worker) (*Task, exec.Job) {
	e := w.queue.pop()
	w.beginTurn(e.task, e.job)
	if e.task != nil && e.task.co == nil {
		e.task.co = w.coroutine()
		d.look()
	}
	if d.exact {
		w.stamp(d.now)
	}
	if w.queue.len == 0 {
		w.mu.Unlock()
	} else {
		w.leaveWaitingAndUnlock()
	}
	return e.task, e.job
}

// lockAndEnd ends a turn, which is t's unless that is nil.
func (d *driver) lockAndEnd(w *worker, t *Task) {
	d.count()
	w.mu.Lock()
	w.endTurn()
	if t != nil {
		t.suspended(w)
	}
}

// leaveWaitingAndUnlock sees to the entries behind a turn that has just begun.
func (w *worker) leaveWaitingAndUnlock() {
	p := w.pool
	w.crowded++
	p.watch()
	steal := p.scheduler == stealing && w.queue.movable() > 0
	burst := p.scheduler == affine && w.queue.fresh.Len() > 0
	w.burst = burst
	w.mu.Unlock()
	if steal {
		p.offer()
	} else if burst {
		p.sendScout()
	}
}

// runJob is a frame of its own, by which a stack dump shows whose job it is.
//
//go:noinline
func (d *driver) runJob(j exec.Job) {
	j.Run()
	runtime.KeepAlive(d) // so that the dump has its address
}
