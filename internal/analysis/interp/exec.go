// Package interp runs a machine's callbacks without running the program.
//
// A run is for one state and one event, which are therefore constants, and the
// code that dispatches on them simply executes, whatever its style. The data
// and the event's payload are named unknowns. A branch on one forks the path,
// and each side remembers what it assumed, so that no impossible combination
// of branches is followed. Paths that keep coming to one fork are merged, which
// makes loops end.
//
// Code that is not at hand returns unknowns too. If it was shown the state or
// the event, they are marked lost, and a path that branches on one is unsure:
// it may be impossible, so it is grounds for a note and never for a finding.
package interp

import (
	"go/token"
	"slices"
	"strconv"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// An Interp interprets code on behalf of one package.
type Interp struct {
	prog    *ir.Program
	pkg     string
	resumes []*ir.Func

	serial   int
	fuel     int // instructions left to the run in progress
	forks    int // paths that it has started
	literals map[*ir.Func][]*Value
	chains   map[*ir.Block]*chain
	tooHard  map[*ir.Func]bool
	entered  map[*ir.Func]bool // by a call
	ran      map[*ir.Func]bool // as a callback, or by one

	globals      heap // as initialisation left them
	initialised  map[string]bool
	initialising string
	base         heap // what the machine being run was started with

	search *search // while looking for Specs
	run    *Run    // while running a callback
}

// New returns an interpreter that gives positions in the package at path.
func New(prog *ir.Program, path string) *Interp {
	return &Interp{
		prog: prog, pkg: path, globals: heap{}, initialised: map[string]bool{}, ran: map[*ir.Func]bool{},
		literals: map[*ir.Func][]*Value{}, chains: map[*ir.Block]*chain{}, tooHard: map[*ir.Func]bool{}, entered: map[*ir.Func]bool{},
	}
}

// A frame is one call of a function.
type frame struct {
	fn       *ir.Func
	types    []ir.TypeID
	literals []*Value
	caller   *frame
	site     token.Pos // of the call, or of the nearest one in our package
	id       string    // distinguishes its variables from those of other calls
	depth    int
	floor    int // the fuel at which it gives up
	forks    map[*ir.Instr]*fork
}

// A thread is one path's place in a frame.
type thread struct {
	*world
	block, next int
	regs        []*Value
	deferred    []deferral
}

type deferral struct {
	instr *ir.Instr
	args  []*Value
}

// A result is a value, on the path that computed it.
type result struct {
	*world
	value *Value
}

func (f *frame) subst(t ir.TypeID) ir.TypeID {
	if f.types == nil {
		return t
	}
	return t.Subst(f.fn.TypeParams, f.types)
}

func (f *frame) substAll(ts []ir.TypeID) (out []ir.TypeID) {
	for _, t := range ts {
		out = append(out, f.subst(t))
	}
	return out
}

// at returns the place in our package where f is, when it is at instr.
func (in *Interp) at(f *frame, instr *ir.Instr) token.Pos {
	if f.fn.Pkg == in.pkg && instr.Pos.IsValid() {
		return instr.Pos
	}
	return f.site
}

func (f *frame) get(t *thread, op ir.Operand) *Value {
	if op >= 0 {
		return t.regs[op]
	}
	v := f.literals[^op]
	if f.types != nil && v.types != nil {
		c := *v
		c.types = f.substAll(v.types)
		return &c
	}
	return v
}

func (f *frame) getAll(t *thread, ops []ir.Operand) []*Value {
	vs := make([]*Value, len(ops))
	for i, op := range ops {
		vs[i] = f.get(t, op)
	}
	return vs
}

func (in *Interp) literalsOf(fn *ir.Func) []*Value {
	vs, ok := in.literals[fn]
	if ok {
		return vs
	}
	for _, l := range fn.Literals {
		v := &Value{Scalar: l.Scalar, typ: l.Type}
		switch {
		case l.Opaque != "":
			v.kind, v.name = unknown, l.Opaque
		case l.Global != "":
			v.kind, v.name = pointer, l.Global
		case l.Func != "":
			v.kind, v.name, v.fn, v.types = function, l.Func, in.prog.Func(l.Func), l.TypeArgs
		}
		vs = append(vs, v)
	}
	in.literals[fn] = vs
	return vs
}

// execute runs f along every path. ok is false if that was too much work.
func (in *Interp) execute(f *frame, w *world, args, free []*Value) (results []result, ok bool) {
	first := &thread{world: w, regs: make([]*Value, f.fn.Regs)}
	copy(first.regs[copy(first.regs[:f.fn.Params], args):], free)
	if f.literals = in.literalsOf(f.fn); in.run != nil {
		in.ran[f.fn] = true
	}
	for pending := []*thread{first}; len(pending) > 0; {
		t := pending[0] // the shortest paths first, so that they are the ones kept exact
		pending = pending[1:]
		instr, outcomes := in.advance(f, t)
		if in.fuel <= f.floor {
			return nil, false
		}
		if instr.Op == ir.Return {
			results = append(results, outcomes...)
			continue
		}
		for _, r := range outcomes {
			next := &thread{r.world, t.block, t.next, slices.Clone(t.regs), t.deferred}
			in.fuel -= len(t.regs)/8 + len(r.heap)
			if instr.Dst >= 0 {
				next.regs[instr.Dst] = r.value
			}
			if next = in.admit(f, instr, next, r.value); next != nil {
				if instr.Op == ir.If {
					f.follow(next, 1-int(r.value.Int))
				}
				pending = append(pending, next)
			}
		}
	}
	return results, true
}

// advance runs t until it returns, ends or forks, and says at what and how.
func (in *Interp) advance(f *frame, t *thread) (*ir.Instr, []result) {
	for ; in.fuel > f.floor; in.fuel-- {
		instr := &f.fn.Blocks[t.block].Instrs[t.next]
		t.next++
		var outcomes []result
		switch instr.Op {
		case ir.Jump:
			f.follow(t, 0)
			continue
		case ir.Case:
			if x := f.get(t, instr.Args[0]); x.kind == scalar {
				if to := in.skipCases(f, t.block, x.Scalar); to != t.block {
					in.matched(f, t.world, x.marks, false)
					t.block, instr = to, &f.fn.Blocks[to].Instrs[0]
				}
			}
			t.regs[instr.Dst] = in.binary(f, t.world, instr, f.get(t, instr.Args[0]), f.get(t, instr.Args[1]))
			continue
		case ir.If:
			cond := f.get(t, instr.Args[0])
			if cond.kind != scalar {
				can, cannot := in.possible(t.world, cond), in.possible(t.world, in.not(cond))
				if can && cannot {
					otherwise := in.assume(t.clone(), in.not(cond))
					return instr, []result{{in.assume(t.world, cond), yes}, {otherwise, no}}
				}
				cond = boolean(can)
			} else if cond.marks&isEvent != 0 {
				in.tested(f, t.world, cond.Int != 0)
			}
			f.follow(t, 1-int(cond.Int))
			continue
		case ir.Return:
			return instr, []result{{t.world, returned(instr, f.getAll(t, instr.Args))}}
		case ir.Panic:
			return instr, nil
		case ir.Defer:
			t.deferred = append(slices.Clip(t.deferred), deferral{instr, f.getAll(t, instr.Args)})
			continue
		case ir.RunDefers:
			if len(t.deferred) == 0 {
				continue
			}
			d := t.deferred[len(t.deferred)-1]
			t.deferred, t.next = t.deferred[:len(t.deferred)-1], t.next-1
			outcomes = in.call(f, t.world, d.instr, ir.Op(d.instr.N), d.args)
		case ir.Call, ir.Invoke, ir.Builtin:
			outcomes = in.call(f, t.world, instr, instr.Op, f.getAll(t, instr.Args))
		case ir.Assert:
			var v *Value
			if v, outcomes = in.assert(f, t.world, instr, f.get(t, instr.Args[0])); v != nil {
				t.regs[instr.Dst] = v
				continue
			}
		case ir.Lookup:
			outcomes = in.lookup(f, t.world, instr, f.get(t, instr.Args[0]), f.get(t, instr.Args[1]))
		case ir.Index, ir.IndexAddr:
			outcomes = in.element(f, t.world, instr, f.get(t, instr.Args[0]), f.get(t, instr.Args[1]))
		default:
			if v := in.compute(f, t, instr); instr.Dst >= 0 {
				t.regs[instr.Dst] = v
			}
			continue
		}
		if len(outcomes) != 1 {
			return instr, outcomes
		}
		if t.world = outcomes[0].world; instr.Dst >= 0 {
			t.regs[instr.Dst] = outcomes[0].value
		}
	}
	return nil, nil
}

func returned(instr *ir.Instr, vs []*Value) *Value {
	if len(vs) != 1 {
		return tuple(vs...)
	}
	if v := vs[0]; instr.Guard && v.kind == step && v.step.Plain && v.step.Kind == Keep {
		s := *v.step
		s.Plain = false // an early return is a decision
		return &Value{kind: step, step: &s}
	}
	return vs[0]
}

func (f *frame) follow(t *thread, edge int) {
	e := &f.fn.Blocks[t.block].Edges[edge]
	if len(e.Src) > 0 {
		for i, v := range f.getAll(t, e.Src) {
			t.regs[e.Dst[i]] = v
		}
	}
	t.block, t.next = e.To, 0
}

// allocate makes a variable. It is named for where it is made, so that paths
// which part and meet again agree on it.
func (in *Interp) allocate(f *frame, t *thread, s ir.Storage, v *Value) *Value {
	name := f.id + ":" + strconv.Itoa(t.block) + "." + strconv.Itoa(t.next)
	if s == ir.Final {
		name = string(final) + name
	}
	if s != ir.Local && t.heap[name] != nil {
		name += "#" + strconv.Itoa(len(t.heap))
	}
	t.put(name, v)
	return &Value{kind: pointer, name: name}
}
