package machine

import (
	"time"

	"github.com/heddle-go/heddle/internal/support/clock"
)

// Many machines renew their state timeout at every event, and reading the clock for the
// new deadline is then a third of their work. In a backlog only the last renewal matters,
// so the runner reads the clock after that one:
//
//  1. Having seen several renewals in a row, with many events to go, it starts a watchdog
//     and stops reading the clock.
//  2. At the end of the run, it dates the last renewal with the time then.
//  3. A step that is no renewal also ends the run, but its handler may have taken any
//     time. So if the watchdog has fired during that handler, its time is used instead.
//
// Either time comes after the renewal, so the timeout is never early. It is late by the
// watchdog's delay at most, which is small beside the timeouts that qualify.
const (
	renewalsInARow  = 4  // before the runner expects more
	renewalsAhead   = 32 // events that must be waiting, to pay for the watchdog
	shortestRenewal = time.Second
	watchdogDelay   = time.Millisecond
)

// A watchdog notes the time during a handler that is slow.
type watchdog struct {
	timer *time.Timer // the runner's

	// Guarded by proc.mu. Every callback before that turn had returned by that time.
	turn uint64
	at   clock.Time
}

// mayDeferClock reports whether a run of events that have renewed the state timeout, and
// has that many left, is worth giving to handleRenewals. A test's virtual time is exact.
func (m *Machine[S, D, E]) mayDeferClock(left int) bool {
	return left >= renewalsAhead && m.eng.RenewedFor() >= shortestRenewal && !clock.InBubble()
}

// handleRenewals is handleRun for events up to end, for as long as they renew the state
// timeout.
func (m *Machine[S, D, E]) handleRenewals(b *mailbox[E], end int) {
	w := m.startWatchdog(b)
	defer w.timer.Stop()
	for b.pos < end && !m.p.alert.Load() {
		ev := m.take(b)
		m.handled++
		step := m.callbacks.OnEvent(&m.data, m.eng.OfferToLeaf(b.sender), *ev)
		renewed := m.eng.Renewed(step)
		if !renewed {
			m.eng.DateRenewal(m.startOfTurn(w))
			m.applyUnmarked(step, ev, b.sender)
			return
		}
	}
	m.eng.DateRenewal(clock.Now())
}

func (m *Machine[S, D, E]) startWatchdog(b *mailbox[E]) *watchdog {
	if w := b.watchdog; w != nil {
		w.timer.Reset(watchdogDelay)
		return w
	}
	w := new(watchdog)
	w.timer = time.AfterFunc(watchdogDelay, func() {
		m.p.mu.Lock()
		defer m.p.mu.Unlock()
		// The alert comes first. It ends the run, so no later handler goes unwatched.
		m.p.alert.Store(true)
		w.turn = m.eng.Turns()
		w.at = clock.Now()
	})
	b.watchdog = w
	return w
}

// startOfTurn returns the earliest time that is known to follow the previous callback.
func (m *Machine[S, D, E]) startOfTurn(w *watchdog) clock.Time {
	m.p.mu.Lock()
	defer m.p.mu.Unlock()
	if w.turn == m.eng.Turns() {
		return w.at
	}
	return clock.Now()
}
