package chart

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

// A coverage is a set of functions, by ID, with all that they mention.
type coverage map[string]bool

func (c coverage) add(prog *ir.Program, fns ...*ir.Func) {
	for _, fn := range fns {
		if fn == nil || c[fn.ID] {
			continue
		}
		c[fn.ID] = true
		for _, l := range fn.Literals {
			if l.Func != "" {
				c.add(prog, prog.Func(l.Func))
			}
		}
	}
}

// handlers returns the functions of pkg, outside the machines found so far,
// that could be an OnEvent and are not part of another that could.
func (r *Result) handlers(prog *ir.Program, pkg *ir.Package) (roots []*ir.Func) {
	inner := coverage{}
	for _, fn := range pkg.Funcs {
		if fn.Handles == nil || fn.Wrapper || r.Covered[fn.ID] || inner[fn.ID] || fn.Handles[0].IsParam() || fn.Handles[1].IsParam() {
			continue
		}
		parts := coverage{}
		parts.add(prog, fn)
		roots = append(slices.DeleteFunc(roots, func(root *ir.Func) bool { return parts[root.ID] }), fn)
		inner.add(prog, fn)
	}
	return roots
}

// adopt charts each handler that is a machine although no Spec here has it.
func (r *Result) adopt(prog *ir.Program, in *interp.Interp, pkg *ir.Package) {
	roots, started := r.handlers(prog, pkg), r.Machines
	for _, fn := range roots {
		if slices.ContainsFunc(started, func(m *Machine) bool { return m.StateType == fn.Handles[0] && m.EventType == fn.Handles[1] }) ||
			slices.ContainsFunc(roots, func(g *ir.Func) bool { return g != fn && slices.Equal(g.Handles, fn.Handles) }) {
			continue // one of several, as when each state has its own
		}
		spec := in.Alone(fn)
		x := newExplorer(prog, in, pkg.Path, spec)
		x.explore(spec)
		// One that never asks for the state may be meant for one state, or for what its caller leaves over.
		if ran := in.Ran(); fn.Private && !mentions(pkg, fn) || slices.ContainsFunc(x.States, func(s *State) bool { return s.Named }) {
			r.Machines = append(r.Machines, x.Machine)
			r.Covered.add(prog, ran...)
		}
	}
}

// loose returns the handlers that are in no machine, and whatever else outside
// one makes an Unhandled, unless it is code that only tests can run.
func (r *Result) loose(prog *ir.Program, pkg *ir.Package) (found []Loose) {
	live, inner := coverage{}, coverage{}
	for _, fn := range pkg.Funcs {
		if !fn.Private && !fn.Literal || fn.ID == pkg.Path+".main" {
			live.add(prog, fn)
		}
	}
	for _, fn := range r.handlers(prog, pkg) {
		if live[fn.ID] {
			found = append(found, Loose{fn.ID, fn.Pos})
			inner.add(prog, fn)
		}
	}
	for _, fn := range pkg.Funcs {
		if live[fn.ID] && !r.Covered[fn.ID] && !inner[fn.ID] && !fn.Wrapper && names(fn, ir.MachinePath+".Turn.Unhandled") {
			found = append(found, Loose{fn.ID, fn.Pos})
		}
	}
	return found
}

// mentions reports whether another function of pkg names fn.
func mentions(pkg *ir.Package, fn *ir.Func) bool {
	return slices.ContainsFunc(pkg.Funcs, func(g *ir.Func) bool { return g != fn && names(g, fn.ID) })
}

func names(fn *ir.Func, id string) bool {
	return slices.ContainsFunc(fn.Literals, func(l ir.Literal) bool { return l.Func == id })
}
