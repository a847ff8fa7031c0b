package machine

import (
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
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
	timer *time.Timer
	at    clock.Time
}

// setAlarm makes sure that the alarm rings by the first deadline.
func (m *Machine[S, D, E]) setAlarm() {
	first := m.eng.Deadline()
	if first == engine.Immediately && m.eng.TimerCount() > 1 {
		first = clock.Now() // it hides the others, which may expire before it is handled
	}
	a := m.alarm
	switch {
	case first == engine.Never || first == engine.Immediately:
	case a == nil:
		m.alarm = &alarm{time.AfterFunc(until(first), m.ring), first}
	case first < a.at:
		a.at = first
		a.timer.Reset(until(first))
	}
}

// until is the time left to t, which can overflow where the clock is negative.
func until(t clock.Time) time.Duration {
	now := clock.Now()
	if d := t - now; (d > 0) == (t > now) {
		return d
	}
	return engine.Never
}

func (m *Machine[S, D, E]) dropAlarm() {
	if m.alarm != nil {
		m.alarm.timer.Stop()
		m.alarm = nil
	}
}

func (m *Machine[S, D, E]) ring() {
	m.p.mu.Lock()
	if !m.p.status.TakesOwnEvents() {
		m.p.mu.Unlock()
		return
	}
	b := m.needBox()
	b.stamping, b.room = true, 0
	m.mailAndUnlock()
}

// readClock is step 4. The caller holds the lock.
func (m *Machine[S, D, E]) readClock(b *mailbox[E]) {
	now := clock.Now()
	b.note(markTime, uint64(now))
	if m.eng.Deadline() > now {
		b.stamping = false
		if m.alarm != nil {
			m.alarm.at = engine.Never
		}
		m.setAlarm()
	}
}
