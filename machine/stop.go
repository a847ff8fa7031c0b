package machine

import (
	"io"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/support/panics"
	"github.com/heddle-go/heddle/task"
)

// Package lifecycle has the rules of stopping. This file carries them out with a
// lock and goroutines:
//
//  1. Exit, on any goroutine, fixes the reason, refuses sends and alerts the runner.
//     A normal stop from outside only puts a mark in the mailbox, and comes to Exit
//     when the runner reaches that.
//  2. The runner calls lifecycle's Stop, which calls back FailCalls, Join and
//     Leftover. After a panic in it, a new runner calls it again.
//  3. Tasks and children are joined on another goroutine, since they may need the
//     worker that the runner is on. Meanwhile the machine is idle.
//  4. The runner frees the name, tells links and the scope, and closes Done.

// Exit is step 1.
func (h *inner[S, D, E]) Exit(reason error, kind lifecycle.ExitKind) {
	h.p.mu.Lock()
	h.outer().exitAndUnlock(reason, kind)
}

// exitAndUnlock is Exit for a caller that holds the lock, which it releases.
func (m *Machine[S, D, E]) exitAndUnlock(reason error, kind lifecycle.ExitKind) {
	p := &m.p
	if p.status.Phase() == lifecycle.Stopped {
		p.mu.Unlock()
		return
	}
	effects := p.status.Exit(reason, kind)
	if effects.First {
		m.closeMailbox()
	}
	var report *crashReport
	if effects.Report {
		report = m.newCrashReport(reason)
	}
	p.alert.Store(true)
	m.wakeAndUnlock()

	// Only the runner and those that it waits for make reports, so the machine cannot
	// finish, nor the program end, before this one is written.
	if report != nil {
		report.log(p)
	}
	effects.Cancel()
	if effects.Seized != nil {
		sched.Go(m.who(), func() { m.closeSeized(effects.Seized) })
	}
}

// closeSeized closes what an exit from outside has taken from the machine. The runner
// waits for that before it goes on to OnExit, or takes over if it comes first.
func (m *Machine[S, D, E]) closeSeized(resources *engine.Resources) {
	resources.CloseSeized(func(c io.Closer) {
		returned := false
		defer func() {
			if returned {
				return
			}
			recovered := recover()
			m.inner().Exit(panics.ToError[task.PanicError](recovered), lifecycle.ByChild)
			if recovered == nil {
				sched.Go(m.who(), func() { m.closeSeized(resources) }) // runtime.Goexit is ending this goroutine
			}
		}()
		m.inner().CloseResource(c)
		returned = true
	})
}

// crash fails the machine for a callback that did not return, given the result
// of recover.
func (m *Machine[S, D, E]) crash(recovered any) {
	life := m.lifecycle()
	life.Crashed(panics.ToError[task.PanicError](recovered))
}

// Shutdown is the scope's request to stop.
func (h *inner[S, D, E]) Shutdown(cause error) {
	if cause != nil {
		h.Exit(cause, lifecycle.ByParent)
	} else {
		h.outer().drain()
	}
}

// drain asks for a normal stop.
func (m *Machine[S, D, E]) drain() {
	p := &m.p
	p.mu.Lock()
	first := p.status.Drain()
	if !first {
		p.mu.Unlock()
		return
	}
	p.suspended = false
	m.closeMailbox()
	feeds := p.feedList()
	for e := range feeds.All() {
		e.Value.markBacklog()
	}
	m.needBox().addMark(markDrained, 0)
	if limit := m.options().ShutdownLimit(); limit > 0 {
		p.extras.shutdownTimer = sched.AfterFunc(limit, m.who(), func() { m.Exit(ErrShutdownTimeout) })
	}
	m.wakeAndUnlock()
}

// StopIfIdle decides under the lock that senders take, so an event that races with
// it is either seen here or refused.
func (h *inner[S, D, E]) StopIfIdle() bool {
	m := h.outer()
	if first := m.eng.Deadline(); first != engine.Never && first < clock.Now() {
		return false // an expired timeout is an event that is waiting
	}
	m.p.mu.Lock()
	feeds := m.p.feedList()
	m.p.mu.Unlock()
	for e := range feeds.All() {
		if e.Value.ready() {
			return false
		}
	}

	m.p.mu.Lock()
	if b := m.box; b != nil && !b.isIdle() {
		m.p.mu.Unlock()
		return false
	}
	m.exitAndUnlock(nil, lifecycle.ByStep)
	return true
}

