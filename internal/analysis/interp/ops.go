package interp

import (
	"go/token"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// compute carries out an instruction that has one outcome.
func (in *Interp) compute(f *frame, t *thread, instr *ir.Instr) *Value {
	var x *Value
	if len(instr.Args) > 0 {
		x = f.get(t, instr.Args[0])
	}
	switch instr.Op {
	case ir.Copy:
		return x
	case ir.Convert:
		if x.kind != scalar {
			return x
		}
		return &Value{Scalar: ir.Scalar{Int: truncate(x.Int, instr.N)}, marks: x.marks}
	case ir.Binary:
		return in.binary(f, t.world, instr, x, f.get(t, instr.Args[1]))
	case ir.Not:
		return in.not(x)
	case ir.Alloc:
		return in.allocate(f, t, ir.Storage(instr.N), zero)
	case ir.MakeMap:
		return in.allocate(f, t, ir.Escapes, &Value{kind: table})
	case ir.Load:
		return in.load(t.world, x)
	case ir.Store:
		t.acted = t.acted || instr.Fallback
		in.store(t.world, x, f.get(t, instr.Args[1]))
	case ir.Field:
		return x.part(instr.N)
	case ir.FieldAddr:
		return in.address(x).child(instr.N)
	case ir.Slice:
		return in.slice(t.world, instr.N, f.getAll(t, instr.Args))
	case ir.Update:
		key, entries := f.get(t, instr.Args[1]), in.load(t.world, x)
		if entries.kind == table && key.Known() {
			in.store(t.world, x, &Value{kind: table, base: entries, elems: []*Value{key, f.get(t, instr.Args[2])}})
		} else {
			in.store(t.world, x, in.fresh(entries.marks&lost))
		}
	case ir.Range:
		return in.allocate(f, t, ir.Local, tuple(in.entriesOf(t.world, x), zero))
	case ir.Next:
		return in.next(t.world, x)
	case ir.Box:
		return in.box(f.subst(instr.Type), x)
	case ir.Closure:
		return &Value{kind: function, name: x.name, fn: x.fn, types: f.types, elems: f.getAll(t, instr.Args[1:])}
	case ir.Declare:
		in.declare(f, t.world, instr, x)
	default:
		args := f.getAll(t, instr.Args)
		if len(args) == 1 && x.kind == scalar && x.Str != "" || slices.ContainsFunc(args, func(v *Value) bool { return v.taint() != 0 }) {
			return in.fresh(lost)
		}
		return in.fresh(0)
	}
	return nil
}

func (in *Interp) box(typ ir.TypeID, x *Value) *Value {
	if t := in.prog.Type(typ); x.kind == box || typ.IsParam() || t != nil && t.Interface {
		return x // of a type parameter, which is an interface or may be
	}
	if in.isEmpty(typ) {
		x = zero
	}
	return &Value{kind: box, typ: typ, base: x, marks: x.marks & (subject | lost)}
}

func truncate(n int64, bits int) int64 {
	if bits < 0 {
		return n << (64 + bits) >> (64 + bits)
	}
	return int64(uint64(n) << (64 - bits) >> (64 - bits))
}

func (in *Interp) binary(f *frame, w *world, instr *ir.Instr, x, y *Value) *Value {
	if rel := relationOf(instr.Token); rel != 0 {
		v := in.compare(x, y, rel, f.subst(instr.Type))
		if rel == equal || rel == less|greater {
			if !v.isZero() == (rel == equal) {
				in.matched(f, w, x.subjects()|y.subjects(), true)
			} else if x.kind != box || !y.isZero() { // which is a test for nil
				in.matched(f, w, x.subjects()|y.subjects(), false)
			}
		} else {
			in.matched(f, w, x.marks|y.marks, true)
		}
		return v
	}
	m := x.marks | y.marks
	if m&subject != 0 {
		m = m&lost | derived
	}
	a, b := x.Int, y.Int
	if x.kind != scalar || y.kind != scalar || len(x.Str)+len(y.Str) > 1<<10 || instr.N == 64 && (a < 0 || b < 0) {
		v := in.fresh(m & lost)
		if name := "(" + x.key() + instr.Token.String() + y.key() + ")"; len(name) < 100 {
			v.name = name
		}
		if y.kind == scalar && b > 0 {
			in.bound(w, v, instr.Token, b, instr.N > 0 || strings.HasPrefix(x.name, "len "))
		}
		return v
	}
	switch op := instr.Token; {
	case op == token.ADD:
		a += b
	case op == token.SUB:
		a -= b
	case op == token.MUL:
		a *= b
	case op == token.AND:
		a &= b
	case op == token.OR:
		a |= b
	case op == token.XOR:
		a ^= b
	case op == token.AND_NOT:
		a &^= b
	case op == token.QUO && b != 0:
		a /= b
	case op == token.REM && b != 0:
		a %= b
	case op == token.SHL && b >= 0:
		a <<= b
	case op == token.SHR && b >= 0:
		a >>= b
	default:
		return in.fresh(m & lost)
	}
	if instr.N != 0 {
		a = truncate(a, instr.N)
	}
	return &Value{Scalar: ir.Scalar{Int: a, Str: x.Str + y.Str}, marks: m & derived}
}

// bound gives v the range of something op n, if op is a remainder or a mask.
// natural is whether that something cannot be negative.
func (in *Interp) bound(w *world, v *Value, op token.Token, n int64, natural bool) {
	low, high := int64(0), n
	switch {
	case op != token.REM && op != token.AND, len(w.assumed.about(v.name)) > 0:
		return
	case op == token.REM && natural:
		high = n - 1
	case op == token.REM:
		low, high = 1-n, n-1
	}
	in.assume(w, &Value{kind: condition, name: v.name, rel: greater | equal, Scalar: ir.Scalar{Int: low}})
	in.assume(w, &Value{kind: condition, name: v.name, rel: less | equal, Scalar: ir.Scalar{Int: high}})
}

// subjects says whether v is, or is a struct made of, the state or the event.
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

// assert returns the value of a type assertion, or else its outcomes.
func (in *Interp) assert(f *frame, w *world, instr *ir.Instr, x *Value) (*Value, []result) {
	typ := f.subst(instr.Type)
	if x.kind == box && instr.N == 1 && instr.Name == "" && !instr.Generic && x.typ != typ { // most of a type switch
		in.matched(f, w, x.marks, false)
		return zero, nil
	}
	ok, content := no, x
	target := in.prog.Type(typ)
	switch toInterface := instr.Name != "" || target != nil && target.Interface; {
	case x.isZero():
	case typ.IsParam() || toInterface && instr.Name == "" && typ != instr.Types[0]:
		ok, content = in.fresh(lost), in.fresh(lost)
	case toInterface:
		ok = in.implements(x, typ, instr)
	case x.kind == box:
		if x.typ.Matches(typ) {
			ok, content = yes, x.base
		}
	case x.marks&other != 0:
		in.mention(x, &Value{kind: box, typ: typ, base: in.payload(typ, x.name)})
	default:
		ok = &Value{kind: condition, name: typeOf + x.name, rel: equal, typ: f.subst(instr.Types[0]), marks: x.marks & lost}
		ok.Str, content = string(typ.Base()), in.payload(typ, x.name).with(x.marks&lost)
	}
	if x.marks != 0 && typ != instr.Types[0] {
		in.matched(f, w, x.marks, !ok.isZero())
	}
	switch {
	case instr.N == 0 && !in.possible(w, ok):
		return nil, nil
	case instr.N == 0:
		return content, nil
	case ok.isZero():
		return zero, nil
	}
	return tuple(content, ok), nil
}

func (in *Interp) implements(x *Value, iface ir.TypeID, instr *ir.Instr) *Value {
	if len(instr.Methods) == 0 || iface == instr.Types[0] {
		return yes
	}
	if x.kind != box {
		return &Value{kind: unknown, name: x.name + " is " + string(iface), marks: lost}
	}
	for _, name := range instr.Methods {
		if m, known := in.prog.Method(x.typ, name); !known && strings.Contains(string(x.typ), ".") {
			return in.fresh(lost)
		} else if m == nil {
			return no
		}
	}
	return yes
}

// payload returns any value of a type, named for the interface that holds it.
func (in *Interp) payload(typ ir.TypeID, holder string) *Value {
	if in.isEmpty(typ) {
		return zero
	}
	return &Value{kind: unknown, name: holder + ".(" + string(typ) + ")"}
}
