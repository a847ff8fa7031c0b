package interp

import (
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// compare returns the boolean "a rel b", for values of type typ.
func (in *Interp) compare(a, b *Value, rel relation, typ ir.TypeID) *Value {
	if a.kind == scalar && b.kind == scalar {
		return boolean(rel.holds(a.Scalar, b.Scalar))
	}
	if comesFirst(b, a) {
		a, b, rel = b, a, rel.reversed()
	}
	if rel == notEqual {
		return not(in.compare(a, b, equal, typ))
	}
	taint := (a.marks | b.marks) & untracked
	switch {
	case a.kind == unknown:
		return in.compareUnknown(a, b, rel, typ).with(taint)
	case a.kind == condition && b.kind == scalar:
		if b.Int == 0 {
			return not(a)
		}
		return a
	case a.kind == condition || b.kind == condition:
		return in.fresh(taint)
	case a.kind == box && b.kind == box:
		if !a.typ.Matches(b.typ) {
			return no
		}
		return in.compare(a.base, b.base, equal, a.typ)
	case a.kind == record || b.kind == record:
		return in.compareRecords(a, b)
	case a.kind == pointer && b.kind == pointer:
		return boolean(a.name == b.name && slices.Equal(a.offsets, b.offsets))
	case a.isZero() || b.isZero():
		return no // the other is not nil, or is a Step that does something
	case a.kind == step || b.kind == step || a.kind == hierarchy:
		return in.fresh(untracked)
	}
	return no
}

// comesFirst puts the operands of a comparison in one order, so that a == b and
// b == a are the same condition.
func comesFirst(a, b *Value) bool {
	if a.kind == unknown {
		return b.kind != unknown || a.name < b.name
	}
	return a.kind == condition && b.kind == scalar
}

func (in *Interp) compareUnknown(a, b *Value, rel relation, typ ir.TypeID) *Value {
	c := &Value{kind: condition, name: a.name, rel: rel, typ: typ}
	switch {
	case b.kind == unknown && a.name == b.name:
		return boolean(rel&equal != 0)
	case b.kind == unknown: // compare their difference with zero
		c.name = a.name + " - " + b.name
		c.typ = ""
	case a.marks&unlisted != 0 && rel == equal && b.Known():
		in.noteMention(a, b)
		return no
	case b.kind == scalar:
		c.Scalar = b.Scalar
	case b.kind == box && b.base.isZero() && in.isEmpty(b.typ): // the type has one value, so this tests the type
		c.name = typePrefix + a.name
		c.Str = string(b.typ.Base())
	case b.Known():
		// It is untracked because a may never be anything but one of the values
		// that it is compared with, and nothing lists those.
		c.Str = nonScalarPrefix + b.key()
		c.typ = ""
		c.marks = untracked
	default:
		return in.fresh(untracked)
	}
	return c
}

func (in *Interp) compareRecords(a, b *Value) *Value {
	if a.kind == box || b.kind == box {
		return no
	}
	var undecided []*Value
	for i := range max(len(a.elems), len(b.elems)) {
		same := in.compare(a.part(i), b.part(i), equal, "")
		if same.isZero() {
			return no
		}
		if same.kind != scalar {
			undecided = append(undecided, same)
		}
	}
	open := a.isOpen() || b.isOpen()
	switch {
	case len(undecided) == 0 && (!open || a.key() == b.key()):
		return yes
	case len(undecided) == 1 && !open:
		return undecided[0].with(untracked)
	}
	return in.fresh(untracked)
}

// isEmpty reports whether a type is a struct with only one value.
func (in *Interp) isEmpty(id ir.TypeID) bool {
	t := in.prog.Type(id)
	return t != nil && t.Empty
}

func (in *Interp) isInterface(id ir.TypeID) bool {
	t := in.prog.Type(id)
	return t != nil && t.Interface
}

// assert returns the value of a type assertion on x, or nil if it panics.
func (in *Interp) assert(f *frame, p *path, instr *ir.Instr, x *Value) *Value {
	typ := f.subst(instr.Type)
	commaOK := instr.N == 1
	if commaOK && x.kind == box && x.typ != typ && !instr.ToInterface && !instr.Generic {
		// The short way, for all but one case of a type switch.
		in.noteTest(f, p, x.marks, false)
		return zero
	}
	content, ok := in.testType(f, instr, x, typ)
	if typ != instr.From {
		in.noteTest(f, p, x.marks, !ok.isZero())
	}
	switch {
	case commaOK && ok.isZero():
		return zero
	case commaOK:
		return tuple(content, ok)
	case in.possible(p, ok):
		return content
	}
	return nil
}

// testType returns the boolean that x holds a typ, and what the assertion gives if so.
func (in *Interp) testType(f *frame, instr *ir.Instr, x *Value, typ ir.TypeID) (content, ok *Value) {
	// A type argument that is an interface comes without the list of its methods.
	methodsUnknown := !instr.ToInterface && in.isInterface(typ) && typ != instr.From
	switch {
	case x.isZero():
		return x, no
	case typ.IsParam() || methodsUnknown:
		return in.fresh(untracked), in.fresh(untracked)
	case instr.ToInterface || in.isInterface(typ):
		return x, in.implements(x, typ, instr)
	case x.kind == box:
		return x.base, boolean(x.typ.Matches(typ))
	case x.marks&unlisted != 0:
		in.noteMention(x, &Value{kind: box, typ: typ, base: in.payload(typ, x.name)})
		return x, no
	}
	taint := x.marks & untracked
	ok = &Value{kind: condition, name: typePrefix + x.name, rel: equal, typ: f.subst(instr.From), marks: taint}
	ok.Str = string(typ.Base())
	return in.payload(typ, x.name).with(taint), ok
}

// implements returns the boolean that the interface value x has the methods of iface.
func (in *Interp) implements(x *Value, iface ir.TypeID, instr *ir.Instr) *Value {
	if len(instr.Methods) == 0 || iface == instr.From {
		return yes
	}
	if x.kind != box {
		return &Value{kind: unknown, name: x.name + " is " + string(iface), marks: untracked}
	}
	predeclared := !strings.Contains(string(x.typ), ".") // and so without methods
	for _, name := range instr.Methods {
		m, known := in.prog.Method(x.typ, name)
		if !known && !predeclared {
			return in.fresh(untracked)
		}
		if m == nil {
			return no
		}
	}
	return yes
}

// payload returns any value of a type, named for the interface value that holds it.
func (in *Interp) payload(typ ir.TypeID, holder string) *Value {
	if in.isEmpty(typ) {
		return zero
	}
	return &Value{kind: unknown, name: holder + ".(" + string(typ) + ")"}
}
