package deep

import (
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"time"
	"unsafe"
)

// A plan says how to encode the values of one type. It never changes.
type plan struct {
	typ       reflect.Type
	slice     reflect.Type // []typ
	id        int          // its index in Codec.types
	op        op
	size      uintptr
	key, elem *plan
	len       int // of an array
	fields    []field
	immutable bool // a pointer that, held in an interface, is kept, not copied
}

type field struct {
	name   string
	offset uintptr
	plan   *plan
}

// An op is a way of encoding.
type op uint8

const (
	opBits op = iota // a boolean or a number
	opString
	opArray
	opStruct
	opTime
	opLogValue // a slog.Value, whose pointers lead to more than their types say
	opPointer
	opSlice
	opMap
	opChan
	opInterface
	opHandle  // kept by its identity
	opNilOnly // a function or an unsafe.Pointer
	opRefused // a file or a timer, most of which lies in the runtime
)

const module = "github.com/heddle-go/heddle/"

// isHandle reports whether values of t are handles: what they refer to lies
// outside any value, or never changes, and a copy of it would not work.
func isHandle(t reflect.Type) bool {
	if t.Kind() != reflect.Pointer {
		return t.PkgPath() == "unique"
	}
	t = t.Elem()
	if t.Kind() != reflect.Struct {
		return false // such as a pointer to a variable of type context.Context
	}
	switch t.PkgPath() {
	case "context", "log", "log/slog", "reflect", "testing", module + "abort", module + "internal/core/call":
		return !reflect.PointerTo(t).Implements(errorType) && !slices.Contains(logData, t)
	}
	return slices.Contains(handles[t.PkgPath()], TypeName(t))
}

// handles lists, by package, the other structs that a handle may point to.
var handles = map[string][]string{
	"time":                         {"Location"},
	module + "task":                {"Scope"},
	module + "machine":             {"Hierarchy", "Keyed", "Machine", "Name", "Topic"},
	module + "machine/machinetest": {"Driver", "Recorder", "driverRef", "nodeContext", "peer", "process"},
}

// isAdapter reports whether t is what machine.Adapt's result points to.
func isAdapter(t reflect.Type) bool {
	return t.PkgPath() == module+"machine" && TypeName(t) == "adapter"
}

// wrapsUserFunc reports whether t is a struct of Heddle's that holds a function of the
// user's, in a field that the user cannot tag: that of machine.Adapt or machine.Subscribe.
func wrapsUserFunc(t reflect.Type) bool {
	return isAdapter(t) || t.PkgPath() == module+"machine" && TypeName(t) == "subscription"
}

var (
	errorType  = reflect.TypeFor[error]()
	plainError = reflect.TypeOf(errors.ErrUnsupported) // what errors.New returns
	logData    = []reflect.Type{reflect.TypeFor[slog.Value](), reflect.TypeFor[slog.Attr](), reflect.TypeFor[slog.Record]()}
)

func (c *Codec) plan(t reflect.Type) *plan {
	if p := c.plans[t]; p != nil {
		return p
	}
	if c.plans == nil {
		c.plans = make(map[reflect.Type]*plan)
		c.copyable = make(map[reflect.Type]bool)
	}
	// The plan is listed before it is filled in, since a type may refer to itself.
	p := &plan{typ: t, slice: reflect.SliceOf(t), id: len(c.types), size: t.Size()}
	c.plans[t] = p
	c.types = append(c.types, p)

	switch kind := t.Kind(); {
	case isHandle(t):
		p.op = opHandle
	case t == reflect.TypeFor[time.Time]():
		p.op, p.elem = opTime, c.plan(reflect.TypeFor[*time.Location]())
	case t == reflect.TypeFor[slog.Value]():
		p.op = opLogValue
	case t.PkgPath() == "internal/poll", t == reflect.TypeFor[time.Timer]():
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
	case kind == reflect.Chan:
		p.op, p.elem = opChan, c.plan(t.Elem())
	case kind == reflect.Func || kind == reflect.UnsafePointer:
		p.op = opNilOnly
	}
	return p
}

func (c *Codec) fields(t reflect.Type) (fields []field) {
	for f := range t.Fields() {
		tag := f.Tag.Get("machinetest")
		if tag == "copy" {
			c.allowChansIn(f.Type)
		}
		var p *plan
		switch {
		case f.Name == "_":
			continue
		case tag == "shared" || wrapsUserFunc(t) && f.Type.Kind() == reflect.Func:
			p = &plan{typ: f.Type, op: opHandle, size: f.Type.Size()}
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
	switch p.op {
	case opPointer, opInterface, opChan:
		return false
	case opArray:
		return p.elem.selfContained()
	}
	return true
}

func (p *plan) isByte() bool { return p.op == opBits && p.size == 1 }

func (p *plan) mayHoldTime() bool {
	return p.op == opTime || p.typ.Kind() == reflect.Int64 || p.typ.Kind() == reflect.Float64
}

// at returns the variable at ptr, free of reflect's limits on unexported fields.
func (p *plan) at(ptr unsafe.Pointer) reflect.Value { return reflect.NewAt(p.typ, ptr).Elem() }

// memory returns the bytes at ptr, without copying them.
func (p *plan) memory(ptr unsafe.Pointer) string { return unsafe.String((*byte)(ptr), p.size) }

func (p *plan) index(base unsafe.Pointer, i int) unsafe.Pointer {
	return unsafe.Add(base, uintptr(i)*p.size)
}

// A pool lends slices of zero values, for what has no address: the entries of a
// map, and the value in an interface.
type pool [][]reflect.Value // by the id of a plan

// borrow returns a slice of at least n values, to give back to release.
func (l *pool) borrow(p *plan, n int) reflect.Value {
	for len(*l) <= p.id {
		*l = append(*l, nil)
	}
	if spare := (*l)[p.id]; len(spare) > 0 {
		s := spare[len(spare)-1]
		(*l)[p.id] = spare[:len(spare)-1]
		if s.Len() >= n {
			return s
		}
	}
	return reflect.MakeSlice(p.slice, n, n)
}

func (l *pool) release(p *plan, s reflect.Value, used int) {
	// Slicing allocates, so it pays only where little of s was used.
	if s.Len() <= 4*used {
		s.Clear()
	} else {
		s.Slice(0, used).Clear()
	}
	(*l)[p.id] = append((*l)[p.id], s)
}

type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}
