package worker

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/support/clock"
)

// An idle worker helps a busy one by borrowing some of its tasks. Whether two
// workers then get more done cannot be foreseen, since tasks that talk a lot lose
// by being parted. So each loan is an experiment:
//
//  1. The monitor measures each worker over a window: how long it was held, and
//     how many steps were taken on it.
//  2. A worker that was held throughout, with tasks that could have run side by
//     side, lends half of its unpinned tasks to one that was mostly idle.
//  3. In each later window, the newest loan must beat the rate of steps from before
//     it. If it does not, it ends: each task goes back as it is next queued. The
//     next loan waits for a backoff that doubles with each failure.
const (
	minWindow   = 4 * time.Millisecond
	maxWindow   = 64 * time.Millisecond // a window lasts up to this to see enoughTurns
	enoughTurns = 32
	maxBackoff  = 256 * time.Millisecond
	slowTurn    = 20 * time.Microsecond // far more than a wake on another worker costs
	minGain     = 0.1                   // the gain that a loan must bring, in lender's rates
)

// A loan is some of one worker's tasks, running on another. Pool.mu guards it,
// but tasks read lender and ended without that lock.
type loan struct {
	lender *worker
	ended  atomic.Bool

	group     []int   // the workers in this loan and in all older ones, sorted
	toBeat    float64 // the steps a second that the group must exceed
	succeeded bool    // it did so in some window
	missed    bool    // it did not in the last one; a second miss ends the loan
}

// loanEnded reports whether t should go back to the worker that lent it. The
// caller holds the lock of t's home.
func (t *Task) loanEnded() bool { return t.loan != nil && t.loan.ended.Load() }

// returnToLenderLocked makes the lender t's home again. The caller holds the lock
// of the old home and has marked t as queued. It must enqueue t after unlocking.
func (t *Task) returnToLenderLocked() {
	lender := t.loan.lender
	t.loan = nil
	t.home.Store(lender)
}

// A usage is a worker's totals, or their growth in one window.
type usage struct {
	busy                       time.Duration
	turns, steps, crowdedTurns uint64
}

func (w *worker) usage(now clock.Time) usage {
	w.mu.Lock()
	defer w.mu.Unlock()
	return usage{w.busyTimeLocked(now), w.turns, w.steps, w.crowdedTurns}
}

func (u usage) minus(v usage) usage {
	return usage{u.busy - v.busy, u.turns - v.turns, u.steps - v.steps, u.crowdedTurns - v.crowdedTurns}
}

// couldRunInParallel reports whether a window's tasks might gain from a second
// worker. One caller and one shard with brief turns would not: neither ever
// begins a turn with the other waiting.
func (u usage) couldRunInParallel() bool {
	return u.crowdedTurns > u.turns/2 || u.busy > time.Duration(u.turns)*slowTurn
}

// lending is the state of the experiments. Pool.mu guards it.
type lending struct {
	measuring   bool   // a window is open; if not, there are no loans
	windows     uint64 // opened so far
	windowStart clock.Time
	atStart     []usage // each worker's totals at windowStart, by index
	latest      []usage // and at the last review

	loans       []*loan       // oldest first
	backoff     time.Duration // from lastFailure until the next loan
	lastFailure clock.Time
}

// review is called at each tick, and reports whether it needs another. anyQueue
// says that a worker which has not stalled has entries waiting.
func (l *lending) review(p *Pool, now clock.Time, anyQueue bool) (measuring bool) {
	elapsed := now - l.windowStart
	switch {
	case !l.measuring && !anyQueue:
		return false
	case !l.measuring:
		l.measure(p, now)
		l.startWindow(now)
		return true
	case elapsed < minWindow:
		return true
	}

	l.measure(p, now)
	var turns uint64
	anyBusy := false
	for i := range l.latest {
		turns += l.growth(i).turns
		anyBusy = anyBusy || l.growth(i).busy > elapsed/2
	}
	if !anyBusy || turns == 0 && elapsed >= maxWindow {
		// The load has gone, or every busy worker is stuck in one turn.
		l.stopMeasuring()
		return false
	}
	// A loan takes the tasks that are queued as a window ends. Windows vary in length,
	// or in a regular cycle of turns each could end just when none is.
	if turns < enoughTurns+l.windows%8 && elapsed < maxWindow {
		return true
	}

	paying := l.judgeNewestLoan(now, elapsed)
	if paying && (l.backoff == 0 || now-l.lastFailure >= l.backoff) {
		l.lend(p, now, elapsed)
	}
	l.startWindow(now)
	return true
}

