package call

import (
	"context"

	"github.com/heddle-go/heddle/internal/core/waitgraph"
	"github.com/heddle-go/heddle/internal/hook/observe"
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

// A WorkerContext is how worker.Call uses machine.Ask. A worker's task must wait for room in
// the mailbox, as Call does, but may block its goroutine only inside Block, and waits for
// the future in its own way. Ask takes this in place of a context, since it can have no
// parameter that users must not see. It then leaves abandoning the call to the caller.
type WorkerContext struct {
	context.Context
	Block func(wait func())

	// Ask sets these.
	Ticket   Ticket
	Answerer observe.Mark // for the inspector; nil if the machine is not live
}
