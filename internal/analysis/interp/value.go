package interp

import (
	"go/token"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// A Value is what is known of a Go value. It never changes once built, apart
// from its index, so paths share Values freely. Which fields mean something
// depends on its kind.
type Value struct {
	kind         kind
	marks        marks
	rel          relation
	neverReturns bool
	guessed      bool
	ir.Scalar

	typ     ir.TypeID
	name    string
	offsets []int
	base    *Value
	elems   []*Value
	types   []ir.TypeID
	fn      *ir.Func
	step    *Step
	tree    *Hierarchy
	pos     token.Pos
	choices []ir.Scalar
	index   *index
}

type kind uint8

const (
	// A scalar is a number, a boolean or a string: Scalar, with typ set for a
	// constant of an enumeration. With Scalar zero it is the zero value of any type.
	scalar kind = iota

	// An unknown is equal to any other of the same name. pos is set if it came
	// out of code that is not at hand, and choices if it is one of those,
	// or with guessed, if it is likely to be.
	unknown

	// A condition is the boolean "name rel Scalar", where name is an unknown of type typ.
	condition

	// A record is a struct, an array or a tuple. Its parts are in elems, and
	// where that has none or nil, in base.
	record

	// A box is an interface that holds base, of the dynamic type typ.
	box

	// A pointer leads to the heap object called name, and within that to the part
	// at offsets. A map is a pointer to a table.
	pointer

	// A slice is Int elements of an array, from the one that it leads to as a pointer would.
	slice

	// A table is a map's entries: the key and value in elems, and the older ones in base.
	table

	// A function has the ID name, the code fn if that is at hand, the type
	// arguments types, and the captured variables elems.
	function

	turn      // a machine.Turn or a machine.Entry
	step      // a machine.Step, as step
	hierarchy // a *machine.Hierarchy, as tree
	origin    // the record that a Spec was declared at pos, for the state and event in types
)

// marks say where a value came from.
type marks uint8

const (
	isState   marks = 1 << iota // it is the state being asked
	isEvent                     // it is the event in hand, as opposed to its payload
	derived                     // it was computed from either
	untracked                   // it was computed from either, by code that could not be followed
	unlisted                    // it stands for every value that the code never mentions
	merged                      // it stands for several values, at the fork numbered Int
	computed                    // it is unknown, and comes of arithmetic or a conversion

	subject = isState | isEvent | derived
)

var (
	zero  = &Value{} // this very one is what a variable holds until something is stored in it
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

// Constant returns a value of an enumeration.
func Constant(typ ir.TypeID, c ir.Scalar) *Value { return &Value{Scalar: c, typ: typ} }

func (v *Value) isZero() bool { return v.kind == scalar && v.Scalar == ir.Scalar{} }

// isReference reports whether v leads to a heap object.
func (v *Value) isReference() bool { return v.kind == pointer || v.kind == slice }

// isOpen reports whether v is a record whose unwritten parts are unknown.
func (v *Value) isOpen() bool { return v.kind == record && v.base.kind == unknown }

// isCode reports whether v is something that decides what a machine does, as
// opposed to data. Such values are taken not to change unless they are seen to.
func isCode(v *Value) bool { return v.kind == function || v.kind == table || v.kind == hierarchy }

// Known reports whether v is one definite value.
func (v *Value) Known() bool {
	return !v.contains(func(v *Value) bool { return v.kind == unknown || v.kind == condition })
}

// Current reports whether v is the state that the callback was asked in, even
// though not all of that is known.
func (v *Value) Current() bool {
	return v.marks&isState != 0 && v.marks&derived == 0 && v.kind != scalar
}

// Computed reports whether v is unknown, and may be none of its type's constants.
func (v *Value) Computed() bool { return v.kind == unknown && v.marks&(computed|merged) != 0 }

// with returns v with the marks m added.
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
	if v.marks&(subject|untracked) != 0 {
		return untracked
	}
	return 0
}

func isTainted(v *Value) bool { return v.taint() != 0 }

// subjects says whether v is the state or the event, or a struct made of them.
func (v *Value) subjects() marks {
	m := v.marks
	if v.kind == record {
		for _, e := range v.elems {
			if e != nil {
				m |= e.marks
			}
		}
	}
	return m & (isState | isEvent)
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
		return &Value{kind: unknown, name: v.name + "." + strconv.Itoa(i), marks: v.marks & untracked, pos: v.pos}
	}
	return zero
}

