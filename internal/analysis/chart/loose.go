package chart

// This file deals with handlers that are in no Spec of their own package.

import (
	"go/token"
	"slices"

	"github.com/heddle-go/heddle/internal/analysis/interp"
	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// A Loose function handles events, but is part of none of its package's
// machines. It may be a helper that is given only some states and events, so
// only a package that puts it in a machine can check it.
type Loose struct {
	ID  string
	Pos token.Pos
}

// A FuncSet is a set of functions, by ID. With each it has all that it mentions.
type FuncSet map[string]bool

func (set FuncSet) add(prog *ir.Program, funcs ...*ir.Func) {
	for _, fn := range funcs {
		if set[fn.ID] {
			continue
		}
		set[fn.ID] = true
		for _, l := range fn.Literals {
			// To initialise an import is not to use what its variables hold.
			if g := prog.Func(l.Func); g != nil && g.ID != g.Pkg+".init" {
				set.add(prog, g)
			}
		}
	}
}

// uncoveredHandlers returns the functions of pkg, outside the machines found so
// far, that could be an OnEvent and are not part of another that could.
func (r *Result) uncoveredHandlers(prog *ir.Program, pkg *ir.Package) []*ir.Func {
	var roots []*ir.Func
	inRoots := FuncSet{}
	for _, fn := range pkg.Funcs {
		if fn.Handles == nil || fn.Wrapper || r.Covered[fn.ID] || inRoots[fn.ID] {
			continue
		}
		if fn.Handles.State.IsParam() || fn.Handles.Event.IsParam() {
			continue
		}
		parts := FuncSet{}
		parts.add(prog, fn)
		roots = slices.DeleteFunc(roots, func(root *ir.Func) bool { return parts[root.ID] })
		roots = append(roots, fn)
		inRoots.add(prog, fn)
	}
	return roots
}

// adopt explores each handler that is a machine although no Spec here has it.
// found has the explorers of those that do have one.
func (r *Result) adopt(prog *ir.Program, in *interp.Interp, pkg *ir.Package, found []*explorer) []*explorer {
	var adopted []*explorer
	roots := r.uncoveredHandlers(prog, pkg)
	for _, fn := range roots {
		// One of several for the same types is a part, as when each state has its own.
		hasMachine := slices.ContainsFunc(found, func(x *explorer) bool { return x.specs[0].MachineTypes == *fn.Handles })
		hasPeer := slices.ContainsFunc(roots, func(g *ir.Func) bool { return g != fn && *g.Handles == *fn.Handles })
		if hasMachine || hasPeer || seemsNested(prog, pkg, fn) {
			continue
		}
		spec := in.Alone(fn)
		x := newExplorer(prog, in, pkg.Path, spec)
		x.explore(spec)
		ran := in.TakeRan()
		// One that never asks for the state may be meant for one state, or for what its caller leaves over.
		testsState := slices.ContainsFunc(x.States, func(s *State) bool { return s.Named })
		if testsState || fn.Private && !isMentioned(pkg, fn) {
			adopted = append(adopted, x)
			r.Covered.add(prog, ran...)
		}
	}
	return adopted
}

// seemsNested reports whether the handler fn may be meant for a Spec with a
// Hierarchy. Without that Spec, nothing says which Unhandled a parent answers.
func seemsNested(prog *ir.Program, pkg *ir.Package, fn *ir.Func) bool {
	parts := FuncSet{}
	parts.add(prog, fn)
	for id := range parts {
		if part := prog.Func(id); part.Mentions(ir.MachinePath+".Turn.In") || part.Mentions(ir.MachinePath+".Turn.Leaf") {
			return true
		}
	}
	return slices.ContainsFunc(pkg.Funcs, func(g *ir.Func) bool {
		return slices.ContainsFunc(g.Literals, func(l ir.Literal) bool {
			return l.Func == ir.MachinePath+".NewHierarchy" && slices.Contains(l.TypeArgs, fn.Handles.State)
		})
	})
}

// findLoose returns the handlers that are in no machine, and whatever else
// outside one makes an Unhandled, unless it is code that only tests can run.
func (r *Result) findLoose(prog *ir.Program, pkg *ir.Package) []Loose {
	live := FuncSet{}
	for _, fn := range pkg.Funcs {
		if !fn.Private && !fn.Literal || fn.ID == pkg.Path+".main" {
			live.add(prog, fn)
		}
	}
	var found []Loose
	inFound := FuncSet{}
	for _, fn := range r.uncoveredHandlers(prog, pkg) {
		if live[fn.ID] {
			found = append(found, Loose{fn.ID, fn.Pos})
			inFound.add(prog, fn)
		}
	}
	for _, fn := range pkg.Funcs {
		unaccounted := live[fn.ID] && !r.Covered[fn.ID] && !inFound[fn.ID] && !fn.Wrapper
		if unaccounted && fn.Mentions(ir.MachinePath+".Turn.Unhandled") {
			found = append(found, Loose{fn.ID, fn.Pos})
		}
	}
	return found
}

// isMentioned reports whether another function of pkg names fn.
func isMentioned(pkg *ir.Package, fn *ir.Func) bool {
	return slices.ContainsFunc(pkg.Funcs, func(g *ir.Func) bool { return g != fn && g.Mentions(fn.ID) })
}