// measure reads every worker's totals into latest.
func (l *lending) measure(p *Pool, now clock.Time) {
	l.latest = l.latest[:0]
	for _, w := range p.all() {
		l.latest = append(l.latest, w.usage(now))
	}
	for len(l.atStart) < len(l.latest) {
		l.atStart = append(l.atStart, usage{}) // a new spare
	}
}

// growth returns what worker i has done in this window.
func (l *lending) growth(i int) usage { return l.latest[i].minus(l.atStart[i]) }

// rate returns the steps a second of some workers in this window.
func (l *lending) rate(elapsed time.Duration, group ...int) float64 {
	var steps uint64
	for _, i := range group {
		steps += l.growth(i).steps
	}
	return float64(steps) / elapsed.Seconds()
}

func (l *lending) startWindow(now clock.Time) {
	l.measuring = true
	l.windows++
	l.windowStart = now
	copy(l.atStart, l.latest)
}

func (l *lending) stopMeasuring() {
	for len(l.loans) > 0 {
		l.endNewestLoan()
	}
	l.measuring = false
	l.backoff = 0
}

// judgeNewestLoan is step 3. It reports true if the loan paid in this window, or
// if there is none.
func (l *lending) judgeNewestLoan(now clock.Time, elapsed time.Duration) (paying bool) {
	if len(l.loans) == 0 {
		return true
	}
	newest := l.loans[len(l.loans)-1]
	paidLastTime := newest.succeeded && !newest.missed
	switch {
	case l.rate(elapsed, newest.group...) > newest.toBeat:
		if paidLastTime {
			l.backoff /= 2
		}
		newest.succeeded = true
		newest.missed = false
		return true
	case paidLastTime:
		newest.missed = true // one bad window may be noise
	default:
		l.endNewestLoan()
		l.lastFailure = now
		l.backoff = min(max(2*l.backoff, 2*minWindow), maxBackoff)
	}
	return false
}

func (l *lending) endNewestLoan() {
	last := len(l.loans) - 1
	l.loans[last].ended.Store(true)
	l.loans = slices.Delete(l.loans, last, last+1)
}

// lend is step 2: it makes a loan, if one worker needs it and another has time.
func (l *lending) lend(p *Pool, now clock.Time, elapsed time.Duration) {
	borrower := l.findBorrower(p, elapsed)
	if borrower == nil {
		return
	}
	lender, movable, woken := l.findLender(p, now, elapsed)
	if lender == nil {
		return
	}

	group := []int{lender.index, borrower.index}
	if n := len(l.loans); n > 0 {
		group = append(group, l.loans[n-1].group...)
	}
	slices.Sort(group)
	group = slices.Compact(group)
	newest := &loan{
		lender: lender,
		group:  group,
		toBeat: l.rate(elapsed, group...) + minGain*l.rate(elapsed, lender.index),
	}
	l.loans = append(l.loans, newest)

	half := move{from: lender, to: borrower, tasks: (movable + 1) / 2, woken: (woken + 1) / 2, loan: newest}
	for half.tasks > 0 {
		p.moveTasksLocked(half)
		half.tasks -= maxMove
		half.woken -= maxMove
	}
}

// findBorrower returns the least busy regular worker, if it was idle for at least
// half of the window.
func (l *lending) findBorrower(p *Pool, elapsed time.Duration) *worker {
	best := 0
	for i := range p.size {
		if l.growth(i).busy < l.growth(best).busy {
			best = i
		}
	}
	if l.growth(best).busy > elapsed/2 {
		return nil
	}
	return p.workers[best]
}

// findLender returns the worker that needs help and has the most unpinned tasks
// queued, or nil. It also returns their number, and how many of them are woken.
// A stalled worker is left to the rescue.
func (l *lending) findLender(p *Pool, now clock.Time, elapsed time.Duration) (lender *worker, movable, woken int) {
	for i := range l.latest {
		if u := l.growth(i); u.busy < elapsed*9/10 || !u.couldRunInParallel() {
			continue
		}
		w := p.workers[i]
		w.mu.Lock()
		if w.queue.movable() > movable && w.turnAgeLocked(now) < stallAfter {
			lender = w
			movable = w.queue.movable()
			woken = w.queue.woken.Len()
		}
		w.mu.Unlock()
	}
	return lender, movable, woken
}
