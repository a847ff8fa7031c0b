package machine

import (
	"time"

	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// A machine has a goroutine and a mailbox only while it has work. A new
// goroutine must grow its stack again, though, and a new mailbox its batches,
// so a machine that keeps being woken lingers:
//
//  1. After going idle several times in quick succession, it keeps both, and
//     starts the linger timer.
//  2. Each time it goes idle, it sets stirred.
//  3. The timer clears stirred and runs again. Finding it clear, it dismisses
//     the goroutine and trims the machine.
//
// The timer's period is a few times the gap between wakings, within these
// bounds, since each tick costs about as much as the new goroutine that it saves.
const (
	minLinger   = time.Millisecond
	maxLinger   = 12 * time.Millisecond
	lingerAfter = 4
)

// mailAndUnlock is wakeAndUnlock for work that a suspended machine leaves.
func (m *Machine[S, D, E]) mailAndUnlock() {
	if m.p.suspended {
		m.p.mu.Unlock()
	} else {
		m.wakeAndUnlock()
	}
}

// wakeAndUnlock makes sure that the machine has a runner, and releases the lock.
func (m *Machine[S, D, E]) wakeAndUnlock() {
	p, b := &m.p, m.needBox()
	switch p.sched {
	case busy:
		p.mu.Unlock()
	case idle:
		p.sched = busy
		if p.runner != nil && p.status.Phase() == lifecycle.Running && !b.stamping && b.spent() {
			b.swap() // as below
		}
		p.mu.Unlock()
		m.dispatch()
	case parked:
		p.sched = busy
		if !b.stamping && b.spent() {
			b.swap() // saves the runner from taking the lock as it wakes
		}
		wake := b.wake
		p.mu.Unlock()
		wake <- struct{}{}
	}
}

// dispatch passes the part of runner to a goroutine or worker. The machine has
// a mailbox.
func (m *Machine[S, D, E]) dispatch() {
	if m.p.runner != nil {
		m.p.runner.Submit(m.inner())
	} else {
		go m.runFresh()
	}
}

// runFresh grows a new goroutine's stack while there is one frame to copy. Left
// to happen deep in a handler, that took a third of the time of a waking.
func (m *Machine[S, D, E]) runFresh() {
	growStack(0)
	m.inner().Run()
}

//go:noinline
func growStack(i int) byte {
	var frame [2 << 10]byte
	return frame[i]
}

// hasWork reports whether a runner would find any. The caller is the runner,
// and holds the lock.
func (m *Machine[S, D, E]) hasWork() bool {
	p, b := &m.p, m.box
	switch {
	case p.status.HasStopWork():
		return true
	case b != nil && b.requests.Front() != nil:
		return true
	case p.suspended || p.status.Phase() >= lifecycle.Stopping:
		return false
	}
	return m.eng.Busy() || b != nil && (!b.in.empty() || !b.spent() || b.stamping)
}

// release ends the part of a runner that must not stay for more work. It is
// called with the lock held, and releases it.
func (m *Machine[S, D, E]) release() {
	m.p.endLoan()
	if m.hasWork() {
		m.needBox()
		m.p.mu.Unlock()
		m.dispatch()
		return
	}
	if m.box != nil || !m.eng.Lean() {
		m.lingers(m.needBox())
	}
	m.p.sched = idle
	m.p.mu.Unlock()
}

// refill finds the runner more work, waiting for it if the machine lingers. If
// it returns false, the caller is no longer the runner.
func (m *Machine[S, D, E]) refill(b *mailbox[E]) bool {
	p := &m.p
	if b.spent() {
		b.recycle()
	}
	p.mu.Lock()
	if !m.hasWork() {
		if p.status.Phase() == lifecycle.Stopped || !m.lingers(b) || p.inline || p.runner != nil {
			p.sched = idle
			p.mu.Unlock()
			return false
		}
		p.sched = parked
		if b.wake == nil {
			b.wake = make(chan struct{}, 1)
		}
		wake := b.wake
		p.mu.Unlock()
		_, woken := <-wake
		return woken
	}
	if p.status.Phase() < lifecycle.Stopping && !p.suspended && b.spent() && !m.eng.Busy() {
		if b.stamping {
			m.readClock(b)
		}
		b.swap()
	}
	p.mu.Unlock()
	return true
}

// lingers decides, for a runner that holds the lock and has no work, whether
// the machine lingers. If not, it trims it.
func (m *Machine[S, D, E]) lingers(b *mailbox[E]) bool {
	p := &m.p
	if !b.lingering {
		now := uint32(clock.Now() / time.Microsecond)
		gap := time.Duration(now-p.idleAt) * time.Microsecond
		if gap > maxLinger/2 {
			p.streak = 0
		}
		p.idleAt = now
		if p.streak < lingerAfter {
			p.streak++
			m.trim(b)
			return false
		}
		b.lingering, b.period = true, min(max(4*gap, minLinger), maxLinger)
		if b.linger == nil {
			b.linger = time.AfterFunc(b.period, func() { m.lingered(b) })
		} else {
			b.linger.Reset(b.period)
		}
	}
	b.stirred = true
	return true
}

func (m *Machine[S, D, E]) lingered(b *mailbox[E]) {
	p := &m.p
	p.mu.Lock()
	defer p.mu.Unlock()
	if b.stirred && p.status.Phase() != lifecycle.Stopped {
		b.stirred = false
		b.linger.Reset(b.period)
		return
	}
	b.lingering = false
	if p.sched == parked {
		p.sched = idle
		close(b.wake)
		b.wake = nil
	}
	if p.sched == idle && p.status.Phase() != lifecycle.Stopped {
		m.trim(b)
	}
}

// trim gives back what an idle machine does not need. The caller holds the lock,
// and there is no other runner.
func (m *Machine[S, D, E]) trim(b *mailbox[E]) {
	p := &m.p
	m.eng.Trim()
	p.contexts.Store(nil)
	if m.eng.TimerCount() == 0 {
		m.dropAlarm()
	}
	if m.eng.Lean() {
		p.shown.Store(nil)
	}
	if !b.in.empty() || !b.spent() || b.stamping || b.blocked.Front() != nil {
		return // it is suspended, or joining
	}
	if len(b.held) == 0 && b.abandoned.Len() == 0 {
		m.box = nil
		return
	}
	b.in, b.out, b.pos, b.mark = batch[E]{}, batch[E]{}, 0, 0
	b.firstEvent, b.firstMark, b.latest, b.sender = [1]E{}, [1]mark{}, nil, nil
}
