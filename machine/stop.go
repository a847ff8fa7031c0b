package machine

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/task"
)

// How a machine stops. Each step is a phase, so that after a panic in OnDrop or
// OnStop a new runner carries on from where the last one was:
//
//  1. stopping: exit, on any goroutine, fixes the reason and refuses sends.
//  2. joining: the runner fails the calls, and cancels tasks and children. They
//     are joined on another goroutine, since they may need this one's worker.
//  3. finishing: the runner calls OnDrop, and then OnStop.
//  4. stopped: it frees the name, tells links and the scope, and closes Done.

// An exitKind is what stops a machine.
type exitKind uint8

const (
	byStep   exitKind = iota // Stop or Fail, or the end of a drain
	byFault                  // a panic, or a failure among its children
	bySignal                 // Exit, or a link
	byKill
	byParent // its scope is cancelled
	byStart  // Start has given up on Init
)

func (h *inner[S, D, E]) exit(reason error, how exitKind) {
	h.p.mu.Lock()
	h.outer().exitLocked(reason, how)
}

// exitLocked is called with the lock held, and releases it.
func (m *Machine[S, D, E]) exitLocked(reason error, how exitKind) {
	p := &m.p
	if p.phase == stopped {
		p.mu.Unlock()
		return
	}
	abnormal := reason != nil && how != byParent && how != byStart
	counts := true
	switch trapped := p.phase == stopping && !p.interrupted.Load(); {
	case p.phase < stopping:
		if p.phase, p.failed = stopping, abnormal; reason != nil {
			p.rarely().reason = reason
		}
		m.closeMailbox()
	case how == byKill && trapped && p.trap && p.reason() != nil:
		p.rarely().reason, p.failed = fmt.Errorf("%w, before it could exit with: %w", reason, p.reason()), true
	case abnormal && !p.failed && !p.starting && (how == byFault || how == byStep && trapped):
		p.rarely().reason, p.failed = reason, true // a fault is not hidden by a stop that is none
	default:
		counts = false
	}
	p.alert.Store(true)

	var cancel, cancelStop context.CancelCauseFunc
	if how == byKill || how == byStart || !p.trap {
		cancel = p.interrupt()
	}
	if how == byKill {
		if p.killed = true; p.rare != nil {
			cancelStop = p.rare.cancelStop
		}
	}
	var report *crashReport
	if _, panicked := reason.(*task.PanicError); how == byFault && panicked ||
		counts && abnormal && !p.starting && how <= byFault {
		report = m.report(reason)
	}
	cause := cmp.Or(p.reason(), ErrStopped)
	m.wakeAndUnlock()

	// Only the runner and the children make reports, so the machine cannot finish,
	// nor the program end, before this one is written.
	if report != nil {
		report.log(p)
	}
	if cancel != nil {
		cancel(cause)
	}
	if cancelStop != nil {
		cancelStop(ErrKilled)
	}
}

// crash fails the machine for a callback that did not return, given the result
// of recover.
func (m *Machine[S, D, E]) crash(v any) {
	m.eng.EndTurn()
	m.inner().exit(escaped(v), byFault)
}

func escaped(v any) error {
	switch v := v.(type) {
	case nil:
		return owner.ErrGoexit
	case *task.PanicError:
		return v
	}
	return &task.PanicError{Value: v, Stack: debug.Stack()}
}

// Shutdown is the scope's request to stop.
func (h *inner[S, D, E]) Shutdown(cause error) {
	if cause != nil {
		h.exit(cause, byParent)
	} else {
		h.outer().drain()
	}
}

func (m *Machine[S, D, E]) drain() {
	m.p.mu.Lock()
	if m.p.phase >= draining {
		m.p.mu.Unlock()
		return
	}
	m.p.phase, m.p.suspended = draining, false
	m.closeMailbox()
	m.wakeAndUnlock()
}

