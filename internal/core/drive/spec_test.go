package drive_test

import (
	"reflect"
	"testing"

	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/machine"
)

// Internal converts a pointer to one Spec into a pointer to the other.
func TestTheTwoSpecsHaveTheSameLayout(t *testing.T) {
	type data [3]byte
	public := reflect.TypeFor[machine.Spec[string, data, error]]()
	internal := reflect.TypeFor[lifecycle.Spec[string, data, error]]()
	if public.NumField() != internal.NumField() {
		t.Fatalf("machine.Spec has %d fields, and lifecycle.Spec %d", public.NumField(), internal.NumField())
	}
	for i := range public.NumField() {
		p, q := public.Field(i), internal.Field(i)
		unused := p.Name == "Name" && p.Type.Kind() == reflect.Pointer && q.Type.Kind() == reflect.UnsafePointer
		if p.Name != q.Name || p.Offset != q.Offset || !unused && !sameRepresentation(p.Type, q.Type) {
			t.Errorf("field %d is %s %v in machine.Spec, and %s %v in lifecycle.Spec", i, p.Name, p.Type, q.Name, q.Type)
		}
	}
}

// sameRepresentation reports whether two types differ only in the names of types that
// have one underlying type.
func sameRepresentation(a, b reflect.Type) bool {
	if a.Kind() != reflect.Func || b.Kind() != reflect.Func {
		return a.Kind() == b.Kind() && a.Size() == b.Size() && a.ConvertibleTo(b)
	}
	same := a.NumIn() == b.NumIn() && a.NumOut() == b.NumOut()
	for i := 0; same && i < a.NumIn(); i++ {
		same = sameRepresentation(a.In(i), b.In(i))
	}
	for i := 0; same && i < a.NumOut(); i++ {
		same = sameRepresentation(a.Out(i), b.Out(i))
	}
	return same
}
