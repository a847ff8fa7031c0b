package ir

import (
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/tools/go/ssa"
)

// globals sorts package-level variables into those that keep their initial
// value, as a table of handlers does, and those that may not.
func (l *lowerer) globals() {
	for _, obj := range l.declared(l.src.Pkg) {
		v, ok := obj.(*types.Var)
		if !ok || v.Name() == "_" || v.Parent() != l.src.Pkg.Scope() {
			continue
		}
		if _, setting := types.Unalias(v.Type()).(*types.Basic); !setting {
			l.out.Globals = append(l.out.Globals, l.ssa.Var(v.Name()).String())
		}
	}
	var operands []*ssa.Value
	calls := sync.OnceValue(l.calls)
	for _, f := range l.queue {
		initial := f.Parent() == nil && f.Signature.Recv() == nil && (f.Name() == "init" || strings.HasPrefix(f.Name(), "init#"))
		for _, block := range f.Blocks {
			for _, instr := range block.Instrs {
				operands = instr.Operands(operands[:0])
				for _, op := range operands {
					g, ok := (*op).(*ssa.Global)
					if ok && (!initial || g.Pkg != l.ssa) && (writes{deep: true, calls: calls, seen: map[ssa.Value]bool{}}).by(instr, g, true) {
						l.out.Written = append(l.out.Written, g.String())
					}
				}
			}
		}
	}
	slices.Sort(l.out.Written)
	l.out.Written = slices.Compact(l.out.Written)
}

// calls returns the package's static calls, by the function called.
func (l *lowerer) calls() map[*ssa.Function][]ssa.Value {
	calls := map[*ssa.Function][]ssa.Value{}
	for _, f := range l.queue {
		for _, block := range f.Blocks {
			for _, instr := range block.Instrs {
				if call, ok := instr.(*ssa.Call); ok {
					calls[calleeOf(&call.Call)] = append(calls[calleeOf(&call.Call)], call)
				}
			}
		}
	}
	return calls
}

func calleeOf(call *ssa.CallCommon) *ssa.Function {
	callee := call.StaticCallee()
	if callee != nil && callee.Origin() != nil {
		return callee.Origin()
	}
	return callee
}

// mutators matches the standard functions that change their first argument.
var mutators = regexp.MustCompile(`^(maps\.(Copy|DeleteFunc|Insert)|slices\.(Compact|Delete|Insert|Replace|Reverse|Sort|SortStable)(Func)?)$`)

func storage(a *ssa.Alloc) Storage {
	switch {
	case !a.Heap:
		return Local
	case (writes{allowed: a.Block(), seen: map[ssa.Value]bool{}}).through(a, true):
		return Escapes
	}
	return Final
}

// writes searches for code that may change a variable.
type writes struct {
	deep    bool                                 // or anything that it refers to
	allowed *ssa.BasicBlock                      // where stores are its initialisation
	calls   func() map[*ssa.Function][]ssa.Value // if deep
	seen    map[ssa.Value]bool
}

// through reports whether v may be used to make a change. v is an address
// within the variable, or else was read from it.
func (w writes) through(v ssa.Value, address bool) bool {
	if w.seen[v] || v.Referrers() == nil {
		return false
	}
	w.seen[v] = true
	return slices.ContainsFunc(*v.Referrers(), func(use ssa.Instruction) bool { return w.by(use, v, address) })
}

func (w writes) by(use ssa.Instruction, v ssa.Value, address bool) bool {
	switch use := use.(type) {
	case *ssa.Store:
		return use.Addr == v && use.Block() != w.allowed || use.Val == v && address
	case *ssa.MapUpdate:
		return use.Map == v || address
	case *ssa.FieldAddr:
		return w.through(use, true)
	case *ssa.IndexAddr:
		return use.X == v && w.through(use, true)
	case *ssa.UnOp:
		return w.deep && use.Op == token.MUL && w.through(use, false)
	case *ssa.Lookup, *ssa.Extract, *ssa.Field, *ssa.Index, *ssa.Slice, *ssa.Phi:
		return w.through(use.(ssa.Value), address)
	case *ssa.MakeClosure:
		i := slices.Index(use.Bindings, v)
		return i >= 0 && w.through(use.Fn.(*ssa.Function).FreeVars[i], address)
	case ssa.CallInstruction:
		call := use.Common()
		i := slices.Index(call.Args, v)
		if builtin, ok := call.Value.(*ssa.Builtin); ok {
			return i == 0 && slices.Contains([]string{"delete", "clear", "copy"}, builtin.Name())
		}
		switch callee := calleeOf(call); {
		case i < 0 || callee == nil:
		case callee.Blocks != nil:
			return w.through(callee.Params[i], address)
		case i == 0 && mutators.MatchString(callee.String()):
			return true
		}
	case *ssa.Return:
		return address || w.deep && slices.ContainsFunc(w.calls()[use.Parent()], func(result ssa.Value) bool { return w.through(result, false) })
	}
	return address
}
