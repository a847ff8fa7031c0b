package worker

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// The monitor notices turns that last too long, and starts whatever follows from
// that: a rescue, a loan or a warning. It is a timer and not a goroutine, so that
// an idle pool costs nothing and a synctest bubble can come to rest.
//
//  1. Whoever leaves an entry waiting on a worker, or holds one that has sockets,
//     calls armMonitor, which sets the timer unless it is set.
//  2. A tick first marks the timer as unset, and only then looks at the workers.
//     So either it sees that entry, or the timer is set again.
//  3. A tick sets the timer itself while there is something that time alone can
//     change. Ticks come late on a busy machine, so ages are measured by the
//     clock, and never counted in ticks.
const (
	tickEvery  = time.Millisecond
	stallAfter = 1500 * time.Microsecond // a turn this old has stalled its worker
	never      = time.Duration(math.MaxInt64)
)

type monitor struct {
	// armed means that a tick will come within tickEvery, or that the monitor has
	// stopped. It is set under mu, and cleared by the tick.
	armed atomic.Bool

	mu      sync.Mutex  // guards timer and stopped
	timer   *time.Timer // nil until it is first needed
	stopped bool        // the timer is never set again
}

// armMonitor makes sure that a tick comes soon. It may be called with any of the
// pool's or workers' locks held.
func (p *Pool) armMonitor() {
	if !p.monitor.armed.Load() {
		p.scheduleTick(tickEvery)
	}
}

// scheduleTick sets the timer for d, unless a tick is coming soon anyway.
func (p *Pool) scheduleTick(d time.Duration) {
	m := &p.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.armed.Load() {
		return
	}
	m.armed.Store(d <= tickEvery || m.stopped)
	switch {
	case m.stopped:
	case m.timer == nil:
		m.timer = sched.AfterFunc(d, p.who(), p.tick)
	default:
		m.timer.Reset(d)
	}
}

func (m *monitor) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopped = true
	if m.timer != nil {
		m.timer.Stop()
	}
}

// tick is the timer's function.
func (p *Pool) tick() {
	p.mu.Lock()
	longTurns := p.tickLocked()
	p.mu.Unlock()
	if len(longTurns) > 0 {
		p.reportBlocked(longTurns)
	}
}

// tickLocked looks at every worker, moves tasks, and schedules the next tick. It
// returns the turns that are due to be checked for an ordinary wait.
func (p *Pool) tickLocked() []longTurn {
	p.monitor.armed.Store(false)
	now := clock.Now()
	next := never

	var stalledWithQueue []*worker
	anyQueue := false // on a worker that has not stalled
	for _, w := range p.all() {
		w.mu.Lock()
		w.stalled = w.turnAgeLocked(now) >= stallAfter
		if w.stalled {
			w.keepPolledLocked()
		} else if w.poller != nil && !w.is(idle) {
			next = tickEvery // if it stalls, its sockets will need a standby
		}
		switch {
		case w.queue.len == 0:
		case w.stalled:
			stalledWithQueue = append(stalledWithQueue, w)
		default:
			anyQueue = true
			next = tickEvery // it may stall yet
		}
		w.mu.Unlock()
	}

	p.rebalanceLocked(now)

	// This comes after the rescue, since work that has moved is not held up.
	var longTurns []longTurn
	if p.simulated {
		stalledWithQueue = nil
	}
	for _, w := range stalledWithQueue {
		turn, wait := p.blocked.dueForCheck(w, now)
		next = min(next, wait)
		if turn != nil {
			longTurns = append(longTurns, *turn)
		}
	}

	if p.scheduler == affine {
		measuring := p.lending.review(p, now, anyQueue)
		if measuring {
			next = tickEvery
		}
	}

	if next > tickEvery {
		p.burstTimer.misses.Store(0) // the pool has gone quiet
	}
	if next != never {
		p.scheduleTick(next)
	}
	return longTurns
}
