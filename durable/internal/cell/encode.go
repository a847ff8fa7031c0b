package cell

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/heddle-go/heddle/durable/internal/codec"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/call"
)

// An exportFunc gives an address to a call that was made in this process.
type exportFunc func(call.Ticket) error

// encode returns the JSON of *p, and the addresses of the open Replies in it.
func encode(c *codec.Codec, p any, export exportFunc) (encoded []byte, calls []string, err error) {
	calls, err = addressesOf(c.Tickets(p), export)
	if err != nil {
		return nil, nil, err
	}
	encoded, err = c.Encode(p)
	if err != nil {
		return nil, nil, encodingError(c, err)
	}
	return encoded, calls, nil
}

func encodingError(c *codec.Codec, err error) error {
	return fmt.Errorf("durable: encoding %v: %w", c.Type, err)
}

// encodeEvent refuses an event that could not be decoded again. If the event's
// type is listed, the result has its Name even after an error.
func (k *TypedKind[S, D, E]) encodeEvent(ev E, export exportFunc) (format.Event, error) {
	stored := format.Event{Version: k.def.Version}
	name, p, listed := k.nameAndPointer(ev)
	if !listed {
		return stored, fmt.Errorf("durable: kind %q: Kind.Events does not list %v", k.def.Name, reflect.TypeOf(ev))
	}
	stored.Name = name
	c := k.events[name]
	body, calls, err := encode(c, p, export)
	if err != nil {
		return stored, err
	}
	if err := c.Verify(body); err != nil {
		return stored, encodingError(c, err)
	}
	stored.Body, stored.Calls = body, calls
	return stored, nil
}

// nameAndPointer returns the name of ev's type, and a pointer to a copy of ev in
// that type. Through a pointer, JSON finds marshalers with either receiver.
func (k *TypedKind[S, D, E]) nameAndPointer(ev E) (name string, p any, listed bool) {
	if k.eventNames == nil {
		return "", new(ev), true
	}
	t := reflect.TypeOf(ev)
	name, listed = k.eventNames[t]
	if !listed {
		return "", nil, false
	}
	v := reflect.New(t)
	v.Elem().Set(reflect.ValueOf(ev))
	return name, v.Interface(), true
}

// ticketsIn returns those of the Replies in ev, whose type need not be listed.
func ticketsIn[E any](ev E) []call.Ticket {
	return codec.For(reflect.TypeFor[E]()).Tickets(&ev)
}

// decodeEvent also returns the tickets of the event's Replies.
func (k *TypedKind[S, D, E]) decodeEvent(stored *format.Event) (ev E, tickets []call.Ticket, err error) {
	name, body, err := k.CurrentEvent(stored)
	if err != nil {
		return ev, nil, err
	}
	c := k.events[name]
	if c == nil {
		return ev, nil, fmt.Errorf("%w: Kind.Events has no %.80q", errUndecodable, name)
	}
	p := reflect.New(c.Type)
	if err := json.Unmarshal(body, p.Interface()); err != nil {
		return ev, nil, fmt.Errorf("%w: %w", errUndecodable, err)
	}
	return p.Elem().Interface().(E), c.Tickets(p.Interface()), nil
}

// CurrentEvent returns the name and body of an event in the kind's own version.
func (k *TypedKind[S, D, E]) CurrentEvent(stored *format.Event) (name string, body json.RawMessage, err error) {
	switch {
	case stored.Version > k.def.Version:
		return "", nil, newerVersion(stored.Version, k.def.Version)
	case stored.Version == k.def.Version || k.def.MigrateEvent == nil:
		return stored.Name, stored.Body, nil
	}
	name, body, err = k.def.MigrateEvent(stored.Version, stored.Name, slices.Clone(stored.Body))
	return name, body, migrationError(stored.Version, err)
}

// DecodeMachine returns the state and data of a machine that exists.
func (k *TypedKind[S, D, E]) DecodeMachine(m *format.Machine) (state S, data D, err error) {
	stateJSON, dataJSON, err := k.currentMachine(m.Version, m.State, m.Data)
	if err != nil {
		return state, data, err
	}
	if err := errors.Join(json.Unmarshal(stateJSON, &state), json.Unmarshal(dataJSON, &data)); err != nil {
		return state, data, fmt.Errorf("durable: undecodable machine: %w", err)
	}
	return state, data, nil
}

// EncodeState returns the JSON of a state.
func (k *TypedKind[S, D, E]) EncodeState(state S) (json.RawMessage, error) {
	encoded, _, err := encode(k.state, &state, k.sender.Calls.Export)
	return encoded, err
}

// DecodeState decodes a state that was stored apart from its machine's data. Migrate
// is given data with it, which should be of the same version.
func (k *TypedKind[S, D, E]) DecodeState(version int, encoded, data json.RawMessage) (state S, err error) {
	encoded, _, err = k.currentMachine(version, encoded, data)
	if err != nil {
		return state, err
	}
	if err := json.Unmarshal(encoded, &state); err != nil {
		return state, fmt.Errorf("durable: undecodable state: %w", err)
	}
	return state, nil
}

// DecodePastState is DecodeState for a state whose data is gone. Migrate need not
// cope with that, so if it fails the state is decoded as it stands.
func (k *TypedKind[S, D, E]) DecodePastState(version int, encoded json.RawMessage) (state S, err error) {
	if !k.NeedsMigration(version) {
		return k.DecodeState(version, encoded, nil)
	}
	noData := json.RawMessage("null")
	if kind := k.data.Type.Kind(); kind == reflect.Struct || kind == reflect.Map {
		noData = json.RawMessage("{}")
	}
	protect(func() error {
		state, err = k.DecodeState(version, encoded, noData)
		return err
	}, func(migrateErr error, _ bool) {
		if migrateErr != nil {
			state, err = k.DecodeState(k.def.Version, encoded, nil)
		}
	})
	return state, err
}

// NeedsMigration reports whether a machine of that version goes through Migrate.
func (k *TypedKind[S, D, E]) NeedsMigration(version int) bool {
	return version < k.def.Version && k.def.Migrate != nil
}

// Path returns state and its ancestors in the hierarchy of the kind's Spec, the root
// first. A kind with no Spec has no hierarchy.
func (k *TypedKind[S, D, E]) Path(state S) []S { return k.hierarchy.Path(state) }

// currentMachine returns a state and data in the kind's own version.
func (k *TypedKind[S, D, E]) currentMachine(version int, state, data json.RawMessage) (_, _ json.RawMessage, err error) {
	switch {
	case version > k.def.Version:
		return nil, nil, newerVersion(version, k.def.Version)
	case version == k.def.Version || k.def.Migrate == nil:
		return state, data, nil
	}
	state, data, err = k.def.Migrate(version, slices.Clone(state), slices.Clone(data))
	return state, data, migrationError(version, err)
}

func migrationError(from int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("durable: migrating from version %d: %w", from, err)
}

// EncodeMessage returns m for the inbox of key, unless it would exceed limit.
func EncodeMessage(key string, m format.Message, limit int) ([]byte, error) {
	const what = "the event with its key"
	if least := len(key) + len(m.Body); least > limit {
		return nil, tooLarge(what, least, limit)
	}
	m.Key = []byte(key)
	m.SetFormat()
	encoded, err := json.Marshal(&m)
	if len(encoded) > limit {
		return nil, tooLarge(what, len(encoded), limit)
	}
	return encoded, err
}
