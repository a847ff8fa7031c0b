package ir

import (
	"go/types"

	"golang.org/x/tools/go/ssa"
)

// A useIndex lists the uses, across a package, of the things that SSA keeps no referrers for.
type useIndex struct {
	users   map[ssa.Value][]ssa.Instruction // of each package-level variable and each function
	fields  map[string][]ssa.Value          // the Field and FieldAddr instructions, by the field's name
	invoked map[string]bool                 // the names of the methods called through an interface
}

func newUseIndex(funcs []*ssa.Function) *useIndex {
	x := &useIndex{map[ssa.Value][]ssa.Instruction{}, map[string][]ssa.Value{}, map[string]bool{}}
	var operands []*ssa.Value
	for _, f := range funcs {
		for _, block := range f.Blocks {
			for _, instr := range block.Instrs {
				operands = instr.Operands(operands[:0])
				x.add(instr, operands)
			}
		}
	}
	return x
}

func (x *useIndex) add(instr ssa.Instruction, operands []*ssa.Value) {
	for _, op := range operands {
		switch v := canonical(*op).(type) {
		case *ssa.Global, *ssa.Function:
			x.users[v] = append(x.users[v], instr)
		}
	}
	if _, field := selectedField(instr); field != nil {
		x.fields[field.Name()] = append(x.fields[field.Name()], instr.(ssa.Value))
	}
	if call, ok := instr.(ssa.CallInstruction); ok && call.Common().IsInvoke() {
		x.invoked[call.Common().Method.Name()] = true
	}
}

// usersOf returns the instructions that have v as an operand. v must be canonical.
func (x *useIndex) usersOf(v ssa.Value) []ssa.Instruction {
	switch v.(type) {
	case *ssa.Global, *ssa.Function:
		return x.users[v]
	}
	if users := v.Referrers(); users != nil {
		return *users
	}
	return nil
}

// canonical returns v, or for an instance of a generic function, that function.
func canonical(v ssa.Value) ssa.Value {
	if f, ok := v.(*ssa.Function); ok {
		return origin(f)
	}
	return v
}

// selectedField returns the struct type and the field that a Field or a
// FieldAddr selects. For any other instruction they are nil.
func selectedField(instr ssa.Instruction) (types.Type, *types.Var) {
	var holder types.Type
	var i int
	switch v := instr.(type) {
	case *ssa.Field:
		holder, i = v.X.Type(), v.Field
	case *ssa.FieldAddr:
		holder, i = Deref(v.X.Type()), v.Field
	default:
		return nil, nil
	}
	s, ok := holder.Underlying().(*types.Struct)
	if !ok { // a type parameter
		return nil, nil
	}
	return holder, s.Field(i)
}
