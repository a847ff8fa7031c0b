package codec

import (
	"reflect"
	"sync"
	"unsafe"
)

// traits say what a type has, at any depth, that needs more than encoding it. A
// type with none is made of booleans, numbers and strings alone.
type traits uint8

const (
	hasReplies    traits = 1 << iota // a machine.Reply, or an interface that could hold one
	hasMethods                       // a marshaler or unmarshaler that may not undo the other
	hasParsedKeys                    // see isParsedKey
	hasGrafts                        // a field that Graft sets
	hasOddities                      // see isOdd
	hasOthers                        // anything else that a reload may change, such as a pointer
)

// knownTraits caches traitsOf. Its keys are reflect.Types.
var knownTraits sync.Map

func traitsOf(t reflect.Type) traits {
	if known, ok := knownTraits.Load(t); ok {
		return known.(traits)
	}
	found := findTraits(t, map[reflect.Type]bool{})
	knownTraits.Store(t, found)
	return found
}

// findTraits returns the traits of t, leaving out those of the types in seen.
func findTraits(t reflect.Type, seen map[reflect.Type]bool) (found traits) {
	if seen[t] {
		return 0
	}
	seen[t] = true
	if isReply(t) {
		return hasReplies
	}
	if hasOwnMethods(t) {
		found |= hasMethods
	}
	if isOdd(t) {
		found |= hasOddities
	}
	if isNumber(t) {
		found |= hasOthers
	}
	switch t.Kind() {
	case reflect.Interface:
		found |= hasReplies
	case reflect.Array:
		found |= findTraits(t.Elem(), seen)
	case reflect.Pointer, reflect.Slice:
		found |= hasOthers | findTraits(t.Elem(), seen)
	case reflect.Map:
		found |= hasOthers | findTraits(t.Key(), seen) | findTraits(t.Elem(), seen)
		if isParsedKey(t.Key()) {
			found |= hasParsedKeys
		}
	case reflect.Struct:
		for f := range t.Fields() {
			found |= fieldTraits(f, seen)
			if !isSkipped(f) && !hasOwnMethods(t) && isOddField(f) {
				found |= hasOddities
			}
		}
	}
	return found
}

func fieldTraits(f reflect.StructField, seen map[reflect.Type]bool) traits {
	if isSkipped(f) {
		return hasGrafts
	}
	found := findTraits(f.Type, seen)
	if isOmittedMap(f) {
		found |= hasGrafts
	}
	// What is left out comes back as the zero value, which it need not have been:
	// it may be a negative zero, or have an IsZero method.
	mayBeOmitted := hasOption(f, "omitempty") || hasOption(f, "omitzero")
	if mayBeOmitted && !isOmittedOnlyIfZero(f.Type) {
		found |= hasOthers
	}
	return found
}

func isOmittedOnlyIfZero(t reflect.Type) bool {
	isSimple := t.Kind() == reflect.String || reflect.Bool <= t.Kind() && t.Kind() <= reflect.Uintptr
	return isSimple && !reflect.PointerTo(t).Implements(reflect.TypeFor[zeroReporter]())
}

// walk calls visit for *p and the values in it whose types have the wanted trait,
// apart from fields tagged json:"-". visit reports whether to look inside.
func walk(p any, wanted traits, visit func(reflect.Value) bool) {
	w := walker{wanted: wanted, visit: visit}
	w.walk(reflect.ValueOf(p).Elem())
}

type walker struct {
	wanted traits
	visit  func(reflect.Value) bool
	seen   map[reference]bool
}

// A reference is a pointer, slice or map.
type reference struct {
	t      reflect.Type
	target unsafe.Pointer
	length int
}

func (w *walker) walk(v reflect.Value) {
	if !v.IsValid() || traitsOf(v.Type())&w.wanted == 0 || !w.visit(v) {
		return
	}
	switch v.Kind() {
	case reflect.Interface:
		w.walk(v.Elem())
	case reflect.Pointer:
		if w.firstVisit(v, 1) {
			w.walk(v.Elem())
		}
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Array || w.firstVisit(v, v.Len()) {
			for i := range v.Len() {
				w.walk(v.Index(i))
			}
		}
	case reflect.Map:
		if w.firstVisit(v, v.Len()) {
			for _, elem := range v.Seq2() {
				w.walk(elem)
			}
		}
	case reflect.Struct:
		for i := range v.NumField() {
			field := v.Field(i)
			// The cheap test comes first: looking up a field's tag allocates.
			if traitsOf(field.Type())&w.wanted != 0 && !isSkipped(v.Type().Field(i)) {
				w.walk(field)
			}
		}
	}
}

// firstVisit notes what v refers to, and reports whether that is new. A value
// may have cycles, which are left for encoding/json to report.
func (w *walker) firstVisit(v reflect.Value, length int) bool {
	ref := reference{v.Type(), v.UnsafePointer(), length}
	if ref.target == nil || length == 0 || w.seen[ref] {
		return false
	}
	if w.seen == nil {
		w.seen = map[reference]bool{}
	}
	w.seen[ref] = true
	return true
}
