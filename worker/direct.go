package worker

// A call and its reply cost four coroutine switches if each goes by way of the
// carrier. They cost two if the caller, as it parks, resumes the callee directly:
//
//  1. A pinned task that gives its worker up calls advance itself.
//  2. If the next turn is that of another task that has started, it resumes that
//     task, nested inside its own coroutine, and then calls advance again.
//  3. If the next turn is now its own, it simply goes on. Otherwise it switches
//     to the carrier, which runs whatever advance has begun.
//
// The outer task cannot be resumed while another is nested in it. That loses
// nothing as long as the nested task holds the worker, since the outer one is
// pinned there. But a task that calls Block releases the worker, and one that
// calls runtime.Goexit ends the goroutine that resumed it. So either first
// switches out through the outer task to the carrier, which resumes it at once.

// directSwitch is a carrier's state for this.
type directSwitch struct {
	nested   bool  // the running task was resumed by another task
	unnested *Task // has switched out in the middle of its turn, to be resumed at once
	advanced bool  // the task that is switching to the carrier has ended its own turn
}

// switchDirectly is steps 1 to 3. It reports whether t's next turn has begun. If
// not, t must switch to whoever resumed it.
func (t *Task) switchDirectly() bool {
	c := t.carrier
	if !t.pinned || c.worker == nil || c.nested {
		return false
	}
	w := c.worker
	c.advance()
	if other := w.task; other != nil && other != t && other.co.task != nil {
		c.nested = true
		other.co.next()
		if c.unnested != nil {
			return false
		}
		c.nested = false
		c.advance()
	}
	if w.task != t {
		c.advanced = true
		return false
	}
	return true
}

// unnest returns once t has been resumed by the carrier itself, and not by
// another task. Its turn goes on throughout.
func (t *Task) unnest() {
	c := t.carrier
	if !c.nested {
		return
	}
	c.nested = false
	c.unnested = t
	t.co.yield(struct{}{})
}

// runTask runs t's turn, and any that t goes on to run directly. It returns the
// task that last switched to the carrier.
func (c *carrier) runTask(t *Task) *Task {
	t.resume()
	for c.unnested != nil {
		t = c.unnested
		c.unnested = nil
		t.resume()
	}
	return t
}
