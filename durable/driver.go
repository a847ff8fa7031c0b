package durable

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/host"
	"github.com/heddle-go/heddle/machine"
)

// A Driver tests a [Kind] with no server, goroutines or real time. It applies a
// host's rules to the same stored form. Tasks are recorded but not run:
// [Driver.Emit] and [Driver.EndTask] stand in for them.
//
// Its methods, and those of its refs, return when every machine is at rest. Use
// it from one goroutine.
type Driver[S comparable, D, E any] struct {
	*driverHost
	kind   *cell.TypedKind[S, D, E]
	sender *cell.Sender
}

// NewDriver returns a driver that has no machines yet, or the error that [Host]
// would. Its clock starts at midnight UTC on 1 January 2000. It logs nothing:
// what goes wrong shows in [Driver.DeadLetters].
func NewDriver[S comparable, D, E any](k Kind[S, D, E]) (*Driver[S, D, E], error) {
	check(k.Spec != nil, "NewDriver with a nil Kind.Spec")
	d := &Driver[S, D, E]{driverHost: newDriverHost(k.Name, slog.New(slog.DiscardHandler))}
	d.sender = &cell.Sender{Outbox: driverOutbox{d.driverHost}, Kind: k.Name, Calls: d.env.Calls, Limit: d.env.Limit}
	var err error
	d.kind, err = compile(k, d.sender)
	if err != nil {
		return nil, err
	}
	d.newCell = d.kind.NewCell
	d.kind.IgnoreLimits()
	return d, nil
}

// Ref is [Fleet.Ref]. A call that is not answered at once would wait for ever in
// machine.Call, so use machine.Ask for those.
func (d *Driver[S, D, E]) Ref(key string) machine.Ref[E] { return d.kind.Ref(key) }

// Send sends events to key, one at a time.
func (d *Driver[S, D, E]) Send(key string, evs ...E) error {
	for _, ev := range evs {
		if err := d.Ref(key).Send(context.Background(), ev); err != nil {
			return err
		}
	}
	return nil
}

// Delete is [Fleet.Delete].
func (d *Driver[S, D, E]) Delete(ctx context.Context, key string) error {
	return d.sender.Send(ctx, key, format.Message{Op: format.Delete}, nil)
}

// Load is [Fleet.Load].
func (d *Driver[S, D, E]) Load(key string) (Record[S, D], error) {
	return recordOf(d.kind, key, new(d.stored(key)))
}

// DeadLetters returns the dead letters so far, oldest first.
func (d *Driver[S, D, E]) DeadLetters() (all []DeadLetter) {
	for dead, err := range host.DeadLetters(context.Background(), d.backend, d.name) {
		must(err)
		all = append(all, deadLetter(dead.ID, &dead.DeadLetter))
	}
	return all
}

// A Statement is SQL that a step has added to its commit, with postgres.Exec.
type Statement struct {
	SQL  string
	Args []any
}

// Statements returns those of the steps that have committed, in order. A Driver
// has no database, so it only records them.
func (d *Driver[S, D, E]) Statements() []Statement { return slices.Clone(d.statements) }

// Retry is [Fleet.Retry].
func (d *Driver[S, D, E]) Retry(id string) error { return d.removeDeadLetter(id, true) }

// Discard is [Fleet.Discard].
func (d *Driver[S, D, E]) Discard(id string) error { return d.removeDeadLetter(id, false) }

// Tasks returns the names of the key's tasks in the order started, with "" for a
// state task.
func (d *Driver[S, D, E]) Tasks(key string) (names []string) {
	for t := range d.cell(key).Tasks() {
		names = append(names, string(t.Name))
	}
	return names
}

// Emit has the key's task of that name emit ev. It fails with [ErrNotFound] if
// there is no such task. For an activity it is [Driver.FinishActivity].
func (d *Driver[S, D, E]) Emit(key, task string, ev E) error {
	t, err := d.findTask(key, task)
	if err != nil {
		return err
	}
	if t.IsActivity() {
		return d.FinishActivity(key, task, ev)
	}
	m, err := d.kind.EmitMessage(t, ev)
	if err != nil {
		return err
	}
	return d.sender.Send(context.Background(), key, m, nil)
}

// EndTask has the key's task of that name return. Until then a [Driver.Crash]
// loses it, even if it has emitted its result. It fails with [ErrNotFound] if
// there is no such task.
func (d *Driver[S, D, E]) EndTask(key, task string) error {
	t, err := d.findTask(key, task)
	if err != nil {
		return err
	}
	check(!t.IsActivity(), "EndTask of the activity %.80q, which ends only with an event: use FinishActivity", t.Activity.Name)
	d.run(key, format.Message{Op: format.Done, Task: t.ID})
	return nil
}

func (d *Driver[S, D, E]) findTask(key, name string) (format.Task, error) {
	for t := range d.cell(key).Tasks() {
		if string(t.Name) == name {
			return t, nil
		}
	}
	return format.Task{}, fmt.Errorf("%w: key %.80q has no task %.80q", ErrNotFound, key, name)
}

// Now returns the time on the driver's clock.
func (d *Driver[S, D, E]) Now() time.Time { return d.clock }

// Advance moves the clock on, stopping at each deadline to handle its timeout.
func (d *Driver[S, D, E]) Advance(by time.Duration) {
	check(by >= 0, "Advance(%v) is negative", by)
	end := d.clock.Add(by)
	for {
		key, at := d.firstDeadline()
		if at == math.MaxInt64 || time.Unix(0, at).After(end) {
			d.clock = end
			return
		}
		d.clock = time.Unix(0, max(at, d.clock.UnixNano())).UTC()
		d.run(key, format.Message{Op: format.Wake, At: at})
	}
}

func (d *Driver[S, D, E]) firstDeadline() (first string, at int64) {
	at = math.MaxInt64
	for key, k := range d.keys {
		deadline := k.cell.Deadline()
		if deadline < at || deadline == at && key < first {
			first, at = key, deadline
		}
	}
	return first, at
}

// Crash loses all that has not been stored, as the death of a host does, and
// then has a new host take over: it calls Resume for each machine that had tasks.
// Callers are elsewhere, and go on waiting.
func (d *Driver[S, D, E]) Crash() {
	keys := slices.Sorted(maps.Keys(d.keys))
	for _, key := range keys {
		d.encoded(key)
	}
	clear(d.keys)
	for _, key := range keys {
		d.cell(key)
	}
	must(d.claim.WithTasks(context.Background(), func(key string) { d.run(key, format.Message{Op: format.Resume}) }))
}
