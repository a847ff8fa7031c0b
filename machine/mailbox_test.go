package machine

import (
	"context"
	"reflect"
	"testing"
	"unsafe"
)

// Contexts of each shape that Go might store differently in an interface.
type (
	pointerShaped struct{ *valueShaped }
	valueShaped   struct {
		context.Context
		n int
	}
	uncomparable struct {
		context.Context
		tags []string
	}
)

// If this fails, a new Go has changed the layout of interfaces, and identical must be
// rewritten: as it is, it could give one sender's context to another's event.
func TestIdenticalCanLookInsideInterfaces(t *testing.T) {
	if got, want := unsafe.Sizeof(context.Context(nil)), unsafe.Sizeof(interfaceWords{}); got != want {
		t.Fatalf("an interface is %d bytes, and identical reads %d", got, want)
	}
	base := context.Background()
	one, two := &valueShaped{base, 1}, &valueShaped{base, 2}
	all := []context.Context{
		nil, base, context.TODO(), // of no size, so only their types differ
		one, two, pointerShaped{one}, pointerShaped{two}, (*valueShaped)(nil), pointerShaped{},
		uncomparable{base, []string{"a"}}, uncomparable{base, []string{"b"}},
	}
	variable := valueShaped{Context: base}
	for variable.n = range 2 { // an interface must hold a copy, and not point to the variable
		all = append(all, variable)
	}
	for i, a := range all {
		for j, b := range all {
			if got := identical(a, b); got != (i == j) {
				t.Errorf("identical(%#v, %#v) = %v", a, b, got)
			}
		}
	}
	if words := (*interfaceWords)(unsafe.Pointer(&all[3])); words.value != unsafe.Pointer(one) {
		t.Errorf("the second word of an interface that holds %p is %p", one, words.value)
	}
}

func TestPointerFreeKnowsEveryKindThatCanHoldAPointer(t *testing.T) {
	for want, values := range map[bool][]any{
		true:  {false, 1, uint8(1), uintptr(1), 1.5, 1i, [2]struct{ a, b int }{}, struct{}{}},
		false: {"", new(int), []int{}, map[int]int{}, make(chan int), func() {}, unsafe.Pointer(t), [1]any{}, struct{ a, b *int }{}},
	} {
		for _, v := range values {
			if got := pointerFree(reflect.TypeOf(v)); got != want {
				t.Errorf("pointerFree(%T) = %v", v, got)
			}
		}
	}
}

func TestAMachinesMarkIsItsAddressWhateverItsTypes(t *testing.T) {
	m := new(Machine[string, [3]byte, any])
	if got := unsafe.Pointer(m.p.mark()); got != unsafe.Pointer(m) {
		t.Errorf("the mark of %p is %p", m, got)
	}
}

func TestAMachineIsNoLargerThanItMustBe(t *testing.T) {
	if size := unsafe.Sizeof(Machine[int, int, int]{}); size > 368 {
		t.Errorf("a machine of ints is %d bytes", size)
	}
}
