package worker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/support/clock"
)

// The monitor is a timer, so that an idle pool costs nothing and a synctest
// bubble can come to rest:
//
//  1. Whoever leaves an entry waiting on a worker calls watch, which sets the
//     alarm unless it is set.
//  2. A tick first marks the alarm as unset, and only then looks at the workers,
//     so either it sees that entry or the alarm is set again.
//  3. It sets the alarm itself while there is something that time alone can
//     change. Ticks come late on a busy machine, so it goes by the clock.
const (
	tickEvery  = time.Millisecond
	stallAfter = 1500 * time.Microsecond
	never      = time.Duration(1<<63 - 1)
)

type alarm struct {
	soon atomic.Bool // it is set for tickEvery or less

	mu      sync.Mutex // guards all below, and setting soon
	timer   *time.Timer
	stopped bool
}

func (p *Pool) watch() {
	if !p.alarm.soon.Load() {
		p.setAlarm(tickEvery)
	}
}

func (p *Pool) setAlarm(d time.Duration) {
	a := &p.alarm
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.soon.Load() {
		return
	}
	a.soon.Store(d <= tickEvery || a.stopped)
	switch {
	case a.stopped:
	case a.timer == nil:
		a.timer = time.AfterFunc(d, p.tick)
	default:
		a.timer.Reset(d)
	}
}

func (a *alarm) stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stopped = true; a.timer != nil {
		a.timer.Stop()
	}
}

func (p *Pool) tick() {
	p.mu.Lock()
	p.alarm.soon.Store(false)
	now, next := clock.Now(), never
	waiting := false
	var jammed []*worker
	for _, w := range p.all() {
		w.mu.Lock()
		w.stalled = w.turnAge(now) >= stallAfter
		switch {
		case w.queue.len == 0:
		case !w.stalled:
			next, waiting = tickEvery, true
		default:
			jammed = append(jammed, w)
		}
		w.mu.Unlock()
	}
	p.rebalanceLocked(now)
	var suspects []suspect
	for _, w := range jammed { // only now, since work that was rescued is not held up
		s, wait := p.mistakes.consider(w, now)
		if next = min(next, wait); s != nil {
			suspects = append(suspects, *s)
		}
	}
	if p.scheduler == affine && p.help.review(p, now, waiting) {
		next = tickEvery
	}
	if next > tickEvery {
		p.scout.misses.Store(0)
	}
	if next != never {
		p.setAlarm(next)
	}
	p.mu.Unlock()
	if suspects != nil {
		p.investigate(suspects)
	}
}
