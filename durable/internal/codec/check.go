// Package codec is JSON for states, data and events: it refuses types that
// would not come back whole, and finds the Replies in a value.
package codec

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"runtime"
	"strings"

	"github.com/heddle-go/heddle/internal/core/call"
)

// Check returns an error if a value of type t could lose something on its way
// through encoding/json.
func Check(t reflect.Type) error { return checker{}.check(t, t.String(), true) }

type visit struct {
	t           reflect.Type
	addressable bool
}

type checker map[visit]bool

func (c checker) check(t reflect.Type, path string, addressable bool) error {
	if c[visit{t, addressable}] {
		return nil
	}
	c[visit{t, addressable}] = true
	switch {
	case t.Kind() == reflect.Pointer:
		return c.check(t.Elem(), path, true)
	case t.Kind() == reflect.Interface:
		return refuse(path, "is an interface, so its type would be lost")
	case isReply(t):
		send, _ := t.MethodByName("Send")
		return c.check(send.Type.In(1), "the reply to "+path, true)
	}
	if own, err := encodesItself(t, path, addressable); own || err != nil {
		return err
	}
	switch t.Kind() {
	case reflect.Func, reflect.Chan, reflect.UnsafePointer, reflect.Complex64, reflect.Complex128:
		return refuse(path, "is a "+t.Kind().String())
	case reflect.Slice:
		return c.check(t.Elem(), path+"[i]", true)
	case reflect.Array:
		return c.check(t.Elem(), path+"[i]", addressable)
	case reflect.Map:
		k := t.Key()
		plain := k.Kind() == reflect.String || reflect.Int <= k.Kind() && k.Kind() <= reflect.Uintptr
		writes, reads := k.Implements(asText.marshaler), reflect.PointerTo(k).Implements(asText.unmarshaler)
		if !plain && (!writes || !reads) || writes && !reads && k.Kind() != reflect.String {
			return refuse(path, "has keys that are neither strings, integers nor text marshalers")
		}
		return c.check(t.Elem(), path+"[k]", false)
	case reflect.Struct:
		return c.fields(t, path, addressable, map[string]string{}, map[reflect.Type]bool{})
	}
	return nil
}

// fields checks a struct whose fields share the JSON names in taken with those
// of the structs that embed it.
func (c checker) fields(t reflect.Type, path string, addressable bool, taken map[string]string, within map[reflect.Type]bool) error {
	if within[t] {
		return refuse(path, "embeds itself")
	}
	within[t] = true
	defer delete(within, t)
	for f := range t.Fields() {
		if skipped(f) || f.Name == "_" || !f.IsExported() && f.Type.Size() == 0 {
			continue
		}
		at := path + "." + f.Name
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		inner, pointer := f.Type, f.Type.Kind() == reflect.Pointer
		if pointer {
			inner = inner.Elem()
		}
		embedded := f.Anonymous && inner.Kind() == reflect.Struct
		var err error
		switch {
		case !f.IsExported() && (!embedded || pointer):
			err = refuse(at, "is unexported")
		case embedded && name == "":
			err = c.fields(inner, at, addressable || pointer, taken, within)
		default:
			if name == "" {
				name = f.Name
			}
			if other, ok := taken[name]; ok {
				return refuse(at, "has the same JSON name as "+other)
			}
			taken[name] = at
			err = c.check(f.Type, at, addressable)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func refuse(path, why string) error {
	return fmt.Errorf(`%s %s: JSON cannot store it; change it, give it a marshaler, or tag the field json:"-"`, path, why)
}

func skipped(f reflect.StructField) bool { return f.Tag.Get("json") == "-" }

func isReply(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() == 1 && t.Field(0).Type == reflect.TypeFor[call.Ticket]()
}

// A convention is a pair of interfaces by which a type encodes itself.
type convention struct {
	marshaler, unmarshaler reflect.Type
	method                 func(reflect.Type) (reflect.Method, bool)
}

var (
	asJSON = convention{reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.Unmarshaler](),
		func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("MarshalJSON") }}
	asText = convention{reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextUnmarshaler](),
		func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("MarshalText") }}
)

func encodesItself(t reflect.Type, path string, addressable bool) (bool, error) {
	p := reflect.PointerTo(t)
	for _, c := range []convention{asJSON, asText} {
		switch {
		case !p.Implements(c.marshaler):
			continue
		case !p.Implements(asJSON.unmarshaler) && !p.Implements(asText.unmarshaler):
			return false, refuse(path, "has a marshaler but no unmarshaler")
		case !addressable && !t.Implements(c.marshaler):
			return false, refuse(path, "is in a map, where its marshaler's pointer receiver is ignored")
		}
		if from := c.promoter(t); from != "" {
			return false, refuse(path, "would be encoded as its embedded "+from+" alone (name that field)")
		}
		return true, nil
	}
	return false, nil
}

// promoter returns the embedded field whose marshaler t has only by promotion,
// if that hides other fields.
func (c convention) promoter(t reflect.Type) (field string) {
	if t.Kind() != reflect.Struct {
		return ""
	}
	others := false
	for f := range t.Fields() {
		if f.Anonymous && field == "" && (f.Type.Implements(c.marshaler) || reflect.PointerTo(f.Type).Implements(c.marshaler)) {
			field = f.Name
		} else if !skipped(f) && f.Type.Size() > 0 {
			others = true
		}
	}
	if field == "" || !others {
		return ""
	}
	m, ok := c.method(t)
	if !ok {
		m, _ = c.method(reflect.PointerTo(t))
	}
	// A promoted method is a wrapper that the compiler wrote.
	fn := runtime.FuncForPC(m.Func.Pointer())
	if file, _ := fn.FileLine(fn.Entry()); file != "<autogenerated>" {
		return ""
	}
	return field
}
