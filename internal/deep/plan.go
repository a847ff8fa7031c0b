package deep

import (
	"reflect"
	"slices"
	"time"
	"unsafe"
)

// A plan says how to encode the values of one type.
type plan struct {
	typ       reflect.Type
	id        int
	op        op
	size      uintptr
	key, elem *plan
	len       int // of an array
	fields    []field
	immutable bool // a pointer that, held in an interface, is kept by its content

	slice reflect.Type    // of such values, once needed
	spare []reflect.Value // slices of this type's values, for scratch
}

type field struct {
	name   string
	offset uintptr
	plan   *plan
}

type op uint8

const (
	opBits op = iota // a boolean or a number
	opString
	opArray
	opStruct
	opTime
	opPointer
	opSlice
	opMap
	opInterface
	opShared  // kept by its identity
	opNilOnly // a function, a channel or an unsafe.Pointer
	opRefused
)

const module = "github.com/heddle-go/heddle/"

// isShared reports whether values of t are handles: what they refer to lies
// outside any value, or never changes, and a copy of it would not work.
func isShared(t reflect.Type) bool {
	if t.Kind() != reflect.Pointer {
		return t.PkgPath() == "unique"
	}
	switch t = t.Elem(); t.PkgPath() {
	case "context", "log", "log/slog", "reflect", "testing", module + "abort", module + "internal/call":
		return !reflect.PointerTo(t).Implements(errorType)
	}
	return t.Kind() == reflect.Struct && slices.Contains(handles[t.PkgPath()], TypeName(t))
}

var handles = map[string][]string{
	"time":                         {"Location"},
	module + "task":                {"Scope"},
	module + "machine":             {"Machine", "Name"},
	module + "machine/machinetest": {"Driver", "Recorder", "door", "peer", "process"},
}

// isAdapter reports whether t is what machine.Adapt's result points to.
func isAdapter(t reflect.Type) bool {
	return t.PkgPath() == module+"machine" && TypeName(t) == "adapter"
}

var errorType = reflect.TypeFor[error]()

func (c *Codec) plan(t reflect.Type) *plan {
	if p := c.plans[t]; p != nil {
		return p
	}
	if c.plans == nil {
		c.plans = make(map[reflect.Type]*plan)
	}
	p := &plan{typ: t, id: len(c.types), size: t.Size()}
	c.plans[t], c.types = p, append(c.types, p)

	switch kind := t.Kind(); {
	case isShared(t):
		p.op = opShared
	case t == reflect.TypeFor[time.Time]():
		p.op, p.elem = opTime, c.plan(reflect.TypeFor[*time.Location]())
	case t.PkgPath() == "internal/poll": // an open file or socket
		p.op = opRefused
	case kind == reflect.String:
		p.op = opString
	case kind == reflect.Array:
		p.op, p.elem, p.len = opArray, c.plan(t.Elem()), t.Len()
	case kind == reflect.Struct:
		p.op, p.fields = opStruct, c.fields(t)
	case kind == reflect.Pointer:
		p.op, p.elem = opPointer, c.plan(t.Elem())
		p.immutable = t.Implements(errorType) || isAdapter(t.Elem())
	case kind == reflect.Slice:
		p.op, p.elem = opSlice, c.plan(t.Elem())
	case kind == reflect.Map:
		p.op, p.key, p.elem = opMap, c.plan(t.Key()), c.plan(t.Elem())
	case kind == reflect.Interface:
		p.op = opInterface
	case kind == reflect.Func || kind == reflect.Chan || kind == reflect.UnsafePointer:
		p.op = opNilOnly
	}
	return p
}

func (c *Codec) fields(t reflect.Type) (fields []field) {
	for f := range t.Fields() {
		var p *plan
		switch {
		case f.Name == "_":
			continue
		case f.Tag.Get("machinetest") == "shared" || isAdapter(t) && f.Type.Kind() == reflect.Func:
			p = &plan{typ: f.Type, op: opShared, size: f.Type.Size()}
		case t.PkgPath() == "sync/atomic" && f.Type.Kind() == reflect.UnsafePointer:
			p = c.plan(t.Field(0).Type.Elem()) // an atomic.Pointer[T] begins with a [0]*T
		default:
			p = c.plan(f.Type)
		}
		fields = append(fields, field{f.Name, f.Offset, p})
	}
	return fields
}

// selfContained reports whether a comparable type leads to no other memory, so
// that its encoding does not depend on what has been encoded before.
func (p *plan) selfContained() bool {
	for _, f := range p.fields {
		if !f.plan.selfContained() {
			return false
		}
	}
	return p.op != opPointer && p.op != opInterface && (p.op != opArray || p.elem.selfContained())
}

func (p *plan) at(ptr unsafe.Pointer) reflect.Value { return reflect.NewAt(p.typ, ptr).Elem() }

func (p *plan) memory(ptr unsafe.Pointer) string { return unsafe.String((*byte)(ptr), p.size) }

func (p *plan) index(base unsafe.Pointer, i int) unsafe.Pointer {
	return unsafe.Add(base, uintptr(i)*p.size)
}

// borrow returns a slice of at least n zero values, to give back to release.
func (p *plan) borrow(n int) reflect.Value {
	if last := len(p.spare) - 1; last >= 0 {
		s := p.spare[last]
		if p.spare = p.spare[:last]; s.Len() >= n {
			return s
		}
	}
	return reflect.MakeSlice(p.sliceType(), n, n)
}

func (p *plan) sliceType() reflect.Type {
	if p.slice == nil {
		p.slice = reflect.SliceOf(p.typ)
	}
	return p.slice
}

func (p *plan) release(s reflect.Value, used int) {
	for i := range used {
		s.Index(i).SetZero()
	}
	p.spare = append(p.spare, s)
}

type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}
