package call

import (
	"context"

	"github.com/heddle-go/heddle/internal/core/waitgraph"
)

// A callback that makes a call waits for the machine until that has handled the
// call's event. It may wait longer for the reply, but a Reply that has been seen
// can be answered from anywhere, so that is no longer a wait for the machine.

// Trace declares that the callback behind ctx, if there is one, is about to offer
// the call's event to a machine. It returns an error if that would close a cycle.
// Otherwise the machine calls Accepted on the wait, which may be nil, if it takes
// the event. The wait ends by itself.
func (t Ticket) Trace(ctx context.Context, to waitgraph.Machine) (*waitgraph.Wait, error) {
	from := waitgraph.CallbackOf(ctx)
	if from == nil {
		return nil, nil
	}
	wait := waitgraph.New(from, "Call", to)
	if to != from.Machine() { // calling itself is a mistake even in a machine that is stopping
		wait.Offer()
	}
	if !t.lockIfOpen() {
		wait.End()
		return nil, nil
	}
	t.r.endWait() // another machine may have refused the event
	t.r.wait = wait
	t.r.mu.Unlock()
	return wait, wait.Begin()
}

// TraceAwait is Trace for a callback that is about to await the future of a call
// whose event the machine has accepted. Unless it returns an error, the caller
// must call release, if that is not nil, when it stops waiting.
func (t Ticket) TraceAwait(ctx context.Context, to waitgraph.Machine) (release func(), err error) {
	from := waitgraph.CallbackOf(ctx)
	if from == nil {
		return nil, nil
	}
	wait := waitgraph.New(from, "Ask", to)
	wait.Request = t
	return wait.End, wait.Begin()
}

// MarkHandled records that a machine in this process which is not the call's
// Keeper has handled its event.
func (t Ticket) MarkHandled() {
	if t.lockIfOpen() {
		t.r.handled = true
		t.r.endWait()
		t.r.mu.Unlock()
	}
}

// endWait ends the caller's wait for the machine. The caller holds the lock.
func (r *Record) endWait() {
	if r.wait != nil {
		r.wait.End()
		r.wait = nil
	}
}
