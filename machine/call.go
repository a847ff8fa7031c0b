package machine

import (
	"context"
	"sync/atomic"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/hook/future"
	"github.com/heddle-go/heddle/task"
)

// A Reply is the way back to a caller. It travels in an event, and may be kept
// in the data, forwarded, or used from any goroutine. The first reply wins and
// later ones do nothing, as do those through the zero Reply.
type Reply[R any] call.Reply[R]

// Send answers the call with v. It never blocks.
func (r Reply[R]) Send(v R) { call.Reply[R](r).Answer(v) }

// Fail answers the call with err, which must not be nil.
func (r Reply[R]) Fail(err error) {
	if err == nil {
		panic("machine: Reply.Fail with a nil error")
	}
	call.Reply[R](r).Ticket().Fail(err)
}

// Abandoned reports whether the caller has stopped waiting, so that the work
// for its answer can be skipped.
func (r Reply[R]) Abandoned() bool { return call.Reply[R](r).Ticket().Abandoned() }

// NewReply returns a Reply that settles a future. It belongs to no machine, so
// nothing fails it when one stops.
func NewReply[R any]() (Reply[R], *task.Future[R]) {
	p, t := newPromise[R]()
	return Reply[R](call.ReplyTo[R](t)), (*task.Future[R])(&p.result)
}

// Call sends the event that request makes, and waits for its reply.
//
// The call belongs to the machine that accepts it: if that stops first, Call
// fails with [ErrStopped] and the exit reason. Through a Ref of your own, that
// is the first machine that the context is passed to. If ctx ends, the call is
// abandoned, but an event already accepted is still delivered.
func Call[E, R any](ctx context.Context, to Ref[E], request func(Reply[R]) E) (R, error) {
	checkRef("Call", to)
	checkFunc("Call", request == nil)
	if ctx.Err() != nil {
		var zero R
		return zero, abort.Check(ctx)
	}
	t := call.Open[R]()
	r, err := deliver(to, post{ctx: ctx, call: t, mode: modeCall}, request(Reply[R](call.ReplyTo[R](t))))
	if r.relayed {
		defer relayed.Add(-1)
	}
	var home uint64
	if err != nil {
		t.Fail(err)
	} else if r.to != nil {
		home = r.to.scope.ID()
	}
	return call.Await[R](ctx, t, home)
}

// Ask is [Call] that returns a future and never blocks: a full mailbox rejects
// it with [ErrMailboxFull]. When ctx ends, the call is abandoned and the future
// rejects. Through a Ref of your own, it belongs to no machine.
func Ask[E, R any](ctx context.Context, to Ref[E], request func(Reply[R]) E) *task.Future[R] {
	checkRef("Ask", to)
	checkFunc("Ask", request == nil)
	p, t := newPromise[R]()
	f := (*task.Future[R])(&p.result)
	if err := abort.Check(ctx); err != nil {
		t.Abandon(err)
		return f
	}
	how := post{ctx: ctx, call: t, mode: modeTry}
	patient, _ := ctx.(*call.Patient)
	if patient != nil {
		patient.Ticket = t
		how.ctx, how.mode, how.block = patient.Context, modePatient, patient.Block
	}
	r, err := deliver(to, how, request(Reply[R](call.ReplyTo[R](t))))
	if err != nil {
		t.Fail(err)
	}
	switch {
	case r.relayed:
		p.onClose(func() bool { return relayed.Add(-1) == 0 })
	case patient == nil && ctx.Done() != nil && t.Open():
		p.onClose(context.AfterFunc(ctx, func() { t.Abandon(abort.Check(ctx)) }))
	}
	if r.to != nil && patient == nil {
		p.result.SetGuard(func(ctx context.Context) (func(), error) { return t.TraceAwait(ctx, r.to) })
	}
	return f
}

// A promise is a call whose result goes to a future.
type promise[R any] struct {
	record  call.Record
	result  future.Future[R]
	val     R
	cleanup atomic.Pointer[func() bool] // taken by whoever comes second of onClose and Closed
}

func newPromise[R any]() (*promise[R], call.Ticket) {
	p := new(promise[R])
	return p, call.New(&p.record, &p.val, p)
}

func (p *promise[R]) Closed(err error) {
	p.result.Settle(p.val, err)
	p.clean()
}

func (p *promise[R]) onClose(cleanup func() bool) {
	if p.cleanup.Store(&cleanup); p.result.Settled() {
		p.clean()
	}
}

func (p *promise[R]) clean() {
	if cleanup := p.cleanup.Swap(nil); cleanup != nil {
		(*cleanup)()
	}
}

// keepCall tracks a call that is still open after OnEvent, so that stopping can
// fail it, and MaxPostponed evict it if it is postponed, with that serial, and
// then abandoned.
func (m *Machine[S, D, E]) keepCall(t call.Ticket, serial uint64) {
	if !t.IsCall() {
		return
	}
	m.p.mu.Lock()
	b := m.needBox()
	if b.held == nil {
		b.held = make(map[call.Ticket]uint64)
	}
	b.held[t] = serial
	m.p.mu.Unlock()
	if !t.Keep(m.inner(), serial == 0) {
		m.inner().Forget(t, t.Abandoned())
	}
}

func (h *inner[S, D, E]) Forget(t call.Ticket, abandoned bool) {
	h.p.mu.Lock()
	defer h.p.mu.Unlock()
	b := h.box
	if b == nil {
		return
	}
	if serial := b.held[t]; abandoned && serial != 0 && h.eng.Limited() {
		b.abandoned.Push(serial)
	}
	if delete(b.held, t); len(b.held) == 0 && h.p.sched == idle && !b.lingering {
		h.outer().trim(b)
	}
}

func (h *inner[S, D, E]) Reclaim() (serial uint64, ok bool) {
	h.p.mu.Lock()
	defer h.p.mu.Unlock()
	if b := h.box; b != nil && b.abandoned.Len() > 0 {
		return b.abandoned.Pop(), true
	}
	return 0, false
}
