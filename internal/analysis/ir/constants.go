package ir

// This file decides which constants an enumeration has, and which of those are
// sentinels that no value is expected to be.

import (
	"go/ast"
	"go/constant"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// addConst adds c to an enumeration. Of several names for one value, the first is kept.
func (t *Type) addConst(c Const) {
	i := slices.IndexFunc(t.Consts, func(old Const) bool { return old.Scalar == c.Scalar })
	if i < 0 {
		t.Consts = append(t.Consts, c)
		return
	}
	t.Consts[i].Exported = t.Consts[i].Exported || c.Exported
	t.Consts[i].Made = t.Consts[i].Made || c.Made
}

// addConstants gives t the constants of type n that pkg declares. It reports
// whether a Scalar can hold them all.
func (l *lowerer) addConstants(t *Type, n *types.Named, pkg *types.Package) bool {
	before := len(t.Consts)
	for _, obj := range l.declared(pkg) {
		c, ok := obj.(*types.Const)
		if !ok || c.Name() == "_" || !types.Identical(c.Type(), n) {
			continue
		}
		s, ok := scalarOf(c.Val())
		if !ok {
			return false
		}
		t.addConst(Const{
			Name:     c.Name(),
			Scalar:   s,
			Pkg:      pkg.Path(),
			Pos:      c.Pos(),
			Exported: c.Exported(),
			Sentinel: l.arrayLengths[c] || isCount(c.Name(), n.Obj().Name()),
			Made:     l.made[c],
		})
	}
	// Only the last constant can count the others, and only the first can stand for none.
	if last := len(t.Consts) - 1; last >= before {
		for i, c := range t.Consts[:last] {
			t.Consts[i].Sentinel = i == 0 && isPlaceholder(c, n.Obj().Name())
		}
	}
	if pkg == l.src.Pkg && len(t.Consts) > 0 {
		l.addSentValues(t, n)
	}
	return true
}

// addSentValues gives t the constant expressions of type n, such as Read|Write,
// that the package sends as events.
func (l *lowerer) addSentValues(t *Type, n *types.Named) {
	for _, e := range l.sent {
		tv := l.src.Info.Types[e]
		if s, ok := scalarOf(tv.Value); ok && types.Identical(tv.Type, n) {
			t.addConst(Const{Name: types.ExprString(e), Scalar: s, Pkg: l.out.Path, Pos: e.Pos(), Made: true})
		}
	}
}

// stem returns the name of a constant in lower case, without the words that say
// what it is one of.
func stem(constant, typ string) string {
	squash := func(s string) string { return strings.ReplaceAll(strings.ToLower(s), "_", "") }
	name := squash(constant)
	// Protobuf's constants may have the type's name twice, as in Color_COLOR_RED,
	// or in parts, as in Car_COLOR_RED for the type Car_Color.
	nouns := append([]string{typ, typ}, strings.Split(typ, "_")...)
	for _, noun := range append(nouns, "state", "event", "kind") {
		name = strings.Replace(name, squash(noun), "", 1)
	}
	return name
}

// isCount reports whether a constant is named as numStates or eventCount is.
func isCount(constant, typ string) bool {
	name := stem(constant, typ)
	if len(name) == len(constant) {
		return false // a bare Max or Total may well be a value
	}
	switch strings.TrimSuffix(name, "s") {
	case "n", "num", "max", "count", "sentinel", "total":
		return true
	}
	return false
}

// isPlaceholder reports whether c is a zero that is named as StateUnknown is.
func isPlaceholder(c Const, typ string) bool {
	if c.Scalar != (Scalar{}) {
		return false
	}
	// PaymentUnknown or TokenInvalid may be a value, so those words count only alone.
	name := stem(c.Name, typ)
	return name == "unknown" || name == "invalid" || name == "undefined" || strings.Contains(strings.ToLower(c.Name), "unspecified")
}

// senders are the methods of package machine whose last argument is an event.
var senders = []string{"Send", "TrySend", "Then", "StateTimeout", "EventTimeout", "NamedTimeout", "Every"}

// findMadeConstants records the constants that a file sends as events, or makes
// into values that might be sent.
func (l *lowerer) findMadeConstants(file *ast.File) {
	if ast.IsGenerated(file) {
		return // a generated getter returns the zero for a field that is missing
	}
	ast.Inspect(file, func(n ast.Node) bool {
		if isGetter(n) {
			return false
		}
		for _, e := range l.valuesMadeBy(n) {
			id, _ := ast.Unparen(e).(*ast.Ident)
			if c, ok := l.src.Info.Uses[id].(*types.Const); ok {
				l.made[c] = true
			}
		}
		if call, ok := n.(*ast.CallExpr); ok {
			ev := l.eventSentBy(call)
			if ev != nil && l.src.Info.Types[ev].Value != nil {
				l.sent = append(l.sent, ev)
			}
		}
		return true
	})
}

// isGetter reports whether n declares a method such as protobuf's GetKind.
func isGetter(n ast.Node) bool {
	decl, ok := n.(*ast.FuncDecl)
	return ok && decl.Recv != nil && strings.HasPrefix(decl.Name.Name, "Get") && decl.Type.Params.NumFields() == 0
}

// valuesMadeBy returns the expressions whose values n stores or passes on.
func (l *lowerer) valuesMadeBy(n ast.Node) []ast.Expr {
	switch n := n.(type) {
	case *ast.ReturnStmt:
		if !l.returnsFailure(n) {
			return n.Results
		}
	case *ast.AssignStmt:
		return n.Rhs
	case *ast.KeyValueExpr:
		return []ast.Expr{n.Value}
	case *ast.CompositeLit:
		return n.Elts
	case *ast.CallExpr:
		switch f := typeutil.Callee(l.src.Info, n).(type) {
		case *types.Var: // such as a Work's emit
			return n.Args
		case *types.Func:
			if f.Pkg() == l.src.Pkg {
				return n.Args
			}
		}
	}
	return nil
}

// returnsFailure reports whether ret ends in an error or in false, so that its
// other results are not meant to be used.
func (l *lowerer) returnsFailure(ret *ast.ReturnStmt) bool {
	if len(ret.Results) < 2 {
		return false
	}
	last := l.src.Info.Types[ret.Results[len(ret.Results)-1]]
	if last.Value != nil {
		return last.Value.Kind() == constant.Bool && !constant.BoolVal(last.Value)
	}
	return !last.IsNil() && isError(last.Type)
}

// eventSentBy returns the argument that call gives to a machine as an event, or nil.
func (l *lowerer) eventSentBy(call *ast.CallExpr) ast.Expr {
	f, ok := typeutil.Callee(l.src.Info, call).(*types.Func)
	if !ok || f.Pkg() == nil || f.Pkg().Path() != MachinePath || len(call.Args) == 0 {
		return nil
	}
	if !slices.Contains(senders, f.Name()) || objectID(f) == MachinePath+".Reply.Send" {
		return nil
	}
	return call.Args[len(call.Args)-1]
}

// scalarOf returns v as a Scalar, if one can hold it.
func scalarOf(v constant.Value) (Scalar, bool) {
	switch v.Kind() {
	case constant.Bool:
		return Scalar{Int: int64(oneIf(constant.BoolVal(v)))}, true
	case constant.String:
		return Scalar{Str: constant.StringVal(v)}, true
	case constant.Int:
		n, exact := constant.Int64Val(v)
		return Scalar{Int: n}, exact
	}
	return Scalar{}, false
}
