package interp

// This file is the interpreter's loop: it takes one call of a function along
// every path.

import (
	"go/token"
	"slices"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// A frame is one call of a function. All the paths through the call share it.
type frame struct {
	fn       *ir.Func
	types    []ir.TypeID // its type arguments
	literals []*Value
	caller   *frame
	site     token.Pos // of the call, or of the nearest one in the interpreter's package
	id       string    // distinguishes its variables from those of other calls
	depth    int
	minFuel  int // it gives up when only this much is left
	forks    map[*ir.Instr]*fork
}

// A cursor is one path's place in a frame.
type cursor struct {
	*path
	block, next int // the instruction to run
	regs        []*Value
	deferred    []deferredCall // never changed in place, so cursors share it
}

type deferredCall struct {
	instr *ir.Instr
	args  []*Value
}

// A result is a value, on the path that computed it.
type result struct {
	*path
	value *Value
}

// single returns the results of something that has only one.
func single(p *path, v *Value) []result { return []result{{p, v}} }

// fork returns a cursor at the same place as c, on the path p.
func (c *cursor) fork(p *path) *cursor {
	return &cursor{p, c.block, c.next, slices.Clone(c.regs), c.deferred}
}

// set gives instr the result v, if it has one.
func (c *cursor) set(instr *ir.Instr, v *Value) {
	if instr.Dst >= 0 {
		c.regs[instr.Dst] = v
	}
}

// subst returns t with the frame's type arguments in place of its function's parameters.
func (f *frame) subst(t ir.TypeID) ir.TypeID {
	if f.types == nil {
		return t
	}
	return t.Subst(f.fn.TypeParams, f.types)
}

// position returns where in the interpreter's package f is, when it is at instr.
func (in *Interp) position(f *frame, instr *ir.Instr) token.Pos {
	if f.fn.Pkg == in.pkg && instr.Pos.IsValid() {
		return instr.Pos
	}
	return f.site
}

// get returns the value of an operand.
func (f *frame) get(c *cursor, op ir.Operand) *Value {
	if op >= 0 {
		return c.regs[op]
	}
	v := f.literals[^op]
	if f.types == nil || v.types == nil {
		return v
	}
	// One generic function names another, perhaps with its own type parameters.
	instance := *v
	instance.types = nil
	for _, t := range v.types {
		instance.types = append(instance.types, f.subst(t))
	}
	return &instance
}

func (f *frame) getAll(c *cursor, ops []ir.Operand) []*Value {
	vs := make([]*Value, len(ops))
	for i, op := range ops {
		vs[i] = f.get(c, op)
	}
	return vs
}

func (in *Interp) literalsOf(fn *ir.Func) []*Value {
	vs, ok := in.literals[fn]
	if ok {
		return vs
	}
	for _, l := range fn.Literals {
		v := Constant(l.Type, l.Scalar)
		switch {
		case l.Opaque != "":
			v = &Value{kind: unknown, name: l.Opaque}
		case l.Global != "":
			v = &Value{kind: pointer, name: l.Global}
		case l.Func != "":
			v = &Value{kind: function, name: l.Func, fn: in.prog.Func(l.Func), types: l.TypeArgs, neverReturns: l.NeverReturns}
		}
		vs = append(vs, v)
	}
	in.literals[fn] = vs
	return vs
}

// execute runs f along every path from p, and returns what each returns. ok is
// false if that was too much work.
func (in *Interp) execute(f *frame, p *path, args, captured []*Value) (results []result, ok bool) {
	f.literals = in.literalsOf(f.fn)
	if in.run != nil {
		in.ran[f.fn] = true
	}
	first := &cursor{path: p, regs: make([]*Value, f.fn.Regs)}
	copy(first.regs[:f.fn.Params], args)
	copy(first.regs[f.fn.Params:], captured)

	// Breadth first, so that the paths kept exact at a fork are the shortest ones.
	queue := []*cursor{first}
	for len(queue) > 0 {
		c := queue[0]
		queue = queue[1:]
		instr, outcomes := in.advance(f, c)
		if in.fuel <= f.minFuel {
			return nil, false
		}
		if instr.Op == ir.Return {
			results = append(results, outcomes...)
			continue
		}
		for _, r := range outcomes {
			in.fuel -= len(c.regs)/8 + len(r.heap) // the cost of copying
			next := c.fork(r.path)
			next.set(instr, r.value)
			next = in.admit(f, instr, next, r.value)
			if next == nil {
				continue
			}
			if instr.Op == ir.If {
				f.branch(next, r.value)
			}
			queue = append(queue, next)
		}
	}
	return results, true
}

// advance runs c until it returns, or comes to an instruction that has no
// outcome or several. It returns that instruction and its outcomes, or nil if
// the fuel runs out.
func (in *Interp) advance(f *frame, c *cursor) (*ir.Instr, []result) {
	for ; in.fuel > f.minFuel; in.fuel-- {
		instr := &f.fn.Blocks[c.block].Instrs[c.next]
		c.next++
		var outcomes []result
		switch instr.Op {
		case ir.Jump:
			f.takeEdge(c, 0)
			continue
		case ir.Case:
			in.compareCase(f, c, instr)
			continue
		case ir.If:
			outcomes = in.decide(f, c, f.get(c, instr.Args[0]))
			if outcomes == nil {
				continue
			}
		case ir.Return:
			return instr, single(c.path, returned(instr, f.getAll(c, instr.Args)))
		case ir.Panic:
			return instr, nil
		case ir.Defer:
			c.deferred = append(slices.Clip(c.deferred), deferredCall{instr, f.getAll(c, instr.Args)})
			continue
		case ir.RunDefers:
			if len(c.deferred) == 0 {
				continue
			}
			outcomes = in.runDeferred(f, c)
		case ir.Call, ir.Invoke, ir.Builtin:
			outcomes = in.call(f, c.path, instr, instr.Op, f.getAll(c, instr.Args))
		case ir.Assert:
			v := in.assert(f, c.path, instr, f.get(c, instr.Args[0]))
			if v == nil {
				return instr, nil
			}
			c.set(instr, v)
			continue
		case ir.Lookup:
			outcomes = in.lookup(f, c.path, instr, f.get(c, instr.Args[0]), f.get(c, instr.Args[1]))
		case ir.Index, ir.IndexAddr:
			outcomes = in.element(f, c.path, instr, f.get(c, instr.Args[0]), f.get(c, instr.Args[1]))
		default:
			c.set(instr, in.compute(f, c, instr))
			continue
		}
		if len(outcomes) != 1 {
			return instr, outcomes
		}
		c.path = outcomes[0].path
		c.set(instr, outcomes[0].value)
	}
	return nil, nil
}

// decide carries out an If. If cond can go only one way, it takes that branch
// and returns nil. Otherwise it returns the two outcomes.
func (in *Interp) decide(f *frame, c *cursor, cond *Value) []result {
	if cond.kind == scalar {
		in.noteTest(f, c.path, cond.marks&isEvent, cond.Int != 0)
		f.branch(c, cond)
		return nil
	}
	canHold := in.possible(c.path, cond)
	canFail := in.possible(c.path, not(cond))
	if !canHold || !canFail {
		f.branch(c, boolean(canHold))
		return nil
	}
	otherwise := c.clone()
	in.assume(otherwise, not(cond))
	in.assume(c.path, cond)
	return []result{{c.path, yes}, {otherwise, no}}
}

// runDeferred makes the latest deferred call, and has c come back for the next.
func (in *Interp) runDeferred(f *frame, c *cursor) []result {
	last := len(c.deferred) - 1
	d := c.deferred[last]
	c.deferred = c.deferred[:last]
	c.next--
	return in.call(f, c.path, d.instr, ir.Op(d.instr.N), d.args)
}

// returned makes one value of a Return's operands.
func returned(instr *ir.Instr, vs []*Value) *Value {
	if len(vs) != 1 {
		return tuple(vs...)
	}
	v := vs[0]
	if instr.Early && v.kind == step && v.step.Plain && v.step.Kind == Keep {
		decided := *v.step
		decided.Plain = false // an early return of Keep is a decision, not an oversight
		return &Value{kind: step, step: &decided}
	}
	return v
}

// branch leaves an If whose condition is the scalar cond.
func (f *frame) branch(c *cursor, cond *Value) {
	if cond.Int != 0 {
		f.takeEdge(c, 0)
	} else {
		f.takeEdge(c, 1)
	}
}

func (f *frame) takeEdge(c *cursor, edge int) {
	e := &f.fn.Blocks[c.block].Edges[edge]
	if len(e.Src) > 0 {
		for i, v := range f.getAll(c, e.Src) {
			c.regs[e.Dst[i]] = v
		}
	}
	c.block = e.To
	c.next = 0
}
