package call

import (
	"context"

	"github.com/heddle-go/heddle/internal/core/waitgraph"
)

// A Remote is a Ref to a machine that is not in this process. machine.Call and
// machine.Ask give it their events instead of using Send or TrySend.
type Remote[E any] interface {
	// Deliver passes on ev, which holds the Reply for t. If wait is false it
	// must not block, and may report a later failure through t.Fail.
	Deliver(ctx context.Context, ev E, t Ticket, wait bool) error

	// Machine returns what a callback waits for when it awaits such a call.
	Machine() waitgraph.Machine
}

// A Patient is a context that makes machine.Ask behave as Call does, for a
// caller that must not block its goroutine unannounced: Ask waits for room in
// the mailbox inside Block, and leaves abandoning the call to the caller.
type Patient struct {
	context.Context
	Block  func(wait func())
	Ticket Ticket // set by Ask
}
