// Package codec is JSON for the states, data and events of durable machines.
//
// It adds to encoding/json what storing a value needs. [Check] refuses a type
// that would lose something. A [Codec] refuses a value that cannot be read back,
// gives the value that reading it back would, and finds the Replies in it.
package codec

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/heddle-go/heddle/internal/core/call"
)

// A Codec handles the values of one type. Its methods take pointers to them, and
// may be called from any goroutine.
type Codec struct {
	Type reflect.Type

	traits traits
}

// For returns the Codec for t, which should have passed [Check].
func For(t reflect.Type) *Codec {
	return &Codec{Type: t, traits: traitsOf(t)}
}

// Encode returns the JSON of *p.
func (c *Codec) Encode(p any) ([]byte, error) {
	if c.traits&hasParsedKeys != 0 {
		if err := checkKeys(p); err != nil {
			return nil, err
		}
	}
	return Marshal(p)
}

// Verify returns an error if encoded, which Encode returned, cannot be decoded.
func (c *Codec) Verify(encoded []byte) error {
	if c.traits&hasMethods == 0 {
		return nil
	}
	return ReadBack(encoded, reflect.New(c.Type).Interface())
}

// IsExact reports whether the value that was encoded is sure to be just what
// decoding it would give, and to share no memory with any other value.
func (c *Codec) IsExact(encoded []byte) bool {
	return c.traits == 0 && !hasBadText(encoded)
}

// hasBadText reports whether a string that was encoded may not have been UTF-8.
func hasBadText(encoded []byte) bool { return bytes.Contains(encoded, []byte(`\ufffd`)) }

// NeedsGraft reports whether [Graft] can have any effect on the type.
func (c *Codec) NeedsGraft() bool { return c.traits&hasGrafts != 0 }

// Tickets returns those of the Replies in *p, apart from fields tagged json:"-".
func (c *Codec) Tickets(p any) (tickets []call.Ticket) {
	if c.traits&hasReplies == 0 {
		return nil
	}
	walk(p, hasReplies, func(v reflect.Value) bool {
		if !isReply(v.Type()) {
			return true
		}
		tickets = append(tickets, call.TicketIn(v.Field(0)))
		return false
	})
	return tickets
}

// ReadBack decodes what has just been encoded into *p.
func ReadBack(encoded []byte, p any) error {
	if err := json.Unmarshal(encoded, p); err != nil {
		return fmt.Errorf("its JSON cannot be read back: %w", err)
	}
	return nil
}

// Marshal is json.Marshal, but refuses a value that is nested so deeply that it
// could not be read from inside a stored message.
func Marshal(p any) ([]byte, error) {
	const (
		maxDepth = 10_000 // of what encoding/json reads
		opening  = "[[[[[[[["
		closing  = "]]]]]]]]" // more levels than any message puts around a value
	)
	data, err := json.Marshal(p)
	if err != nil || len(data) <= maxDepth {
		return data, err
	}
	brackets := bytes.Count(data, []byte("[")) + bytes.Count(data, []byte("{"))
	if brackets+len(opening) > maxDepth && !json.Valid(slices.Concat([]byte(opening), data, []byte(closing))) {
		return nil, errors.New("the value is nested too deeply for JSON")
	}
	return data, nil
}

// checkKeys returns an error if a key of some map in *p would come back as
// another. Reading it back would not show that.
func checkKeys(p any) (err error) {
	walk(p, hasParsedKeys, func(v reflect.Value) bool {
		if err != nil || hasMarshaler(v.Type()) {
			return false
		}
		if v.Kind() != reflect.Map || !isParsedKey(v.Type().Key()) {
			return true
		}
		for key := range v.Seq() {
			if !keyComesBack(key) {
				err = fmt.Errorf("a key of %v cannot be read back: encoding/json writes it as a plain %v, but reads it with UnmarshalText",
					v.Type(), key.Kind())
				return false
			}
		}
		return true
	})
	return err
}

// isParsedKey reports whether encoding/json reads a map's key of type t with
// UnmarshalText, though it does not write it with MarshalText.
func isParsedKey(t reflect.Type) bool {
	return unmarshalText.on(t) && (t.Kind() == reflect.String || !t.Implements(marshalText.iface))
}

func keyComesBack(key reflect.Value) bool {
	var text []byte
	switch {
	case key.CanInt():
		text = fmt.Append(nil, key.Int())
	case key.CanUint():
		text = fmt.Append(nil, key.Uint())
	default:
		text = []byte(key.String())
	}
	parsed := reflect.New(key.Type())
	err := parsed.Interface().(encoding.TextUnmarshaler).UnmarshalText(text)
	return err == nil && parsed.Elem().Equal(key)
}
