package codec

import (
	"encoding/json"
	"reflect"
	"sync"
)

// maxGraftDepth ends the descent through a Spec's data that has a cycle.
const maxGraftDepth = 32

// Graft completes *dst, which has just been decoded, from *src, a Spec's initial
// data. It copies the fields tagged json:"-", in nested structs too, apart from those
// that an unmarshaler sets.
//
// Decoding over a copy of *src would be simpler, but would bring back map entries
// that had been deleted, and fields that were omitted for being empty.
func Graft[T any](dst, src *T) {
	graft(reflect.ValueOf(dst).Elem(), reflect.ValueOf(src).Elem(), nil, 0)
}

// A reloaded returns what a part of the Spec's data becomes on its way through JSON, or
// the zero Value if that is not known. It is nil unless the part is within a struct that
// decodes itself. Such a struct may tag a field json:"-" only to store it in its own way.
type reloaded func() reflect.Value

func graft(dst, src reflect.Value, again reloaded, depth int) {
	if depth > maxGraftDepth || traitsOf(dst.Type())&hasGrafts == 0 {
		return
	}
	switch dst.Kind() {
	case reflect.Pointer:
		if !dst.IsNil() && !src.IsNil() {
			graft(dst.Elem(), src.Elem(), again.part(reflect.Value.Elem), depth+1)
		}
	case reflect.Struct:
		if again == nil && (unmarshalJSON.on(dst.Type()) || unmarshalText.on(dst.Type())) {
			again = sync.OnceValue(func() reflect.Value { return roundTrip(src) })
		}
		for i := range dst.NumField() {
			field := again.part(func(v reflect.Value) reflect.Value { return v.Field(i) })
			graftField(dst.Type().Field(i), dst.Field(i), src.Field(i), field, depth)
		}
	}
}

func graftField(f reflect.StructField, dst, src reflect.Value, again reloaded, depth int) {
	switch {
	case isSkipped(f):
		if again == nil || !isDecoded(dst, src, again) {
			exposed(dst).Set(exposed(src))
		}
	case isOmittedMap(f):
		// A handler may write to a map that the Spec made, even if it is empty.
		if dst.CanSet() && dst.IsNil() && !src.IsNil() {
			dst.Set(reflect.MakeMap(f.Type))
		}
	case f.IsExported() || f.Anonymous:
		graft(dst, src, again, depth+1)
	}
}

// isDecoded reports whether an unmarshaler has given a field its value. A zero may be
// what was stored, and is taken to be if the Spec's own value would have come back.
func isDecoded(dst, src reflect.Value, again reloaded) bool {
	if !dst.IsZero() || src.IsZero() {
		return true
	}
	v := again()
	return v.IsValid() && !v.IsZero()
}

// part returns the reloaded for what pick selects.
func (again reloaded) part(pick func(reflect.Value) reflect.Value) reloaded {
	if again == nil {
		return nil
	}
	return func() reflect.Value {
		whole := again()
		if !whole.IsValid() {
			return whole
		}
		return pick(whole)
	}
}

// roundTrip returns what v becomes in JSON, or the zero Value if it cannot be stored.
func roundTrip(v reflect.Value) reflect.Value {
	encoded, err := json.Marshal(exposed(v).Addr().Interface())
	decoded := reflect.New(v.Type())
	if err != nil || json.Unmarshal(encoded, decoded.Interface()) != nil {
		return reflect.Value{}
	}
	return decoded.Elem()
}

// isOmittedMap reports whether f is a map that comes back nil if it is empty.
func isOmittedMap(f reflect.StructField) bool {
	return f.Type.Kind() == reflect.Map && f.IsExported() && hasOption(f, "omitempty")
}

// exposed lets an unexported field be read and set.
func exposed(field reflect.Value) reflect.Value {
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}
