package durable

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/heddle-go/heddle/durable/internal/codec"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/call"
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
	// loaded, and once with the empty key, to be checked. Fields of the data that
	// are tagged json:"-" get their values from it every time, which makes them
	// the place for a database handle or a Ref.
	//
	// Name, On, Mailbox, InitTimeout, TrapExits and Unlinked must be zero. A
	// Client may leave Spec nil.
	Spec func(key string) machine.Spec[S, D, E]

	// Events gives each type of event a name to be stored under, by way of any
	// value of that type. It is nil unless E is an interface.
	Events map[string]E

	// Resume is called when a machine's tasks were lost with their host or moved
	// away from it, after all that they had emitted. lost has their names, ""
	// for a state task. Its step starts whichever are still wanted. Without
	// Resume, starting a task panics.
	Resume func(data *D, m machine.Entry[S, E], lost []string) machine.Step[S, E]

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

// A kind is a Kind that has been checked.
type kind[S comparable, D, E any] struct {
	Kind[S, D, E]
	types  map[string]reflect.Type
	names  map[reflect.Type]string // nil if E is concrete
	finder codec.Finder
}

func compile[S comparable, D, E any](k Kind[S, D, E]) (*kind[S, D, E], error) {
	check(k.Version >= 0, "Kind.Version is negative (%d)", k.Version)
	if k.Name == "" || len(k.Name) > maxName {
		return nil, fmt.Errorf("durable: Kind.Name %.80q must have 1 to %d bytes", k.Name, maxName)
	}
	c := &kind[S, D, E]{Kind: k, types: map[string]reflect.Type{}}
	err := errors.Join(codec.Check(reflect.TypeFor[S]()), codec.Check(reflect.TypeFor[D]()), c.listEvents(), c.probe())
	if reflect.TypeFor[S]().Kind() == reflect.Pointer {
		err = errors.New("the state is a pointer, which would not equal itself once loaded")
	}
	if err != nil {
		return nil, fmt.Errorf("durable: kind %q: %w", k.Name, err)
	}
	return c, nil
}

func (k *kind[S, D, E]) listEvents() error {
	e := reflect.TypeFor[E]()
	if abstract := e.Kind() == reflect.Interface; abstract != (len(k.Events) > 0) {
		return fmt.Errorf("Kind.Events must list the types of event if, and only if, %v is an interface", e)
	} else if !abstract {
		k.types[""] = e
		return codec.Check(e)
	}
	k.names = map[reflect.Type]string{}
	for _, name := range slices.Sorted(maps.Keys(k.Events)) {
		t := reflect.TypeOf(k.Events[name])
		if t == nil {
			return fmt.Errorf("Kind.Events[%q] is nil", name)
		}
		if other, ok := k.names[t]; ok {
			return fmt.Errorf("Kind.Events has %v as both %q and %q", t, other, name)
		}
		if name != string([]rune(name)) {
			return fmt.Errorf("Kind.Events has the name %q, which is not UTF-8", name)
		}
		if err := codec.Check(t); err != nil {
			return err
		}
		k.types[name], k.names[t] = t, name
	}
	return nil
}

// probe checks a Spec before any key needs one. A Spec function that panics
// here may just not care for the empty key.
func (k *kind[S, D, E]) probe() error {
	if k.Spec == nil {
		return nil
	}
	defer func() { _ = recover() }()
	spec := k.Spec("")
	return checkSpec(&spec)
}

func checkSpec[S comparable, D, E any](s *machine.Spec[S, D, E]) error {
	for _, f := range [...]struct {
		wrong bool
		text  string
	}{
		{s.OnEvent == nil, "OnEvent is nil"},
		{s.MaxPostponed < 0, "MaxPostponed is negative"},
		{s.Name != nil, "Name is set, but a durable machine is found by its key"},
		{s.On != nil, "On is set, but a durable machine runs wherever its key is"},
		{s.Mailbox != 0, "Mailbox is set, but a durable machine's events wait in storage"},
		{s.InitTimeout != 0, "InitTimeout is set, but nobody waits for a durable machine's Init"},
		{s.TrapExits, "TrapExits is set, but a durable machine gets no exit signals"},
		{s.Unlinked, "Unlinked is set, but a durable machine has no scope to fail"},
	} {
		if f.wrong {
			return errors.New("Spec." + f.text)
		}
	}
	return nil
}

// encodeEvent also returns the Replies in ev, having passed export the new ones.
func (k *kind[S, D, E]) encodeEvent(ev E, export func(call.Ticket) error) (stored format.Event, tickets []call.Ticket, err error) {
	stored.Version = k.Version
	var p any = &ev
	if k.names != nil {
		t := reflect.TypeOf(ev)
		name, listed := k.names[t]
		if stored.Name = name; !listed {
			return stored, nil, fmt.Errorf("durable: kind %q: Kind.Events does not list %v", k.Name, t)
		}
		v := reflect.New(t) // so that a marshaler with a pointer receiver is used
		v.Elem().Set(reflect.ValueOf(ev))
		p = v.Interface()
	}
	stored.Body, stored.Calls, tickets, err = k.encode(p, export)
	return stored, tickets, err
}

func (k *kind[S, D, E]) encode(p any, export func(call.Ticket) error) (data []byte, calls []string, tickets []call.Ticket, err error) {
	tickets = k.finder.Tickets(p)
	if calls, err = addresses(tickets, export); err != nil {
		return nil, nil, nil, err
	}
	if data, err = codec.Marshal(p); err != nil {
		return nil, nil, nil, fmt.Errorf("durable: encoding %v: %w", reflect.TypeOf(p).Elem(), err)
	}
	return data, calls, tickets, nil
}

// decodeEvent also returns the Replies in ev.
func (k *kind[S, D, E]) decodeEvent(stored format.Event) (ev E, tickets []call.Ticket, err error) {
	current, err := migrate(k.MigrateEvent, stored.Version, k.Version, func() Event { return Event{stored.Name, slices.Clone(stored.Body)} })
	if err != nil {
		return ev, nil, err
	}
	t := k.types[current.Name]
	if t == nil {
		return ev, nil, fmt.Errorf("durable: undecodable event: Kind.Events has no %.80q", current.Name)
	}
	p := reflect.New(t)
	if err := json.Unmarshal(current.Body, p.Interface()); err != nil {
		return ev, nil, fmt.Errorf("durable: undecodable event: %w", err)
	}
	return p.Elem().Interface().(E), k.finder.Tickets(p.Interface()), nil
}

func (k *kind[S, D, E]) decodeMachine(m *format.Machine) (state S, data D, err error) {
	current, err := migrate(k.Migrate, m.Version, k.Version, func() Snapshot { return Snapshot{slices.Clone(m.State), slices.Clone(m.Data)} })
	if err != nil {
		return state, data, err
	}
	if err := errors.Join(json.Unmarshal(current.State, &state), json.Unmarshal(current.Data, &data)); err != nil {
		return state, data, fmt.Errorf("durable: undecodable machine: %w", err)
	}
	return state, data, nil
}

func migrate[T any](by func(int, T) (T, error), from, to int, stored func() T) (v T, err error) {
	switch {
	case from > to:
		return v, newerVersion(from, to)
	case from == to || by == nil:
		return stored(), nil
	}
	if v, err = by(from, stored()); err != nil {
		err = fmt.Errorf("durable: migrating from version %d: %w", from, err)
	}
	return v, err
}

func newerVersion(stored, ours int) error {
	return fmt.Errorf("%w: Version %d is newer than this Kind's %d", ErrNewer, stored, ours)
}
