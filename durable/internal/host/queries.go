package host

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// ErrNotFound is durable.ErrNotFound.
var ErrNotFound = cell.ErrNotFound

// NoMachine returns the error for a key that has none.
func NoMachine(kind, key string) error { return fmt.Errorf("%w: %s %.80q", ErrNotFound, kind, key) }

// Load returns the key's record as last committed, which is zero if there is none.
func (e *Engine) Load(ctx context.Context, kind, key string) (format.Record, error) {
	r := &store.Read{Kind: kind, Key: key}
	if err := e.reads.ask(ctx, r); err != nil {
		return format.Record{}, describeError("reading a machine", err)
	}
	if r.Data == nil {
		return format.Record{}, nil
	}
	return format.Decode[format.Record](r.Data)
}

// Wait gives until the key's record, which may be zero, and does so again after it
// changes, until that returns true or an error. It may skip commits.
func (e *Engine) Wait(ctx context.Context, kind, key string, until func(*format.Record) (bool, error)) error {
	// The watch comes first, so that no commit falls between it and a read.
	changed := make(chan struct{}, 1)
	stop, err := e.backend.Watch(ctx, kind, key, func() { signal(changed) })
	if err != nil {
		if e.life.Err() != nil {
			err = context.Cause(e.life)
		}
		return describeError("watching a machine", err)
	}
	defer stop()
	for {
		rec, err := e.Load(ctx, kind, key)
		if err != nil {
			return err
		}
		done, err := until(&rec)
		if done || err != nil {
			return err
		}
		g := sched.Wait("waits for", sched.Who{Kind: "durable " + kind, Label: cell.LogKey(key)})
		select {
		case <-changed:
		case <-e.life.Done(): // the next Load says so
		case <-ctx.Done():
		}
		g.Resume()
		if err := abort.Check(ctx); err != nil {
			return err
		}
	}
}

// Keys yields the key of every machine.
func (e *Engine) Keys(ctx context.Context, kind string) iter.Seq2[string, error] {
	return convert(ctx, "listing keys", e.backend.Keys(ctx, kind), func(key string) (string, error) { return key, nil })
}

// convert applies f to the values of seq, and ends at the first error. It checks ctx
// before each, since a backend reads ahead.
func convert[T, U any](ctx context.Context, doing string, seq iter.Seq2[T, error], f func(T) (U, error)) iter.Seq2[U, error] {
	return func(yield func(U, error) bool) {
		for v, err := range seq {
			var u U
			if err == nil {
				err = abort.Check(ctx)
			}
			if err == nil {
				u, err = f(v)
			}
			if !yield(u, describeError(doing, err)) || err != nil {
				return
			}
		}
	}
}

// Found is a record that matched a query.
type Found struct {
	Record format.Record
	Cursor string // for ParseCursor
}

// Find is [store.Catalog.Find].
func (e *Engine) Find(ctx context.Context, kind string, q store.Query) iter.Seq2[Found, error] {
	return convert(ctx, "listing machines", e.backend.Find(ctx, kind, q), func(f store.Found) (Found, error) {
		rec, err := format.Decode[format.Record](f.Data)
		return Found{rec, CursorOf(&rec)}, err
	})
}

// CursorOf returns a record's place in the order of Find, as text.
func CursorOf(rec *format.Record) string {
	return strconv.FormatInt(rec.Entered, 36) + "." + format.Digest(string(rec.Key))
}

// ErrBadCursor is durable.ErrBadCursor.
var ErrBadCursor = errors.New("durable: not the cursor of a machine")

// ParseCursor returns the Query.After that goes on from a cursor, which may be empty.
func ParseCursor(cursor string) (store.Place, error) {
	if cursor == "" {
		return store.Place{}, nil
	}
	text, digest, _ := strings.Cut(cursor, ".")
	entered, err := strconv.ParseInt(text, 36, 64)
	if err != nil || !store.IsToken(digest) {
		return store.Place{}, fmt.Errorf("%w: %.80q", ErrBadCursor, cursor)
	}
	return store.Place{Entered: entered, Digest: digest}, nil
}

