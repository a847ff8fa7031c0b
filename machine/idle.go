package machine

import (
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/support/runqueue"
)

// This file gives a machine a runner when it has work, and takes that away again.
//
// A machine has a goroutine and a mailbox only while it has work. A new goroutine
// must grow its stack again, though, and a new mailbox its batches, so a machine that
// keeps being woken lingers:
//
//  1. After going idle several times in quick succession, it keeps its mailbox, parks
//     its goroutine there, and starts the linger timer.
//  2. Each time it goes idle again, it notes that it has been used.
//  3. The timer clears that note and runs again. If it finds the note clear, it
//     dismisses the goroutine and trims the machine.
//
// The timer's period is a few times the gap between wakings, within these bounds,
// since each tick costs about as much as the new goroutine that it saves.
const (
	minLinger   = time.Millisecond
	maxLinger   = 12 * time.Millisecond
	lingerAfter = 4 // brief idles
)

// linger is the part of a mailbox that lingering needs. proc.mu guards it.
type linger[E any] struct {
	active bool // the timer is running
	used   bool // since the timer's last tick
	parked bool // a goroutine is waiting at spot; only while active

	spot   *parkingSpot[E] // nil until a goroutine parks
	timer  *time.Timer
	period time.Duration
}

// A parkingSpot is where a lingering goroutine waits. Whoever clears linger.parked may
// fill it in, and must then send the token.
type parkingSpot[E any] struct {
	wake chan struct{} // has room for one token; closing it dismisses the goroutine

	// An event for the goroutine to handle before it does anything else.
	hasEvent bool
	event    engine.Item[E]
}

// handOverAndUnlock wakes the parked goroutine of a machine that can be borrowed, with an
// event in hand. That spares the event the mailbox, which is a sixth of the time of a call.
// It releases the caller's lock.
func (m *Machine[S, D, E]) handOverAndUnlock(d *delivery, ev E) {
	l := &m.box.linger
	spot := l.spot
	m.p.busy, l.parked = true, false
	m.p.mu.Unlock()
	spot.hasEvent = true
	spot.event.Event, spot.event.Sender, spot.event.Call = ev, d.ctx, d.call
	spot.wake <- struct{}{}
}

// wakeForEventAndUnlock is wakeAndUnlock for work that a suspended machine leaves
// until it is resumed.
func (m *Machine[S, D, E]) wakeForEventAndUnlock() {
	if m.p.suspended {
		m.p.mu.Unlock()
		return
	}
	m.wakeAndUnlock()
}

// wakeAndUnlock makes sure that the machine has a runner, and releases the caller's
// lock. It is one function so that the runner does not start only to wait for the lock.
func (m *Machine[S, D, E]) wakeAndUnlock() {
	b := m.needBox()
	if m.p.busy {
		m.p.mu.Unlock()
		return
	}
	m.p.busy = true
	m.startRunnerAndUnlock(b)
}

// startRunnerAndUnlock passes the part of runner on from the caller, whose lock it
// releases.
func (m *Machine[S, D, E]) startRunnerAndUnlock(b *mailbox[E]) {
	if b.exhausted() && !b.stamping {
		b.swap() // saves the runner from taking the lock as it starts
	}
	if !b.linger.parked {
		m.p.mu.Unlock()
		m.dispatch()
		return
	}
	b.linger.parked = false
	spot := b.linger.spot
	m.p.mu.Unlock()
	spot.wake <- struct{}{}
}

// dispatch passes the part of runner to the machine's worker, or to a new goroutine.
// The machine has a mailbox, and no parked goroutine.
func (m *Machine[S, D, E]) dispatch() {
	if m.p.runner != nil {
		m.p.runner.Submit(m.inner())
	} else if sched.Active() {
		sched.Go(m.who(), m.runOnNewGoroutine)
	} else {
		go m.runOnNewGoroutine()
	}
}

func (m *Machine[S, D, E]) runOnNewGoroutine() {
	runqueue.GrowStack()
	m.inner().Run()
}

// canBorrow reports whether the caller, which holds the lock, may make itself the runner
// for one piece of work that does not pass through the mailbox. It does so by setting
// busy, and calls releaseAndUnlock when it is done.
func (m *Machine[S, D, E]) canBorrow() bool {
	return !m.p.busy && !m.p.suspended && m.p.place != onWorker
}

// hasWork reports whether a runner would find any. The caller is the runner, and
// holds the lock.
func (m *Machine[S, D, E]) hasWork() bool {
	p, b := &m.p, m.box
	switch {
	case b != nil && b.requests.Front() != nil:
		return true
	case p.status.Phase() >= lifecycle.Stopping:
		return p.status.HasStopWork()
	case p.suspended:
		return false
	}
	return m.eng.Busy() || b != nil && b.hasWork()
}

// An idlePolicy says whether a piece of work counts towards lingering.
type idlePolicy bool

const (
	mayLinger   idlePolicy = true
	neverLinger idlePolicy = false // whoever has woken it will bring a goroutine next time too
)