// attend sees to whatever raised the alert, and reports whether the machine may
// go on to its next callback.
func (m *Machine[S, D, E]) attend(b *mailbox[E]) bool {
	p := &m.p
	p.mu.Lock()
	if _, entering := m.eng.Entering(); !entering && p.phase < stopping || p.phase == joining {
		m.answerRequests(b)
	}
	switch p.phase {
	case stopping:
		if !m.beginJoin(b) {
			m.finish(b)
		}
		return false
	case finishing:
		p.mu.Unlock()
		m.finish(b)
		return false
	}
	defer p.mu.Unlock()
	p.alert.Store(p.suspended || p.phase > draining || b.requests.Front() != nil)
	return !p.suspended && p.phase <= draining
}

// beginJoin is step 2, and reports whether there is anything to wait for. It is
// called with the lock held, and releases it.
func (m *Machine[S, D, E]) beginJoin(b *mailbox[E]) bool {
	p := &m.p
	calls := m.openCalls(b)
	var children *task.Scope
	if p.rare != nil {
		children = p.rare.children
	}
	if p.phase = finishing; children != nil {
		p.phase = joining
	}
	cancel, cause := p.interrupt(), cmp.Or(p.reason(), ErrStopped)
	p.mu.Unlock()

	m.dropAlarm()
	calls.fail()
	if cancel != nil {
		cancel(cause)
	}
	if children != nil {
		go func() {
			_ = children.Close() // its errors have come through childFailed
			p.mu.Lock()
			p.phase = finishing
			m.wakeAndUnlock()
		}()
	}
	return children != nil
}

// finish is steps 3 and 4.
func (m *Machine[S, D, E]) finish(b *mailbox[E]) {
	for it, ok := m.leftover(b); ok; it, ok = m.leftover(b) {
		m.drop(&it)
	}
	if onStop := m.onStop; onStop != nil && !m.p.starting {
		m.onStop = nil
		ctx, cancel, reason := m.stopContext()
		defer cancel(ErrStopped)
		onStop(&m.data, ctx, m.eng.State(), reason)
		m.eng.EndTurn()
	}
	m.depart(b)
}

// leftover removes the oldest event that was never handled.
func (m *Machine[S, D, E]) leftover(b *mailbox[E]) (engine.Item[E], bool) {
	if it, ok := m.eng.Leftover(); ok {
		return it, true
	}
	for {
		if k := b.nextMark(); k != nil {
			if b.mark++; k.kind == markOrigin {
				b.sender = k.Sender
			}
			continue
		}
		if !b.spent() {
			return engine.Item[E]{Event: *m.take(b), Origin: engine.Origin{Sender: b.sender}}, true
		}
		b.recycle()
		m.p.mu.Lock()
		b.swap()
		m.p.mu.Unlock()
		if b.spent() {
			return engine.Item[E]{}, false
		}
	}
}

func (m *Machine[S, D, E]) depart(b *mailbox[E]) {
	p := &m.p
	if m.name != nil {
		m.name.release(m)
	}
	p.mu.Lock()
	p.phase = stopped
	for e := b.requests.Front(); e != nil; e = b.requests.Front() {
		b.requests.Remove(e)
		e.Value.give(p.errStopped())
	}
	if b.linger != nil {
		b.linger.Stop()
	}
	m.box = nil
	m.eng.Forget()
	var links map[*proc]struct{}
	dropped := 0
	if r := p.rare; r != nil {
		links, dropped, r.links = r.links, r.dropped, nil
	}
	reason := p.reason()
	var report *crashReport
	if p.failed && p.unlinked && !p.starting && (p.rare == nil || !p.rare.reported) {
		report = m.report(reason) // nobody else may ever hear of it
	}
	p.mu.Unlock()

	// The reason is fixed now. A panic in a logger must not strand the scope.
	defer p.scope.Release(&p.service)
	defer p.closeDone()
	defer func() {
		p.leave(links)
		if p.failed && !p.unlinked && !p.starting {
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
		o.Stop(m.subject(), reason, p.failed)
	}
}
