package ir

import (
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// appendInstr appends the translation of instr to list, which has the
// translation of what precedes it in its block.
func (b *body) appendInstr(list []Instr, instr ssa.Instruction) []Instr {
	in := Instr{Dst: -1, Live: b.live[instr.Block().Index], Pos: instr.Pos()}
	if v, ok := instr.(ssa.Value); ok {
		if b.repeated[v] {
			return list
		}
		in.Dst = b.regs[v]
		if Named(Deref(v.Type()), MachinePath, "Spec") != nil {
			b.out.UsesSpec = true
		}
	}
	b.translate(&in, instr)
	if len(list) == 0 && b.isCase(&in, instr) {
		in.Op = Case
	}
	list = append(list, in)

	if field, spec := onEventStoredBy(instr); spec != nil {
		b.set(&in, Declare, field.X)
		in.Detail = &Detail{Machine: *b.machineTypes(spec)}
		list = append(list, in)
	}
	return list
}

func (b *body) set(in *Instr, op Op, args ...ssa.Value) {
	in.Op = op
	in.Args = b.operands(args...)
}

// translate sets what in does to what instr does.
func (b *body) translate(in *Instr, instr ssa.Instruction) {
	switch v := instr.(type) {
	case *ssa.Alloc:
		in.Op = Alloc
		in.N = int(storageOf(v))
	case *ssa.BinOp:
		b.set(in, Binary, v.X, v.Y)
		in.Token = v.Op
		in.Type = b.typeID(v.X.Type())
		in.N = bits(v.X.Type())
	case *ssa.UnOp:
		b.unary(in, v)
	case *ssa.ChangeType:
		b.changeType(in, v)
	case *ssa.Convert:
		b.convert(in, v)
	case *ssa.ChangeInterface:
		b.set(in, Copy, v.X)
		b.noteConversion(v.X.Type(), v.Type())
	case *ssa.MakeInterface:
		b.set(in, Box, v.X)
		in.Type = b.typeID(v.X.Type())
		// The result of var _ Event = (*T)(nil) has no referrers.
		if pos := boxingPos(v); len(*v.Referrers()) > 0 && !b.skipped(pos) {
			b.noteBoxing(v.Type(), v.X.Type(), pos)
		}
	case *ssa.TypeAssert:
		b.assert(in, v)
	case *ssa.Extract:
		b.set(in, Field, v.Tuple)
		in.N = v.Index
	case *ssa.Field:
		b.set(in, Field, v.X)
		in.N = partNumber(v.X.Type(), v.Field)
	case *ssa.FieldAddr:
		b.set(in, FieldAddr, v.X)
		in.N = partNumber(Deref(v.X.Type()), v.Field)
	case *ssa.Index:
		b.set(in, Index, v.X, v.Index)
		in.N = arrayLength(v.X.Type())
		in.Type = b.typeID(v.Index.Type())
		if in.N < 0 { // a byte of a string
			in.Op = Unknown
		}
	case *ssa.IndexAddr:
		b.set(in, IndexAddr, v.X, v.Index)
		in.N = arrayLength(v.X.Type())
		in.Type = b.typeID(v.Index.Type())
	case *ssa.Slice:
		b.set(in, Slice, v.X, v.Low)
		in.N = arrayLength(v.X.Type())
		if v.High != nil {
			in.Args = append(in.Args, b.operand(v.High))
		}
	case *ssa.MakeMap:
		in.Op = MakeMap
	case *ssa.Lookup:
		b.set(in, Lookup, v.X, v.Index)
		in.N = oneIf(v.CommaOk)
		in.Type = b.typeID(v.Index.Type())
	case *ssa.MapUpdate:
		b.set(in, Update, v.Map, v.Key, v.Value)
	case *ssa.Range:
		b.set(in, Range, v.X)
	case *ssa.Next:
		b.set(in, Next, v.Iter)
	case *ssa.MakeClosure:
		b.set(in, Closure, append([]ssa.Value{v.Fn}, v.Bindings...)...)
	case *ssa.Store:
		b.set(in, Store, v.Addr, v.Val)
		in.Detail = &Detail{Fallback: b.syntax.fallback[v.Pos()]}
	case *ssa.Call:
		b.call(in, v.Common())
		if len(*v.Referrers()) == 0 && Named(v.Type(), MachinePath, "Step") != nil {
			b.unused[v.Pos()] = true
		}
	case *ssa.Defer:
		b.call(in, v.Common())
		in.N = int(in.Op)
		in.Op = Defer
	case *ssa.Go:
		// The goroutine is not followed. It may do anything to its arguments, at any time.
		b.call(in, v.Common())
		in.Op = Builtin
		in.Name = "go"
	case *ssa.RunDefers:
		in.Op = RunDefers
	case *ssa.Jump:
		in.Op = Jump
	case *ssa.If:
		b.set(in, If, v.Cond)
	case *ssa.Return:
		b.set(in, Return, v.Results...)
		in.Detail = &Detail{Early: b.syntax.earlyReturns[v.Pos()]}
	case *ssa.Panic:
		in.Op = Panic
	default:
		in.Op = Unknown
		for _, arg := range instr.Operands(nil) {
			in.Args = append(in.Args, b.operand(*arg))
		}
	}
}

// isCase reports whether in, which translates instr, compares a value with a
// constant only to branch on the result straight away.
func (b *body) isCase(in *Instr, instr ssa.Instruction) bool {
	test, ok := instr.(*ssa.BinOp)
	if !ok || test.Op != token.EQL || in.Args[1] >= 0 || b.out.Literals[^in.Args[1]].Opaque != "" {
		return false
	}
	code := test.Block().Instrs
	branch, ok := code[len(code)-1].(*ssa.If)
	return ok && code[len(code)-2] == test && branch.Cond == test && len(*test.Referrers()) == 1
}

// onEventStoredBy returns the field and the Spec's type, if instr sets a Spec's OnEvent.
func onEventStoredBy(instr ssa.Instruction) (*ssa.FieldAddr, *types.Named) {
	store, ok := instr.(*ssa.Store)
	if !ok {
		return nil, nil
	}
	field, ok := store.Addr.(*ssa.FieldAddr)
	if !ok {
		return nil, nil
	}
	spec := Named(Deref(field.X.Type()), MachinePath, "Spec")
	if spec == nil || partNumber(spec, field.Field) != SpecOnEvent {
		return nil, nil
	}
	return field, spec
}

// unary translates v. Negation and complement become binary operations.
func (b *body) unary(in *Instr, v *ssa.UnOp) {
	switch v.Op {
	case token.MUL:
		b.set(in, Load, v.X)
	case token.NOT:
		b.set(in, Not, v.X)
	case token.SUB, token.XOR:
		left := b.integer(0) // -x is 0 - x
		if v.Op == token.XOR {
			left = b.integer(-1) // ^x is -1 ^ x
		}
		in.Op = Binary
		in.Args = []Operand{left, b.operand(v.X)}
		in.Token = v.Op
		in.Type = b.typeID(v.Type())
		in.N = bits(v.Type())
	default:
		b.set(in, Unknown, v.X)
	}
}

func (b *body) changeType(in *Instr, v *ssa.ChangeType) {
	b.set(in, Copy, v.X)
	from := b.typeID(v.X.Type())
	switch {
	case from.IsParam() && types.IsInterface(v.Type()) && !b.typeID(v.Type()).IsParam():
		// SSA takes a type parameter for an interface, but its type argument may not be one.
		in.Op = Box
		in.Type = from
	case b.isEnum(v.Type()):
		in.Op = ToEnum
		in.Type = from
		in.N = bits(v.Type())
	default:
		b.noteConversion(v.X.Type(), v.Type())
	}
}

func (b *body) convert(in *Instr, v *ssa.Convert) {
	b.set(in, Unknown, v.X)
	in.N = bits(v.Type())
	integers := in.N != 0 && bits(v.X.Type()) != 0
	switch {
	case b.isEnum(v.Type()) && integers:
		in.Op = ToEnum
		in.Type = b.typeID(v.X.Type())
	case b.isEnum(v.Type()):
		// From bytes or a float, which are not modelled: the operand stays unknown.
		in.Op = ToEnum
		in.Args = []Operand{b.constant(Literal{Opaque: b.out.ID + " " + v.Name()})}
	case integers:
		in.Op = Convert
	}
}

func (b *body) assert(in *Instr, v *ssa.TypeAssert) {
	b.set(in, Assert, v.X)
	in.Type = b.typeID(v.AssertedType)
	in.N = oneIf(v.CommaOk)
	in.Detail = &Detail{From: b.typeID(v.X.Type()), Generic: in.Type.Generic() || in.Type.Base() != in.Type}
	b.addUse(Use{Interface: in.From}, v.AssertedType)

	iface, ok := v.AssertedType.Underlying().(*types.Interface)
	if !ok || in.Type.IsParam() {
		return
	}
	in.ToInterface = true
	for m := range iface.Methods() {
		in.Methods = append(in.Methods, m.Id())
	}
	if in.Type != in.From {
		b.noteConversion(v.X.Type(), v.AssertedType)
	}
}

func (b *body) call(in *Instr, c *ssa.CallCommon) {
	in.Detail = &Detail{Paren: c.Pos(), Fallback: b.syntax.fallback[c.Pos()]}
	for r := range c.Signature().Results().Variables() {
		in.Errors = append(in.Errors, isError(r.Type()))
	}
	if builtin, ok := c.Value.(*ssa.Builtin); ok {
		b.set(in, Builtin, c.Args...)
		in.Name = builtin.Name()
		return
	}
	b.set(in, Call, slices.Concat([]ssa.Value{c.Value}, c.Args)...)
	if c.IsInvoke() {
		in.Op = Invoke
		in.Name = c.Method.Id()
		in.Type = b.typeID(c.Value.Type())
	}
	if call := b.syntax.calls[c.Pos()]; call != nil {
		in.Pos = call.Pos()
		if len(c.Args) > 0 && Named(c.Args[0].Type(), MachinePath, "Step") != nil {
			in.Text = argumentText(call)
		}
	}
	if f := c.StaticCallee(); f != nil {
		b.noteTypeArguments(f, in.Pos)
	}
}

// noteTypeArguments takes a generic function to put each type argument in the
// interface that constrains it.
func (b *body) noteTypeArguments(f *ssa.Function, pos token.Pos) {
	params := origin(f).TypeParams()
	for i, arg := range f.TypeArgs() {
		if i < params.Len() {
			constraint := params.At(i).Constraint()
			b.noteEmbedder(boxing{arg, constraint, pos})
			b.noteConversion(constraint, constraint)
		}
	}
}

// boxingPos returns a position for v. An implicit conversion has none of its
// own, so it takes that of its operand or of the first instruction to use it.
func boxingPos(v *ssa.MakeInterface) token.Pos {
	if v.Pos().IsValid() {
		return v.Pos()
	}
	if _, computed := v.X.(ssa.Instruction); computed && v.X.Pos().IsValid() {
		return v.X.Pos()
	}
	for _, use := range *v.Referrers() {
		if use.Pos().IsValid() {
			return use.Pos()
		}
	}
	if n, ok := types.Unalias(Deref(v.X.Type())).(*types.Named); ok && v.Parent().Pkg != nil && n.Obj().Pkg() == v.Parent().Pkg.Pkg {
		return n.Obj().Pos()
	}
	return v.Parent().Pos()
}

// arrayLength returns the length of an array or a pointer to one, and otherwise -1.
func arrayLength(t types.Type) int {
	if a, ok := Deref(t).Underlying().(*types.Array); ok {
		return int(a.Len())
	}
	return -1
}

// bits returns the size of an integer type, negated if it is signed, or else 0.
func bits(t types.Type) int {
	basic, ok := t.Underlying().(*types.Basic)
	if !ok || basic.Info()&types.IsInteger == 0 {
		return 0
	}
	sizes := types.StdSizes{WordSize: 8}
	n := 8 * int(sizes.Sizeof(types.Default(basic)))
	if basic.Info()&types.IsUnsigned == 0 {
		return -n
	}
	return n
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
