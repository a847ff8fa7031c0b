package call

import (
	"context"
	"sync/atomic"
)

// A Claim carries a call through a user's Ref, whose Send has no parameter for
// it. The claim travels in the context, and the first machine that accepts an
// event with that context takes the call: it fails the call if it stops.
type Claim struct {
	ticket Ticket

	taken   atomic.Bool // a machine has accepted the call, or is deciding whether to
	refused atomic.Bool // a machine has refused it
	shared  atomic.Bool // the context sent another event too, which may be the call's own
}

// ClaimKey is the context key of a *Claim.
type ClaimKey struct{}

// claimsInUse is zero unless a call is going through a user's Ref somewhere in
// the program. While it is, as is usual, no Send needs to search its context. A
// claim counts once until its call closes, and once until its Ref's Send returns.
var claimsInUse atomic.Int32

// Relay calls send, which is the Send of a user's Ref, with a context that
// carries t's claim. If that fails, refused says whether the event is known to
// have been offered to machines only, and accepted by none.
func (t Ticket) Relay(ctx context.Context, send func(context.Context) error) (refused bool, err error) {
	claim := &Claim{ticket: t}
	claimsInUse.Add(1)
	defer claimsInUse.Add(-1)
	if t.lockIfOpen() {
		claimsInUse.Add(1)
		t.r.claim = claim
		t.r.mu.Unlock()
	}
	err = send(context.WithValue(ctx, ClaimKey{}, claim))
	return claim.refused.Load() && !claim.taken.Load(), err
}

// AnyClaims reports whether any context may carry a claim. It is cheap enough for
// every Send.
func AnyClaims() bool { return claimsInUse.Load() != 0 }

// TakeClaim returns the claim that ctx carries, or nil if it has none or another
// machine has taken it.
func TakeClaim(ctx context.Context) *Claim {
	claim, ok := ctx.Value(ClaimKey{}).(*Claim)
	if !ok {
		return nil
	}
	first := claim.taken.CompareAndSwap(false, true)
	if !first {
		claim.shared.Store(true)
		return nil
	}
	return claim
}

// ShareClaim is TakeClaim for a receiver that does not take calls in this way. It
// returns the ticket of the call that ctx carries, or the zero Ticket.
func ShareClaim(ctx context.Context) Ticket {
	claim, ok := ctx.Value(ClaimKey{}).(*Claim)
	if !ok {
		return Ticket{}
	}
	claim.shared.Store(true)
	return claim.ticket
}

// Ticket returns the call that c stands for.
func (c *Claim) Ticket() Ticket { return c.ticket }

// GiveBack leaves the call for another machine, after this one has refused it.
func (c *Claim) GiveBack() {
	c.refused.Store(true)
	c.taken.Store(false)
}
