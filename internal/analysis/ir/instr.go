package ir

import (
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// instruction appends the translation of instr to list.
func (b *body) instruction(list []Instr, instr ssa.Instruction) []Instr {
	in := Instr{Dst: -1, Live: b.live[instr.Block().Index], Pos: instr.Pos()}
	if v, ok := instr.(ssa.Value); ok {
		in.Dst = b.regs[v]
		b.out.Specs = b.out.Specs || Named(Deref(v.Type()), MachinePath, "Spec") != nil
	}
	set := func(op Op, args ...ssa.Value) { in.Op, in.Args = op, b.operands(args...) }
	switch v := instr.(type) {
	case *ssa.Alloc:
		in.Op, in.N = Alloc, int(storage(v))
	case *ssa.BinOp:
		set(Binary, v.X, v.Y)
		in.Token, in.Type, in.N = v.Op, b.typeID(v.X.Type()), bits(v.X.Type())
		if code := v.Block().Instrs; v.Op == token.EQL && in.Args[1] < 0 && len(list) == 0 &&
			len(*v.Referrers()) == 1 && code[len(code)-2] == v && (*v.Referrers())[0] == code[len(code)-1] {
			if _, branches := code[len(code)-1].(*ssa.If); branches && b.out.Literals[^in.Args[1]].Opaque == "" {
				in.Op = Case
			}
		}
	case *ssa.UnOp:
		switch v.Op {
		case token.MUL:
			set(Load, v.X)
		case token.NOT:
			set(Not, v.X)
		case token.SUB:
			in.Op, in.Token, in.N, in.Args = Binary, v.Op, bits(v.Type()), []Operand{b.integer(0), b.operand(v.X)}
		default:
			set(Unknown, v.X)
		}
	case *ssa.ChangeType:
		if set(Copy, v.X); types.IsInterface(v.Type()) && b.typeID(v.X.Type()).IsParam() && !b.typeID(v.Type()).IsParam() {
			in.Op, in.Type = Box, b.typeID(v.X.Type())
		}
	case *ssa.ChangeInterface:
		set(Copy, v.X)
	case *ssa.Convert:
		if set(Unknown, v.X); bits(v.Type()) != 0 && bits(v.X.Type()) != 0 {
			in.Op, in.N = Convert, bits(v.Type())
		}
	case *ssa.MakeInterface:
		set(Box, v.X)
		in.Type = b.typeID(v.X.Type())
		if len(*v.Referrers()) > 0 && !b.left(v.Pos()) { // and so not var _ Event = (*T)(nil)
			b.use(b.typeID(v.Type()), v.X.Type())
		}
	case *ssa.TypeAssert:
		set(Assert, v.X)
		in.Type, in.N = b.typeID(v.AssertedType), count(v.CommaOk)
		in.Detail = &Detail{Types: []TypeID{b.typeID(v.X.Type())}, Generic: in.Type.Generic() || in.Type.Base() != in.Type}
		b.use(in.Types[0], v.AssertedType)
		if iface, ok := v.AssertedType.Underlying().(*types.Interface); ok && !in.Type.IsParam() {
			in.Name = "interface"
			for m := range iface.Methods() {
				in.Methods = append(in.Methods, m.Id())
			}
		}
	case *ssa.Extract:
		set(Field, v.Tuple)
		in.N = v.Index
	case *ssa.Field:
		set(Field, v.X)
		in.N = part(v.X.Type(), v.Field)
	case *ssa.FieldAddr:
		set(FieldAddr, v.X)
		in.N = part(Deref(v.X.Type()), v.Field)
	case *ssa.Index:
		if set(Unknown, v.X, v.Index); length(v.X.Type()) >= 0 {
			in.Op, in.N, in.Type = Index, length(v.X.Type()), b.typeID(v.Index.Type())
		}
	case *ssa.IndexAddr:
		set(IndexAddr, v.X, v.Index)
		in.N, in.Type = length(v.X.Type()), b.typeID(v.Index.Type())
	case *ssa.Slice:
		set(Slice, v.X, v.Low)
		if in.N = length(v.X.Type()); v.High != nil {
			in.Args = append(in.Args, b.operand(v.High))
		}
	case *ssa.MakeMap:
		in.Op = MakeMap
	case *ssa.Lookup:
		set(Lookup, v.X, v.Index)
		in.N, in.Type = count(v.CommaOk), b.typeID(v.Index.Type())
	case *ssa.MapUpdate:
		set(Update, v.Map, v.Key, v.Value)
	case *ssa.Range:
		set(Range, v.X)
	case *ssa.Next:
		set(Next, v.Iter)
	case *ssa.MakeClosure:
		set(Closure, append([]ssa.Value{v.Fn}, v.Bindings...)...)
	case *ssa.Store:
		set(Store, v.Addr, v.Val)
		in.Detail = &Detail{Fallback: b.syntax.fallback[v.Pos()]}
		if field, ok := v.Addr.(*ssa.FieldAddr); ok {
			spec := Named(Deref(field.X.Type()), MachinePath, "Spec")
			if spec != nil && part(spec, field.Field) == SpecOnEvent {
				list = append(list, in)
				set(Declare, field.X)
				in.Detail = &Detail{Types: b.typeArgs(spec)}
			}
		}
	case *ssa.Call:
		if b.repeated[v] {
			return list
		}
		b.call(&in, v.Common())
		if len(*v.Referrers()) == 0 && Named(v.Type(), MachinePath, "Step") != nil {
			b.unused[v.Pos()] = true
		}
	case *ssa.Defer:
		b.call(&in, v.Common())
		in.Op, in.N = Defer, int(in.Op)
	case *ssa.Go: // what it starts may do anything to its arguments, at any time
		b.call(&in, v.Common())
		in.Op, in.Name = Builtin, "go"
	case *ssa.RunDefers:
		in.Op = RunDefers
	case *ssa.Jump:
		in.Op = Jump
	case *ssa.If:
		set(If, v.Cond)
	case *ssa.Return:
		set(Return, v.Results...)
		in.Detail = &Detail{Guard: b.syntax.guards[v.Pos()]}
	case *ssa.Panic:
		in.Op = Panic
	default:
		for _, arg := range instr.Operands(nil) {
			in.Args = append(in.Args, b.operand(*arg))
		}
	}
	return append(list, in)
}

func (b *body) call(in *Instr, c *ssa.CallCommon) {
	in.Detail = &Detail{Fallback: b.syntax.fallback[c.Pos()]}
	for r := range c.Signature().Results().Variables() {
		in.Errors = append(in.Errors, isError(r.Type()))
	}
	if builtin, ok := c.Value.(*ssa.Builtin); ok {
		in.Op, in.Name, in.Args = Builtin, builtin.Name(), b.operands(c.Args...)
		return
	}
	in.Op, in.Args = Call, b.operands(slices.Concat([]ssa.Value{c.Value}, c.Args)...)
	if c.IsInvoke() {
		in.Op, in.Name, in.Type = Invoke, c.Method.Id(), b.typeID(c.Value.Type())
	}
	if call := b.syntax.calls[c.Pos()]; call != nil {
		in.Pos = call.Pos()
		if len(c.Args) > 0 && Named(c.Args[0].Type(), MachinePath, "Step") != nil {
			in.Text = argumentText(call)
		}
	}
}

var specParts = map[string]int{
	"State": SpecState, "Data": SpecData, "Label": SpecLabel,
	"Init": SpecInit, "OnEvent": SpecOnEvent, "OnEnter": SpecOnEnter,
}

// part numbers a field of the struct type t.
func part(t types.Type, field int) int {
	spec := Named(t, MachinePath, "Spec")
	if spec == nil {
		return field
	}
	if n, ok := specParts[spec.Underlying().(*types.Struct).Field(field).Name()]; ok {
		return n
	}
	return specOthers + field
}

// length returns that of an array or a pointer to one, and otherwise -1.
func length(t types.Type) int {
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
	n := 8 * int((&types.StdSizes{WordSize: 8}).Sizeof(types.Default(basic)))
	if basic.Info()&types.IsUnsigned == 0 {
		return -n
	}
	return n
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}
