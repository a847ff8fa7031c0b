package worker

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/support/clock"
)

// Tasks spawned together stay on one worker if they are brief, and spread if
// they compute. Go's timers are too coarse to tell which in time, so:
//
//  1. A turn is marked as a burst if fresh tasks are waiting as it begins, or
//     come later from anywhere but that turn.
//  2. If a worker is idle, a scout goroutine spins until the turn is burstAfter
//     old. If it is still going, each idle worker gets one of those tasks.
//  3. After maxMisses looks that moved nothing, no scout is sent, and bursts are
//     left to the monitor until it spreads one or the pool goes quiet.
const (
	burstAfter = 50 * time.Microsecond
	maxMisses  = 16
	maxSpins   = 2000 // for a synctest bubble, where the clock stands still
)

type scout struct {
	out    atomic.Bool
	misses atomic.Int32
}

func (p *Pool) sendScout() {
	p.raiseBacklog()
	s := &p.scout
	if s.misses.Load() < maxMisses && !s.out.Load() && firstIdle(p.regular()) != nil && !s.out.Swap(true) {
		go p.lookOut()
	}
}

func (p *Pool) lookOut() {
	start := clock.Now()
	for spins := 0; spins < maxSpins && p.backlog.Load() && clock.Now()-start < burstAfter; spins++ {
		runtime.Gosched()
	}
	p.scout.misses.Add(1)
	p.scout.out.Store(false)
	p.rebalance()
}

// spread gives one of w's fresh tasks to each idle worker. The caller holds p.mu.
func (p *Pool) spread(w *worker) {
	for _, to := range p.regular() {
		if to.is(idle) {
			if w.give(to, 1, 0, nil) == 0 {
				return
			}
			p.scout.misses.Store(0)
		}
	}
}
