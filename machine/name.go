package machine

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// A Name is a [Ref] to whichever machine holds it now, so senders need not
// know when a supervisor replaces that machine. Give it to a machine in
// [Spec.Name]. While it has no holder, sends fail with [ErrNoHolder].
type Name[E any] struct {
	label  string
	holder atomic.Pointer[holder[E]] // set under mu, and read by senders without

	mu      sync.Mutex
	claimed chan struct{} // guarded by mu; made by a waiter, closed by the next claim
	waiters int           // guarded by mu; calls of Wait in progress
}

// A holder is the machine that has a Name, whatever its state and data.
type holder[E any] interface {
	Ref[E]
	Process
	directRef[E]
}

// NewName returns a name with no holder. The label is only for errors: two
// names are never the same.
func NewName[E any](label string) *Name[E] { return &Name[E]{label: label} }

// Send is [Machine.Send] to the holder.
func (n *Name[E]) Send(ctx context.Context, ev E) error {
	sched.Enter()
	if h := n.holder.Load(); h != nil {
		return (*h).Send(ctx, ev)
	}
	return labelled(n.label, ErrNoHolder)
}

// TrySend is [Machine.TrySend] to the holder.
func (n *Name[E]) TrySend(ev E) error {
	sched.Enter()
	if h := n.holder.Load(); h != nil {
		return (*h).TrySend(ev)
	}
	return labelled(n.label, ErrNoHolder)
}

//nolint:unused // called through directRef
func (n *Name[E]) is(r Ref[E]) bool { return r == Ref[E](n) }

//nolint:unused // called through directRef
func (n *Name[E]) deliver(ctx context.Context, t call.Ticket, how sendOptions, ev E) (receipt, error) {
	sched.Enter()
	if h := n.holder.Load(); h != nil {
		return (*h).deliver(ctx, t, how, ev)
	}
	return receipt{}, labelled(n.label, ErrNoHolder)
}

// Holder returns the machine that holds the name, if one does. That may still
// be in Init, or be stopping already.
func (n *Name[E]) Holder() (Process, bool) {
	if h := n.holder.Load(); h != nil {
		return *h, true
	}
	return nil, false
}

// Wait returns the holder as soon as there is one, unless ctx ends first.
func (n *Name[E]) Wait(ctx context.Context) (Process, error) {
	sched.Enter()
	n.mu.Lock()
	n.waiters++
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.waiters--
		if n.waiters == 0 {
			n.claimed = nil // a name may outlive the synctest bubble that this belongs to
		}
	}()
	for {
		n.mu.Lock()
		p, held := n.Holder()
		if !held && n.claimed == nil {
			n.claimed = make(chan struct{})
		}
		claimed := n.claimed
		n.mu.Unlock()
		if held {
			return p, nil
		}
		_, ok := sched.Receive("waits for a holder of", sched.Who{Kind: "name", Label: n.label, ID: n}, claimed, ctx.Done(), nil)
		if !ok {
			return nil, abort.Check(ctx)
		}
	}
}

// claim gives the name to h, unless another machine has it.
func (n *Name[E]) claim(h holder[E]) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.holder.Load() != nil {
		return labelled(n.label, ErrNameTaken)
	}
	n.holder.Store(&h)
	if n.claimed != nil {
		close(n.claimed)
		n.claimed = nil
	}
	return nil
}

// release frees the name, unless h has lost it already.
func (n *Name[E]) release(h holder[E]) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if now := n.holder.Load(); now != nil && *now == h {
		n.holder.Store(nil)
	}
}
