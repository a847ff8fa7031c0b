package interp

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

const (
	maxDepth     = 64
	maxRecursion = 4
	dullFuel     = 100_000 // for a call that returns no Step, state or function
)

var neverReturns = regexp.MustCompile(`^(os\.Exit|runtime\.Goexit|log\.(Logger\.)?(Fatal|Panic)(f|ln)?)$`)

// call carries out a Call, an Invoke or a Builtin.
func (in *Interp) call(f *frame, w *world, instr *ir.Instr, op ir.Op, args []*Value) []result {
	if op == ir.Builtin && instr.Name == "recover" {
		return in.recovered(w)
	}
	if op == ir.Builtin {
		return []result{{w, in.builtin(f, w, instr, args)}}
	}
	if op == ir.Invoke {
		return in.invoke(f, w, instr, args)
	}
	return in.apply(f, w, instr, args[0], args[1:])
}

// invoke calls a method of args[0], which is an interface or has a type parameter's type.
func (in *Interp) invoke(f *frame, w *world, instr *ir.Instr, args []*Value) []result {
	holder := args[0]
	typ, recv := f.subst(instr.Type), holder
	if holder.kind == box {
		typ, recv = holder.typ, holder.base
	}
	m, _ := in.prog.Method(typ, instr.Name)
	if m == nil || m.Func == "" {
		return in.opaque(f, w, instr, nil, args)
	}
	if m.Deref {
		recv = in.load(w, recv)
	}
	callee := &Value{kind: function, name: m.Func, fn: in.prog.Func(m.Func), types: typ.Args()}
	if len(args) > 1 { // it has a method of its own for handling it
		in.matched(f, w, holder.marks, true)
	}
	if callee.fn == nil {
		return in.apply(f, w, instr, callee, slices.Concat([]*Value{recv.with(holder.marks & subject)}, args[1:]))
	}
	results := in.enter(f, w, instr, callee, slices.Concat([]*Value{recv}, args[1:]))
	return inherit(results, args)
}

// apply calls a function value.
func (in *Interp) apply(f *frame, w *world, instr *ir.Instr, callee *Value, args []*Value) []result {
	if name, ok := strings.CutPrefix(callee.name, ir.MachinePath+"."); ok && callee.kind == function {
		if v := in.primitive(f, w, instr, name, callee, args); v != nil {
			return []result{{w, v}}
		}
	}
	w.acted = w.acted || instr.Fallback
	if v := in.errorCall(callee.name, args); v != nil {
		return []result{{w, v}}
	}
	switch {
	case callee.isZero():
		return nil
	case callee.fn != nil && in.worthFollowing(w, callee, args):
		return inherit(in.enter(f, w, instr, callee, args), args)
	case callee.fn != nil:
		in.havoc(w, 0, args...)
		return []result{{w, in.fresh(0)}}
	case callee.kind == function && neverReturns.MatchString(callee.name):
		return nil
	}
	return in.opaque(f, w, instr, callee, args)
}

// inherit marks the result of a function of the state or the event alone, such
// as its name or its kind, as standing for it.
func inherit(results []result, args []*Value) []result {
	for i, r := range results {
		if len(args) == 1 && r.value.kind == scalar {
			results[i].value = r.value.with(args[0].marks & subject)
		}
	}
	return results
}

// worthFollowing is false for a call that only works on the machine's data.
func (in *Interp) worthFollowing(w *world, callee *Value, args []*Value) bool {
	fn := callee.fn
	if fn.Name == "init" && fn.Params+fn.Free == 0 && !fn.Private { // of an imported package
		return false
	}
	if !fn.Dull || fn.Predicate || fn.Free > 0 || len(fn.Blocks) == 1 && len(fn.Blocks[0].Instrs) < 16 ||
		in.initialising != "" || in.search != nil && in.search.builds(fn) {
		return true
	}
	return in.reaches(w, func(v *Value) bool {
		return v.marks&subject != 0 || v.kind >= table || v.kind == scalar && v.typ != ""
	}, args...)
}

// enter follows a call, unless that proves too much work.
func (in *Interp) enter(f *frame, w *world, instr *ir.Instr, callee *Value, args []*Value) []result {
	if results, ok := in.follow(f, w, instr, callee, args); ok {
		return results
	}
	return in.opaque(f, w, instr, callee, args)
}

// follow runs a call. If it gives up, the caller must forget what the call can write.
func (in *Interp) follow(f *frame, w *world, instr *ir.Instr, callee *Value, args []*Value) ([]result, bool) {
	fn := callee.fn
	g := &frame{fn: fn, types: callee.types, caller: f, site: in.at(f, instr), depth: f.depth + 1, floor: f.floor}
	g.id = f.id + "/" + strconv.Itoa(int(instr.Pos))
	if fn.Dull && in.search == nil && in.initialising == "" && !fn.Literal && callee.name != "" {
		g.floor = max(g.floor, in.fuel-dullFuel)
	}
	recursion := 0
	for c := f; c != nil; c = c.caller {
		if c.fn == fn {
			recursion++
		}
	}
	if len(args) == fn.Params && len(callee.elems) == fn.Free && recursion < maxRecursion && g.depth < maxDepth && !in.tooHard[fn] {
		assumed, trace := w.assumed, w.trace
		if results, ok := in.execute(g, w, args, callee.elems); ok {
			in.entered[fn] = true
			return results, true
		}
		in.tooHard[fn] = g.floor > f.floor
		w.assumed, w.trace = assumed, trace
	}
	return nil, false
}

// opaque stands in for a call that is not followed. callee is nil for a method of args[0].
func (in *Interp) opaque(f *frame, w *world, instr *ir.Instr, callee *Value, args []*Value) []result {
	w.acted = w.acted || instr.Fallback
	if len(args) == 1 && args[0].fn != nil && args[0].fn.Yield {
		if results, ok := in.iterate(f, w, instr, callee, args[0]); ok {
			return results
		}
	}
	in.escape(f, w, instr, args)
	if callee != nil {
		args = append(slices.Clip(args), callee)
	}
	var m marks
	if in.reaches(w, func(v *Value) bool { return v.taint() != 0 || v.kind == turn || v.kind == table }, args...) {
		m = lost
	}
	in.havoc(w, m, args...)
	results := make([]*Value, len(instr.Errors))
	for i, isError := range instr.Errors {
		results[i] = in.fresh(m)
		results[i].pos = in.at(f, instr)
		if isError && (callee == nil || callee.kind == function && callee.fn == nil) {
			results[i].marks = 0 // a write may fail, whatever is written
			if callee != nil && callee.name == "fmt.Errorf" {
				results[i] = &Value{kind: box, typ: formattedError, base: in.address(results[i])}
			}
		}
	}
	if len(results) == 1 {
		return []result{{w, results[0]}}
	}
	return []result{{w, tuple(results...)}}
}

// iterate runs the body of a loop over an unknown iterator any number of times.
func (in *Interp) iterate(f *frame, w *world, instr *ir.Instr, iterator, body *Value) ([]result, bool) {
	w.unsure = w.unsure || iterator != nil && iterator.marks&lost != 0
	return in.follow(f, w, instr, &Value{kind: function, fn: in.prog.Func(ir.Iterate + strconv.Itoa(body.fn.Params))}, []*Value{body})
}
