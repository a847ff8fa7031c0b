package durable

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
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
		filter := f.subjects.Dead("*")
		// A loop that retries each must not meet again those that fail again.
		last, err := f.engine.store.Last(ctx, filter)
		for msg := (store.Message{}); err == nil && msg.Seq < last.Seq; {
			if msg, err = f.engine.store.Next(ctx, filter, msg.Seq); err != nil || msg.Seq == 0 || msg.Seq > last.Seq {
				break
			}
			if len(msg.Data) == 0 {
				continue
			}
			var d format.DeadLetter
			if d, err = format.Decode[format.DeadLetter](msg.Data); err == nil && !yield(deadLetter(msg.Subject[len(filter)-1:], &d), nil) {
				return
			}
		}
		if err != nil {
			yield(DeadLetter{}, storeError("listing dead letters", err))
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
	return f.removeDeadLetter(ctx, id, true)
}

// Discard removes a dead letter, or fails with [ErrNotFound].
func (f *Fleet[S, D, E]) Discard(ctx context.Context, id string) error {
	return f.removeDeadLetter(ctx, id, false)
}

func (f *Fleet[S, D, E]) removeDeadLetter(ctx context.Context, id string, resend bool) error {
	gone := fmt.Errorf("%w: dead letter %.80q", ErrNotFound, id)
	if id == "" || len(id) > maxName || format.Token(id) != id {
		return gone
	}
	msg, err := f.engine.store.Last(ctx, f.subjects.Dead(id))
	if err != nil {
		return storeError("reading a dead letter", err)
	}
	if len(msg.Data) == 0 {
		return gone
	}
	erase := store.Erase(msg.Subject)
	erase.Checked, erase.Replaces = true, msg.Seq
	u := &store.Unit{Writes: []store.Write{erase}}
	d, err := format.Decode[format.DeadLetter](msg.Data)
	if err != nil && resend {
		return err
	}
	message, needed := cell.DiscardMessage(&d)
	if resend {
		message, needed = cell.RetryMessage(&d), true
	}
	if needed {
		encoded, err := cell.EncodeMessage(string(d.Key), message, f.sender.Limit)
		if err != nil {
			return err
		}
		u.Mail = []store.Mail{{Inbox: f.subjects.Inbox(f.subjects.Partition(string(d.Key))), Letter: encoded}}
	}
	if err = f.engine.store.Commit(ctx, u); err == store.ErrConflict {
		return gone
	}
	return storeError("removing a dead letter", err)
}
