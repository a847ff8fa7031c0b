package vet

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

func checkScopes(p *pass) {
	if p.Pkg.Path() == ir.TaskPath {
		return
	}
	for c, call := range all[*ast.CallExpr](p.root()) {
		opens := pointsTo(p.TypesInfo.TypeOf(call), ir.TaskPath, "Scope") && p.opensScope(call, maxHops)
		if opens && !p.mayClose(c, map[*types.Var]bool{}) {
			p.findingf(call.Pos(), "this scope is opened and never closed: call Close, or use task.Run")
		}
	}
}

// opensScope reports whether call is of task.Open, or of a helper that returns such a call's result directly.
func (p *pass) opensScope(call *ast.CallExpr, hops int) bool {
	if f := p.callee(call); f != nil && f.Pkg().Path() == ir.TaskPath {
		return f.Name() == "Open"
	}
	return hops > 0 && slices.ContainsFunc(p.resultsOf(call), func(result inspector.Cursor) bool {
		inner, ok := result.Node().(*ast.CallExpr)
		return ok && p.opensScope(inner, hops-1)
	})
}

// mayClose reports whether the scope that is the value of the expression at c
// is closed, or goes somewhere that might close it. seen has the variables that
// it has been followed through.
func (p *pass) mayClose(c inspector.Cursor, seen map[*types.Var]bool) bool {
	if isDiscarded(c) || isBlank(c) || isAssigned(c) {
		return false
	}
	switch parent := c.Parent().Node().(type) {
	case *ast.SelectorExpr:
		return parent.Sel.Name == "Close"
	case *ast.BinaryExpr:
		return false
	case *ast.CallExpr:
		if f := p.callee(parent); p.isLibraryFunc(f) && c.ParentEdgeKind() == edge.CallExpr_Args {
			return slices.Contains([]string{"Scope.Close", "Step.Own", "Step.OwnNamed"}, qualified(f))
		}
	}
	v := p.destination(c)
	if v == nil || p.hasUnseenUses(v) {
		return true
	}
	if seen[v] {
		return false
	}
	seen[v] = true
	for _, use := range p.usesOf(v) {
		if p.mayClose(use, seen) {
			return true
		}
	}
	return v.IsField() && p.mayBeRetyped(v)
}

// hasUnseenUses reports whether v's value can be used by code that does not name v in this package.
func (p *pass) hasUnseenUses(v *types.Var) bool {
	importable := v.Exported() && (v.IsField() || v.Kind() == types.PackageVar) && p.Pkg.Name() != "main"
	return importable || v.Pkg() != p.Pkg || v.Embedded() || v.Kind() == types.ResultVar
}

// mayBeRetyped reports whether the struct that has field may become another
// struct type, in which the field is another variable. That takes a conversion,
// or an assignment if either type has no name.
func (p *pass) mayBeRetyped(field *types.Var) bool {
	structOf := func(e ast.Expr) *types.Struct {
		s, _ := ir.Deref(p.TypesInfo.TypeOf(e)).Underlying().(*types.Struct)
		return s
	}
	hasField := func(s *types.Struct) bool {
		return slices.ContainsFunc(slices.Collect(s.Fields()), func(f *types.Var) bool { return f.Origin() == field })
	}
	for _, call := range all[*ast.CallExpr](p.root()) {
		if !p.TypesInfo.Types[call.Fun].IsType() {
			continue
		}
		from, to := structOf(call.Args[0]), structOf(call)
		if from != nil && to != nil && hasField(from) && !hasField(to) {
			return true
		}
	}
	for c, own := range all[*ast.StructType](p.root()) {
		if !hasField(structOf(own)) {
			continue
		}
		for d, other := range all[*ast.StructType](p.root()) {
			bothNamed := c.ParentEdgeKind() == edge.TypeSpec_Type && d.ParentEdgeKind() == edge.TypeSpec_Type
			if c != d && !bothNamed && types.Identical(structOf(own), structOf(other)) {
				return true
			}
		}
	}
	return false
}
