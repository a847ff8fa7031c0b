package worker

import (
	"runtime"

	"github.com/heddle-go/heddle/internal/hook/exec"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// A carrier is a goroutine that runs the turns of whichever worker it holds. It
// runs a machine's job on its own stack, and a task by switching to the task's
// coroutine.
//
// It has no lock. Its fields belong to its goroutine or, while that is switched
// out, to the task that it is running.
type carrier struct {
	worker *worker // the one that it holds, or nil
	timeSlice
	directSwitch
	_ cacheLine
}

// runCarrier is the goroutine of a new carrier, which was started for w.
func runCarrier(w *worker) {
	c := new(carrier)
	c.startSlice()
	w.mu.Lock()
	w.carrierComing = false
	w.mu.Unlock()
	c.run(w)
}

// run serves w, and then other workers, until the carrier is not needed.
func (c *carrier) run(w *worker) {
	returned := false
	defer func() {
		if !returned {
			sched.Go(w.who(), c.recoverFromGoexit)
		}
	}()
	for c.worker != nil || c.acquire(w) {
		w = c.serve()
	}
	returned = true
}

// recoverFromGoexit takes the place of a carrier's goroutine that a task or a
// callback has ended with runtime.Goexit, in the middle of a turn.
func (c *carrier) recoverFromGoexit() {
	w := c.worker
	w.mu.Lock()
	w.endTurnLocked()
	w.mu.Unlock()
	c.countTurn()
	c.run(w)
}

// acquire makes c the holder of w, standing by until w is runnable. It reports
// false if c is not needed, and should exit.
func (c *carrier) acquire(w *worker) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for !w.is(runnable) {
		if w.standby != nil || w.pool.stopped.Load() || w.pool.simulated {
			return false
		}
		c.standByLocked(w)
	}
	w.holdLocked(c)
	return true
}

// standByLocked waits until a carrier may be wanted for w, or the pool stops. Like
// sync.Cond.Wait, it unlocks w.mu while it waits.
func (c *carrier) standByLocked(w *worker) {
	w.standby = c
	if w.poller != nil {
		c.waitInPollerLocked(w)
	} else {
		w.standbyWake.Wait()
		c.startSlice()
	}
	w.standby = nil
	w.carrierComing = false
	if w.pool.stopped.Load() {
		w.standbyWake.Broadcast() // worker.stop waits for the standby to leave
	}
}

// serve runs turns until c holds no worker, and returns the worker to try next.
func (c *carrier) serve() *worker {
	c.advance()
	for {
		// Only the holder writes a worker's task and job, so it may read them without
		// the lock.
		switch w := c.worker; {
		case w.task != nil:
			last := c.runTask(w.task)
			if c.worker == nil {
				// The task released the worker in Block, and found it taken afterwards.
				return last.requeueAfterBlock()
			}
			if c.advanced {
				c.advanced = false
				continue
			}
		case w.job != nil:
			c.runJob(w.job)
		default:
			next := c.releaseIfEmpty()
			if next != nil {
				return next
			}
			if c.sliceOver {
				c.endSlice()
			}
		}
		c.advance()
	}
}

// advance ends the turn in progress, if there is one, and begins that of the
// oldest entry, for the caller to run. It begins none if the queue is empty or the
// time slice is over. The two are one function so that they cost one lock.
func (c *carrier) advance() {
	w := c.worker
	p := w.pool
	var (
		surplus      *coroutine // its task has ended, and the worker has enough
		recalled     *Task      // is to be queued at the worker that lent it
		offer, burst bool
	)

	t := w.task
	inTurn := t != nil || w.job != nil
	if inTurn {
		c.countTurn()
	}

	w.mu.Lock()
	if inTurn {
		w.endTurnLocked()
	}
	if t != nil {
		surplus, recalled = w.putAwayLocked(t)
	}
	if w.queue.len > 0 && !c.sliceOver {
		c.beginNextLocked(w)
		if w.queue.len > 0 {
			offer, burst = w.noteWaitingLocked()
		}
	}
	w.mu.Unlock()

	// What follows takes other locks, or switches coroutines.
	if surplus != nil {
		surplus.stop()
	}
	if recalled != nil {
		recalled.home.Load().enqueue(recalled)
	}
	if offer {
		p.offerTasks()
	}
	if burst {
		p.timeBurst()
	}
}

// beginNextLocked begins the turn of the oldest entry.
func (c *carrier) beginNextLocked(w *worker) {
	e := w.queue.pop()
	if t := e.task; t != nil && t.co == nil {
		t.co = w.takeCoroutineLocked()
		c.readClock() // a task's first turn is always timed, to spot a burst
	}
	w.beginTurnLocked(e)
}

// noteWaitingLocked records that entries wait behind the turn that has just
// begun. It reports whether the caller, after unlocking, must call offerTasks or
// timeBurst for them.
func (w *worker) noteWaitingLocked() (offer, burst bool) {
	p := w.pool
	w.crowdedTurns++
	p.armMonitor()
	w.burst = p.scheduler == affine && w.queue.unstarted.Len() > 0
	return p.scheduler == stealing && w.queue.movable() > 0, w.burst
}

// releaseIfEmpty releases c's worker if it has no work, and returns the worker to
// try next: another that waits for a carrier, or else the same. If there is work
// after all, it returns nil.
func (c *carrier) releaseIfEmpty() (next *worker) {
	w := c.worker
	p := w.pool
	c.readClock()

	w.mu.Lock()
	if w.queue.len > 0 {
		w.mu.Unlock()
		return nil
	}
	w.releaseLocked()
	mustStandBy := w.poller != nil && w.standby == nil // nobody else would poll
	if !mustStandBy {
		w.keepPolledLocked()
	}
	w.mu.Unlock()

	if p.tasksOffered.Load() {
		p.rebalance()
	}
	if other := p.lastRunnable.Load(); !mustStandBy && other.is(runnable) {
		return other
	}
	return w
}

// runJob runs a machine's turn. It is a frame of its own, with c's address as an
// argument, so that stackdump.go can find the goroutine.
//
//go:noinline
func (c *carrier) runJob(j exec.Job) {
	j.Run()
	runtime.KeepAlive(c) // a dump shows only live arguments reliably
}
