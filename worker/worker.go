package worker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/hook/exec"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// A worker is a queue and the right to run from it. It is not a goroutine, let
// alone a thread: any driver may hold it.
//
//  1. Whoever adds work to an idle worker makes it wanted, and sees that a driver
//     is on its way: the one standing by, or a new one.
//  2. The first driver to find it wanted holds it. That may be one that has just
//     run dry elsewhere, so a call between workers often wakes no thread.
//  3. The holder runs entries one turn at a time, and releases the worker when
//     there are none, or when its task calls Block.
//  4. A driver with nothing to hold stands by, unless another does or the pool
//     has stopped. Then it exits.
type worker struct {
	pool      *Pool
	index     int
	born      clock.Time
	exclusion exec.Exclusion

	mu    sync.Mutex   // guards all below, and the state of the tasks that live here
	state atomic.Int32 // may be read without mu, as a hint
	queue queue

	task    *Task    // whose turn it is
	job     exec.Job // or that; between turns, neither
	turns   uint64
	stamped uint64     // the turn that began is known for
	began   clock.Time // no earlier than that turn did
	stalled bool       // this turn has lasted too long
	burst   bool       // the fresh tasks need not wait for this turn

	driver   *driver // that holds it
	standby  *driver
	summoned bool // a driver is on its way
	bell     sync.Cond
	unused   []*coroutine
	poller   poller

	heldSince clock.Time
	busy      time.Duration // up to heldSince
	steps     uint64        // calls made by tasks, and turns of machines
	crowded   uint64        // turns that began with others waiting
	rescues   uint64

	_ cacheLine
}

// The states of a worker.
const (
	idle int32 = iota
	wanted
	held
)

func newWorker(p *Pool, index int) *worker {
	w := &worker{pool: p, index: index, born: clock.Now()}
	w.bell.L = &w.mu
	return w
}

func (w *worker) is(state int32) bool { return w.state.Load() == state }

// Submit queues a turn of a pinned machine.
func (w *worker) Submit(j exec.Job) {
	w.mu.Lock()
	w.add(entry{job: j})
	w.mu.Unlock()
}

// Exclusion stands for the worker in the search for call cycles.
func (w *worker) Exclusion() *exec.Exclusion { return &w.exclusion }

// add queues e and sees that it will run. The caller holds w.mu, here and below.
func (w *worker) add(e entry) {
	w.queue.push(e)
	if w.is(idle) {
		w.summon()
	} else {
		w.pool.watch()
	}
}

// addAndUnlock is add for a task that may be better off elsewhere at once.
func (w *worker) addAndUnlock(t *Task) {
	p := w.pool
	w.add(entry{task: t})
	move := !t.pinned && w.is(held) && (w.stalled && p.rescues || p.scheduler == stealing)
	w.mu.Unlock()
	if move {
		p.offer()
	}
}

// summon finds a driver for a worker that has work and none.
func (w *worker) summon() {
	w.state.Store(wanted)
	w.pool.called.Store(w)
	if w.summoned {
		return
	}
	w.summoned = true
	if w.standby != nil {
		w.standby = nil
		w.bell.Broadcast()
	} else {
		go answer(w)
	}
}

// hold gives the worker to d.
func (w *worker) hold(d *driver) {
	w.state.Store(held)
	w.driver, w.heldSince, d.worker = d, d.now, w
}

// release takes the worker from its driver, whose clock must be fresh.
func (w *worker) release() {
	d := w.driver
	w.busy += max(0, d.now-w.heldSince)
	w.driver, d.worker = nil, nil
	if w.queue.len > 0 {
		w.summon()
	} else {
		w.state.Store(idle)
	}
}

func (w *worker) beginTurn(t *Task, j exec.Job) {
	w.turns++
	if t == nil {
		w.job = j
	} else {
		w.task, t.state, t.driver = t, running, w.driver
	}
}

func (w *worker) endTurn() {
	w.steps++
	if t := w.task; t == nil {
		w.job = nil
	} else {
		w.steps += uint64(t.steps)
		w.task, t.steps = nil, 0
	}
	w.burst = false
	if w.stalled {
		w.stalled = false
		w.pool.watch() // it can now take tasks from others that are stalled
	}
}

// turnAge returns how long the current turn has lasted, at least. Turns are too
// short to time each one, so some are first seen here.
func (w *worker) turnAge(now clock.Time) time.Duration {
	if w.task == nil && w.job == nil {
		return 0
	}
	if w.stamped != w.turns {
		w.stamp(now)
	}
	return now - w.began
}

func (w *worker) stamp(now clock.Time) { w.stamped, w.began = w.turns, now }

func (w *worker) busyBy(now clock.Time) time.Duration {
	if w.is(held) {
		return w.busy + max(0, now-w.heldSince)
	}
	return w.busy
}

// stop dismisses what the worker keeps for later. It takes w.mu itself.
func (w *worker) stop() {
	w.mu.Lock()
	unused := w.unused
	w.unused = nil
	w.poller.close()
	w.bell.Broadcast()
	for w.standby != nil {
		w.bell.Wait()
	}
	w.mu.Unlock()
	for _, co := range unused {
		co.stop()
	}
}
