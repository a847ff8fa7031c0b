package interp

import (
	"slices"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// compute carries out an instruction that has one outcome, and returns its result, if any.
func (in *Interp) compute(f *frame, c *cursor, instr *ir.Instr) *Value {
	arg := func(i int) *Value { return f.get(c, instr.Args[i]) }
	switch instr.Op {
	case ir.Copy:
		return arg(0)
	case ir.Convert:
		return convert(arg(0), instr.N)
	case ir.ToEnum:
		return in.toEnum(c.path, arg(0), f.subst(instr.Type), instr.N)
	case ir.Binary:
		return in.binary(f, c.path, instr, arg(0), arg(1))
	case ir.Not:
		return not(arg(0))
	case ir.Alloc:
		return in.allocate(f, c, ir.Storage(instr.N), zero)
	case ir.Load:
		return in.load(c.path, arg(0))
	case ir.Store:
		c.acted = c.acted || instr.Fallback
		in.store(c.path, arg(0), arg(1))
	case ir.Field:
		return arg(0).part(instr.N)
	case ir.FieldAddr:
		return in.address(arg(0)).child(instr.N)
	case ir.Slice:
		return in.slice(c.path, instr.N, f.getAll(c, instr.Args))
	case ir.MakeMap:
		return in.allocate(f, c, ir.Escapes, &Value{kind: table})
	case ir.Update:
		in.update(c.path, arg(0), arg(1), arg(2))
	case ir.Range:
		return in.allocate(f, c, ir.Local, tuple(in.entriesOf(c.path, arg(0)), zero))
	case ir.Next:
		return in.next(c.path, arg(0))
	case ir.Box:
		return in.box(f.subst(instr.Type), arg(0))
	case ir.Closure:
		code := arg(0)
		return &Value{kind: function, name: code.name, fn: code.fn, types: f.types, elems: f.getAll(c, instr.Args[1:])}
	case ir.Declare:
		in.declare(f, c.path, instr, arg(0))
	default:
		return in.unmodelled(c.path, f.getAll(c, instr.Args))
	}
	return nil
}

// unmodelled returns the result of an instruction that is not modelled, such as
// a send or a conversion to bytes.
func (in *Interp) unmodelled(p *path, args []*Value) *Value {
	in.noteKept(p, args...)
	// What is made of a known string has only one value, and so no branch on it is sure.
	knownText := len(args) == 1 && args[0].kind == scalar && args[0].Str != ""
	if knownText || slices.ContainsFunc(args, isTainted) {
		return in.fresh(untracked)
	}
	return in.fresh(0)
}

// box returns x, of type typ, in an interface.
func (in *Interp) box(typ ir.TypeID, x *Value) *Value {
	if x.kind == box || typ.IsParam() || in.isInterface(typ) {
		return x // of a type parameter, which is an interface already, or may be
	}
	if in.isEmpty(typ) {
		x = zero
	}
	return &Value{kind: box, typ: typ, base: x, marks: x.marks & (subject | untracked)}
}