// isIdle reports whether no event is waiting and no call unanswered. The caller
// holds the lock.
func (b *mailbox[E]) isIdle() bool {
	if b.waiting() > 0 || b.blocked.Front() != nil {
		return false
	}
	for t := range b.held {
		if t.Open() { // one that has just been answered may not have been forgotten yet
			return false
		}
	}
	return true
}

// stop is steps 2 to 4, as far as they can go without waiting.
func (m *Machine[S, D, E]) stop(b *mailbox[E]) {
	m.dropAlarm()
	life := m.lifecycle()
	done := life.Stop()
	if done {
		m.depart(b)
	}
}

func (h *inner[S, D, E]) FailCalls() {
	h.p.mu.Lock()
	calls := h.outer().openCalls(h.box)
	h.p.mu.Unlock()
	calls.fail()
}

// Join is step 3.
func (h *inner[S, D, E]) Join() (ended bool) {
	m, p := h.outer(), &h.p
	var children *task.Scope
	p.mu.Lock()
	if p.extras != nil {
		children = p.extras.children
	}
	p.mu.Unlock()
	if children == nil {
		return true
	}
	sched.Go(m.who(), func() {
		p.joinChildren(children)
		p.mu.Lock()
		p.status.Joined()
		m.wakeAndUnlock()
	})
	return false
}

// Leftover goes through the runner's batch, and then through what has arrived since.
func (h *inner[S, D, E]) Leftover() (engine.Item[E], bool) {
	m, b := h.outer(), h.box // while there is a runner, box does not change
	for {
		if k := b.nextMark(); k != nil {
			b.mark++
			if k.kind == markOrigin {
				b.sender = k.Sender
			}
			continue
		}
		if !b.exhausted() {
			return engine.Item[E]{Event: *m.take(b), Origin: engine.Origin{Sender: b.sender}}, true
		}
		b.recycle()
		m.p.mu.Lock()
		b.swap()
		m.p.mu.Unlock()
		if b.exhausted() {
			return engine.Item[E]{}, false
		}
	}
}

// depart is step 4.
func (m *Machine[S, D, E]) depart(b *mailbox[E]) {
	p := &m.p
	if m.name != nil {
		m.name.release(m)
	}
	holder := p.holder()
	if holder != nil {
		holder.vacate()
	}
	p.mu.Lock()
	p.status.Finish()
	m.dismantle(b)
	links := p.takeLinks()
	reason, failed := p.status.Reason(), p.status.Failed()
	startFailed := p.status.Starting() && holder == nil // then Start returns the reason
	crashed := failed && !startFailed
	dropped, reported := 0, false
	if r := p.extras; r != nil {
		dropped, reported = r.dropped, r.reported
	}
	var report *crashReport
	if crashed && p.unlinked && !reported {
		report = m.newCrashReport(reason) // the scope is not told, so nobody else may ever hear of it
	}
	p.mu.Unlock()

	// These are deferred, and so run in reverse, because a panic in a logger or an
	// observer below must not leave the scope waiting for ever.
	defer p.scope.Release(&p.service)
	defer p.closeDone()
	defer func() {
		for _, to := range links {
			p.notifyLink(to)
		}
		if crashed && !p.unlinked {
			p.scope.Fail(labelled(p.label, reason))
		}
	}()

	if report != nil {
		report.log(p)
	}
	if dropped > 0 {
		p.logDropped(dropped)
	}
	for _, o := range p.observing() {
		o.Stop(m.subject(), reason, failed)
	}
}

// dismantle refuses the requests of a machine that has stopped, and lets go of its
// timers and its memory. The caller holds the lock.
func (m *Machine[S, D, E]) dismantle(b *mailbox[E]) {
	p := &m.p
	for e := b.requests.Front(); e != nil; e = b.requests.Front() {
		b.requests.Remove(e)
		e.Value.give(p.errStopped())
	}
	if b.linger.timer != nil {
		b.linger.timer.Stop()
	}
	if p.extras != nil && p.extras.shutdownTimer != nil {
		p.extras.shutdownTimer.Stop()
	}
	m.box = nil
	m.eng.Forget()
}