// Count is [store.Catalog.Count].
func (e *Engine) Count(ctx context.Context, kind string) (map[format.Group]int, error) {
	counts, err := e.backend.Count(ctx, kind)
	return counts, describeError("counting machines", err)
}

// History yields the changes that a machine keeps, oldest first. If the key has no
// machine, it yields ErrNotFound.
func (e *Engine) History(ctx context.Context, kind, key string) iter.Seq2[format.Change, error] {
	return func(yield func(format.Change, error) bool) {
		rec, err := e.Load(ctx, kind, key)
		if err == nil && !rec.Exists() {
			err = NoMachine(kind, key)
		}
		if err == nil {
			readPart := func(name string) ([]byte, error) {
				r := &store.Read{Kind: kind, Attachment: store.AttachmentName{Class: format.ClassHistory, Name: name}}
				if err := e.reads.ask(ctx, r); err != nil {
					return nil, describeError("reading a history", err)
				}
				return r.Data, nil
			}
			err = rec.History.Read(key, readPart, func(c format.Change) bool { return yield(c, nil) })
		}
		if err != nil {
			yield(format.Change{}, err)
		}
	}
}

// A DeadLetter is one that has been read, and its ID.
type DeadLetter struct {
	ID string
	format.DeadLetter
}

// DeadLetters yields a kind's dead letters, oldest first.
func DeadLetters(ctx context.Context, b store.Backend, kind string) iter.Seq2[DeadLetter, error] {
	return convert(ctx, "listing dead letters", b.DeadLetters(ctx, kind), func(d store.DeadLetter) (DeadLetter, error) {
		decoded, err := format.Decode[format.DeadLetter](d.Data)
		return DeadLetter{d.ID, decoded}, err
	})
}

// RemovalOf returns the Write that removes a dead letter, and if retry is set sends its
// event again. Storing it fails with store.ErrConflict if another came first.
func RemovalOf(ctx context.Context, b store.Backend, kind, id string, retry bool) (*store.Write, error) {
	if !store.IsToken(id) {
		return nil, noDeadLetter(id)
	}
	data, err := b.DeadLetter(ctx, kind, id)
	if err != nil {
		return nil, describeError("reading a dead letter", err)
	}
	if data == nil {
		return nil, noDeadLetter(id)
	}
	d, err := format.Decode[format.DeadLetter](data)
	if err != nil && retry {
		return nil, err // it can still be discarded
	}
	w := &store.Write{Kind: kind, Discard: id}
	m, needed := cell.DiscardMessage(&d)
	if retry {
		m, needed = cell.RetryMessage(&d), true
	}
	if needed {
		key := string(d.Key)
		encoded, err := cell.EncodeMessage(key, m, b.Info().Limit)
		if err != nil {
			return nil, err
		}
		w.Messages = []store.Message{{Kind: kind, Key: key, Data: encoded}}
	}
	return w, nil
}

func noDeadLetter(id string) error { return fmt.Errorf("%w: dead letter %.80q", ErrNotFound, id) }

// RemoveDeadLetter removes a dead letter, and if retry is set sends its event again in
// the same write.
func (e *Engine) RemoveDeadLetter(ctx context.Context, kind, id string, retry bool) error {
	if store.TxOf(ctx) != nil {
		return errors.New("durable: Retry and Discard cannot be part of a SQL transaction")
	}
	w, err := RemovalOf(ctx, e.backend, kind, id, retry)
	if err != nil {
		return err
	}
	// It goes with the sends, to come after those that this engine has begun.
	err = e.sends.do(ctx, w)
	if errors.Is(err, store.ErrConflict) {
		return noDeadLetter(id)
	}
	return describeError("removing a dead letter", err)
}
