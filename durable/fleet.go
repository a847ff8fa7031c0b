package durable

import (
	"context"
	"fmt"
	"iter"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/machine"
)

// A Fleet is all the machines of one [Kind], wherever they run. Its methods may
// be called from any goroutine.
type Fleet[S comparable, D, E any] struct {
	engine   *Engine
	kind     *cell.TypedKind[S, D, E]
	subjects format.Subjects
	sender   *cell.Sender
}

// A Record is a machine as last committed. Fields of Data that are tagged
// json:"-" are zero, and a Reply in it reaches nobody.
type Record[S, D any] struct {
	State S
	Data  D
	Final bool  // it has stopped, and stays so until it is deleted
	Err   error // what Fail was given; errors.Is matches it by its text
}

// Client returns the fleet of k, to send to and read from, and runs none of it.
// Events wait in storage until there is a [Host].
func Client[S comparable, D, E any](e *Engine, k Kind[S, D, E]) (*Fleet[S, D, E], error) {
	check(e != nil, "a fleet needs an engine")
	subjects := e.store.Kind(k.Name)
	sender := &cell.Sender{Outbox: outbox{e.store, subjects}, Kind: k.Name, Calls: e.calls, Limit: e.store.Limit, Observer: e.observer}
	compiled, err := compile(k, sender)
	if err != nil {
		return nil, err
	}
	if e.hosting.Err() != nil {
		return nil, errEnded
	}
	return &Fleet[S, D, E]{engine: e, kind: compiled, subjects: subjects, sender: sender}, nil
}

// Ref returns the machine for key, which is any string. Its first event creates it.
//
// Send returns once the event is stored. After an error it may have been stored
// all the same, which [WithID] makes safe to retry. Given a durable callback's
// m.Context(), Send instead adds the event to that step's commit. TrySend fails
// with errors.ErrUnsupported.
//
// [machine.Call] and [machine.Ask] work from any process, and are answered after
// the commit. An error from Reply.Fail arrives as its text, and errors.Is
// matches the errors that it wrapped by theirs.
func (f *Fleet[S, D, E]) Ref(key string) machine.Ref[E] {
	check(f != nil, "Ref of a nil Fleet: callbacks can run before Host returns, so give them a Fleet from Client")
	return f.kind.Ref(key)
}

// Delete removes the key's machine, in its turn among the key's events: like
// Send, it returns once the request is stored. The machine's tasks are cancelled
// and its calls fail, but no callback runs. A later event creates a new one.
func (f *Fleet[S, D, E]) Delete(ctx context.Context, key string) error {
	return f.sender.Send(ctx, key, format.Message{Op: format.Delete}, nil)
}

// Load returns the key's machine as last committed, or [ErrNotFound]. It needs
// no host, and does not wait for events that are yet to be handled.
func (f *Fleet[S, D, E]) Load(ctx context.Context, key string) (Record[S, D], error) {
	rec, _, err := f.read(ctx, f.subjects.Record(f.subjects.Partition(key), format.Digest(key)))
	if err != nil {
		return Record[S, D]{}, err
	}
	return recordOf(f.kind, key, &rec)
}

func recordOf[S comparable, D, E any](k *cell.TypedKind[S, D, E], key string, rec *format.Record) (Record[S, D], error) {
	if !rec.Exists() {
		return Record[S, D]{}, fmt.Errorf("%w: %s %.80q", ErrNotFound, k.Name(), key)
	}
	state, data, err := k.DecodeMachine(&rec.Machine)
	if err != nil {
		return Record[S, D]{}, fmt.Errorf("%s %.80q: %w", k.Name(), key, err)
	}
	return Record[S, D]{state, data, rec.Final, rec.Err.Err()}, nil
}

// read returns the record on subject and its sequence number, or zeros.
func (f *Fleet[S, D, E]) read(ctx context.Context, subject string) (rec format.Record, seq uint64, err error) {
	msg, err := f.engine.store.Last(ctx, subject)
	if err != nil {
		return rec, 0, storeError("reading a machine", err)
	}
	if msg.Seq != 0 {
		rec, err = format.Decode[format.Record](msg.Data)
	}
	return rec, msg.Seq, err
}

// Keys yields the key of every machine, final ones included, once each and in no
// useful order. One created or deleted meanwhile may be missed or included. An
// error ends the sequence.
func (f *Fleet[S, D, E]) Keys(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for p := range f.engine.store.Partitions {
			subjects, err := f.engine.store.Subjects(ctx, f.subjects.Record(p, "*"))
			if err != nil {
				yield("", storeError("listing keys", err))
				return
			}
			for _, subject := range subjects {
				rec, _, err := f.read(ctx, subject)
				if err != nil {
					yield("", err)
					return
				}
				if rec.Exists() && !yield(string(rec.Key), nil) {
					return
				}
			}
		}
	}
}

// An outbox is the cell.Outbox of a Fleet.
type outbox struct {
	store    *store.Store
	subjects format.Subjects
}

// maxBacklog is how many bytes may wait to be stored before Ask is refused.
const maxBacklog = 64 << 20

func (c outbox) Home() string             { return c.store.ID }
func (c outbox) Partition(key string) int { return c.subjects.Partition(key) }
func (c outbox) inbox(key string) string  { return c.subjects.Inbox(c.subjects.Partition(key)) }

func (c outbox) Store(ctx context.Context, key string, letter []byte, failed func(error)) error {
	const doing = "storing the event"
	u := &store.Unit{Mail: []store.Mail{{Inbox: c.inbox(key), Letter: letter}}}
	if failed == nil {
		return storeError(doing, c.store.Commit(ctx, u))
	}
	if c.store.Backlog() > maxBacklog {
		return fmt.Errorf("durable: too much is waiting to be stored: %w", machine.ErrMailboxFull)
	}
	c.store.Submit(context.Background(), u, func(err error) { // an abandoned call is still delivered
		if err != nil {
			failed(storeError(doing, err))
		}
	})
	return nil
}
