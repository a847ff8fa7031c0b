package ir

// This file lays out a function's blocks, registers and literals. The single
// instructions are translated in instr.go.

import (
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A body is a function on its way to becoming a Func.
type body struct {
	*lowerer
	out      *Func
	regs     map[ssa.Value]Operand
	live     []Operand       // for each block, the first register that it leaves alone
	literals map[any]Operand // by constantKey, or by the *ssa.Global or *ssa.Function

	// Repeated calls of m.State() share one register, so that a chain of tests
	// on it looks like a switch.
	stateRegs map[ssa.Value]Operand // for a Turn or an Entry, the register of a dominating call
	repeated  map[ssa.Value]bool    // the calls that this makes needless
}

func (l *lowerer) lowerBody(f *ssa.Function, out *Func) {
	b := &body{
		lowerer:   l,
		out:       out,
		regs:      map[ssa.Value]Operand{},
		live:      make([]Operand, len(f.Blocks)),
		literals:  map[any]Operand{},
		stateRegs: map[ssa.Value]Operand{},
		repeated:  map[ssa.Value]bool{},
	}
	for _, p := range f.Params {
		b.regs[p] = Operand(len(b.regs))
	}
	for _, v := range f.FreeVars {
		b.regs[v] = Operand(len(b.regs))
	}
	b.allotRegisters(f.Blocks[0], Operand(len(b.regs)))
	for _, block := range f.Blocks {
		if block != f.Recover {
			out.Blocks[block.Index] = b.lowerBlock(block)
		}
	}
}

func (b *body) lowerBlock(block *ssa.BasicBlock) Block {
	out := Block{Instrs: make([]Instr, 0, len(block.Instrs))}
	for _, instr := range block.Instrs {
		if _, phi := instr.(*ssa.Phi); !phi {
			out.Instrs = b.appendInstr(out.Instrs, instr)
		}
	}
	// The package's initialisation has code from skipped files too, in which
	// nothing is to be reported.
	for i := range out.Instrs {
		if b.skipped(out.Instrs[i].Pos) {
			out.Instrs[i].Pos = token.NoPos
		}
	}
	for _, succ := range block.Succs {
		out.Edges = append(out.Edges, b.lowerEdge(block, succ))
	}
	return out
}

func (b *body) lowerEdge(from, to *ssa.BasicBlock) Edge {
	edge := Edge{To: to.Index}
	for _, instr := range to.Instrs {
		phi, ok := instr.(*ssa.Phi)
		if !ok {
			break // phi nodes come first
		}
		edge.Dst = append(edge.Dst, b.regs[phi])
		edge.Src = append(edge.Src, b.operand(phi.Edges[slices.Index(to.Preds, from)]))
	}
	return edge
}

// allotRegisters gives registers, from next up, to the values of block and of
// the blocks that it dominates. A value is used only where its block dominates,
// so siblings in that tree can share registers, and a huge function needs few.
func (b *body) allotRegisters(block *ssa.BasicBlock, next Operand) {
	var temporaries []ssa.Value // used in this block only
	for _, instr := range block.Instrs {
		v, ok := instr.(ssa.Value)
		if !ok {
			continue
		}
		view := stateReceiver(v)
		reg, seen := b.stateRegs[view]
		switch {
		case seen:
			b.regs[v] = reg
			b.repeated[v] = true
		case view != nil:
			b.regs[v] = next
			b.stateRegs[view] = next
			defer delete(b.stateRegs, view)
			next++
		case usedOutside(v, block):
			b.regs[v] = next
			next++
		default:
			temporaries = append(temporaries, v)
		}
	}
	for i, v := range temporaries {
		b.regs[v] = next + Operand(i)
	}
	live := next + Operand(len(temporaries))
	b.live[block.Index] = live
	b.out.Regs = max(b.out.Regs, int(live))
	for _, child := range block.Dominees() {
		b.allotRegisters(child, next)
	}
}

// usedOutside reports whether v is needed once control has left block.
func usedOutside(v ssa.Value, block *ssa.BasicBlock) bool {
	uses := v.Referrers()
	return uses != nil && slices.ContainsFunc(*uses, func(use ssa.Instruction) bool {
		_, phi := use.(*ssa.Phi)
		return phi || use.Block() != block
	})
}

// stateReceiver returns m if v is a call m.State() of a Turn or an Entry, and otherwise nil.
func stateReceiver(v ssa.Value) ssa.Value {
	call, ok := v.(*ssa.Call)
	if !ok || len(call.Call.Args) != 1 || call.Call.StaticCallee() == nil {
		return nil
	}
	f := call.Call.StaticCallee().Object()
	if f != nil && f.Name() == "State" && f.Pkg().Path() == MachinePath {
		return call.Call.Args[0]
	}
	return nil
}

// A constantKey is the comparable part of a constant's Literal.
type constantKey struct {
	Scalar
	typ    TypeID
	opaque string
}

// operand returns v's register, or else makes a literal of it. A nil v is zero.
func (b *body) operand(v ssa.Value) Operand {
	if reg, ok := b.regs[v]; ok {
		return reg
	}
	if op, ok := b.literals[v]; ok {
		return op
	}
	switch v := v.(type) {
	case *ssa.Const:
		return b.constant(b.constantLiteral(v))
	case *ssa.Global:
		return b.addLiteral(v, Literal{Global: v.String()})
	case *ssa.Function:
		return b.addLiteral(v, b.funcLiteral(v))
	}
	return b.constant(Literal{})
}

func (b *body) operands(vs ...ssa.Value) []Operand {
	ops := make([]Operand, len(vs))
	for i, v := range vs {
		ops[i] = b.operand(v)
	}
	return ops
}

func (b *body) constantLiteral(c *ssa.Const) Literal {
	if c.Value == nil {
		return Literal{}
	}
	s, ok := scalarOf(c.Value)
	switch {
	case !ok:
		return Literal{Opaque: c.Value.ExactString()}
	case b.isEnum(c.Type()):
		return Literal{Scalar: s, Type: b.typeID(c.Type())}
	}
	return Literal{Scalar: s}
}

func (b *body) funcLiteral(f *ssa.Function) Literal {
	lit := Literal{Func: b.funcID(f)}
	if obj, ok := f.Object().(*types.Func); ok {
		lit.NeverReturns = b.src.NeverReturns(obj)
	}
	for _, arg := range f.TypeArgs() {
		b.addUse(Use{}, arg)
		lit.TypeArgs = append(lit.TypeArgs, b.typeID(arg))
	}
	return lit
}

func (b *body) integer(n int64) Operand { return b.constant(Literal{Scalar: Scalar{Int: n}}) }

func (b *body) constant(lit Literal) Operand {
	key := constantKey{lit.Scalar, lit.Type, lit.Opaque}
	if op, ok := b.literals[key]; ok {
		return op
	}
	return b.addLiteral(key, lit)
}

func (b *body) addLiteral(key any, lit Literal) Operand {
	op := ^Operand(len(b.out.Literals))
	b.literals[key] = op
	b.out.Literals = append(b.out.Literals, lit)
	return op
}
