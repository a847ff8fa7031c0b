package durable

import (
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/machine"
)

// A Kind describes one sort of durable machine.
//
// S, D, the events and what they reply are stored as JSON, so a type that would
// not come back whole is refused: one with an unexported, interface, func or
// chan field, unless the field has a marshaler or the tag json:"-".
type Kind[S comparable, D, E any] struct {
	// Name is what the machines are stored under: any text of 1 to 64 bytes.
	Name string

	// Spec returns the machine for a key. It is called whenever one is created or
	// loaded, and once with the empty key, to be checked. It must be cheap, and may
	// be called again after any step.
	//
	// Fields of the data that are tagged json:"-" get their values from it before
	// every step, which makes them the place for a database handle or a Ref.
	//
	// Name, On, Mailbox, InitTimeout, TrapExits and Unlinked must be zero.
	// OnShutdown is never called, since the machine outlives its host. A step that
	// uses StopIfIdle, Own, or a Source other than an activity is a dead letter.
	//
	// A Client may leave Spec nil.
	Spec func(key string) machine.Spec[S, D, E]

	// Events gives each type of event a name to be stored under, by way of any
	// value of that type. It is nil unless E is an interface.
	Events map[string]E

	// Activities lists every activity that the machines run.
	Activities []AnyActivity[E]

	// Resume is called when a machine's tasks were lost with their host or moved
	// away from it, after all that they had emitted. lost has their names, ""
	// for a state task. Its step starts whichever are still wanted. Without
	// Resume, a step that starts a task is a dead letter. Activities need no Resume,
	// and are never in lost.
	//
	// A task counts as lost until its return has been stored, which is after its
	// last event. So decide by the state and the data whether its work is done.
	//
	// If Resume fails as a step can, that is a dead letter, and it is tried again
	// after a second, doubling to ten minutes.
	Resume func(data *D, m machine.Entry[S, E], lost []string) machine.Step[S, E]

	// History is how many of its latest steps are kept for each key, for
	// [Fleet.History]. 0 is none.
	History int

	// RetainFinal is for how long a machine that has stopped is kept, before it is
	// deleted as by [Fleet.Delete]. 0 is for ever.
	RetainFinal time.Duration

	// Version is stored with every machine and event. Raise it when their JSON
	// changes in a way that the previous code must not read. A host leaves what
	// is newer than itself untouched, for a newer host.
	Version int

	// Migrate brings a machine that was stored under a lower version all the way
	// to Version. If it is nil, the JSON is decoded as it stands.
	Migrate func(from int, old Snapshot) (Snapshot, error)

	// MigrateEvent is Migrate for events: sent, postponed, or those of timeouts.
	MigrateEvent func(from int, old Event) (Event, error)
}

// A Snapshot is a stored machine's state and data.
type Snapshot struct{ State, Data json.RawMessage }

// An Event is a stored event. Name is its key in [Kind.Events], or else "".
type Event struct {
	Name string
	Body json.RawMessage
}

// compile checks k. Events for its keys will go through sender.
func compile[S comparable, D, E any](k Kind[S, D, E], sender *cell.Sender) (*cell.TypedKind[S, D, E], error) {
	check(k.Version >= 0, "Kind.Version is negative (%d)", k.Version)
	check(k.History >= 0, "Kind.History is negative (%d)", k.History)
	check(k.RetainFinal >= 0, "Kind.RetainFinal is negative (%v)", k.RetainFinal)
	if k.Name == "" || len(k.Name) > maxName {
		return nil, fmt.Errorf("durable: Kind.Name %.80q must have 1 to %d bytes", k.Name, maxName)
	}
	def := cell.Definition[S, D, E]{
		Settings: cell.Settings{Name: k.Name, Version: k.Version, History: k.History, RetainFinal: k.RetainFinal},
		Spec:     k.Spec,
		Events:   k.Events,
		Resume:   k.Resume,
	}
	for i, a := range k.Activities {
		if a == nil || reflect.ValueOf(a).IsNil() {
			return nil, fmt.Errorf("durable: kind %q: Kind.Activities[%d] is nil", k.Name, i)
		}
		def.Activities = append(def.Activities, a.untyped())
	}
	if k.Migrate != nil {
		def.Migrate = func(from int, state, data json.RawMessage) (_, _ json.RawMessage, _ error) {
			current, err := k.Migrate(from, Snapshot{state, data})
			return current.State, current.Data, err
		}
	}
	if k.MigrateEvent != nil {
		def.MigrateEvent = func(from int, name string, body json.RawMessage) (string, json.RawMessage, error) {
			current, err := k.MigrateEvent(from, Event{name, body})
			return current.Name, current.Body, err
		}
	}
	compiled, err := cell.NewKind(def, sender)
	if err != nil {
		return nil, fmt.Errorf("durable: kind %q: %w", k.Name, err)
	}
	return compiled, nil
}
