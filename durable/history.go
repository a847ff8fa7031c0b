package durable

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/host"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// A Change is one step of a machine, whether or not it changed the state.
type Change[S any] struct {
	Time     time.Time
	Revision uint64 // of the machine after the step

	// From and To are the innermost states before and after the whole step, with all
	// the events that it injected and replayed. For Init, both are the first state.
	From, To S

	// Cause says what began the step:
	//
	//	"init"     the machine's creation
	//	"event"    Event, from a sender, a task or an activity
	//	"timeout"  Event, from a timeout
	//	"drop"     Event, from a cancelled task, which went to OnDrop
	//	"resume"   Kind.Resume
	//	"force"    Fleet.Force, whose reason is in Note
	//	"upgrade"  a change to the Spec's hierarchy
	Cause string
	Event Event
	Note  string

	Final bool // the step stopped the machine
}

// History yields the latest steps of the key's machine, oldest first: as many as
// [Kind.History] says. Each was committed with its step, so a step that failed is
// not there. An error ends the sequence; for a key with no machine it is [ErrNotFound].
//
// Steps of a lower Version go through MigrateEvent, and their states through Migrate,
// with empty data. What those fail on is given as it was stored.
func (f *Fleet[S, D, E]) History(ctx context.Context, key string) iter.Seq2[Change[S], error] {
	return func(yield func(Change[S], error) bool) {
		for stored, err := range f.engine.History(ctx, f.kind.Name(), key) {
			var change Change[S]
			if err == nil {
				change, err = changeOf(f.kind, key, &stored)
			}
			if !yield(change, err) || err != nil {
				return
			}
		}
	}
}

// History is [Fleet.History].
func (d *Driver[S, D, E]) History(key string) (changes []Change[S], err error) {
	rec := d.stored(key)
	if !rec.Exists() {
		return nil, host.NoMachine(d.name, key)
	}
	readPart := func(name string) ([]byte, error) {
		return d.read(&store.Read{Attachment: store.AttachmentName{Class: format.ClassHistory, Name: name}}).Data, nil
	}
	must(rec.History.Read(key, readPart, func(stored format.Change) bool {
		var change Change[S]
		change, err = changeOf(d.kind, key, &stored)
		changes = append(changes, change)
		return err == nil
	}))
	if err != nil {
		return nil, err
	}
	return changes, nil
}

func changeOf[S comparable, D, E any](k *cell.TypedKind[S, D, E], key string, stored *format.Change) (Change[S], error) {
	change := Change[S]{Time: host.TimeOf(stored.Time), Revision: stored.Revision, Cause: stored.Cause, Note: stored.Note, Final: stored.Final}
	decode := func(encoded json.RawMessage, into *S) (err error) {
		*into, err = k.DecodePastState(stored.Version, encoded)
		return err
	}
	err := decode(stored.To, &change.To)
	change.From = change.To
	if err == nil && stored.From != nil {
		err = decode(stored.From, &change.From)
	}
	if err != nil {
		return Change[S]{}, fmt.Errorf("the history of %s %.80q: %w", k.Name(), key, err)
	}
	change.Event.Name = stored.Event.Name
	if stored.Event.Body != nil {
		change.Event = currentEvent(k, &stored.Event)
	}
	return change, nil
}
