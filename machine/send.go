package machine

import (
	"context"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/waitgraph"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// Send puts ev in the mailbox, waiting while that is full. If it returns nil,
// ev will be handled or dropped, in order with the sender's other events. If it
// returns an error, neither: ctx has ended, or it is [ErrStopped].
//
// With a callback's context it may also be [ErrCallCycle], or [ErrMailboxFull]
// if the full mailbox is that callback's own.
func (m *Machine[S, D, E]) Send(ctx context.Context, ev E) error {
	if sched.Active() {
		m.beforeSend(modeSend)
	}
	if ctx.Err() != nil {
		return abort.Check(ctx)
	}
	if call.AnyClaims() {
		if claim := call.TakeClaim(ctx); claim != nil {
			return sendClaimed(ctx, m, claim, ev)
		}
	}
	locked := m.p.mu.TryLock()
	if !locked {
		m.lockBehindOtherSenders()
	}

	// The short way, for a stream of events: the machine has a runner, the event needs
	// no mark, and anything else that would need a check has set room to 0.
	b := m.box
	if b != nil && m.p.busy && len(b.in.events) < b.room && identical(ctx, b.latest) {
		b.in.events = append(b.in.events, ev)
		m.p.mu.Unlock()
		return nil
	}
	return m.acceptAndUnlock(&delivery{ctx: ctx, mode: modeSend}, ev)
}

// lockBehindOtherSenders takes the lock for a Send that has found it taken.
//
// Two cores that take turns at each event spend most of their time passing the lock's
// cache line to and fro. Standing back for a moment lets the other sender make a hundred
// sends at full speed. If it was only the runner that had the lock, coming for a batch, it
// has left an empty one, and there is nobody to stand back for.
func (m *Machine[S, D, E]) lockBehindOtherSenders() {
	const standBack = 4 // microseconds
	m.p.lockEagerly()
	if m.box == nil || len(m.box.in.events) == 0 {
		return
	}
	m.p.mu.Unlock()
	clock.Spin(standBack)
	m.p.lockEagerly()
}

// lockEagerly takes the lock. A sync.Mutex goes to sleep at once if there are other
// goroutines to run, which costs far more than this lock is ever held for.
func (p *proc) lockEagerly() {
	const tries = 16
	for range tries {
		clock.Now() // as a short pause
		locked := p.mu.TryLock()
		if locked {
			return
		}
	}
	p.mu.Lock()
}

// TrySend is Send that fails with [ErrMailboxFull] rather than wait. It never
// runs a handler, even of an [Inline] machine.
func (m *Machine[S, D, E]) TrySend(ev E) error {
	sched.Enter()
	m.p.mu.Lock()
	return m.acceptAndUnlock(&delivery{mode: modeTry}, ev)
}

// A delivery says who is sending an event, and how.
type delivery struct {
	ctx  context.Context // nil for TrySend
	mode sendMode
	call call.Ticket     // if the event is that of a call
	wait *waitgraph.Wait // if the call is made by a callback
	task uint64          // for modeEmit, the task's generation

	// block is for modeWorkerCall. It calls its argument, which may wait, with the
	// caller's worker given up.
	block func(func())
}

// sendOptions is the part of a delivery that a caller chooses.
type sendOptions struct {
	mode  sendMode
	block func(func())
}

type sendMode uint8

const (
	modeSend       sendMode = iota
	modeCall                // Call
	modeWorkerCall          // a Call from a worker's task, which must announce its waits
	modeEmit                // from one of the machine's own tasks
	modeTry                 // TrySend and Ask, which never wait
)

// lendsGoroutine reports whether an Inline machine may run on the sender's goroutine.
func (d *delivery) lendsGoroutine() bool { return d.mode == modeSend || d.mode == modeCall }

func (d *delivery) origin() engine.Origin {
	if d.mode == modeEmit {
		return engine.Origin{}
	}
	return engine.Origin{Sender: d.ctx, Call: d.call}
}

//nolint:unused // called through directRef
func (m *Machine[S, D, E]) is(r Ref[E]) bool { return r == Ref[E](m) }

func (m *Machine[S, D, E]) deliver(ctx context.Context, t call.Ticket, how sendOptions, ev E) (receipt, error) { //nolint:unused // called through a generic interface
	if sched.Active() {
		m.beforeSend(how.mode)
	}
	var d delivery
	d.ctx, d.call, d.mode, d.block = ctx, t, how.mode, how.block
	var err error
	if d.mode == modeCall || d.mode == modeWorkerCall {
		// This comes first, since a call that would close a cycle is not delivered.
		d.wait, err = d.call.Trace(d.ctx, &m.p)
		if err != nil {
			return receipt{}, err
		}
	}
	m.p.mu.Lock()
	err = m.acceptAndUnlock(&d, ev)
	return receipt{to: &m.p, home: m.p.scope.ID(), refused: true}, err
}

// acceptAndUnlock decides what becomes of an event, for every kind of sender. It takes
// over the caller's lock, so that Send can try its short way first and still lock once.
func (m *Machine[S, D, E]) acceptAndUnlock(d *delivery, ev E) error {
	p := &m.p
	if !p.takes(d.mode == modeEmit) {
		defer p.mu.Unlock()
		return p.errStopped()
	}
	if p.place == onSender && d.lendsGoroutine() && m.canBorrow() {
		p.busy, p.lender = true, d.ctx
		if d.wait != nil { // spares most events a call
			d.wait.Accepted()
		}
		p.mu.Unlock()
		m.runInline(&engine.Item[E]{Event: ev, Origin: d.origin()}, observe.MarkOf(m))
		return nil
	}

	b := m.needBox()
	if b.linger.parked && d.mode != modeEmit && m.canBorrow() {
		d.wait.Accepted()
		m.handOverAndUnlock(d, ev)
		return nil
	}
	if b.blocked.Front() != nil {
		m.admitBlocked(b) // they come first, and may all fit by now
	}
	fits := len(b.in.events) < b.room
	if !fits && b.blocked.Front() == nil {
		fits = b.measureRoom(p.capacity)
	}
	switch {
	case fits:
		b.push(ev, d.origin(), d.task)
		d.wait.Accepted()
		if !p.status.TakesSends() {
			b.room = 0 // this was a task's event during a shutdown; Send must not skip its checks
		}
		m.wakeForEventAndUnlock()
		return nil
	case d.mode == modeTry:
		p.mu.Unlock()
		return labelled(p.label, ErrMailboxFull)
	}
	return m.unlockAndAwaitRoom(b, *d, ev)
}

// takes reports whether the machine accepts an event from a task of its own, or
// from anyone else. The caller holds the lock.
func (p *proc) takes(fromTask bool) bool {
	if fromTask {
		return p.status.TakesOwnEvents()
	}
	return p.status.TakesSends()
}

// errStopped is the error for what a stopping machine refuses. The caller holds
// the lock.
func (p *proc) errStopped() error { return p.status.Refusal(p.label) }
