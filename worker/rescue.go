package worker

import (
	"slices"

	"github.com/heddle-go/heddle/internal/support/clock"
)

// Moving tasks to workers that can run them sooner:
//
//  1. Only a queued, unpinned task moves. It leaves one queue and gets its new
//     home under the old one's lock, and then joins the other queue. A wake in
//     between finds it queued, and does nothing.
//  2. Whoever has tasks to give sets Pool.backlog, and then looks for an idle
//     worker. A driver marks its worker idle, and then reads backlog. So one of
//     them sees the other, and calls rebalance.
//  3. A stalled worker's tasks go to idle workers, else to one that still takes
//     turns, else to a new spare. Woken tasks go first: they are the late ones.

// maxMove bounds the tasks moved at once. More follow when those have run.
const maxMove = 256

// offer finds takers for tasks that should not stay where they are.
func (p *Pool) offer() {
	if p.scheduler == stealing {
		// Under this scheduler most wakes come here, so it spares them the lock.
		if p.raiseBacklog(); firstIdle(p.all()) == nil {
			return
		}
	}
	p.rebalance()
}

func (p *Pool) raiseBacklog() {
	if !p.backlog.Load() {
		p.backlog.Store(true)
	}
}

func firstIdle(workers []*worker) *worker {
	if i := slices.IndexFunc(workers, func(w *worker) bool { return w.is(idle) }); i >= 0 {
		return workers[i]
	}
	return nil
}

func (p *Pool) rebalance() {
	p.mu.Lock()
	young := p.rebalanceLocked(clock.Now())
	p.mu.Unlock()
	if young {
		p.sendScout()
	}
}

// rebalanceLocked moves what should move now. It reports whether there is a
// burst that is too young to tell.
func (p *Pool) rebalanceLocked(now clock.Time) (young bool) {
	p.backlog.Store(false)
	for _, w := range p.all() {
		if w.is(idle) {
			continue
		}
		w.mu.Lock()
		movable, fresh, stalled := w.queue.movable(), w.queue.fresh.Len(), w.stalled
		burst, age := w.burst && fresh > 0, w.turnAge(now)
		if !w.is(held) {
			movable-- // one of them is about to run
		}
		w.mu.Unlock()
		switch {
		case movable <= 0:
		case stalled && p.rescues:
			p.raiseBacklog()
			p.rescue(w, movable)
		case p.scheduler == stealing:
			p.raiseBacklog()
			if thief := firstIdle(p.regular()); thief != nil {
				w.give(thief, (movable+1)/2, (movable+1)/2, nil)
			}
		case burst && age >= burstAfter:
			p.raiseBacklog()
			p.spread(w)
		case burst:
			p.raiseBacklog()
			young = true
		}
	}
	return young
}

// rescue moves the n unpinned tasks that wait on a stalled worker.
func (p *Pool) rescue(w *worker, n int) {
	var takers []*worker
	for _, to := range p.all() {
		if to.is(idle) && len(takers) < n {
			takers = append(takers, to)
		}
	}
	if takers == nil {
		to := p.leastBusy()
		if to == nil && p.Count() < len(p.workers) && !p.stopped.Load() {
			to = p.grow()
		}
		if to == nil {
			return
		}
		takers = append(takers, to)
	}
	moved := 0
	for i, to := range takers {
		share := (n + i) / len(takers)
		moved += w.give(to, share, share, nil)
	}
	if moved > 0 {
		w.mu.Lock()
		w.rescues++
		w.mu.Unlock()
	}
	if moved < n {
		p.watch()
	}
}

// leastBusy returns the worker with the shortest queue of those not stalled.
func (p *Pool) leastBusy() (best *worker) {
	shortest := 0
	for _, w := range p.all() {
		w.mu.Lock()
		if !w.stalled && (best == nil || w.queue.len < shortest) {
			best, shortest = w, w.queue.len
		}
		w.mu.Unlock()
	}
	return best
}

// give moves up to most tasks to another worker, and returns how many. Up to
// woken of them are woken ones, and the rest fresh. The caller holds Pool.mu.
func (w *worker) give(to *worker, most, woken int, as *loan) int {
	var buf [maxMove]*Task
	moved := buf[:0]
	w.mu.Lock()
	for q := &w.queue; len(moved) < min(most, maxMove); q.len-- {
		from := &q.woken
		if len(moved) >= woken || from.Len() == 0 {
			from = &q.fresh
		}
		if from.Len() == 0 {
			break
		}
		t := from.Pop().task
		t.loan = as
		t.home.Store(to)
		moved = append(moved, t)
	}
	w.mu.Unlock()
	to.mu.Lock()
	for _, t := range moved {
		to.add(entry{task: t})
	}
	if to.is(held) && to.queue.fresh.Len() > 0 && w.pool.scheduler == affine {
		to.burst = true // its turn may be a long one, which began before they came
	}
	to.mu.Unlock()
	return len(moved)
}