// withPart returns v with a part replaced: part offsets[0], or part offsets[1] of that, and so on.
func (v *Value) withPart(part *Value, offsets ...int) *Value {
	if len(offsets) == 0 {
		return part
	}
	base, old := v, []*Value(nil)
	if v.kind == record {
		base, old = v.base, v.elems
	}
	i := offsets[0]
	elems := make([]*Value, max(len(old), i+1))
	copy(elems, old)
	elems[i] = v.part(i).withPart(part, offsets[1:]...)
	return &Value{kind: record, base: base, elems: elems}
}

// child returns a pointer to part i of what v points to.
func (v *Value) child(i int) *Value {
	return &Value{kind: pointer, name: v.name, offsets: append(slices.Clip(v.offsets), i), marks: v.marks & untracked}
}

// target returns a pointer to all that the pointer or slice v gives access to.
func (v *Value) target() *Value {
	if v.kind == slice {
		return &Value{kind: pointer, name: v.name, offsets: v.offsets[:len(v.offsets)-1]}
	}
	return v
}

// elementAddress returns a pointer to element i of the slice v.
func (v *Value) elementAddress(i int) *Value {
	first := v.offsets[len(v.offsets)-1]
	return v.target().child(first + i)
}

// contains reports whether v, or anything held in it without a pointer, satisfies f.
func (v *Value) contains(f func(*Value) bool) bool {
	if v == nil {
		return false
	}
	return f(v) || slices.ContainsFunc(v.elems, func(e *Value) bool { return e.contains(f) }) || v.base.contains(f)
}

// key returns text that is the same for two values if they are sure to be equal.
func (v *Value) key() string {
	var b strings.Builder
	v.write(&b, func(v *Value) { b.WriteString(v.name) })
	return b.String()
}

// Shape returns text that is the same for values of which the same is known.
func (v *Value) Shape() string {
	var b strings.Builder
	v.write(&b, func(v *Value) {
		b.WriteByte('?')
		if v.isReference() {
			b.WriteString(v.name)
		}
	})
	return b.String()
}

// write prints v, and has writeName print the unknowns and heap objects in it.
// Every form of a zero is spelt as nothing.
func (v *Value) write(b *strings.Builder, writeName func(*Value)) {
	if v.isZero() {
		return
	}
	if v.kind == record {
		v.writeRecord(b, writeName)
		return
	}
	b.WriteByte('a' + byte(v.kind))
	if v.kind == unknown {
		writeName(v)
		return
	}
	b.WriteString(strconv.FormatInt(v.Int, 10))
	if v.Str != "" {
		b.WriteString(strconv.Quote(v.Str))
	}
	switch v.kind {
	case condition, pointer, slice:
		b.WriteByte('0' + byte(v.rel))
		writeName(v)
		for _, i := range v.offsets {
			b.WriteString("." + strconv.Itoa(i))
		}
	case box:
		b.WriteString(string(v.typ))
	case function:
		b.WriteString(v.name)
	case step:
		b.WriteString(v.step.key())
	case hierarchy:
		b.WriteString(v.tree.key())
	}
	for _, e := range append(slices.Clip(v.elems), v.base) {
		if e != nil {
			b.WriteByte('(')
			e.write(b, writeName)
			b.WriteByte(')')
		}
	}
}

func (v *Value) writeRecord(b *strings.Builder, writeName func(*Value)) {
	if v.isOpen() {
		writeName(v.base)
	}
	nonZero := func(v *Value) bool { return v.kind != record && !v.isZero() }
	for i, e := range v.elems {
		if e != nil && (v.isOpen() || e.contains(nonZero)) {
			b.WriteString("{" + strconv.Itoa(i) + ":")
			e.write(b, writeName)
			b.WriteByte('}')
		}
	}
}

// An index is a table laid out for searching.
type index struct {
	keys   []*Value          // oldest first
	values map[string]*Value // by the key's key()
}

// entries returns the index of the table v.
func (v *Value) entries() *index {
	if v.index != nil {
		return v.index
	}
	x := &index{values: map[string]*Value{}}
	for t := v; t.base != nil; t = t.base {
		key, value := t.elems[0], t.elems[1]
		if x.get(key) == nil { // or else a newer entry has replaced this one
			x.values[key.key()] = value
			x.keys = append(x.keys, key)
		}
	}
	slices.Reverse(x.keys)
	v.index = x
	return x
}

func (x *index) get(key *Value) *Value { return x.values[key.key()] }

// withEntry returns the table v with one more entry.
func (v *Value) withEntry(key, value *Value) *Value {
	return &Value{kind: table, base: v, elems: []*Value{key, value}}
}
