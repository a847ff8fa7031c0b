package cell

import (
	"context"
	"errors"
	"fmt"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/machine"
)

// An Outbox takes messages to the inboxes of one kind.
type Outbox interface {
	// Home is the same for outboxes whose messages can share a commit.
	Home() string
	Partition(key string) int

	// Store stores an encoded message. If failed is nil it waits. Otherwise it
	// does not, and reports there any error that it cannot return.
	Store(ctx context.Context, key string, message []byte, failed func(error)) error

	// Call is Store for a caller that waits for the reply at address. It may have m
	// handled at once instead, and return when its step is committed.
	Call(ctx context.Context, key string, m *format.Message, encoded []byte, address string) error

	// InTransaction reports whether ctx makes Store part of a SQL transaction.
	InTransaction(ctx context.Context) bool
}

// A Sender sends messages to the keys of one kind: at once, or with the commit of
// the step that is sending.
type Sender struct {
	Outbox
	Kind     string
	Calls    *Calls
	Limit    int                     // the size of the largest message
	Observer observe.DurableObserver // or nil
}

// Send sends m, with the id that ctx has. failed is as for [Outbox.Store].
func (s *Sender) Send(ctx context.Context, key string, m format.Message, failed func(error)) error {
	return s.send(ctx, key, m, "", failed)
}

// send is Send. If the caller is in machine.Call, waitsAt is the address of its reply.
func (s *Sender) send(ctx context.Context, key string, m format.Message, waitsAt string, failed func(error)) error {
	if err := abort.Check(ctx); err != nil {
		return err
	}
	if s.InTransaction(ctx) {
		if InStep(ctx) {
			return errTxInStep
		}
		if len(m.Calls) > 0 {
			return errTxCall
		}
	}
	id := idOf(ctx)
	m.ID, m.Idempotent = id.digest, id.idempotent
	encoded, err := EncodeMessage(key, m, s.Limit)
	if err != nil {
		return err
	}
	if step := runningStep(ctx); step != nil {
		joined, err := step.addMail(s, Mail{s.Kind, key, encoded}, m.Calls)
		if joined {
			return err
		}
	}
	if waitsAt != "" {
		m.Key = []byte(key)
		return s.Call(ctx, key, &m, encoded, waitsAt)
	}
	return s.Store(ctx, key, encoded, failed)
}

// traceOf returns what to store with a message, for its step to go on with ctx's trace.
func (s *Sender) traceOf(ctx context.Context) observe.Carrier {
	if s.Observer == nil {
		return nil
	}
	return s.Observer.Carry(ctx)
}

var (
	errTxInStep = errors.New("durable: a step cannot send in a SQL transaction: its sends commit with the step")
	errTxCall   = errors.New("durable: a call cannot be made in a SQL transaction, since no reply can come until that commits: use Send")
)

// Ref returns the machine for key.
func (k *TypedKind[S, D, E]) Ref(key string) machine.Ref[E] { return ref[S, D, E]{k, key} }

// A ref implements machine.Ref and call.Remote.
type ref[S comparable, D, E any] struct {
	kind *TypedKind[S, D, E]
	key  string
}

func (r ref[S, D, E]) Send(ctx context.Context, ev E) error {
	return r.send(ctx, ev, call.Ticket{}, nil)
}

func (r ref[S, D, E]) TrySend(E) error {
	return fmt.Errorf("durable: TrySend cannot wait for an event to be stored: %w", errors.ErrUnsupported)
}

// Deliver is how machine.Call and machine.Ask send.
func (r ref[S, D, E]) Deliver(ctx context.Context, ev E, t call.Ticket, wait bool) error {
	if runningStep(ctx) != nil {
		return ErrInStep
	}
	if r.kind.sender.InTransaction(ctx) {
		return errTxCall
	}
	if wait {
		return r.send(ctx, ev, t, nil)
	}
	return r.send(ctx, ev, t, t.Fail)
}

// send sends ev, which is the event of the call t if that is not zero.
func (r ref[S, D, E]) send(ctx context.Context, ev E, t call.Ticket, failed func(error)) error {
	sender := r.kind.sender
	export := sender.Calls.Export
	if runningStep(ctx) != nil {
		// A Reply that was made in the step may belong to a Call that reached us
		// through a Ref of the user's own, and so as a Send.
		export = func(call.Ticket) error { return ErrInStep }
	}
	stored, err := r.kind.encodeEvent(ev, export)
	if err != nil {
		return err
	}
	if err := sender.noteWait(ctx, r.key, t, stored.Calls, failed == nil); err != nil {
		return err
	}
	if idOf(ctx).idempotent {
		stored.Call = ownCall(t, stored.Calls)
	}
	stored.Trace = sender.traceOf(ctx)
	var waitsAt string
	if t.IsCall() && failed == nil {
		waitsAt, _ = t.Address()
	}
	return sender.send(ctx, r.key, format.Message{Event: stored}, waitsAt, failed)
}

// ownCall returns which of the calls in an event is the one that is sending it.
// If that is not known, as when a call is passed on, it is taken to be the first.
func ownCall(t call.Ticket, calls []string) string {
	if !t.IsCall() && len(calls) > 0 {
		return calls[0]
	}
	address, _ := t.Address()
	return address
}
