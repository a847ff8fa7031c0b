package worker

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/support/clock"
)

// Switching coroutines bypasses Go's scheduler, which is also what fires timers
// and polls sockets. So a driver that stays busy stops to breathe:
//
//  1. It reads the clock after every turn or, if they are short, every few.
//  2. Once it has run for a spell, it sees whether a core is free. If so, that
//     does the job, and yielding would only keep waking it for nothing.
//  3. Otherwise it lets other goroutines and timers run. Go polls the network
//     only on a core with nothing to run, so it first waits for the poller too.
//  4. If two breaths in a row took long, other goroutines are computing, and would
//     get a whole time slice for each spell of ours. The next is then longer.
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

	lastBreath time.Duration
	crowded    bool // by goroutines that compute, which would delay the poller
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
	p, before := w.pool, d.now
	w.mu.Unlock()
	if p.cores.allTaken(before) {
		if !d.crowded {
			w.openPoller().wait()
		}
		runtime.Gosched()
	}
	d.rested()
	took := d.now - before
	if took > spell {
		took /= time.Duration(max(1, p.busyWorkers())) // they breathe too, and must not set each other off
	}
	lost := min(took, d.lastBreath)
	d.lastBreath, d.crowded = took, lost > longSpell/4
	d.breathAt = d.now + min(max(spell, lost/2), longSpell)
	w.mu.Lock()
}

func (p *Pool) busyWorkers() (n int) {
	for _, w := range p.all() {
		if !w.is(idle) {
			n++
		}
	}
	return n
}

func (w *worker) openPoller() poller {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pool.stopped.Load() {
		return poller{}
	}
	return w.poller.open()
}

// cores is what a pool last learnt of Go's scheduler. Asking takes that
// scheduler's lock, so the drivers share an answer while it is fresh.
type cores struct {
	mu      sync.Mutex // guards samples and asked
	samples [2]metrics.Sample
	asked   clock.Time
	taken   atomic.Bool
}

// allTaken reports whether a goroutine is running on every core.
func (c *cores) allTaken(now clock.Time) bool {
	if c.mu.TryLock() {
		if (now - c.asked).Abs() >= spell/2 {
			c.samples[0].Name, c.samples[1].Name = "/sched/goroutines/running:goroutines", "/sched/gomaxprocs:threads"
			metrics.Read(c.samples[:])
			c.asked = now
			running, all := c.samples[0].Value, c.samples[1].Value
			c.taken.Store(running.Kind() != metrics.KindUint64 || running.Uint64() >= all.Uint64())
		}
		c.mu.Unlock()
	}
	return c.taken.Load()
}
