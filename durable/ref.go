package durable

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/call"
)

type idKey struct{}

// WithID returns a context that gives an id to the event or Delete sent with it,
// so that it is safe to send again after an error. A key takes an id once in 24
// hours (see [IDWindow]), even if it is deleted meanwhile. A repeated Send
// succeeds and has no effect; a repeated Call fails with [ErrDuplicate]. The
// empty id is none.
func WithID(ctx context.Context, id string) context.Context {
	if id != "" {
		id = format.Digest(id)
	}
	return context.WithValue(ctx, idKey{}, id)
}

// A carrier takes letters to the keys of one kind: a Fleet's, or a Driver's.
type carrier interface {
	// home is the same for carriers whose letters can share a commit.
	home() string
	inbox(key string) string

	// carry stores a letter. If failed is nil it waits, and otherwise it reports
	// there what it cannot know at once.
	carry(ctx context.Context, key string, letter []byte, failed func(error)) error
}

// An office turns events into letters.
type office[E any] struct {
	carrier
	encode func(E, func(call.Ticket) error) (format.Event, []call.Ticket, error)
	calls  *switchboard
	limit  int
}

type ref[E any] struct {
	*office[E]
	key string
}

func (r ref[E]) Send(ctx context.Context, ev E) error { return r.send(ctx, ev, nil) }

func (r ref[E]) TrySend(E) error {
	return fmt.Errorf("durable: TrySend cannot wait for an event to be stored: %w", errors.ErrUnsupported)
}

// Deliver is how machine.Call and machine.Ask send.
func (r ref[E]) Deliver(ctx context.Context, ev E, t call.Ticket, wait bool) error {
	if stepOf(ctx) != nil {
		return ErrInStep
	}
	if wait {
		return r.send(ctx, ev, nil)
	}
	return r.send(ctx, ev, t.Fail)
}

func (r ref[E]) send(ctx context.Context, ev E, failed func(error)) error {
	export := r.calls.export
	if stepOf(ctx) != nil {
		// A Reply that was made here may belong to a Call through the user's own Ref.
		export = func(call.Ticket) error { return ErrInStep }
	}
	stored, _, err := r.encode(ev, export)
	if err != nil {
		return err
	}
	return r.post(ctx, r.key, format.Letter{Event: stored}, failed)
}

// post sends l now, or adds it to the step that ctx is from.
func (o *office[E]) post(ctx context.Context, key string, l format.Letter, failed func(error)) error {
	if err := abort.Check(ctx); err != nil {
		return err
	}
	l.ID, _ = ctx.Value(idKey{}).(string)
	letter, err := encodeLetter(key, l, o.limit)
	if err != nil {
		return err
	}
	if s := stepOf(ctx); s != nil {
		if joined, err := s.enclose(mail{o.carrier, key, letter}, l.Calls); joined {
			return err
		}
	}
	return o.carry(ctx, key, letter, failed)
}

func encodeLetter(key string, l format.Letter, limit int) ([]byte, error) {
	if n := len(key) + len(l.Body); n > limit {
		return nil, tooLarge("the event with its key", n, limit)
	}
	l.Key = []byte(key)
	letter, err := json.Marshal(&l)
	if len(letter) > limit {
		return nil, tooLarge("the event with its key", len(letter), limit)
	}
	return letter, err
}
