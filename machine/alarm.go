package machine

import (
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// An alarm is a machine's one runtime timer. Timeouts take their turn among
// events by time, yet a send seldom reads the clock and arming seldom touches
// the timer:
//
//  1. The runner sets the alarm only to bring it earlier, so it may ring for
//     a timeout that has since been moved or cancelled.
//  2. Ringing starts stamping: from then on each event is marked with the time.
//  3. At such a mark, the runner first handles the timeouts that were due by then.
//  4. Whenever it comes for a new batch it adds a mark of its own. If no deadline
//     has passed, it ends the stamping and sets the alarm for the next.
type alarm struct {
	timer *time.Timer // nil if there is no alarm
	at    clock.Time  // when it rings, or Never once the runner has seen to that
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}

// setAlarm is step 1: it makes sure that the alarm rings by the first deadline.
func (m *Machine[S, D, E]) setAlarm() {
	first := m.eng.Deadline()
	if first == engine.Immediately && m.eng.TimerCount() > 1 {
		// A timeout of no duration needs no alarm, but it hides the deadlines of the
		// others, which may expire before it is handled.
		first = clock.Now()
	}
	if first == engine.Never || first == engine.Immediately {
		return
	}
	a := &m.p.needActivity().alarm
	switch {
	case a.timer == nil:
		a.timer, a.at = sched.AfterFunc(until(first), m.who(), m.ring), first
	case first < a.at:
		a.at = first
		a.timer.Reset(until(first))
	}
}

// until returns the time left to t. In a synctest bubble the clock is negative, so
// the subtraction can overflow.
func until(t clock.Time) time.Duration {
	now := clock.Now()
	left := t - now
	if overflowed := (left > 0) != (t > now); overflowed {
		return engine.Never
	}
	return left
}

// dropAlarm is for the runner of a machine that is stopping.
func (m *Machine[S, D, E]) dropAlarm() {
	if a := m.p.activity.Load(); a != nil {
		a.alarm.stop()
	}
}

// ring is step 2.
func (m *Machine[S, D, E]) ring() {
	m.p.mu.Lock()
	if !m.p.status.TakesOwnEvents() {
		m.p.mu.Unlock()
		return
	}
	b := m.needBox()
	b.stamping = true
	b.room = 0 // so that no Send takes the short way, which does not stamp
	m.wakeForEventAndUnlock()
}

// stampBatch is step 4. The caller is the runner, and holds the lock.
func (m *Machine[S, D, E]) stampBatch(b *mailbox[E]) {
	now := clock.Now()
	b.addMark(markTime, uint64(now))
	if m.eng.Deadline() <= now {
		return
	}
	b.stamping = false
	if a := m.p.activity.Load(); a != nil {
		a.alarm.at = engine.Never
	}
	m.setAlarm()
}
