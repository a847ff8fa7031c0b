package codec

import "reflect"

// maxGraftDepth ends the descent through a Spec's data that has a cycle.
const maxGraftDepth = 32

// Graft completes *dst, which has just been decoded, from *src, a Spec's initial
// data. It copies the fields tagged json:"-", in nested structs too.
//
// Decoding over a copy of *src would be simpler, but would bring back map entries
// that had been deleted, and fields that were omitted for being empty.
func Graft[T any](dst, src *T) {
	graft(reflect.ValueOf(dst).Elem(), reflect.ValueOf(src).Elem(), 0)
}

func graft(dst, src reflect.Value, depth int) {
	if depth > maxGraftDepth || traitsOf(dst.Type())&hasGrafts == 0 {
		return
	}
	switch dst.Kind() {
	case reflect.Pointer:
		if !dst.IsNil() && !src.IsNil() {
			graft(dst.Elem(), src.Elem(), depth+1)
		}
	case reflect.Struct:
		for i := range dst.NumField() {
			graftField(dst.Type().Field(i), dst.Field(i), src.Field(i), depth)
		}
	}
}

func graftField(f reflect.StructField, dst, src reflect.Value, depth int) {
	switch {
	case isSkipped(f):
		exposed(dst).Set(exposed(src))
	case isOmittedMap(f):
		// A handler may write to a map that the Spec made, even if it is empty.
		if dst.CanSet() && dst.IsNil() && !src.IsNil() {
			dst.Set(reflect.MakeMap(f.Type))
		}
	case f.IsExported() || f.Anonymous:
		graft(dst, src, depth+1)
	}
}

// isOmittedMap reports whether f is a map that comes back nil if it is empty.
func isOmittedMap(f reflect.StructField) bool {
	return f.Type.Kind() == reflect.Map && f.IsExported() && hasOption(f, "omitempty")
}

// exposed lets an unexported field be read and set.
func exposed(field reflect.Value) reflect.Value {
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}
