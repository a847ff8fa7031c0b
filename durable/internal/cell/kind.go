package cell

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/heddle-go/heddle/durable/internal/codec"
	"github.com/heddle-go/heddle/internal/core/drive"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/machine"
)

// A Kind is one sort of machine, as a host sees it: without its types.
type Kind interface {
	Name() string
	Version() int
	RetainFinal() time.Duration

	// StateName names a stored state by its String method, or else returns "".
	StateName(stored []byte) string

	// NewCell returns a cell that has yet to Adopt its record. ctx is what the
	// contexts of its callbacks derive from.
	NewCell(ctx context.Context, env *Env, key string) *Cell
}

// Settings are the parts of a durable.Kind that have no type parameters.
type Settings struct {
	Name        string
	Version     int
	History     int
	RetainFinal time.Duration

	// These may be nil.
	Migrate      func(from int, state, data json.RawMessage) (newState, newData json.RawMessage, err error)
	MigrateEvent func(from int, name string, body json.RawMessage) (newName string, newBody json.RawMessage, err error)
}

// A Definition is a durable.Kind, which documents the fields.
type Definition[S comparable, D, E any] struct {
	Settings
	Spec       func(key string) machine.Spec[S, D, E]
	Events     map[string]E
	Activities []Activity[E]
	Resume     func(data *D, m machine.Entry[S, E], lost []string) machine.Step[S, E]
}

// A TypedKind is a Definition that has been checked. It implements [Kind].
type TypedKind[S comparable, D, E any] struct {
	def    Definition[S, D, E]
	sender *Sender

	state, data *codec.Codec
	events      map[string]*codec.Codec // by name, which is "" if E is not an interface
	eventNames  map[reflect.Type]string // nil if E is not an interface
	activities  map[string]*Activity[E] // by name

	hierarchy *engine.Hierarchy[S] // that of the Spec for the empty key, or nil
}

// NewKind checks def. Events for its keys will go through sender.
func NewKind[S comparable, D, E any](def Definition[S, D, E], sender *Sender) (*TypedKind[S, D, E], error) {
	k := &TypedKind[S, D, E]{
		def:        def,
		sender:     sender,
		state:      codec.For(reflect.TypeFor[S]()),
		data:       codec.For(reflect.TypeFor[D]()),
		events:     map[string]*codec.Codec{},
		activities: map[string]*Activity[E]{},
	}
	if k.state.Type.Kind() == reflect.Pointer {
		return nil, errors.New("the state is a pointer, which would not equal itself once loaded")
	}
	err := errors.Join(codec.Check(k.state.Type), codec.Check(k.data.Type), k.listEvents(), k.listActivities(), k.checkSampleSpec())
	if err != nil {
		return nil, err
	}
	return k, nil
}

func (k *TypedKind[S, D, E]) Name() string { return k.def.Name }
func (k *TypedKind[S, D, E]) Version() int { return k.def.Version }

func (k *TypedKind[S, D, E]) RetainFinal() time.Duration { return k.def.RetainFinal }

func (k *TypedKind[S, D, E]) StateName(stored []byte) string {
	var state S
	_, prints := any(state).(fmt.Stringer)
	if !prints || k.def.Migrate != nil { // an older version's numbers may mean other states
		return ""
	}
	defer func() { _ = recover() }() // the user's unmarshaler
	if err := json.Unmarshal(stored, &state); err != nil {
		return ""
	}
	return observe.StateName(state)
}

func (k *TypedKind[S, D, E]) NewCell(ctx context.Context, env *Env, key string) *Cell {
	return &Cell{env: env, settings: &k.def.Settings, kind: k, ctx: ctx, key: key}
}

// cellKind is what a Cell needs of its TypedKind.
type cellKind interface {
	activityKind
	newInstance(c *Cell) instance
	eventType(name string) string
}

// eventType returns the Go type of the events of that name, for a log.
func (k *TypedKind[S, D, E]) eventType(name string) string {
	if c := k.events[name]; c != nil {
		return c.Type.String()
	}
	return fmt.Sprintf("%.80s", name)
}

func (k *TypedKind[S, D, E]) listEvents() error {
	eventType := reflect.TypeFor[E]()
	isInterface := eventType.Kind() == reflect.Interface
	if isInterface != (len(k.def.Events) > 0) {
		return fmt.Errorf("Kind.Events must list the types of event if, and only if, %v is an interface", eventType)
	}
	if !isInterface {
		k.events[""] = codec.For(eventType)
		return codec.Check(eventType)
	}
	k.eventNames = map[reflect.Type]string{}
	for _, name := range slices.Sorted(maps.Keys(k.def.Events)) {
		t := reflect.TypeOf(k.def.Events[name])
		if t == nil {
			return fmt.Errorf("Kind.Events[%q] is nil", name)
		}
		if other, ok := k.eventNames[t]; ok {
			return fmt.Errorf("Kind.Events has %v as both %q and %q", t, other, name)
		}
		if !utf8.ValidString(name) {
			return fmt.Errorf("Kind.Events has the name %q, which is not UTF-8", name)
		}
		if err := codec.Check(t); err != nil {
			return err
		}
		k.events[name] = codec.For(t)
		k.eventNames[t] = name
	}
	return nil
}

// checkSampleSpec finds a mistake in the Spec before any key needs one.
func (k *TypedKind[S, D, E]) checkSampleSpec() error {
	if k.def.Spec == nil {
		return nil
	}
	// A function that panics here may only be rejecting the empty key.
	defer func() { _ = recover() }()
	spec := k.def.Spec("")
	k.hierarchy = drive.Internal(&spec).Hierarchy
	return checkSpec(&spec)
}

// spec returns the Spec for a key.
func (k *TypedKind[S, D, E]) spec(key string) (*machine.Spec[S, D, E], error) {
	spec := k.def.Spec(key)
	if err := checkSpec(&spec); err != nil {
		return nil, fmt.Errorf("durable: %w", err)
	}
	return &spec, nil
}

func checkSpec[S comparable, D, E any](s *machine.Spec[S, D, E]) error {
	for _, rule := range [...]struct {
		broken bool
		text   string
	}{
		{s.Name != nil, "Name is set, but a durable machine is found by its key"},
		{s.On != nil, "On is set, but a durable machine runs wherever its key is"},
		{s.Mailbox != 0, "Mailbox is set, but a durable machine's events wait in storage"},
		{s.InitTimeout != 0, "InitTimeout is set, but nobody waits for a durable machine's Init"},
		{s.TrapExits, "TrapExits is set, but a durable machine gets no exit signals"},
		{s.Unlinked, "Unlinked is set, but a durable machine has no scope to fail"},
	} {
		if rule.broken {
			return errors.New("Spec." + rule.text)
		}
	}
	return drive.Internal(s).Check()
}
