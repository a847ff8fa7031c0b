package worker

import (
	"slices"

	"github.com/heddle-go/heddle/internal/support/clock"
)

// A rescue takes the unpinned tasks from behind a turn that has lasted too long.
// Say that task A computes on worker 0, and the timer of unpinned task B fires:
//
//  1. Task.wake queues B on worker 0. That worker is held, so worker.addLocked
//     arms the monitor.
//  2. A tick finds that A's turn has lasted stallAfter, marks worker 0 as stalled,
//     and calls rebalanceLocked. (If it was marked already, step 1 does not wait
//     for a tick, and calls offerTasks.)
//  3. rescueLocked picks the takers: the idle workers, or else one that still
//     takes turns, or else a new spare.
//  4. moveTasksLocked makes a taker B's home, and queues B there. The taker gets a
//     carrier as for any other work, and that resumes B's coroutine.
//  5. When A's turn ends, worker 0 is no longer stalled. B stays where it is.
//
// Two rules make every move safe, those of bursts and loans included:
//
//   - Only a queued task moves. It leaves the old queue and gets its new home under
//     the old worker's lock, and then joins the new queue. A wake in between finds
//     it queued, and has nothing to do.
//   - Whoever has tasks to give sets Pool.tasksOffered, and then looks for an idle
//     worker. A carrier marks its worker idle, and then reads tasksOffered. So at
//     least one of them sees the other, and calls rebalance.

// maxMove bounds the tasks moved under one lock. More follow when those have run.
const maxMove = 256

// offerTasks finds takers for tasks that should not stay where they are.
func (p *Pool) offerTasks() {
	if p.scheduler == stealing {
		// Under this scheduler most wakes come here, so avoid the pool's lock when
		// nobody could take the task.
		p.markOffered()
		if firstIdle(p.all()) == nil {
			return
		}
	}
	p.rebalance()
}

// markOffered reads before it writes, to leave the cache line shared.
func (p *Pool) markOffered() {
	if !p.tasksOffered.Load() {
		p.tasksOffered.Store(true)
	}
}

func firstIdle(workers []*worker) *worker {
	i := slices.IndexFunc(workers, func(w *worker) bool { return w.is(idle) })
	if i < 0 {
		return nil
	}
	return workers[i]
}

// rebalance moves the tasks that should move now. The caller holds no worker's
// lock.
func (p *Pool) rebalance() {
	p.mu.Lock()
	youngBurst := p.rebalanceLocked(clock.Now())
	p.mu.Unlock()
	if youngBurst {
		p.timeBurst()
	}
}

// rebalanceLocked is rebalance under p.mu. It reports whether some worker has a
// burst that is too young to be spread.
func (p *Pool) rebalanceLocked(now clock.Time) (youngBurst bool) {
	p.tasksOffered.Store(false)
	haveTakers := true // once false, searching again for each worker is pointless
	for _, w := range p.all() {
		if w.is(idle) {
			continue
		}
		w.mu.Lock()
		movable := w.queue.movable()
		if !w.is(held) {
			movable-- // one of them is about to run
		}
		stalled := w.stalled
		burst := w.burst && w.queue.unstarted.Len() > 0
		age := w.turnAgeLocked(now)
		w.mu.Unlock()

		switch {
		case movable <= 0:
		case stalled && p.rescues:
			p.markOffered()
			if haveTakers {
				haveTakers = p.rescueLocked(w, movable)
			}
		case p.scheduler == stealing:
			p.markOffered()
			if thief := firstIdle(p.regular()); thief != nil {
				half := (movable + 1) / 2
				p.moveTasksLocked(move{from: w, to: thief, tasks: half, woken: half})
			}
		case burst && age >= burstAfter:
			p.markOffered()
			p.spreadLocked(w)
		case burst:
			p.markOffered()
			youngBurst = true
		}
	}
	return youngBurst
}

// rescueLocked moves the n unpinned tasks that wait on a stalled worker. It
// reports false if no worker can take any.
func (p *Pool) rescueLocked(w *worker, n int) bool {
	takers := p.takersLocked(n)
	if len(takers) == 0 {
		return false
	}
	moved := 0
	for i, to := range takers {
		share := (n + i) / len(takers) // the shares add up to n
		// Woken tasks go first, since they are the ones that are late.
		moved += p.moveTasksLocked(move{from: w, to: to, tasks: share, woken: share})
	}
	if moved > 0 {
		w.mu.Lock()
		w.rescues++
		w.mu.Unlock()
	}
	if moved < n {
		p.armMonitor() // for the rest
	}
	return true
}

// takersLocked returns up to n workers for a rescue, and may start a spare.
func (p *Pool) takersLocked(n int) []*worker {
	var takers []*worker
	for _, w := range p.all() {
		if w.is(idle) && len(takers) < n {
			takers = append(takers, w)
		}
	}
	if len(takers) > 0 {
		return takers
	}
	if w := p.leastBusy(); w != nil {
		return []*worker{w}
	}
	if p.Count() < len(p.workers) && !p.stopped.Load() {
		return []*worker{p.addWorker()}
	}
	return nil
}

// leastBusy returns the worker with the shortest queue of those that have not
// stalled, or nil.
func (p *Pool) leastBusy() *worker {
	var best *worker
	shortest := 0
	for _, w := range p.all() {
		w.mu.Lock()
		if !w.stalled && (best == nil || w.queue.len < shortest) {
			best = w
			shortest = w.queue.len
		}
		w.mu.Unlock()
	}
	return best
}

// A move is a request to take unpinned tasks from one worker's queue to another's.
type move struct {
	from, to *worker
	tasks    int   // the most to move
	woken    int   // the most of those that may be woken tasks; the rest are unstarted
	loan     *loan // that they go under, or nil if they go for good
}

// moveTasksLocked carries out m, up to maxMove tasks, and returns how many moved.
// The caller holds p.mu. The two workers' locks are never held together.
func (p *Pool) moveTasksLocked(m move) int {
	var buf [maxMove]*Task
	moved := buf[:0]

	m.from.mu.Lock()
	for len(moved) < min(m.tasks, maxMove) {
		t := m.from.queue.popMovable(len(moved) < m.woken)
		if t == nil {
			break
		}
		t.loan = m.loan
		t.home.Store(m.to)
		moved = append(moved, t)
	}
	m.from.mu.Unlock()

	m.to.mu.Lock()
	for _, t := range moved {
		m.to.addLocked(entry{task: t})
	}
	if p.scheduler == affine && m.to.is(held) && m.to.queue.unstarted.Len() > 0 {
		m.to.burst = true // its turn began before they came, and may be a long one
	}
	m.to.mu.Unlock()
	return len(moved)
}
