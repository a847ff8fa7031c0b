package ir

// A tracer follows a value forwards through a package's SSA, without regard to
// the order of instructions. It errs one way only: a use that it does not
// understand is an escape.
//
// An event reaches a task's site in three steps, each a trace of its own:
//
//  1. The event is followed to a call of some function value, such as emit.
//  2. That value is followed backwards to a parameter of some function.
//  3. That function is followed forwards to a StateTask.

import (
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// maxTraceSteps bounds the work for one value. Past it, the value escapes.
const maxTraceSteps = 5000

// A reach is where a value can go.
type reach struct {
	sites   []token.Pos           // the Paren of each Site
	calls   []ssa.CallInstruction // for a function: the calls of it
	stored  bool                  // into a field, a map, or a variable that outlasts the call
	escapes bool                  // to somewhere that is not followed; the rest is then incomplete
}

// A flowGraph is what the traces of one package share.
type flowGraph struct {
	l     *lowerer
	index *useIndex
	funcs map[*ssa.Function]reach // a cache for traceFunc
}

func newFlowGraph(l *lowerer, index *useIndex) *flowGraph {
	return &flowGraph{l, index, map[*ssa.Function]reach{}}
}

// A tracer makes one trace. It visits each value that is the one traced, or
// that holds it, as a variable, a slice or a tagged union does.
type tracer struct {
	*flowGraph
	reach
	steps   int
	visited map[ssa.Value]bool
}

// trace returns where v can go.
func (g *flowGraph) trace(v ssa.Value) reach {
	t := tracer{flowGraph: g}
	t.visit(v)
	return t.reach
}

// traceUse returns where v can go by way of one instruction.
func (g *flowGraph) traceUse(use ssa.Instruction, v ssa.Value) reach {
	t := tracer{flowGraph: g}
	t.follow(use, v)
	return t.reach
}

// traceFunc returns where f can go, and so who calls it.
func (g *flowGraph) traceFunc(f *ssa.Function) reach {
	if r, ok := g.funcs[f]; ok {
		return r
	}
	g.funcs[f] = reach{escapes: true} // also the answer if the trace comes to depend on itself
	if !g.hasHiddenCallers(f) {
		g.funcs[f] = g.trace(f)
	}
	return g.funcs[f]
}

// hasHiddenCallers reports whether f can be called by code that does not name it in this package.
func (g *flowGraph) hasHiddenCallers(f *ssa.Function) bool {
	if f.Parent() != nil {
		return false
	}
	isMethod := f.Signature.Recv() != nil
	return f.Synthetic == "" && g.l.importable(f.Name()) || isMethod && g.index.invoked[f.Name()]
}

func (t *tracer) visit(v ssa.Value) {
	if t.visited[v] || t.escapes {
		return
	}
	if t.visited == nil {
		t.visited = map[ssa.Value]bool{}
	}
	t.visited[v] = true
	for _, use := range t.index.usersOf(v) {
		t.follow(use, v)
	}
}

// follow traces v through one instruction that uses it.
func (t *tracer) follow(use ssa.Instruction, v ssa.Value) {
	t.steps++
	if t.steps > maxTraceSteps {
		t.escapes = true
		return
	}
	switch use := use.(type) {
	case *ssa.BinOp, *ssa.If, *ssa.Convert, *ssa.Panic:
		// What is computed from the value is a new one, and is traced in its own right.
	case *ssa.ChangeType:
		if !isBasic(use.Type()) {
			t.visit(use)
		}
	case *ssa.Phi, *ssa.ChangeInterface, *ssa.MakeInterface, *ssa.TypeAssert:
		t.visit(use.(ssa.Value))
	case *ssa.Extract: // of the comma-ok form of a lookup or an assertion
		t.visitIf(use.Index == 0, use)
	case *ssa.UnOp:
		t.visitIf(use.Op == token.MUL, use)
	case *ssa.Field, *ssa.FieldAddr:
		t.visitIf(t.selectsContent(use), use.(ssa.Value))
	case *ssa.Slice:
		t.visitIf(use.X == v, use)
	case *ssa.Index:
		t.visitIf(use.X == v, use)
	case *ssa.IndexAddr:
		t.visitIf(use.X == v, use)
	case *ssa.Lookup:
		t.visitIf(use.X == v, use)
	case *ssa.Store:
		if canonical(use.Val) == v {
			t.storeAt(use.Addr)
		}
	case *ssa.MapUpdate:
		t.storeInMap(use, v)
	case *ssa.MakeClosure:
		t.capture(use, v)
	case *ssa.Return:
		t.returnFrom(use, v)
	case ssa.CallInstruction:
		t.passTo(use, v)
	default:
		t.escapes = true
	}
}

func (t *tracer) visitIf(cond bool, v ssa.Value) {
	if cond {
		t.visit(v)
	}
}

func isBasic(t types.Type) bool {
	_, ok := t.Underlying().(*types.Basic)
	return ok
}

// selectsContent reports whether instr selects a field that the whole struct is
// traced for: the tag of an event, or a function that makes an activity's event.
func (t *tracer) selectsContent(instr ssa.Instruction) bool {
	holder, field := selectedField(instr)
	if field != nil && Named(holder, DurablePath, "Activity") != nil {
		return field.Name() == "Run" || field.Name() == "Failed"
	}
	return t.l.selectsTag(instr)
}

// storeAt continues the trace with whatever can be read from addr.
func (t *tracer) storeAt(addr ssa.Value) {
	switch addr := addr.(type) {
	case *ssa.Alloc:
		t.visit(addr)
	case *ssa.FreeVar:
		t.stored = true
		for _, outer := range t.bindings(addr) {
			t.storeAt(outer)
		}
	case *ssa.IndexAddr:
		// An element of a literal, or of a variadic argument. For any other slice,
		// addr.X is no variable, and the value escapes.
		t.storeAt(addr.X)
	case *ssa.Global:
		t.stored = true
		t.escapes = t.escapes || !t.isPrivate(addr.Object())
		t.visit(addr)
	case *ssa.FieldAddr:
		t.stored = true
		t.storeInField(addr)
	default:
		t.escapes = true
	}
}

func (t *tracer) storeInField(addr *ssa.FieldAddr) {
	holder, field := selectedField(addr)
	switch {
	case field == nil:
		t.escapes = true
	case t.selectsContent(addr):
		t.storeAt(addr.X)
	case Named(holder, DurablePath, "Kind") != nil && (field.Name() == "Events" || field.Name() == "Activities"):
		// These only register what may be stored.
	case t.isPrivate(field):
		// Going by the name covers every copy of the struct, converted ones too.
		for _, selection := range t.index.fields[field.Name()] {
			t.visit(selection)
		}
	default:
		t.escapes = true
	}
}

// isPrivate reports whether only this package can use a variable or a field.
func (t *tracer) isPrivate(obj types.Object) bool {
	return obj != nil && obj.Pkg() == t.l.src.Pkg && !t.l.importable(obj.Name())
}

func (t *tracer) storeInMap(update *ssa.MapUpdate, v ssa.Value) {
	// A constant that comes back out of a map's keys is a new value.
	if update.Key == v && !isBasic(v.Type()) {
		t.escapes = true
	}
	if canonical(update.Value) == v {
		_, fresh := update.Map.(*ssa.MakeMap)
		t.stored = true
		t.escapes = t.escapes || !fresh
		t.visit(update.Map)
	}
}

func (t *tracer) capture(closure *ssa.MakeClosure, v ssa.Value) {
	t.visitIf(canonical(closure.Fn) == v, closure)
	for i, bound := range closure.Bindings {
		t.visitIf(canonical(bound) == v, closure.Fn.(*ssa.Function).FreeVars[i])
	}
}

// bindings returns the values that a captured variable stands for.
func (t *tracer) bindings(v *ssa.FreeVar) []ssa.Value {
	i := slices.Index(v.Parent().FreeVars, v)
	var outer []ssa.Value
	for _, use := range t.index.usersOf(v.Parent()) {
		if closure, ok := use.(*ssa.MakeClosure); ok && closure.Fn == v.Parent() {
			outer = append(outer, closure.Bindings[i])
		}
	}
	return outer
}

// returnFrom continues the trace in the callers of the function that returns v.
func (t *tracer) returnFrom(ret *ssa.Return, v ssa.Value) {
	callers := t.traceFunc(ret.Parent())
	t.escapes = t.escapes || callers.escapes
	// A function with a result gets to a site inside a Work or a Source, as the
	// one given to Subscribe does, and the task emits what it returns.
	t.sites = append(t.sites, callers.sites...)
	for _, call := range callers.calls {
		result := call.Value()
		switch {
		case result == nil: // go or defer
		case len(ret.Results) == 1:
			t.visit(result)
		default:
			for _, use := range *result.Referrers() {
				if part, ok := use.(*ssa.Extract); ok && part.Index < len(ret.Results) {
					t.visitIf(canonical(ret.Results[part.Index]) == v, part)
				}
			}
		}
	}
}

// passTo traces v through a call of which it is the function or an argument.
func (t *tracer) passTo(instr ssa.CallInstruction, v ssa.Value) {
	call := instr.Common()
	if call.IsInvoke() {
		t.escapes = true
		return
	}
	if canonical(call.Value) == v {
		t.calls = append(t.calls, instr)
	}
	for i, arg := range call.Args {
		if canonical(arg) == v {
			t.passArgument(instr, i, call.Value, map[ssa.Value]bool{})
		}
	}
}

// passArgument traces argument i of a call into each function that callee can
// be, which it finds by following callee backwards. seen has the values that it
// has been followed through.
func (t *tracer) passArgument(call ssa.CallInstruction, i int, callee ssa.Value, seen map[ssa.Value]bool) {
	if seen[callee] || t.escapes {
		return
	}
	seen[callee] = true
	switch callee := callee.(type) {
	case *ssa.Builtin:
		t.escapes = !slices.Contains([]string{"len", "cap", "print", "println"}, callee.Name())
	case *ssa.Function:
		switch f := origin(callee); {
		case !t.l.hasCode(f):
			t.passOutside(call, i, t.l.funcID(f))
		case i < len(f.Params): // or else f only shares a field's name with what is called
			t.visit(f.Params[i])
		}
	default:
		for _, earlier := range t.earlierValues(callee) {
			t.passArgument(call, i, earlier, seen)
		}
	}
}

// passOutside traces argument i of a call into the function id, whose code is not at hand.
func (t *tracer) passOutside(call ssa.CallInstruction, i int, id string) {
	switch id {
	case MachinePath + ".Step.StateTimeout", MachinePath + ".Step.StateTask", MachinePath + ".Step.Run":
		paren := call.Common().Pos()
		t.sites = append(t.sites, paren)
		t.escapes = t.escapes || !paren.IsValid()
		return
	case MachinePath + ".Turn.Transition", MachinePath + ".Entry.Transition", MachinePath + ".Turn.PostponeInto",
		MachinePath + ".Turn.In", MachinePath + ".Entry.In", MachinePath + ".Step.In":
		return // the interpreter sees these arguments for itself
	}
	result := call.Value()
	switch {
	case OnlyReads(id):
	case result != nil && IsTask(result.Type()) && isEventMaker(call.Common().Args[i].Type()) && isLibraryFunc(call):
		t.visit(result) // FromChan, Subscribe, Activity.With and the like
	default:
		t.escapes = true
	}
}

// isEventMaker reports whether t is a function or an activity, whose results a task may emit.
func isEventMaker(t types.Type) bool {
	_, isFunc := t.Underlying().(*types.Signature)
	return isFunc || Named(Deref(t), DurablePath, "Activity") != nil
}

func isLibraryFunc(call ssa.CallInstruction) bool {
	f := call.Common().StaticCallee()
	return f != nil && f.Object() != nil && IsLibrary(f.Object().Pkg().Path())
}

// earlierValues returns the values that the function value v may be a copy of.
// If v is a task's emit, it records the task's sites instead.
func (t *tracer) earlierValues(v ssa.Value) []ssa.Value {
	switch v := v.(type) {
	case *ssa.Const: // nil
		return nil
	case *ssa.MakeClosure:
		return []ssa.Value{v.Fn}
	case *ssa.ChangeType:
		return []ssa.Value{v.X}
	case *ssa.Phi:
		return v.Edges
	case *ssa.FreeVar:
		return t.bindings(v)
	case *ssa.Parameter:
		return t.arguments(v)
	case *ssa.Field:
		return t.fieldValues(v)
	case *ssa.UnOp:
		if v.Op == token.MUL {
			return t.storedValues(v.X)
		}
	case *ssa.Call:
		if f := origin(v.Call.StaticCallee()); f != nil && t.l.hasCode(f) {
			return results(f)
		}
	}
	t.escapes = true
	return nil
}

// arguments returns what the callers of a function pass for its parameter p.
func (t *tracer) arguments(p *ssa.Parameter) []ssa.Value {
	f := p.Parent()
	i := slices.Index(f.Params, p)
	callers := t.traceFunc(f)
	t.escapes = t.escapes || callers.escapes
	if len(callers.sites) > 0 {
		isEmit := i == len(f.Params)-1 && f.Signature.Results().Len() == 0
		t.escapes = t.escapes || !isEmit
		t.sites = append(t.sites, callers.sites...)
	}
	var args []ssa.Value
	for _, call := range callers.calls {
		if i >= len(call.Common().Args) { // a call of something else that shares a field's name
			t.escapes = true
			break
		}
		args = append(args, call.Common().Args[i])
	}
	return args
}

// storedValues returns what may be read from addr.
func (t *tracer) storedValues(addr ssa.Value) []ssa.Value {
	switch addr := addr.(type) {
	case *ssa.Alloc:
		return t.storesThrough(addr)
	case *ssa.FreeVar:
		var values []ssa.Value
		for _, outer := range t.bindings(addr) {
			values = append(values, t.storedValues(outer)...)
		}
		return values
	case *ssa.FieldAddr:
		return t.fieldValues(addr)
	}
	t.escapes = true
	return nil
}

// fieldValues returns what the package stores in the fields named as the one that instr selects.
func (t *tracer) fieldValues(instr ssa.Instruction) []ssa.Value {
	_, field := selectedField(instr)
	if field == nil || !t.isPrivate(field) {
		t.escapes = true
		return nil
	}
	var values []ssa.Value
	for _, selection := range t.index.fields[field.Name()] {
		if addr, ok := selection.(*ssa.FieldAddr); ok {
			values = append(values, t.storesThrough(addr)...)
		}
	}
	return values
}

// storesThrough returns the values stored at addr, here and in the closures that capture it.
func (t *tracer) storesThrough(addr ssa.Value) []ssa.Value {
	var values []ssa.Value
	for _, use := range *addr.Referrers() {
		switch use := use.(type) {
		case *ssa.UnOp:
		case *ssa.Store:
			t.escapes = t.escapes || use.Addr != addr
			values = append(values, use.Val)
		case *ssa.MakeClosure:
			inner := use.Fn.(*ssa.Function).FreeVars[slices.Index(use.Bindings, addr)]
			values = append(values, t.storesThrough(inner)...)
		default:
			t.escapes = true
		}
	}
	return values
}

// results returns the values that f, which has one result, may return.
func results(f *ssa.Function) []ssa.Value {
	var values []ssa.Value
	for _, block := range f.Blocks {
		if ret, ok := block.Instrs[len(block.Instrs)-1].(*ssa.Return); ok {
			values = append(values, ret.Results...)
		}
	}
	return values
}
