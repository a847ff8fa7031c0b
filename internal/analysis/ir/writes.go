package ir

// This file finds the variables that never change once they are initialised.
// What such a variable holds, a table of handlers for one, is still there when
// a machine runs.

import (
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// classifyGlobals fills in the package's Globals and Written.
func (l *lowerer) classifyGlobals(index *useIndex) {
	for _, obj := range l.declared(l.src.Pkg) {
		v, ok := obj.(*types.Var)
		if !ok || v.Name() == "_" || v.Parent() != l.src.Pkg.Scope() {
			continue
		}
		// A plain number, string or boolean is a setting, which a test or the linker may change.
		if _, setting := types.Unalias(v.Type()).(*types.Basic); !setting {
			l.out.Globals = append(l.out.Globals, l.ssa.Var(v.Name()).String())
		}
	}
	for v, users := range index.users {
		g, ok := v.(*ssa.Global)
		if !ok {
			continue
		}
		search := writeSearch{index: index, seen: map[ssa.Value]bool{}}
		written := slices.ContainsFunc(users, func(use ssa.Instruction) bool {
			initialises := g.Pkg == l.ssa && isInit(use.Parent())
			return !initialises && search.writes(use, g, true)
		})
		if written {
			l.out.Written = append(l.out.Written, g.String())
		}
	}
	slices.Sort(l.out.Written)
}

func isInit(f *ssa.Function) bool {
	return f.Parent() == nil && f.Signature.Recv() == nil && (f.Name() == "init" || strings.HasPrefix(f.Name(), "init#"))
}

func storageOf(a *ssa.Alloc) Storage {
	if !a.Heap {
		return Local
	}
	search := writeSearch{initialiser: a.Block(), seen: map[ssa.Value]bool{}}
	if search.writesThrough(a, true) {
		return Escapes
	}
	return Final
}

// A writeSearch looks for code that may change a variable.
type writeSearch struct {
	// index is set for a deep search, in which a change to what the variable
	// refers to counts as well.
	index *useIndex

	initialiser *ssa.BasicBlock // stores in this block do not count
	seen        map[ssa.Value]bool
}

// mutators matches the standard functions that change their first argument.
var mutators = regexp.MustCompile(`^(maps\.(Copy|DeleteFunc|Insert)|slices\.(Compact|Delete|Insert|Replace|Reverse|Sort|SortStable)(Func)?)$`)

// writesThrough reports whether v may be used to make a change. v is an address
// within the variable if isAddress is set, and otherwise was read from it.
func (w writeSearch) writesThrough(v ssa.Value, isAddress bool) bool {
	if w.seen[v] || v.Referrers() == nil {
		return false
	}
	w.seen[v] = true
	return slices.ContainsFunc(*v.Referrers(), func(use ssa.Instruction) bool { return w.writes(use, v, isAddress) })
}

// writes is writesThrough for one use of v. An address that goes where it
// cannot be followed is taken to be written through.
func (w writeSearch) writes(use ssa.Instruction, v ssa.Value, isAddress bool) bool {
	deep := w.index != nil
	switch use := use.(type) {
	case *ssa.Store:
		return use.Addr == v && use.Block() != w.initialiser || use.Val == v && isAddress
	case *ssa.MapUpdate:
		return use.Map == v || isAddress
	case *ssa.FieldAddr:
		return w.writesThrough(use, true)
	case *ssa.IndexAddr:
		return use.X == v && w.writesThrough(use, true)
	case *ssa.UnOp:
		return deep && use.Op == token.MUL && w.writesThrough(use, false)
	case *ssa.Lookup, *ssa.Extract, *ssa.Field, *ssa.Index, *ssa.Slice, *ssa.Phi:
		return w.writesThrough(use.(ssa.Value), isAddress)
	case *ssa.MakeClosure:
		i := slices.Index(use.Bindings, v)
		return i >= 0 && w.writesThrough(use.Fn.(*ssa.Function).FreeVars[i], isAddress)
	case ssa.CallInstruction:
		return w.callWrites(use.Common(), v, isAddress)
	case *ssa.Return:
		return isAddress || deep && w.callerWrites(use.Parent())
	}
	return isAddress
}

func (w writeSearch) callWrites(call *ssa.CallCommon, v ssa.Value, isAddress bool) bool {
	i := slices.Index(call.Args, v)
	if builtin, ok := call.Value.(*ssa.Builtin); ok {
		return i == 0 && slices.Contains([]string{"delete", "clear", "copy"}, builtin.Name())
	}
	callee := origin(call.StaticCallee())
	switch {
	case i < 0 || callee == nil:
		return isAddress
	case callee.Blocks != nil:
		return w.writesThrough(callee.Params[i], isAddress)
	}
	return isAddress || i == 0 && mutators.MatchString(callee.String())
}

// callerWrites reports whether a caller of f may make a change through its result.
func (w writeSearch) callerWrites(f *ssa.Function) bool {
	return slices.ContainsFunc(w.index.usersOf(f), func(use ssa.Instruction) bool {
		call, ok := use.(*ssa.Call)
		return ok && origin(call.Call.StaticCallee()) == f && w.writesThrough(call, false)
	})
}
