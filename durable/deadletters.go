package durable

import (
	"context"
	"iter"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/host"
)

// A DeadLetter is an event that could not be handled.
type DeadLetter struct {
	ID      string // for Retry and Discard
	Key     string
	Event   Event
	Version int       // of the Kind that wrote Event
	Err     error     // why; errors.Is matches it by its text
	Time    time.Time // when it was given up on
}

func deadLetter(id string, d *format.DeadLetter) DeadLetter {
	return DeadLetter{id, string(d.Key), Event{d.Event.Name, d.Event.Body}, d.Event.Version, &d.Err, time.Unix(0, d.Time)}
}

// DeadLetters yields the kind's dead letters, oldest first. An error ends the
// sequence. They are kept until they are retried or discarded.
func (f *Fleet[S, D, E]) DeadLetters(ctx context.Context) iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		for d, err := range host.DeadLetters(ctx, f.engine.Backend(), f.kind.Name()) {
			if err != nil {
				yield(DeadLetter{}, err)
				return
			}
			if !yield(deadLetter(d.ID, &d.DeadLetter), nil) {
				return
			}
		}
	}
}

// Retry sends a dead letter's event to its key again, behind what is waiting
// there, and in the same write discards the letter. If it is gone, as it is for
// all but one of those who retry it at once, the error is [ErrNotFound].
//
// The event has no effect if its id has been spent since, or if it is that of a
// timeout which the machine has since cancelled, as by leaving its state. That of
// a task which has been cancelled goes to OnDrop.
func (f *Fleet[S, D, E]) Retry(ctx context.Context, id string) error {
	return f.engine.RemoveDeadLetter(ctx, f.kind.Name(), id, true)
}

// Discard removes a dead letter, or fails with [ErrNotFound].
func (f *Fleet[S, D, E]) Discard(ctx context.Context, id string) error {
	return f.engine.RemoveDeadLetter(ctx, f.kind.Name(), id, false)
}