// releaseAndUnlock ends the part of a runner that must not stay for more work, such as
// the sender to an Inline machine. It releases the caller's lock.
func (m *Machine[S, D, E]) releaseAndUnlock(policy idlePolicy) {
	p := &m.p
	if state := p.waits.Load(); state != nil {
		state.endLoan()
	}
	if m.hasWork() {
		m.startRunnerAndUnlock(m.needBox())
		return
	}
	switch {
	case m.box == nil && m.eng.Lean() && p.activity.Load() == nil:
		// There is nothing to keep, and nothing to trim.
	case policy == mayLinger:
		m.lingerOrTrim()
	case !m.isLingering():
		m.trim()
	}
	p.busy = false
	p.mu.Unlock()
}

// refill finds the runner more work, waiting for it if the machine lingers. If it
// reports false, the caller is no longer the runner.
func (m *Machine[S, D, E]) refill(b *mailbox[E]) bool {
	p := &m.p
	if b.exhausted() && b.pos+b.mark > 0 {
		b.recycle()
	}
	p.mu.Lock()
	if !m.hasWork() {
		return m.goIdleAndUnlock(b)
	}
	takesEvents := p.status.Phase() < lifecycle.Stopping && !p.suspended
	if takesEvents && b.exhausted() && !m.eng.Busy() {
		if b.stamping {
			m.stampBatch(b)
		}
		b.swap()
	}
	p.mu.Unlock()
	return true
}

// goIdleAndUnlock ends the part of a runner that has no work, and releases its lock.
// If the machine lingers, the runner's goroutine parks, and the result says whether it
// has been made the runner again. By then it has handled any event that it was handed.
func (m *Machine[S, D, E]) goIdleAndUnlock(b *mailbox[E]) (woken bool) {
	p := &m.p
	if p.status.Phase() != lifecycle.Stopped {
		m.lingerOrTrim()
	}
	p.busy = false

	// A worker is not ours to keep, and an Inline machine's next runner is its sender.
	if !m.isLingering() || p.place != onScheduler {
		p.mu.Unlock()
		return false
	}
	if b.linger.spot == nil {
		b.linger.spot = &parkingSpot[E]{wake: make(chan struct{}, 1)}
	}
	b.linger.parked = true
	spot := b.linger.spot
	p.mu.Unlock()

	_, woken = <-spot.wake
	if spot.hasEvent {
		spot.hasEvent = false
		m.handle(&spot.event)
		spot.event = engine.Item[E]{}
	}
	return woken
}

// isLingering is for a caller that holds the lock.
func (m *Machine[S, D, E]) isLingering() bool { return m.box != nil && m.box.linger.active }

// lingerOrTrim is steps 1 and 2, for a runner that holds the lock and has no work.
func (m *Machine[S, D, E]) lingerOrTrim() {
	if m.isLingering() {
		m.box.linger.used = true
		return
	}
	p := &m.p
	now := uint32(clock.Now() / time.Microsecond)
	gap := time.Duration(now-p.idleAt) * time.Microsecond
	p.idleAt = now
	if gap > maxLinger/2 {
		p.briefIdles = 0
	}
	if sched.Active() && sched.Current().Simulated() {
		p.briefIdles = 0 // lingering would only add steps
	}
	if p.briefIdles < lingerAfter {
		p.briefIdles++
		m.trim()
		return
	}

	b := m.needBox()
	l := &b.linger
	l.active, l.used = true, true
	l.period = min(max(4*gap, minLinger), maxLinger)
	if l.timer == nil {
		l.timer = time.AfterFunc(l.period, func() { m.lingerTick(l) })
	} else {
		l.timer.Reset(l.period)
	}
}

// lingerTick is step 3.
func (m *Machine[S, D, E]) lingerTick(l *linger[E]) {
	p := &m.p
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.status.Phase() == lifecycle.Stopped {
		return
	}
	if l.used {
		l.used = false
		l.timer.Reset(l.period)
		return
	}
	l.active = false
	if l.parked {
		close(l.spot.wake)
		l.parked, l.spot = false, nil
	}
	if !p.busy {
		m.trim()
	}
}

// trim gives back what an idle machine does not need. The caller holds the lock, the
// machine is not lingering, and there is no other runner.
func (m *Machine[S, D, E]) trim() {
	m.eng.Trim()
	m.trimActivity()
	b := m.box
	switch {
	case b == nil:
	case b.hasWork() || b.blocked.Front() != nil:
		// It is suspended, or waiting for its tasks to end.
	case len(b.held) > 0 || b.abandoned.Len() > 0:
		b.dropBatches()
	default:
		m.box = nil
	}
}

func (m *Machine[S, D, E]) trimActivity() {
	a := m.p.activity.Load()
	if a == nil {
		return
	}
	a.contexts.Store(nil)
	if m.eng.TimerCount() > 0 {
		return
	}
	a.alarm.stop()
	if m.eng.Postponed() == 0 {
		m.p.activity.Store(nil)
	}
}
