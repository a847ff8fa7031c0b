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
	if p.Pkg.Path() == taskPath {
		return
	}
	for c, call := range all[*ast.CallExpr](p.charts.Syntax.Root()) {
		if pointsTo(p.TypesInfo.TypeOf(call), taskPath, "Scope") && p.opens(p.callee(call), 4) && !p.mayClose(c, map[*types.Var]bool{}) {
			p.findingf(call.Pos(), "this scope is opened and never closed: call Close, or use task.Run")
		}
	}
}

// opens reports whether f is task.Open, or does nothing but return a scope from it.
func (p *pass) opens(f *types.Func, depth int) bool {
	if f == nil || f.Pkg().Path() == taskPath {
		return f != nil && f.Name() == "Open"
	}
	decl, ok := p.index().funcs[f]
	if !ok || depth == 0 {
		return false
	}
	for c, ret := range all[*ast.ReturnStmt](decl) {
		if len(ret.Results) == 1 && !within[*ast.FuncLit](c) {
			if call, ok := ret.Results[0].(*ast.CallExpr); ok && p.opens(p.callee(call), depth-1) {
				return true
			}
		}
	}
	return false
}

// mayClose reports whether the scope that is the value of the expression at c
// is closed, or goes somewhere that might close it.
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
		if f := p.callee(parent); f != nil && c.ParentEdgeKind() == edge.CallExpr_Args && ir.IsLibrary(f.Pkg().Path()) && f.Pkg() != p.Pkg {
			return qualified(f) == "Scope.Close"
		}
	}
	v := p.receiver(c)
	if v == nil || v.Pkg() != p.Pkg || v.Embedded() || v.Kind() == types.ResultVar ||
		v.Exported() && (v.IsField() || v.Kind() == types.PackageVar) && p.Pkg.Name() != "main" {
		return true
	}
	if seen[v] {
		return false
	}
	seen[v] = true
	for _, use := range p.index().uses[v] {
		if p.mayClose(use, seen) {
			return true
		}
	}
	return v.IsField() && p.retyped(v)
}

// retyped reports whether the struct that has field may become another struct
// type, in which the field is another variable: by a conversion, or by
// assignment if either type has no name.
func (p *pass) retyped(field *types.Var) bool {
	structOf := func(e ast.Expr) *types.Struct {
		s, _ := ir.Deref(p.TypesInfo.TypeOf(e)).Underlying().(*types.Struct)
		return s
	}
	has := func(s *types.Struct) bool {
		return slices.ContainsFunc(slices.Collect(s.Fields()), func(f *types.Var) bool { return f.Origin() == field })
	}
	root := p.index().root
	for _, call := range all[*ast.CallExpr](root) {
		if p.TypesInfo.Types[call.Fun].IsType() {
			if from, to := structOf(call.Args[0]), structOf(call); from != nil && to != nil && has(from) && !has(to) {
				return true
			}
		}
	}
	for c, own := range all[*ast.StructType](root) {
		if !has(structOf(own)) {
			continue
		}
		for d, other := range all[*ast.StructType](root) {
			bothNamed := c.ParentEdgeKind() == edge.TypeSpec_Type && d.ParentEdgeKind() == edge.TypeSpec_Type
			if c != d && !bothNamed && types.Identical(structOf(own), structOf(other)) {
				return true
			}
		}
	}
	return false
}
