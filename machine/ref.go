package machine

import (
	"context"

	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/waitgraph"
)

// A Ref is somewhere to send events: a *[Machine], a *[Name], the result of
// [Adapt], or a type of your own.
type Ref[E any] interface {
	// Send delivers ev, waiting while the mailbox is full.
	Send(ctx context.Context, ev E) error
	// TrySend delivers ev, or fails with ErrMailboxFull.
	TrySend(ev E) error
}

// A directRef is a Ref of this package, which can be handed a call directly.
type directRef[E any] interface {
	// is tells the Ref itself from a user's type that embeds it. Such a type has
	// these methods too, but its own Send must not be bypassed.
	is(Ref[E]) bool

	// deliver sends the event of the call t. Its arguments are apart, and not one
	// delivery, so that they stay in registers.
	deliver(ctx context.Context, t call.Ticket, how sendOptions, ev E) (receipt, error)
}

// A receipt says what became of a call's event.
type receipt struct {
	to      waitgraph.Machine // the machine that it went to, if that is known
	home    uint64            // for Ticket.Await
	refused bool              // if there is an error: no machine has the event
}

// deliver sends the event of a call through any Ref.
func deliver[E any](ctx context.Context, to Ref[E], t call.Ticket, how sendOptions, ev E) (receipt, error) {
	if n, ok := to.(directRef[E]); ok && n.is(to) {
		return n.deliver(ctx, t, how, ev)
	}
	if how.block != nil {
		return relayBlocking(ctx, to, t, how, ev)
	}
	return relay(ctx, to, t, how, ev)
}

// relay is deliver through a Ref from outside this package.
func relay[E any](ctx context.Context, to Ref[E], t call.Ticket, how sendOptions, ev E) (receipt, error) {
	mayWait := how.mode != modeTry
	if remote, ok := to.(call.Remote[E]); ok {
		return receipt{to: remote.Machine()}, remote.Deliver(ctx, ev, t, mayWait)
	}
	if !mayWait {
		return receipt{}, to.TrySend(ev)
	}
	refused, err := t.Relay(ctx, func(ctx context.Context) error { return to.Send(ctx, ev) })
	return receipt{refused: refused}, err
}

// relayBlocking is relay for a caller that must announce its waits. There is no
// telling whether a foreign Ref will wait, so all of it counts as one.
func relayBlocking[E any](ctx context.Context, to Ref[E], t call.Ticket, how sendOptions, ev E) (r receipt, err error) {
	how.block(func() { r, err = relay(ctx, to, t, how, ev) })
	return r, err
}

// sendClaimed is Send to a directRef with a context that carries a call, on its
// way through a user's Ref.
func sendClaimed[E any](ctx context.Context, to directRef[E], claim *call.Claim, ev E) error {
	_, err := to.deliver(ctx, claim.Ticket(), sendOptions{mode: modeCall}, ev)
	if err != nil {
		claim.GiveBack()
	}
	return err
}

// Adapt returns a Ref that turns each T into an E and passes it on, so that a
// sender need not know the receiver's events. as runs on the sender's goroutine.
func Adapt[T, E any](to Ref[E], as func(T) E) Ref[T] {
	checkRef("Adapt", to)
	checkFunc("Adapt", as == nil)
	return &adapter[T, E]{to, as}
}

func checkRef[E any](call string, to Ref[E]) {
	if to == nil {
		panic("machine: " + call + " with a nil Ref")
	}
}

// An adapter is the result of Adapt.
type adapter[T, E any] struct {
	to Ref[E]
	as func(T) E
}

func (a *adapter[T, E]) Send(ctx context.Context, v T) error { return a.to.Send(ctx, a.as(v)) }
func (a *adapter[T, E]) TrySend(v T) error                   { return a.to.TrySend(a.as(v)) }

//nolint:unused // called through directRef
func (a *adapter[T, E]) is(Ref[T]) bool { return true } // nobody can embed it

//nolint:unused // called through directRef
func (a *adapter[T, E]) deliver(ctx context.Context, t call.Ticket, how sendOptions, v T) (receipt, error) {
	return deliver(ctx, a.to, t, how, a.as(v))
}
