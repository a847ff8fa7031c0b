package worker

import (
	"runtime"
	"time"

	"github.com/heddle-go/heddle/internal/clock"
)

// Switching coroutines bypasses Go's scheduler, which is also what fires timers
// and polls sockets. So a driver that stays busy stops to breathe:
//
//  1. It reads the clock after every turn or, if they are short, every few.
//  2. Once it has run for a spell, it lets other goroutines and timers run.
//  3. Go polls the network only on a core with nothing to run. If workers hold
//     them all, the driver first waits for the poller too.
//  4. If a breath took long, other goroutines are computing, and would get a
//     whole time slice for each of ours. The next spell is then longer.
const (
	spell     = 400 * time.Microsecond
	longSpell = 10 * time.Millisecond
	glance    = 50 * time.Microsecond // the time to aim for between readings
	maxStride = 32
)

// pace is a driver's sense of time.
type pace struct {
	now      clock.Time // the last reading
	exact    bool       // no turn has run since
	stride   int        // turns between readings
	left     int        // turns until the next
	breathAt clock.Time
	winded   bool // breathAt has passed
	crowded  bool // the last breath took long
}

func (p *pace) look() {
	if !p.exact {
		p.now, p.exact = clock.Now(), true
		p.winded = p.now > p.breathAt
	}
}

// rested notes that the driver comes from Go's scheduler.
func (p *pace) rested() {
	p.now, p.exact = clock.Now(), true
	p.breathAt, p.winded = p.now+spell, false
	p.stride, p.left = 1, 1
}

// count notes the end of a turn.
func (p *pace) count() {
	p.exact = false
	if p.left--; p.left <= 0 {
		p.measure()
	}
}

func (p *pace) measure() {
	before := p.now
	if p.look(); p.now-before > glance {
		p.stride = 1
	} else {
		p.stride = min(2*p.stride, maxStride)
	}
	p.left = p.stride
}

// breathe is called between turns with w.mu held, and releases it for a while.
func (d *driver) breathe(w *worker) {
	var poll poller
	if !d.crowded && w.pool.saturated() {
		poll = w.poller.open()
	}
	w.mu.Unlock()
	before := d.now
	poll.wait()
	runtime.Gosched()
	d.rested()
	took := d.now - before
	d.crowded = took > longSpell/2
	d.breathAt = d.now + min(max(spell, took/2), longSpell)
	w.mu.Lock()
}

// saturated reports whether a running pool has a busy worker for every core.
func (p *Pool) saturated() bool {
	busy := 0
	for _, w := range p.all() {
		if !w.is(idle) {
			busy++
		}
	}
	return busy >= p.cores && !p.stopped.Load()
}
