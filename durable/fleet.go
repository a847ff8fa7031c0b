package durable

import (
	"context"
	"fmt"
	"iter"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/host"
	"github.com/heddle-go/heddle/machine"
)

// A Fleet is all the machines of one [Kind], wherever they run. Its methods may
// be called from any goroutine.
type Fleet[S comparable, D, E any] struct {
	engine *host.Engine
	kind   *cell.TypedKind[S, D, E]
	sender *cell.Sender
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
	sender := e.core().Sender(k.Name)
	compiled, err := compile(k, sender)
	if err != nil {
		return nil, err
	}
	if err := e.core().Check(); err != nil {
		return nil, err
	}
	return &Fleet[S, D, E]{engine: e.core(), kind: compiled, sender: sender}, nil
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
	rec, err := f.engine.Load(ctx, f.kind.Name(), key)
	if err != nil {
		return Record[S, D]{}, err
	}
	return recordOf(f.kind, key, &rec)
}

func recordOf[S comparable, D, E any](k *cell.TypedKind[S, D, E], key string, rec *format.Record) (Record[S, D], error) {
	if !rec.Exists() {
		return Record[S, D]{}, host.NoMachine(k.Name(), key)
	}
	state, data, err := k.DecodeMachine(&rec.Machine)
	if err != nil {
		return Record[S, D]{}, fmt.Errorf("%s %.80q: %w", k.Name(), key, err)
	}
	return Record[S, D]{state, data, rec.Final, rec.Err.Err()}, nil
}

// Keys yields the key of every machine, final ones included, once each and in no
// useful order. One created or deleted meanwhile may be missed or included. An
// error ends the sequence.
func (f *Fleet[S, D, E]) Keys(ctx context.Context) iter.Seq2[string, error] {
	return f.engine.Keys(ctx, f.kind.Name())
}
