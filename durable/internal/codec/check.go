package codec

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"unicode"

	"github.com/heddle-go/heddle/internal/core/call"
)

// This file repeats some of the rules by which encoding/json chooses fields and
// methods. rules_test.go fails if a release of Go changes one of them.

// Check returns an error if every value of type t, or an ordinary one, would
// lose something on its way through encoding/json.
func Check(t reflect.Type) error {
	return checker{}.check(t, t.String(), true)
}

// A checker holds the types that have been checked, or are being checked.
type checker map[checked]bool

type checked struct {
	t           reflect.Type
	addressable bool
}

// check checks a type that was reached by path. Only an addressable value can
// use a marshaler that has a pointer receiver.
func (c checker) check(t reflect.Type, path string, addressable bool) error {
	if c[checked{t, addressable}] {
		return nil
	}
	c[checked{t, addressable}] = true

	switch {
	case t.Kind() == reflect.Pointer:
		return c.check(t.Elem(), path, true)
	case t.Kind() == reflect.Interface:
		return refuse(path, "is an interface, so its type would be lost")
	case isReply(t):
		send, _ := t.MethodByName("Send")
		return c.check(send.Type.In(1), "the reply to "+path, true)
	}
	if err := checkMethods(t, path, addressable); err != nil {
		return err
	}
	if hasMarshaler(t) {
		return nil
	}

	switch t.Kind() {
	case reflect.Func, reflect.Chan, reflect.UnsafePointer, reflect.Complex64, reflect.Complex128:
		return refuse(path, "is a "+t.Kind().String())
	case reflect.Slice:
		return c.check(t.Elem(), path+"[i]", true)
	case reflect.Array:
		return c.check(t.Elem(), path+"[i]", addressable)
	case reflect.Map:
		if !isUsableKey(t.Key()) {
			return refuse(path, "has keys that are neither strings, integers nor text marshalers")
		}
		return c.check(t.Elem(), path+"[k]", false)
	case reflect.Struct:
		return c.checkFields(t, path, addressable, map[string]string{}, map[reflect.Type]bool{})
	}
	return nil
}

// isUsableKey reports whether a map's keys of type t are both written and read.
func isUsableKey(t reflect.Type) bool {
	switch {
	case t.Kind() == reflect.String:
		return true
	case t.Implements(marshalText.iface):
		return unmarshalText.on(t)
	}
	return reflect.Int <= t.Kind() && t.Kind() <= reflect.Uintptr
}

// checkFields checks the fields of a struct. They share their JSON names with
// the fields of the structs that embed it, which are in outer. taken has the
// path of the field that has each name.
func (c checker) checkFields(t reflect.Type, path string, addressable bool, taken map[string]string, outer map[reflect.Type]bool) error {
	if outer[t] {
		return refuse(path, "embeds itself")
	}
	outer[t] = true
	defer delete(outer, t)

	for f := range t.Fields() {
		holdsNothing := f.Name == "_" || !f.IsExported() && f.Type.Size() == 0
		if isSkipped(f) || holdsNothing {
			continue
		}
		fieldPath := path + "." + f.Name
		isPointer := f.Type.Kind() == reflect.Pointer
		inner := withoutPointer(f.Type)
		embedsStruct := f.Anonymous && inner.Kind() == reflect.Struct
		if !f.IsExported() && (!embedsStruct || isPointer) {
			return refuse(fieldPath, "is unexported")
		}

		name := taggedName(f)
		if embedsStruct && name == "" {
			if err := c.checkFields(inner, fieldPath, addressable || isPointer, taken, outer); err != nil {
				return err
			}
			continue
		}
		if name == "" {
			name = f.Name
		}
		if other, ok := taken[name]; ok {
			return refuse(fieldPath, "has the same JSON name as "+other)
		}
		taken[name] = fieldPath
		if err := c.check(f.Type, fieldPath, addressable); err != nil {
			return err
		}
	}
	return nil
}

func refuse(path, why string) error {
	return fmt.Errorf(`%s %s: JSON cannot store it; change it, give it a marshaler, or tag the field json:"-"`, path, why)
}

