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
// and polls the network. So a carrier that stays busy must yield to it:
//
//  1. It reads the clock after every turn or, if turns are short, every few.
//  2. At the end of each time slice it polls its worker's sockets, and asks whether
//     a core is free. If so, that core does the scheduler's work, and yielding
//     would only wake it for nothing.
//  3. Otherwise it lets other goroutines and timers run. Go polls the network
//     only on a core with nothing to run, so it first waits for such a poll.
//  4. If two yields in a row took long, other goroutines are computing, and Go
//     gives them 10 ms for each short slice of ours. The next yield is then
//     put off for some slices, to keep the worker's share of the core fair.
const (
	sliceLength   = 400 * time.Microsecond
	maxYieldDelay = 10 * time.Millisecond

	clockInterval = 50 * time.Microsecond // the time to aim for between readings
	maxStride     = 32                    // the most turns between readings
)

// A timeSlice is a carrier's record of the time, and of when it must yield.
type timeSlice struct {
	now          clock.Time // the last reading of the clock
	nowIsCurrent bool       // no turn has run since that reading
	stride       int        // turns between readings, from 1 to maxStride
	turnsLeft    int        // turns until the next reading

	sliceEnd  clock.Time
	sliceOver bool // now is past sliceEnd

	nextYield      clock.Time    // slices that end before this do not yield; 0 at first
	lastPause      time.Duration // how long the last yield took
	othersComputed bool          // the last two yields both took long
}

// readClock brings now up to date, unless no turn has run since the last reading.
func (s *timeSlice) readClock() {
	if !s.nowIsCurrent {
		s.rereadClock()
	}
}

func (s *timeSlice) rereadClock() {
	s.now = clock.Now()
	s.nowIsCurrent = true
	s.sliceOver = s.now > s.sliceEnd
}

// startSlice begins a slice for a carrier that comes from Go's scheduler.
func (s *timeSlice) startSlice() {
	s.now = clock.Now()
	s.nowIsCurrent = true
	s.sliceEnd = s.now + sliceLength
	s.sliceOver = false
	s.stride = 1
	s.turnsLeft = 1
}

// continueAfterPoll is startSlice for a carrier whose next turns are likely to be
// like its last, so that it need not find its stride again.
func (s *timeSlice) continueAfterPoll() {
	stride := s.stride
	s.startSlice()
	s.stride = stride
	s.turnsLeft = stride
}

// countTurn notes the end of a turn, and reads the clock if that is due.
func (s *timeSlice) countTurn() {
	s.nowIsCurrent = false
	s.turnsLeft--
	if s.turnsLeft <= 0 {
		s.adjustStride()
	}
}

// adjustStride reads the clock, and decides after how many turns to do so again.
func (s *timeSlice) adjustStride() {
	previous := s.now
	s.rereadClock()
	if took := s.now - previous; took > clockInterval {
		s.stride = max(1, int(time.Duration(s.stride)*clockInterval/took))
	} else {
		s.stride = min(2*s.stride, maxStride)
	}
	s.turnsLeft = s.stride
}

// timeNextTurn has the clock read when this turn ends, so that the age of the
// next one is known exactly.
func (s *timeSlice) timeNextTurn() { s.turnsLeft = 0 }

// endSlice is steps 2 to 4. It is called between turns, and the carrier keeps its
// worker.
func (c *carrier) endSlice() {
	c.worker.pollWhileBusy()
	due := c.nextYield == 0 || c.now >= c.nextYield
	if due && !c.worker.pool.simulated {
		c.yieldToRuntime()
	} else {
		c.startSlice()
	}
}

func (c *carrier) yieldToRuntime() {
	w := c.worker
	began := c.now
	if w.pool.cores.allBusy(began) {
		// Behind goroutines that compute, the wait for a poll would be long, and
		// Go polls by itself every 10 ms.
		if !c.othersComputed {
			w.openNetpollTrigger().wait()
		}
		runtime.Gosched()
	}
	c.startSlice()

	pause := c.now - began
	if pause > sliceLength {
		// Other busy workers also yield, and must not put off each other's yields.
		// Count only this worker's share of the pause.
		pause /= time.Duration(max(1, w.pool.busyWorkers()))
	}
	sustained := min(pause, c.lastPause)
	c.lastPause = pause
	c.othersComputed = sustained > maxYieldDelay/4
	c.nextYield = c.now + min(sustained/2, maxYieldDelay)
}

func (p *Pool) busyWorkers() int {
	n := 0
	for _, w := range p.all() {
		if !w.is(idle) {
			n++
		}
	}
	return n
}

// openNetpollTrigger returns the worker's trigger. Once the pool has stopped
// nothing would close it, so the result is then one that does nothing.
func (w *worker) openNetpollTrigger() netpollTrigger {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pool.stopped.Load() {
		return netpollTrigger{}
	}
	return w.netpoll.open()
}

// The metrics of the runtime that tell whether a core is free.
const (
	runningMetric = "/sched/goroutines/running:goroutines"
	coresMetric   = "/sched/gomaxprocs:threads"
)

// coreUsage is what a pool last learnt from Go's scheduler. Asking takes that
// scheduler's lock, so the carriers share an answer for half a slice.
type coreUsage struct {
	mu      sync.Mutex // guards samples and askedAt, and is held to set busy
	samples [2]metrics.Sample
	askedAt clock.Time
	busy    atomic.Bool // the answer
}

// allBusy reports whether a goroutine is running on every core.
func (u *coreUsage) allBusy(now clock.Time) bool {
	locked := u.mu.TryLock()
	if !locked {
		return u.busy.Load() // another carrier is asking
	}
	defer u.mu.Unlock()
	if (now - u.askedAt).Abs() >= sliceLength/2 {
		u.askedAt = now
		u.samples[0].Name = runningMetric
		u.samples[1].Name = coresMetric
		metrics.Read(u.samples[:])
		running, cores := u.samples[0].Value, u.samples[1].Value
		// If the runtime does not say, yielding is the safe choice.
		u.busy.Store(running.Kind() != metrics.KindUint64 || running.Uint64() >= cores.Uint64())
	}
	return u.busy.Load()
}
