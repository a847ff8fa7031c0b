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
	typ, slice reflect.Type
	id         int
	op         op
	size       uintptr
	key, elem  *plan
	len        int // of an array
	fields     []field
	immutable  bool // a pointer that, held in an interface, is kept, not copied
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
	opLogValue // whose pointers lead to more than their types say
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
	case "context", "log", "log/slog", "reflect", "testing", module + "abort", module + "internal/core/call":
		return !reflect.PointerTo(t).Implements(errorType) && !slices.Contains(logData, t)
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
	}
	p := &plan{typ: t, slice: reflect.SliceOf(t), id: len(c.types), size: t.Size()}
	c.plans[t], c.types = p, append(c.types, p)

	switch kind := t.Kind(); {
	case isShared(t):
		p.op = opShared
	case t == reflect.TypeFor[time.Time]():
		p.op, p.elem = opTime, c.plan(reflect.TypeFor[*time.Location]())
	case t == reflect.TypeFor[slog.Value]():
		p.op = opLogValue
	case t.PkgPath() == "internal/poll", t == reflect.TypeFor[time.Timer](): // the rest is in the runtime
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
		if (*l)[p.id] = spare[:len(spare)-1]; s.Len() >= n {
			return s
		}
	}
	return reflect.MakeSlice(p.slice, n, n)
}

func (l *pool) release(p *plan, s reflect.Value, used int) {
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
