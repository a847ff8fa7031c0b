package ir

import (
	"go/ast"
	"go/constant"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// stem returns the name of a constant in lower case, less the words that say what it is one of.
func stem(constant, typ string) string {
	name := strings.ReplaceAll(strings.ToLower(constant), "_", "")
	for _, noun := range []string{strings.ToLower(typ), "state", "event", "kind"} {
		name = strings.Replace(name, noun, "", 1)
	}
	return name
}

// counts reports whether a constant is named as numStates or eventCount is.
func counts(constant, typ string) bool {
	name := stem(constant, typ)
	return len(name) < len(constant) && slices.Contains([]string{"n", "num", "max", "count", "sentinel", "total"}, strings.TrimSuffix(name, "s"))
}

// isPlaceholder reports whether c is a zero that is named as StateUnknown is.
func isPlaceholder(c Const, typ string) bool {
	return c.Scalar == Scalar{} && slices.Contains([]string{"unknown", "invalid", "unspecified", "undefined"}, stem(c.Name, typ))
}

// constants adds those of type n that pkg declares. Of several names for one
// value, the first is kept. It reports whether a Scalar can hold them all.
func (l *lowerer) constants(t *Type, n *types.Named, pkg *types.Package) bool {
	before := len(t.Consts)
	add := func(c Const) {
		if !slices.ContainsFunc(t.Consts, func(old Const) bool { return old.Scalar == c.Scalar }) {
			t.Consts = append(t.Consts, c)
		}
	}
	for _, obj := range l.declared(pkg) {
		c, ok := obj.(*types.Const)
		if !ok || c.Name() == "_" || !types.Identical(c.Type(), n) {
			continue
		}
		s, ok := scalar(c.Val())
		if !ok {
			return false
		}
		sentinel := l.bounds[c] || counts(c.Name(), n.Obj().Name())
		add(Const{Name: c.Name(), Scalar: s, Pkg: pkg.Path(), Pos: c.Pos(), Sentinel: sentinel, Made: l.made[c]})
	}
	if last := len(t.Consts) - 1; last >= before {
		for i, c := range t.Consts[:last] {
			t.Consts[i].Sentinel = i == 0 && isPlaceholder(c, n.Obj().Name())
		}
	}
	for _, e := range l.sent {
		if tv := l.src.Info.Types[e]; pkg == l.src.Pkg && len(t.Consts) > 0 && types.Identical(tv.Type, n) {
			if s, ok := scalar(tv.Value); ok {
				add(Const{Name: types.ExprString(e), Scalar: s, Pkg: pkg.Path(), Pos: e.Pos(), Made: true})
			}
		}
	}
	return true
}

// senders are the methods whose last argument is an event.
var senders = []string{"Send", "TrySend", "Then", "StateTimeout", "EventTimeout", "NamedTimeout", "Every"}

// noteConstants records the constants that n sends as events, or makes into
// values that might be sent, as opposed to those that it only compares or counts with.
func (l *lowerer) noteConstants(n ast.Node) {
	var values []ast.Expr
	switch n := n.(type) {
	case *ast.ReturnStmt:
		values = n.Results
	case *ast.AssignStmt:
		values = n.Rhs
	case *ast.KeyValueExpr:
		values = []ast.Expr{n.Value}
	case *ast.CompositeLit:
		values = n.Elts
	case *ast.CallExpr:
		switch f := typeutil.Callee(l.src.Info, n).(type) {
		case *types.Var: // such as a Work's emit
			values = n.Args
		case *types.Func:
			if f.Pkg() == l.src.Pkg {
				values = n.Args
			} else if f.Pkg() != nil && f.Pkg().Path() == MachinePath && slices.Contains(senders, f.Name()) && len(n.Args) > 0 &&
				objectID(f) != MachinePath+".Reply.Send" {
				if values = n.Args[len(n.Args)-1:]; l.src.Info.Types[values[0]].Value != nil {
					l.sent = append(l.sent, values[0])
				}
			}
		}
	}
	for _, e := range values {
		if id, ok := ast.Unparen(e).(*ast.Ident); ok {
			if c, ok := l.src.Info.Uses[id].(*types.Const); ok {
				l.made[c] = true
			}
		}
	}
}

func scalar(v constant.Value) (s Scalar, ok bool) {
	switch v.Kind() {
	case constant.Bool:
		if constant.BoolVal(v) {
			s.Int = 1
		}
		return s, true
	case constant.String:
		return Scalar{Str: constant.StringVal(v)}, true
	case constant.Int:
		s.Int, ok = constant.Int64Val(v)
	}
	return s, ok
}
