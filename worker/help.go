package worker

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/support/clock"
)

// Whether two workers get more done than one cannot be foreseen, since tasks
// that talk a lot lose by being parted. So help is an experiment:
//
//  1. The monitor measures each worker over a window: how long it was held, and
//     how many steps were taken on it.
//  2. A worker held throughout, with tasks that could have run side by side,
//     lends half of its unpinned ones to a worker that was mostly idle.
//  3. In each later window, the newest loan must beat the rate from before it. If
//     not, its tasks return as they are next woken, and the next loan waits for
//     a pause that doubles with each failure.
const (
	window      = 4 * time.Millisecond
	longWindow  = 64 * time.Millisecond // if turns are too few to judge by
	enoughTurns = 32
	maxPause    = 256 * time.Millisecond
	longTurn    = 20 * time.Microsecond // far more than a wake on another worker costs
	minGain     = 0.1                   // of the lender's rate
)

// A loan is some of one worker's tasks, on another.
type loan struct {
	from   *worker
	over   atomic.Bool
	group  []int   // the workers in this loan and the older ones
	toBeat float64 // the group's steps per second
	proved bool    // it has done so
	doubt  bool    // but not in the last window
}

// recalled reports whether t should go back to its lender. The caller holds its
// home's lock.
func (t *Task) recalled() bool { return t.loan != nil && t.loan.over.Load() }

// A tally is a worker's totals, or their growth in a window.
type tally struct {
	busy                  time.Duration
	turns, steps, crowded uint64
}

// help is the state of the experiment. Pool.mu guards it.
type help struct {
	open    bool // a window is
	opened  clock.Time
	start   []tally // the totals then
	growth  []tally
	loans   []*loan // oldest first
	pause   time.Duration
	failure clock.Time
}

// review is called at each tick, and reports whether it needs another. Waiting
// says that a worker that is not stalled has a queue.
func (h *help) review(p *Pool, now clock.Time, waiting bool) bool {
	elapsed := now - h.opened
	if h.open && elapsed < window {
		return true
	}
	workers := p.all()
	h.start = append(h.start, make([]tally, len(workers)-len(h.start))...)
	h.growth = h.growth[:0]
	var turns uint64
	for i, w := range workers {
		w.mu.Lock()
		s := h.start[i]
		g := tally{w.busyBy(now) - s.busy, w.turns - s.turns, w.steps - s.steps, w.crowded - s.crowded}
		w.mu.Unlock()
		h.growth = append(h.growth, g)
		turns += g.turns
	}
	active := slices.ContainsFunc(h.growth, func(g tally) bool { return g.busy > elapsed/2 })
	switch {
	case !h.open:
		if !waiting {
			return false
		}
	case !active || turns == 0 && elapsed >= longWindow:
		for len(h.loans) > 0 {
			h.recall()
		}
		h.open, h.pause = false, 0
		h.advance(now)
		return false
	case turns < enoughTurns && elapsed < longWindow:
		return true
	case h.judge(now, elapsed) && (h.pause == 0 || now-h.failure >= h.pause):
		h.lend(p, now, elapsed)
	}
	h.open = true
	h.advance(now)
	return true
}

// advance begins the next window.
func (h *help) advance(now clock.Time) {
	h.opened = now
	for i, g := range h.growth {
		s := &h.start[i]
		*s = tally{s.busy + g.busy, s.turns + g.turns, s.steps + g.steps, s.crowded + g.crowded}
	}
}

func (h *help) rate(elapsed time.Duration, group ...int) float64 {
	var steps uint64
	for _, i := range group {
		steps += h.growth[i].steps
	}
	return float64(steps) / elapsed.Seconds()
}

// judge ends the newest loan if it does not pay, and reports whether all is well.
func (h *help) judge(now clock.Time, elapsed time.Duration) bool {
	if len(h.loans) == 0 {
		return true
	}
	l := h.loans[len(h.loans)-1]
	switch {
	case h.rate(elapsed, l.group...) > l.toBeat:
		if l.proved && !l.doubt {
			h.pause /= 2
		}
		l.proved, l.doubt = true, false
		return true
	case l.proved && !l.doubt:
		l.doubt = true
	default:
		h.recall()
		h.failure, h.pause = now, min(max(2*h.pause, 2*window), maxPause)
	}
	return false
}

func (h *help) recall() {
	last := len(h.loans) - 1
	h.loans[last].over.Store(true)
	h.loans = slices.Delete(h.loans, last, last+1)
}

// lend makes a loan, if one worker needs it and another has the time.
func (h *help) lend(p *Pool, now clock.Time, elapsed time.Duration) {
	helper := 0
	for i := range p.size {
		if h.growth[i].busy < h.growth[helper].busy {
			helper = i
		}
	}
	if h.growth[helper].busy > elapsed/2 {
		return
	}
	var from *worker
	var most, woken int
	for i, g := range h.growth {
		// One caller and one shard take turns: neither ever begins with the other waiting.
		parallel := g.crowded > g.turns/2 || g.busy > time.Duration(g.turns)*longTurn
		if g.busy < elapsed*9/10 || !parallel {
			continue
		}
		w := p.workers[i]
		w.mu.Lock()
		if n := w.queue.movable(); n > most && w.turnAge(now) < stallAfter {
			from, most, woken = w, n, w.queue.woken.Len()
		}
		w.mu.Unlock()
	}
	if from == nil {
		return
	}
	l := &loan{from: from, group: []int{from.index, helper}}
	if n := len(h.loans); n > 0 {
		l.group = append(l.group, h.loans[n-1].group...)
	}
	slices.Sort(l.group)
	l.group = slices.Compact(l.group)
	l.toBeat = h.rate(elapsed, l.group...) + minGain*h.rate(elapsed, from.index)
	for n := (most + 1) / 2; n > 0; n, woken = n-maxMove, woken-2*maxMove {
		from.give(p.workers[helper], n, (woken+1)/2, l)
	}
	h.loans = append(h.loans, l)
}
