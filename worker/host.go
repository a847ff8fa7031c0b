package worker

// A call and its reply cost four coroutine switches if each goes by way of the
// driver. They cost two if the caller, as it parks, does the driver's job:
//
//  1. A pinned task ends its own turn. If one other task is ready, it resumes
//     that as its guest, and then ends the guest's turn.
//  2. If it is now first in the queue, it carries on. If not, it switches to the
//     driver with the worker's lock held.
//  3. A host cannot be resumed while it has a guest. That is no loss while the
//     guest holds the worker, since the host is pinned. But a guest that is to
//     call Block, or is exiting by runtime.Goexit, first switches through its
//     host to the driver, which resumes it at once.

// hosting is a driver's part in this.
type hosting struct {
	hosted bool  // the running task is a guest
	guest  *Task // that has left its host, in the middle of its turn
	locked bool  // the last turn has been ended, and the worker's lock is held
}

// host is steps 1 and 2. It reports whether t has its next turn already.
func (t *Task) host() bool {
	d := t.driver
	w := d.worker
	if !t.pinned || w == nil || d.hosted {
		return false
	}
	d.lockAndEnd(w, t)
	if w.queue.len == 1 && !d.winded {
		if guest := w.queue.front().task; guest != nil && guest != t && guest.co != nil {
			d.beginAndUnlock(w)
			d.hosted = true
			guest.co.next()
			if d.guest != nil {
				return false
			}
			d.hosted = false
			d.lockAndEnd(w, guest)
		}
	}
	if t.state != queued || d.winded || w.queue.front().task != t {
		d.locked = true
		return false
	}
	d.beginAndUnlock(w)
	return true
}

// leaveHost is step 3.
func (t *Task) leaveHost() {
	if d := t.driver; d.hosted {
		d.hosted, d.guest = false, t
		t.co.yield(struct{}{})
	}
}

// runTask gives t its turn, and returns the task that last switched to d.
func (d *driver) runTask(t *Task) *Task {
	for t.resume(); d.guest != nil; t.resume() {
		t, d.guest = d.guest, nil
	}
	return t
}