// taggedName returns the name in f's tag, or "" if encoding/json ignores it.
func taggedName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	for _, r := range name {
		isAllowed := unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" !#$%&()*+-./:;<=>?@[]^_{|}~", r)
		if !isAllowed {
			return ""
		}
	}
	return name
}

// hasOption reports whether f's tag has an option such as omitempty.
func hasOption(f reflect.StructField, option string) bool {
	return strings.Contains(f.Tag.Get("json")+",", ","+option+",")
}

func isSkipped(f reflect.StructField) bool { return f.Tag.Get("json") == "-" }

// isReply reports whether t is a machine.Reply of any type.
func isReply(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() == 1 && t.Field(0).Type == reflect.TypeFor[call.Ticket]()
}

func withoutPointer(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// A method is one of the four by which a type encodes or decodes itself.
type method struct {
	iface reflect.Type

	// find looks the method up by a constant name. With a variable one, the
	// linker would have to keep every method of every type in the program.
	find func(reflect.Type) (reflect.Method, bool)
}

var (
	marshalJSON = method{reflect.TypeFor[json.Marshaler](),
		func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("MarshalJSON") }}
	unmarshalJSON = method{reflect.TypeFor[json.Unmarshaler](),
		func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("UnmarshalJSON") }}
	marshalText = method{reflect.TypeFor[encoding.TextMarshaler](),
		func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("MarshalText") }}
	unmarshalText = method{reflect.TypeFor[encoding.TextUnmarshaler](),
		func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("UnmarshalText") }}
)

// on reports whether t has the method, with either kind of receiver.
func (m method) on(t reflect.Type) bool {
	return t.Implements(m.iface) || reflect.PointerTo(t).Implements(m.iface)
}

func hasMarshaler(t reflect.Type) bool { return marshalJSON.on(t) || marshalText.on(t) }

// hasOwnMethods reports whether t has a marshaler or an unmarshaler.
func hasOwnMethods(t reflect.Type) bool {
	return hasMarshaler(t) || unmarshalJSON.on(t) || unmarshalText.on(t)
}

// checkMethods checks the marshaler and unmarshaler of t, if it has any. Where
// a type has the methods for both JSON and text, the former are used.
func checkMethods(t reflect.Type, path string, addressable bool) error {
	writer, reader := marshalJSON, unmarshalJSON
	if !writer.on(t) {
		writer = marshalText
	}
	if !reader.on(t) {
		reader = unmarshalText
	}
	if writer.on(t) && !reader.on(t) {
		return refuse(path, "has a marshaler but no unmarshaler")
	}
	if writer.on(t) && !addressable && !t.Implements(writer.iface) {
		return refuse(path, "is in a map, where its marshaler's pointer receiver is ignored")
	}
	if field := writer.hidingField(t); field != "" {
		return refuse(path, "would be encoded as its embedded "+field+" alone (name that field)")
	}
	if field := reader.hidingField(t); field != "" {
		return refuse(path, "would be decoded as its embedded "+field+" alone (name that field)")
	}
	return nil
}

// hidingField returns the name of the embedded field, at any depth, from which t
// has the method, if there are other fields that the method cannot know of.
func (m method) hidingField(t reflect.Type) string {
	if t.Kind() != reflect.Struct || !m.on(t) || !m.isPromotedTo(t) {
		return ""
	}
	var source *reflect.StructField
	hasOthers := false
	for f := range t.Fields() {
		if source == nil && f.Anonymous && m.on(f.Type) {
			source = &f
		} else if !isSkipped(f) && f.Type.Size() > 0 {
			hasOthers = true
		}
	}
	switch {
	case source == nil:
		return ""
	case hasOthers:
		return source.Name
	}
	return m.hidingField(withoutPointer(source.Type))
}

// isPromotedTo reports whether t, which has the method, does not declare it.
// Package reflect cannot tell, but a promoted method is a wrapper that the
// compiler wrote, and so has no source file.
func (m method) isPromotedTo(t reflect.Type) bool {
	found, ok := m.find(t)
	if !ok {
		found, _ = m.find(reflect.PointerTo(t))
	}
	fn := runtime.FuncForPC(found.Func.Pointer())
	file, _ := fn.FileLine(fn.Entry())
	return file == "<autogenerated>"
}
