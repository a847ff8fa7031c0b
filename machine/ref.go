package machine

import (
	"context"
	"sync/atomic"

	"github.com/heddle-go/heddle/internal/core/call"
)

// A Ref is somewhere to send events: a *[Machine], a *[Name], the result of
// [Adapt], or a type of your own.
type Ref[E any] interface {
	// Send delivers ev, waiting while the mailbox is full.
	Send(ctx context.Context, ev E) error
	// TrySend delivers ev, or fails with ErrMailboxFull.
	TrySend(ev E) error
}

// A native is a Ref of this package, which can be handed a call directly.
type native[E any] interface {
	// is tells the Ref itself from a user's type that embeds it, and whose own
	// Send must not be bypassed.
	is(Ref[E]) bool
	deliver(p post, ev E) (receipt, error)
}

// A receipt says where a call went.
type receipt struct {
	to      *proc // if known
	relayed bool  // the caller must count it out of relayed when it is over
}

// deliver sends the event of a call.
func deliver[E any](to Ref[E], p post, ev E) (receipt, error) {
	if n, ok := to.(native[E]); ok && n.is(to) {
		return n.deliver(p, ev)
	}
	return relay(to, p, ev)
}

// relay is deliver through a Ref from outside this package.
func relay[E any](to Ref[E], p post, ev E) (r receipt, err error) {
	send := func() { err = to.TrySend(ev) }
	if remote, ok := to.(call.Remote[E]); ok {
		send = func() { err = remote.Deliver(p.ctx, ev, p.call, p.mode != modeTry) }
	} else if p.mode != modeTry {
		relayed.Add(1)
		r.relayed = true
		send = func() { err = to.Send(context.WithValue(p.ctx, claimKey{}, &claim{ticket: p.call}), ev) }
	}
	if p.block != nil {
		p.block(send)
	} else {
		send()
	}
	return r, err
}

// A claim carries a call through a user's Ref, in its context, to the first
// machine that accepts an event with it.
type claim struct {
	ticket call.Ticket
	taken  atomic.Bool
}

type claimKey struct{}

// relayed counts the calls under way through users' Refs. While it is zero, as
// it mostly is, Send need not search its context for a claim.
var relayed atomic.Int32

func claimOf(ctx context.Context) *claim {
	if c, ok := ctx.Value(claimKey{}).(*claim); ok && c.taken.CompareAndSwap(false, true) {
		return c
	}
	return nil
}

// settle leaves the call for another machine if this one refused it.
func (c *claim) settle(_ receipt, err error) error {
	if err != nil {
		c.taken.Store(false)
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

type adapter[T, E any] struct {
	to Ref[E]
	as func(T) E
}

func (a *adapter[T, E]) Send(ctx context.Context, v T) error { return a.to.Send(ctx, a.as(v)) }
func (a *adapter[T, E]) TrySend(v T) error                   { return a.to.TrySend(a.as(v)) }

//nolint:unused // called through native
func (a *adapter[T, E]) is(Ref[T]) bool { return true } // nobody can embed it

//nolint:unused // called through native
func (a *adapter[T, E]) deliver(p post, v T) (receipt, error) { return deliver(a.to, p, a.as(v)) }
