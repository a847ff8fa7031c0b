package describe

import (
	"fmt"
	"reflect"
	"strconv"
)

// maxName is the most characters that are shown of a state or an event.
const maxName = 200

// EventType names an event without giving its payload away, for logs, traces
// and pages: by its type or, for a constant, by its name too.
func EventType(event any) string {
	v := reflect.ValueOf(event)
	if !v.IsValid() {
		return "nil"
	}
	if isNamedConstant(v) {
		return v.Type().String() + "(" + Value(event, maxName) + ")"
	}
	return v.Type().String()
}

// isNamedConstant reports whether v is a small integer with a String method,
// and so must be one of an enumeration. A large one may be an amount or an id.
func isNamedConstant(v reflect.Value) bool {
	const mostConstants = 64
	small := v.CanInt() && uint64(v.Int()) < mostConstants || v.CanUint() && v.Uint() < mostConstants
	return small && v.Type().Implements(reflect.TypeFor[fmt.Stringer]())
}

// Event names an event in an error. An event that has fields or elements is
// named by its type alone. A string or a number is shown, since nothing else
// tells such events apart; [Error] takes it out again for a log.
func Event[E any](event E) string {
	v := reflect.ValueOf(event)
	if !v.IsValid() {
		return "nil"
	}
	if isComposite(v.Kind()) || v.Kind() == reflect.Pointer {
		return v.Type().String()
	}
	if hasPrintMethod(v) && !isNamedConstant(v) {
		return v.Type().String() + "(" + strconv.Quote(Value(event, maxName)) + ")"
	}
	return State(event)
}

// State names a state in an error. Where S is an interface, a state is named by
// its type, and its fields are left out as a payload.
func State[S any](state S) string {
	v := reflect.ValueOf(state)
	if !v.IsValid() {
		return "nil"
	}
	isVariant := reflect.TypeFor[S]().Kind() == reflect.Interface
	printsItself := hasPrintMethod(v)
	if isVariant && !printsItself && (isComposite(v.Kind()) || v.Kind() == reflect.Pointer) {
		return v.Type().String()
	}

	text := Value(state, maxName)
	if v.Kind() == reflect.String && !printsItself {
		return strconv.Quote(text)
	}
	isBuiltIn := v.Type().PkgPath() == ""
	if isBuiltIn || printsItself && !isVariant {
		return text
	}
	return v.Type().String() + "(" + text + ")"
}
