package worker

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/support/clock"
)

// Tasks that are spawned together are a burst. They should stay on one worker if
// they are brief, and spread if they compute. Go's timers are too coarse to tell
// which in time, so a goroutine spins instead:
//
//  1. A turn is marked as a burst if unstarted tasks are waiting as it begins, or
//     come later from anywhere but that turn itself.
//  2. If a worker is idle, the burst timer spins for burstAfter. If that turn is
//     still going then, each idle worker gets one of the unstarted tasks.
//  3. Spinning wastes a core when tasks are always brief. After maxMisses spins
//     that moved nothing, bursts are left to the monitor, until it spreads one or
//     the pool goes quiet.
const (
	burstAfter = 50 * time.Microsecond
	maxMisses  = 16
	maxSpins   = 2000 // for a synctest bubble, where the clock stands still
)

type burstTimer struct {
	spinning atomic.Bool  // its goroutine is running; there is at most one
	misses   atomic.Int32 // spins since a burst was last spread
}

// timeBurst has the workers rebalanced in burstAfter, if that could help.
func (p *Pool) timeBurst() {
	p.markOffered()
	b := &p.burstTimer
	if b.misses.Load() >= maxMisses || b.spinning.Load() || firstIdle(p.regular()) == nil {
		return
	}
	first := b.spinning.CompareAndSwap(false, true)
	if first {
		go p.spinThenRebalance()
	}
}

func (p *Pool) spinThenRebalance() {
	start := clock.Now()
	for range maxSpins {
		if !p.tasksOffered.Load() || clock.Now()-start >= burstAfter {
			break
		}
		runtime.Gosched()
	}
	p.burstTimer.misses.Add(1) // spreadLocked resets it if this was no miss
	p.burstTimer.spinning.Store(false)
	p.rebalance()
}

// spreadLocked gives one of w's unstarted tasks to each idle worker. The caller
// holds p.mu.
func (p *Pool) spreadLocked(w *worker) {
	for _, to := range p.regular() {
		if !to.is(idle) {
			continue
		}
		moved := p.moveTasksLocked(move{from: w, to: to, tasks: 1})
		if moved == 0 {
			return
		}
		p.burstTimer.misses.Store(0)
	}
}
