package ir

// This file finds every place where a package makes a value that could be an
// event or a state, and asks a tracer (trace.go) where the value can go. Two
// things rest on the answers: an event that goes only to a state's timeout or
// task cannot reach another state, and an enumeration whose computed values are
// kept has more values than its constants.

import (
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A Variant is one of the cases that a handler tells apart: a constant of an
// enumeration, or a dynamic type of an interface.
type Variant struct {
	Type TypeID
	Scalar
	Boxed bool // it is any value of Type in an interface, and Scalar is unused
	Any   bool // it is a value of the enumeration that is not known, and Scalar is unused
}

// A Site is a call of Step.StateTimeout, Step.StateTask or Step.Run.
type Site struct {
	Pkg   string
	Paren token.Pos
}

// A Flow says where the values of one Variant that a package makes can go.
type Flow struct {
	Variant
	Sites   []Site // they are the event of these timeouts, or are emitted by these tasks
	Escapes bool   // they may also reach a machine in some other way
}

// Computed says that a package may keep a value of an enumeration that is none of its constants.
type Computed struct {
	Type TypeID
	Sent bool // the value may get to a machine as an event, and is not only stored
}

// A flowFinder fills in a package's Flows and Computed.
type flowFinder struct {
	*lowerer
	*flowGraph
	flows map[Variant]*Flow
	order []Variant // the keys of flows
}

func (l *lowerer) findFlows(index *useIndex) {
	ff := &flowFinder{lowerer: l, flowGraph: newFlowGraph(l, index), flows: map[Variant]*Flow{}}
	var operands []*ssa.Value
	for _, f := range l.queue {
		for _, block := range f.Blocks {
			for _, instr := range block.Instrs {
				operands = instr.Operands(operands[:0])
				for _, op := range operands {
					ff.checkOperand(instr, *op)
				}
				if v, ok := instr.(ssa.Value); ok {
					ff.checkResult(v)
				}
			}
		}
	}
	for _, v := range ff.order {
		l.out.Flows = append(l.out.Flows, *ff.flows[v])
	}
}

// add records that a value of the variant v goes where r says.
func (ff *flowFinder) add(v Variant, r reach) {
	if !r.escapes && len(r.sites) == 0 {
		return
	}
	flow := ff.flows[v]
	if flow == nil {
		flow = &Flow{Variant: v}
		ff.flows[v] = flow
		ff.order = append(ff.order, v)
	}
	flow.Escapes = flow.Escapes || r.escapes
	for _, paren := range r.sites {
		if site := (Site{ff.out.Path, paren}); !slices.Contains(flow.Sites, site) {
			flow.Sites = append(flow.Sites, site)
		}
	}
}

// markComputed records that a value of enum which may be no constant goes where r says.
func (ff *flowFinder) markComputed(enum TypeID, r reach) {
	c := Computed{Type: enum, Sent: r.escapes || len(r.sites) > 0}
	if (c.Sent || r.stored) && !slices.Contains(ff.out.Computed, c) {
		ff.out.Computed = append(ff.out.Computed, c)
	}
}

// checkOperand handles the values that no instruction computes: constants,
// package-level variables and type arguments.
func (ff *flowFinder) checkOperand(use ssa.Instruction, op ssa.Value) {
	switch op := op.(type) {
	case *ssa.Const:
		enum := ff.enumIn(op.Type())
		if enum == "" {
			return
		}
		var s Scalar // the zero struct has the zero tag
		if op.Value != nil {
			s, _ = scalarOf(op.Value)
		}
		r := ff.traceUse(use, op)
		ff.add(Variant{Type: enum, Scalar: s}, r)
		declared := slices.ContainsFunc(ff.types[enum].Consts, func(c Const) bool { return c.Scalar == s })
		if !declared && s != (Scalar{}) {
			ff.markComputed(enum, r)
		}
	case *ssa.Global:
		if enum := ff.enumIn(op.Type()); enum != "" {
			ff.add(Variant{Type: enum, Any: true}, ff.traceUse(use, op))
		}
	case *ssa.Function:
		if len(op.TypeArgs()) == 0 || !ff.mayBoxTypeArgument(origin(op)) {
			return
		}
		for _, arg := range op.TypeArgs() {
			if ff.couldBeEvent(arg) {
				id := ff.typeID(arg).Elem()
				ff.add(Variant{Type: id, Boxed: true}, reach{escapes: true})
				ff.add(Variant{Type: "*" + id, Boxed: true}, reach{escapes: true})
			}
		}
	}
}

// checkResult handles the value that an instruction computes.
func (ff *flowFinder) checkResult(v ssa.Value) {
	if box, ok := v.(*ssa.MakeInterface); ok {
		ff.checkBox(box)
		return
	}
	enum := ff.enumIn(v.Type())
	if alloc, ok := v.(*ssa.Alloc); ok {
		enum = ff.enumIn(Deref(alloc.Type()))
	}
	if enum == "" || !ff.isNewValue(v) {
		return
	}
	r := ff.trace(v)
	ff.add(Variant{Type: enum, Any: true}, r)
	if isArithmetic(v) {
		ff.markComputed(enum, r)
	}
}

func (ff *flowFinder) checkBox(box *ssa.MakeInterface) {
	t := box.X.Type()
	if !ff.couldBeEvent(t) {
		return
	}
	r := ff.trace(box)
	ff.add(Variant{Type: ff.typeID(t), Boxed: true}, r)
	// Whatever is given a pointer, as json.Unmarshal is, can store any value through it.
	if enum := ff.enumIn(Deref(t)); enum != "" && Deref(t) != t && r.escapes {
		ff.add(Variant{Type: enum, Any: true}, r)
	}
}

// couldBeEvent reports whether t is, or points to, a concrete named type of a
// package whose code is at hand. No other type's flows can all be seen.
func (ff *flowFinder) couldBeEvent(t types.Type) bool {
	n, ok := types.Unalias(Deref(t)).(*types.Named)
	if !ok || types.IsInterface(n) || n.Obj().Pkg() == nil {
		return false
	}
	return n.Obj().Pkg() == ff.src.Pkg || ff.deps.Package(n.Obj().Pkg().Path()) != nil
}

// enumIn returns t if it is an enumeration, the type of the tag if t is or
// points to a tagged union, and otherwise "".
func (l *lowerer) enumIn(t types.Type) TypeID {
	if l.isEnum(t) {
		return l.typeID(t)
	}
	if kind := l.kindOf(Deref(t)); kind != nil && l.types[kind.Type] != nil {
		return kind.Type
	}
	return ""
}

// kindOf returns the tag of t, or nil if t is not a tagged union.
func (l *lowerer) kindOf(t types.Type) *Kind {
	if _, ok := t.Underlying().(*types.Struct); !ok {
		return nil
	}
	described := l.types[l.typeID(t).Base()]
	if described == nil || described.Kind == nil {
		return nil
	}
	// A description taken over from an import has not led to that of its tag.
	l.typeID(t.Underlying().(*types.Struct).Field(described.Kind.Field).Type())
	return described.Kind
}

// isNewValue reports whether v, which is or holds a value of an enumeration,
// may be something other than a copy of a value that is traced in its own right.
func (ff *flowFinder) isNewValue(v ssa.Value) bool {
	switch v := v.(type) {
	case *ssa.Phi:
		return false
	case *ssa.Alloc:
		return !ff.isInitialised(v)
	case *ssa.UnOp:
		switch v.X.(type) {
		case *ssa.Alloc, *ssa.FreeVar:
			return v.Op != token.MUL
		}
	case *ssa.Extract:
		return ff.isNewValue(v.Tuple)
	case *ssa.Call:
		callee := origin(v.Call.StaticCallee())
		return callee == nil || !ff.hasCode(callee) || callee.TypeParams().Len() > 0
	}
	return true
}

// isInitialised reports whether a variable, or its tag, is assigned where it is declared.
func (ff *flowFinder) isInitialised(alloc *ssa.Alloc) bool {
	assigned := func(addr ssa.Value) bool {
		return slices.ContainsFunc(*addr.Referrers(), func(use ssa.Instruction) bool {
			store, ok := use.(*ssa.Store)
			return ok && store.Addr == addr && store.Block() == alloc.Block()
		})
	}
	return assigned(alloc) || slices.ContainsFunc(*alloc.Referrers(), func(use ssa.Instruction) bool {
		return ff.selectsTag(use) && assigned(use.(ssa.Value))
	})
}

// selectsTag reports whether instr selects the tag of a tagged union.
func (l *lowerer) selectsTag(instr ssa.Instruction) bool {
	holder, field := selectedField(instr)
	if field == nil {
		return false
	}
	kind := l.kindOf(holder)
	return kind != nil && holder.Underlying().(*types.Struct).Field(kind.Field) == field
}

// isArithmetic reports whether v is the result of arithmetic, converted or not.
// A loop's counter is left out: it is taken to stay among the constants.
func isArithmetic(v ssa.Value) bool {
	switch v := v.(type) {
	case *ssa.BinOp:
		phi, fromPhi := v.X.(*ssa.Phi)
		counts := fromPhi && (v.Op == token.ADD || v.Op == token.SUB) && slices.Contains(phi.Edges, ssa.Value(v))
		return !counts
	case *ssa.UnOp:
		return v.Op == token.SUB || v.Op == token.XOR
	case *ssa.Convert:
		return isArithmetic(v.X)
	case *ssa.ChangeType:
		return isArithmetic(v.X)
	}
	return false
}

// mayBoxTypeArgument reports whether the generic function f may put a value of
// a type argument in an interface, as a helper that only tests for one does not.
func (ff *flowFinder) mayBoxTypeArgument(f *ssa.Function) bool {
	if !ff.hasCode(f) {
		// The library hands such a value only to the caller's own functions.
		obj := f.Object()
		return obj == nil || obj.Pkg() == nil || !IsLibrary(obj.Pkg().Path())
	}
	for _, block := range f.Blocks {
		for _, instr := range block.Instrs {
			switch v := instr.(type) {
			case *ssa.MakeInterface:
				if IDOf(v.X.Type()).Generic() {
					return true
				}
			case *ssa.ChangeType:
				if IDOf(v.X.Type()).IsParam() {
					return true
				}
			}
			for _, op := range instr.Operands(nil) {
				if g, ok := (*op).(*ssa.Function); ok && slices.ContainsFunc(g.TypeArgs(), isGeneric) {
					return true
				}
			}
		}
	}
	return slices.ContainsFunc(f.AnonFuncs, ff.mayBoxTypeArgument)
}

func isGeneric(t types.Type) bool { return IDOf(t).Generic() }
