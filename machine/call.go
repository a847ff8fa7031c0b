package machine

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/hook/future"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/task"
)

// A Reply is the way back to a caller. It travels in an event, and may be kept
// in the data, forwarded, or used from any goroutine. The first reply wins and
// later ones do nothing, as do those through the zero Reply.
type Reply[R any] call.Reply[R]

// Send answers the call with v. It never blocks.
func (r Reply[R]) Send(v R) {
	sched.Enter()
	call.Reply[R](r).Answer(v)
}

// Fail answers the call with err, which must not be nil.
func (r Reply[R]) Fail(err error) {
	if err == nil {
		panic("machine: Reply.Fail with a nil error")
	}
	sched.Enter()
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

// ErrNotDelivered is matched, along with [ErrStopped], by the error of a call that
// failed because a live machine stopped before OnEvent had seen the call's event.
// Such a call has had no effect, so it is safe to make again.
//
// It is only ever about that call. An exit reason, a cause of cancellation or an
// argument of [Reply.Fail] that matches it, having come from some other call,
// reaches the caller without it.
var ErrNotDelivered = call.ErrNotDelivered

// Call sends the event that request makes, and waits for its reply.
//
// The call belongs to the machine that accepts it: if that stops first, Call
// fails with [ErrStopped] and the exit reason, and with [ErrNotDelivered] too if
// OnEvent never saw the event. Through a Ref of your own, that is the first
// machine that the context is passed to. If ctx ends, the call is abandoned, but
// an event already accepted is still delivered.
func Call[E, R any](ctx context.Context, to Ref[E], request func(Reply[R]) E) (R, error) {
	checkRef("Call", to)
	checkFunc("Call", request == nil)
	if ctx.Err() != nil {
		var zero R
		return zero, call.HideNotDelivered(abort.Check(ctx))
	}
	ticket := call.Open[R]()
	ev := request(Reply[R](call.ReplyTo[R](ticket)))
	receipt, err := deliver(ctx, to, ticket, sendOptions{mode: modeCall}, ev)
	if err != nil {
		failUnsent(ticket, receipt, err)
	}
	if sched.Active() && ticket.Open() {
		receipt.beforeReply()
	}
	if ticket.Open() {
		observe.Waiting(receipt.answerer(), observe.InCall, func() { ticket.Await(ctx, receipt.home) })
	}
	return call.Result[R](ticket)
}

// answerer returns the inspector's mark of the machine that took the event, or nil if
// that is not a live one.
func (r receipt) answerer() observe.Mark {
	if target, live := r.to.(*proc); live {
		return target.mark()
	}
	return nil
}

// failUnsent closes a call whose event could not be sent.
func failUnsent(ticket call.Ticket, r receipt, err error) {
	if r.refused && errors.Is(err, ErrStopped) {
		ticket.FailUndelivered(err)
	} else {
		ticket.Fail(err)
	}
}

// Ask is [Call] that returns a future and never blocks: a full mailbox rejects
// it with [ErrMailboxFull]. When ctx ends, the call is abandoned and the future
// rejects. Through a Ref of your own, it belongs to no machine.
func Ask[E, R any](ctx context.Context, to Ref[E], request func(Reply[R]) E) *task.Future[R] {
	checkRef("Ask", to)
	checkFunc("Ask", request == nil)
	sched.Enter()
	p, ticket := newPromise[R]()
	result := (*task.Future[R])(&p.result)
	if err := abort.Check(ctx); err != nil {
		ticket.Abandon(err)
		return result
	}
	how := sendOptions{mode: modeTry}
	fromWorker, _ := ctx.(*call.WorkerContext)
	if fromWorker != nil {
		fromWorker.Ticket = ticket
		ctx, how = fromWorker.Context, sendOptions{modeWorkerCall, fromWorker.Block}
	}
	ev := request(Reply[R](call.ReplyTo[R](ticket)))
	receipt, err := deliver(ctx, to, ticket, how, ev)
	if err != nil {
		failUnsent(ticket, receipt, err)
		return result
	}
	if fromWorker != nil {
		fromWorker.Answerer = receipt.answerer()
		return result // it was traced as a Call, and its caller watches the context
	}
	if ctx.Done() != nil && ticket.Open() {
		p.onClose(abandonAtEnd(ctx, ticket))
	}
	if target := receipt.to; target != nil {
		p.result.SetGuard(func(ctx context.Context) (func(), error) { return ticket.TraceAwait(ctx, target) })
		p.result.SetAnswerer(receipt.answerer())
	}
	return result
}

// abandonAtEnd has a call abandoned when ctx ends, unless stop is called first.
func abandonAtEnd(ctx context.Context, ticket call.Ticket) (stop func() bool) {
	abandon := func() { ticket.Abandon(abort.Check(ctx)) }
	return context.AfterFunc(ctx, sched.Callback(sched.Who{Kind: "Ask"}, abandon))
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

// onClose has cleanup called once the call has closed, which it may have already.
func (p *promise[R]) onClose(cleanup func() bool) {
	p.cleanup.Store(&cleanup)
	if p.result.Settled() {
		p.clean()
	}
}

func (p *promise[R]) clean() {
	cleanup := p.cleanup.Swap(nil)
	if cleanup != nil {
		(*cleanup)()
	}
}
