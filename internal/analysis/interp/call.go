package interp

// This file decides what becomes of a call: it is modelled (library.go and
// stdlib.go), followed, or replaced by unknowns.

import (
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

const (
	maxDepth     = 64
	maxRecursion = 4
	basicFuel    = 100_000 // for a call that has only basic results, and so chooses no Step
	tinyFunc     = 16      // instructions in a function that is cheaper to follow than to weigh up
)

// call carries out a Call, an Invoke or a Builtin.
func (in *Interp) call(f *frame, p *path, instr *ir.Instr, op ir.Op, args []*Value) []result {
	switch {
	case op == ir.Builtin && instr.Name == "recover":
		return in.recover(p)
	case op == ir.Builtin:
		return single(p, in.builtin(f, p, instr, args))
	case op == ir.Invoke:
		return in.invoke(f, p, instr, args)
	}
	return in.apply(f, p, instr, args[0], args[1:])
}

// invoke calls a method of args[0], which is an interface or has a type parameter's type.
func (in *Interp) invoke(f *frame, p *path, instr *ir.Instr, args []*Value) []result {
	holder, rest := args[0], args[1:]
	typ, recv := f.subst(instr.Type), holder
	if holder.kind == box {
		typ, recv = holder.typ, holder.base
	}
	m, _ := in.prog.Method(typ, instr.Name)
	if m == nil || m.Func == "" {
		return in.opaque(f, p, instr, nil, args)
	}
	if m.Deref {
		recv = in.load(p, recv)
	}
	if len(rest) > 0 { // the state or the event has a method of its own for this, as a visitor's do
		in.noteTest(f, p, holder.marks, true)
	}
	callee := &Value{kind: function, name: m.Func, fn: in.prog.Func(m.Func), types: typ.Args()}
	if callee.fn == nil {
		recv = recv.with(holder.marks & subject)
		return in.apply(f, p, instr, callee, slices.Concat([]*Value{recv}, rest))
	}
	results := in.followOrSkip(f, p, instr, callee, slices.Concat([]*Value{recv}, rest))
	return inheritMarks(results, args)
}

// apply calls a function value.
func (in *Interp) apply(f *frame, p *path, instr *ir.Instr, callee *Value, args []*Value) []result {
	if name, ok := strings.CutPrefix(callee.name, ir.MachinePath+"."); ok && callee.kind == function {
		if results := in.callMachine(f, p, instr, name, callee, args); results != nil {
			return results
		}
	}
	p.acted = p.acted || instr.Fallback
	if v := in.callErrors(callee.name, args); v != nil {
		return single(p, v)
	}
	switch {
	case callee.isZero(), callee.neverReturns && callee.fn == nil:
		return nil
	case callee.fn == nil:
		return in.opaque(f, p, instr, callee, args)
	case in.worthFollowing(p, callee.fn, args):
		return inheritMarks(in.followOrSkip(f, p, instr, callee, args), args)
	case callee.neverReturns:
		return nil
	}
	in.clobber(p, 0, args...)
	return single(p, in.fresh(0))
}

// inheritMarks marks the result of a function of the state or the event alone,
// such as its name or its kind, as standing for it.
func inheritMarks(results []result, args []*Value) []result {
	for i, r := range results {
		if len(args) == 1 && r.value.kind == scalar {
			results[i].value = r.value.with(args[0].marks & subject)
		}
	}
	return results
}

// worthFollowing is false for a call that only works on the machine's data.
func (in *Interp) worthFollowing(p *path, fn *ir.Func, args []*Value) bool {
	switch {
	case fn.ID == fn.Pkg+".init":
		return false // an import is initialised when one of its variables is read
	case !fn.BasicResults, fn.Predicate, fn.Free > 0:
		return true
	case len(fn.Blocks) == 1 && len(fn.Blocks[0].Instrs) < tinyFunc:
		return true
	case in.initialising != "", in.search != nil && in.search.builds(fn):
		return true
	}
	return in.reaches(p, func(v *Value) bool {
		enumConstant := v.kind == scalar && v.typ != ""
		return v.marks&subject != 0 || enumConstant || isCode(v) || v.kind == turn || v.kind == step || v.kind == origin
	}, args...)
}

// followOrSkip follows a call, unless that proves too much work.
func (in *Interp) followOrSkip(f *frame, p *path, instr *ir.Instr, callee *Value, args []*Value) []result {
	results, ok := in.follow(f, p, instr, callee, args)
	if !ok {
		return in.opaque(f, p, instr, callee, args)
	}
	return results
}

// follow runs a call. If it gives up, the caller must forget what the call can write.
func (in *Interp) follow(f *frame, p *path, instr *ir.Instr, callee *Value, args []*Value) ([]result, bool) {
	fn := callee.fn
	if len(args) != fn.Params || len(callee.elems) != fn.Free || in.tooHard[fn] || f.tooDeepFor(fn) {
		return nil, false
	}
	g := &frame{
		fn:      fn,
		types:   callee.types,
		caller:  f,
		site:    in.position(f, instr),
		id:      f.id + "/" + strconv.Itoa(int(instr.Pos)),
		depth:   f.depth + 1,
		minFuel: f.minFuel,
	}
	// A hard calculation must not use up the fuel that the handler needs.
	declared := !fn.Literal && callee.name != ""
	if fn.BasicResults && declared && in.search == nil && in.initialising == "" {
		g.minFuel = max(g.minFuel, in.fuel-basicFuel)
	}
	assumed, flags := p.assumed, p.pathFlags
	results, ok := in.execute(g, p, args, callee.elems)
	if !ok {
		in.tooHard[fn] = g.minFuel > f.minFuel // and not just a victim of what ran before
		p.assumed, p.pathFlags = assumed, flags
		return nil, false
	}
	in.called[fn] = true
	return results, true
}

// tooDeepFor reports whether a call of fn from f would nest or recurse too far.
func (f *frame) tooDeepFor(fn *ir.Func) bool {
	recursion := 0
	for c := f; c != nil; c = c.caller {
		if c.fn == fn {
			recursion++
		}
	}
	return recursion >= maxRecursion || f.depth+1 >= maxDepth
}

// opaque stands in for a call that is not followed. callee is nil for a method of args[0].
func (in *Interp) opaque(f *frame, p *path, instr *ir.Instr, callee *Value, args []*Value) []result {
	p.acted = p.acted || instr.Fallback
	if len(args) == 1 && args[0].fn != nil && args[0].fn.Yield {
		if results, ok := in.iterate(f, p, instr, callee, args[0]); ok {
			return results
		}
	}
	in.handOver(f, p, instr, args)
	name := ""
	if callee != nil {
		name = callee.name
		args = append(slices.Clip(args), callee) // what it has captured is as good as an argument
	}
	if !ir.OnlyReads(name) {
		in.noteKept(p, args...)
	}
	var m marks
	if in.reaches(p, func(v *Value) bool { return isTainted(v) || v.kind == turn || v.kind == table }, args...) {
		m = untracked
	}
	in.clobber(p, m, args...)

	foreign := callee == nil || callee.kind == function && callee.fn == nil
	values := make([]*Value, len(instr.Errors))
	for i, isError := range instr.Errors {
		v := in.fresh(m)
		v.pos = in.position(f, instr)
		if isError && foreign {
			v.marks = 0 // a write may fail, whatever is written
		}
		if isError && name == "fmt.Errorf" {
			v = &Value{kind: box, typ: formattedError, base: in.address(v)}
		}
		values[i] = v
	}
	if len(values) == 1 {
		return single(p, values[0])
	}
	return single(p, tuple(values...))
}

// iterate runs the body of a loop over an unknown iterator any number of times.
func (in *Interp) iterate(f *frame, p *path, instr *ir.Instr, iterator, body *Value) ([]result, bool) {
	if iterator != nil && iterator.marks&untracked != 0 {
		p.unsure = true
	}
	model := &Value{kind: function, fn: in.prog.Func(ir.Iterate + strconv.Itoa(body.fn.Params))}
	return in.follow(f, p, instr, model, []*Value{body})
}
