package worker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/hook/exec"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// A worker is a queue, and the exclusive right to run what is in it. It is not a
// goroutine: it is held by one carrier goroutine at a time, and any will do.
//
//  1. Whoever adds work to an idle worker marks it runnable, and makes sure that
//     a carrier is on its way: the one that stands by, or a new one.
//  2. The first carrier to find it runnable holds it. That may be one that has
//     just emptied another worker, so a call between workers often wakes no
//     thread.
//  3. The holder runs the entries one turn at a time. It releases the worker when
//     the queue is empty, or when its task calls Block.
//  4. A carrier with nothing to hold stands by, unless another already does or
//     the pool has stopped. In those cases it exits. poller.go says what more a
//     standby does for a worker that has sockets.
type worker struct {
	pool      *Pool
	index     int
	created   clock.Time
	exclusion exec.Exclusion

	// mu guards the fields below, and the scheduling state of every task whose
	// home this is. Whenever it is free:
	//   - state is held if and only if holder is set;
	//   - an idle worker's queue is empty;
	//   - a runnable worker has a carrier on its way.
	mu    sync.Mutex
	state atomic.Int32 // a workerState; may be read without mu, as a hint
	queue queue

	// The turn in progress. At most one of task and job is set, and neither is
	// between turns.
	task      *Task
	job       exec.Job
	turns     uint64     // turns begun so far, which also identifies this one
	timedTurn uint64     // the turn that turnStart belongs to
	turnStart clock.Time // when that turn began, or was first seen if later
	stalled   bool       // the monitor found that this turn has lasted stallAfter
	burst     bool       // unstarted tasks may leave without waiting for a stall

	holder        *carrier
	standby       *carrier     // waits for the worker to become runnable
	carrierComing bool         // one was woken or started, and has not yet locked mu
	standbyWake   sync.Cond    // the standby waits on it, as does stop for the standby
	freeCoros     []*coroutine // have no task; at most keepCoroutines
	netpoll       netpollTrigger
	poller        poller // for its sockets; nil until it has had one

	// Totals, for loans and for the inspector. They only grow.
	heldSince    clock.Time
	busy         time.Duration // time spent held, up to heldSince
	steps        uint64        // turns, and the calls that tasks made in them
	crowdedTurns uint64        // turns that began with other entries waiting
	rescues      uint64

	_ cacheLine
}

type workerState = int32

const (
	idle     workerState = iota // has no work
	runnable                    // has work, and no carrier yet
	held                        // a carrier is running its turns
)

func newWorker(p *Pool, index int) *worker {
	w := &worker{pool: p, index: index, created: clock.Now()}
	w.standbyWake.L = &w.mu
	return w
}

func (w *worker) is(state workerState) bool { return w.state.Load() == state }

// Submit queues a turn of a pinned machine.
func (w *worker) Submit(j exec.Job) {
	w.mu.Lock()
	w.addLocked(entry{job: j})
	w.mu.Unlock()
}

// Exclusion stands for the worker in the search for call cycles.
func (w *worker) Exclusion() *exec.Exclusion { return &w.exclusion }

// enqueue adds a task that is in no queue, and whose home w already is.
func (w *worker) enqueue(t *Task) {
	w.mu.Lock()
	offer := w.addTaskLocked(t)
	w.mu.Unlock()
	if offer {
		w.pool.offerTasks()
	}
}

// addTaskLocked queues t. It reports whether t should move to another worker at
// once, in which case the caller must call offerTasks after unlocking.
func (w *worker) addTaskLocked(t *Task) (offer bool) {
	w.addLocked(entry{task: t})
	if t.pinned || !w.is(held) {
		return false
	}
	p := w.pool
	return p.scheduler == stealing || w.stalled && p.rescues
}

// addLocked queues e, and makes sure that it will run.
func (w *worker) addLocked(e entry) {
	w.queue.push(e)
	if w.is(idle) {
		w.makeRunnableLocked()
	} else {
		w.pool.armMonitor() // e waits behind a turn, which may turn out to be long
	}
}

// makeRunnableLocked finds a carrier for a worker that has work and no holder.
func (w *worker) makeRunnableLocked() {
	w.state.Store(runnable)
	w.pool.lastRunnable.Store(w)
	if w.carrierComing {
		return
	}
	w.carrierComing = true
	if w.standby != nil {
		w.wakeStandbyLocked()
	} else {
		sched.Go(w.who(), func() { runCarrier(w) })
	}
}

// wakeStandbyLocked ends the standby's wait, whichever kind it is.
func (w *worker) wakeStandbyLocked() {
	w.standbyWake.Broadcast()
	if w.poller != nil {
		w.poller.interruptLocked()
	}
}

// holdLocked gives the worker, which has no holder, to c.
func (w *worker) holdLocked(c *carrier) {
	w.state.Store(held)
	w.holder = c
	w.heldSince = c.now
	c.worker = w
	if w.poller != nil {
		w.pool.armMonitor() // in case a long turn keeps c from polling
	}
}

// releaseLocked takes the worker from its holder, which must have just read the
// clock.
func (w *worker) releaseLocked() {
	c := w.holder
	w.busy += max(0, c.now-w.heldSince)
	w.holder = nil
	c.worker = nil
	if w.queue.len > 0 {
		w.makeRunnableLocked()
	} else {
		w.state.Store(idle)
	}
}

// beginTurnLocked records that the holder is about to run e.
func (w *worker) beginTurnLocked(e entry) {
	w.turns++
	if t := e.task; t != nil {
		w.task = t
		t.state = running
		if t.carrier != w.holder { // a pointer write is slow during garbage collection
			t.carrier = w.holder
		}
	} else {
		w.job = e.job
	}
	if w.holder.nowIsCurrent {
		w.timeTurnLocked(w.holder.now)
	}
}

func (w *worker) endTurnLocked() {
	w.steps++
	if t := w.task; t != nil {
		w.steps += uint64(t.steps)
		t.steps = 0
		w.task = nil
	} else {
		w.job = nil
	}
	w.burst = false
	if w.stalled {
		w.stalled = false
		w.pool.armMonitor() // this worker can take tasks from stalled ones again
	}
}

// turnAgeLocked returns a lower bound on how long the present turn has lasted.
// Reading the clock would be a large part of a short turn, so most turns are not
// timed as they begin. Such a turn counts from when it is first seen here.
func (w *worker) turnAgeLocked(now clock.Time) time.Duration {
	if w.task == nil && w.job == nil {
		return 0
	}
	if w.timedTurn != w.turns {
		w.timeTurnLocked(now)
	}
	return now - w.turnStart
}

func (w *worker) timeTurnLocked(now clock.Time) {
	w.timedTurn = w.turns
	w.turnStart = now
}

// busyTimeLocked returns how long the worker has been held in all.
func (w *worker) busyTimeLocked(now clock.Time) time.Duration {
	if w.is(held) {
		return w.busy + max(0, now-w.heldSince)
	}
	return w.busy
}

// stop frees what the worker keeps for reuse, and waits for its standby to
// leave. The pool is marked as stopped, so neither comes back.
func (w *worker) stop() {
	w.mu.Lock()
	free := w.freeCoros
	w.freeCoros = nil
	w.netpoll.close()
	w.wakeStandbyLocked()
	for w.standby != nil {
		w.standbyWake.Wait()
	}
	if w.poller != nil {
		w.poller.closeLocked()
		w.poller = nil
	}
	w.mu.Unlock()

	for _, co := range free {
		co.stop()
	}
}
