package interp

import (
	"go/token"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// A Value is what is known of a Go value. It never changes once built.
type Value struct {
	kind  kind
	marks marks
	rel   relation // of a condition
	ir.Scalar

	typ   ir.TypeID // of a box, an enumeration's constant, or what a condition tests
	name  string    // of an unknown, of the unknown in a condition, or of a heap object
	path  []int     // from the heap object to the part pointed to
	base  *Value    // a box's content; the parts of a record not in elems; a table's older entries
	elems []*Value  // a record's parts; a closure's variables; a table's newest key and value
	types []ir.TypeID
	fn    *ir.Func
	step  *Step
	pos   token.Pos // where an unknown came out of code that is not at hand; an origin's place
	index *index    // of a table, once it has been searched
}

type kind uint8

const (
	scalar    kind = iota // with Scalar zero, the zero value of any type
	unknown               // equal to any other of the same name
	condition             // the boolean "name rel Scalar"
	record                // a struct, array or tuple
	box                   // an interface that is not nil
	pointer               // a pointer, or a map, whose object is a table
	slice                 // Int elements of an array, from the last of path
	table
	function
	turn
	step
	origin // where a Spec was declared
)

// marks say where a value came from.
type marks uint8

const (
	isState marks = 1 << iota // it is the current state
	isEvent                   // it is the event in hand, as opposed to its payload
	derived                   // it was computed from either
	lost                      // it was so computed by code that could not be followed
	other                     // it stands for every value that the code never mentions
	blurred                   // it stands for several values, at the fork numbered Int

	subject = isState | isEvent | derived
)

var (
	zero  = &Value{} // of a variable that nothing has been stored in
	no    = &Value{}
	yes   = integer(1)
	aTurn = &Value{kind: turn}
)

func integer(n int64) *Value    { return &Value{Scalar: ir.Scalar{Int: n}} }
func tuple(vs ...*Value) *Value { return &Value{kind: record, base: zero, elems: vs} }

func boolean(b bool) *Value {
	if b {
		return yes
	}
	return no
}

func (v *Value) isZero() bool { return v.kind == scalar && v.Scalar == ir.Scalar{} }

func (v *Value) with(m marks) *Value {
	if v.marks&m == m {
		return v
	}
	c := *v
	c.marks |= m
	return &c
}

// taint returns the mark of something computed from v in an unknown way.
func (v *Value) taint() marks {
	if v.marks&(subject|lost) != 0 {
		return lost
	}
	return 0
}

// part returns field or element i.
func (v *Value) part(i int) *Value {
	switch v.kind {
	case record:
		if i < len(v.elems) && v.elems[i] != nil {
			return v.elems[i]
		}
		return v.base.part(i)
	case unknown:
		return &Value{kind: unknown, name: v.name + "." + strconv.Itoa(i), marks: v.marks & lost, pos: v.pos}
	}
	return zero
}

// withPart returns v with the part at path replaced.
func (v *Value) withPart(path []int, part *Value) *Value {
	if len(path) == 0 {
		return part
	}
	r := &Value{kind: record, base: v}
	if v.kind == record {
		r.base, r.elems = v.base, v.elems
	}
	elems := make([]*Value, max(len(r.elems), path[0]+1))
	copy(elems, r.elems)
	elems[path[0]] = v.part(path[0]).withPart(path[1:], part)
	r.elems = elems
	return r
}

// child returns a pointer to part i of what v points to.
func (v *Value) child(i int) *Value {
	return &Value{kind: pointer, name: v.name, path: append(slices.Clip(v.path), i), marks: v.marks & lost}
}

// contains reports whether v, or anything held in it directly, satisfies f.
func (v *Value) contains(f func(*Value) bool) bool {
	if v == nil {
		return false
	}
	return f(v) || slices.ContainsFunc(v.elems, func(e *Value) bool { return e.contains(f) }) || v.base.contains(f)
}

// Known reports whether v is one definite value.
func (v *Value) Known() bool {
	return !v.contains(func(v *Value) bool { return v.kind == unknown || v.kind == condition })
}

// key returns text that is the same for two values if they are sure to be equal.
func (v *Value) key() string {
	var b strings.Builder
	v.write(&b, func(v *Value) { b.WriteString(v.name) })
	return b.String()
}

// write spells v, leaving ref to spell the unknowns and heap objects in it.
func (v *Value) write(b *strings.Builder, ref func(*Value)) {
	if v.isZero() {
		return
	}
	if v.kind == record {
		if v.base.kind == unknown {
			ref(v.base)
		}
		for i, e := range v.elems {
			if e == nil {
				continue
			}
			if v.base.kind == unknown || e.contains(func(v *Value) bool { return v.kind != record && !v.isZero() }) {
				b.WriteString("{" + strconv.Itoa(i) + ":")
				e.write(b, ref)
				b.WriteByte('}')
			}
		}
		return
	}
	b.WriteByte('a' + byte(v.kind))
	if v.kind == unknown {
		ref(v)
		return
	}
	b.WriteString(strconv.FormatInt(v.Int, 10))
	if v.Str != "" {
		b.WriteString(strconv.Quote(v.Str))
	}
	switch v.kind {
	case condition, pointer, slice:
		b.WriteByte('0' + byte(v.rel))
		ref(v)
		for _, i := range v.path {
			b.WriteString("." + strconv.Itoa(i))
		}
	case box:
		b.WriteString(string(v.typ))
	case function:
		b.WriteString(v.name)
	case step:
		b.WriteString(v.step.key())
	}
	for _, e := range append(slices.Clip(v.elems), v.base) {
		if e != nil {
			b.WriteByte('(')
			e.write(b, ref)
			b.WriteByte(')')
		}
	}
}

// An index is a table laid out for searching.
type index struct {
	keys   []*Value
	values map[string]*Value
}

func (v *Value) entries() *index {
	if v.index == nil {
		v.index = &index{values: map[string]*Value{}}
		for t := v; t.base != nil; t = t.base {
			if key := t.elems[0].key(); v.index.values[key] == nil {
				v.index.values[key], v.index.keys = t.elems[1], append(v.index.keys, t.elems[0])
			}
		}
		slices.Reverse(v.index.keys)
	}
	return v.index
}
