package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"iter"
	"slices"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

const (
	taskPath   = ir.Module + "/task"
	workerPath = ir.Module + "/worker"
)

// An index finds things in the syntax of a package.
type index struct {
	root  inspector.Cursor
	funcs map[*types.Func]inspector.Cursor  // declarations with a body
	uses  map[*types.Var][]inspector.Cursor // each an identifier, or the selection that ends in it
}

func (p *pass) index() *index {
	if p.indexed != nil {
		return p.indexed
	}
	x := &index{p.charts.Syntax.Root(), map[*types.Func]inspector.Cursor{}, map[*types.Var][]inspector.Cursor{}}
	for c := range x.root.Preorder((*ast.FuncDecl)(nil), (*ast.Ident)(nil)) {
		switch n := c.Node().(type) {
		case *ast.FuncDecl:
			if f, ok := p.TypesInfo.Defs[n.Name].(*types.Func); ok && n.Body != nil {
				x.funcs[f] = c
			}
		case *ast.Ident:
			if v, ok := p.TypesInfo.Uses[n].(*types.Var); ok {
				if c.ParentEdgeKind() == edge.SelectorExpr_Sel {
					c = c.Parent()
				}
				x.uses[v.Origin()] = append(x.uses[v.Origin()], c)
			}
		}
	}
	p.indexed = x
	return x
}

// all yields the nodes of type N under c.
func all[N ast.Node](c inspector.Cursor) iter.Seq2[inspector.Cursor, N] {
	return func(yield func(inspector.Cursor, N) bool) {
		var filter N
		for c := range c.Preorder(filter) {
			if !yield(c, c.Node().(N)) {
				return
			}
		}
	}
}

// callee returns the function or method that call names, or nil.
func (p *pass) callee(call *ast.CallExpr) *types.Func {
	if f, ok := typeutil.Callee(p.TypesInfo, call).(*types.Func); ok && f.Pkg() != nil {
		return f.Origin()
	}
	return nil
}

// variable returns the variable or field that e names, or nil.
func (p *pass) variable(e ast.Expr) *types.Var {
	e = ast.Unparen(e)
	if sel, ok := e.(*ast.SelectorExpr); ok {
		e = sel.Sel
	}
	id, _ := e.(*ast.Ident)
	if v, ok := p.TypesInfo.ObjectOf(id).(*types.Var); ok {
		return v.Origin()
	}
	return nil
}

// receiver returns where the value of the expression at c is put: a variable,
// a field, or a parameter of one of the package's functions. It is nil if the
// value goes anywhere else.
func (p *pass) receiver(c inspector.Cursor) *types.Var {
	kind, i := c.ParentEdge()
	switch parent := c.Parent().Node().(type) {
	case *ast.ParenExpr:
		return p.receiver(c.Parent())
	case *ast.AssignStmt:
		if kind == edge.AssignStmt_Rhs && len(parent.Lhs) == len(parent.Rhs) {
			return p.variable(parent.Lhs[i])
		}
	case *ast.ValueSpec:
		if kind == edge.ValueSpec_Values && len(parent.Names) == len(parent.Values) {
			return p.variable(parent.Names[i])
		}
	case *ast.KeyValueExpr:
		if v := p.variable(parent.Key); kind == edge.KeyValueExpr_Value && v != nil && v.IsField() {
			return v
		}
	case *ast.CompositeLit:
		if s, ok := p.TypesInfo.TypeOf(parent).Underlying().(*types.Struct); ok && kind == edge.CompositeLit_Elts {
			return s.Field(i).Origin()
		}
	case *ast.CallExpr:
		f := p.callee(parent)
		if _, ours := p.index().funcs[f]; ours && kind == edge.CallExpr_Args && !f.Signature().Variadic() && f.Signature().Params().Len() == len(parent.Args) {
			return f.Signature().Params().At(i)
		}
	}
	return nil
}

// soleValue returns the value of the local variable that e names, if it is
// given one where it is declared and never another.
func (p *pass) soleValue(e ast.Expr) (value inspector.Cursor, ok bool) {
	v := p.variable(e)
	if v == nil || v.Kind() != types.LocalVar || slices.ContainsFunc(p.index().uses[v], isAssigned) {
		return value, false
	}
	name, ok := p.index().root.FindByPos(v.Pos(), v.Pos()+token.Pos(len(v.Name())))
	if !ok {
		return value, false
	}
	for c := range name.Parent().Children() {
		if p.receiver(c) == v {
			return c, true
		}
	}
	return value, false
}

func is[N ast.Node](c inspector.Cursor) bool {
	_, ok := c.Node().(N)
	return ok
}

// within reports whether c is, or is inside, a node of type N.
func within[N ast.Node](c inspector.Cursor) bool {
	var filter N
	for range c.Enclosing(filter) {
		return true
	}
	return false
}

// isAssigned reports whether the expression at c is only being given a value.
func isAssigned(c inspector.Cursor) bool {
	kind := c.ParentEdgeKind()
	return kind == edge.AssignStmt_Lhs || kind == edge.KeyValueExpr_Key
}

// isDiscarded reports whether the call at c is a statement.
func isDiscarded(c inspector.Cursor) bool {
	switch c.ParentEdgeKind() {
	case edge.ExprStmt_X, edge.GoStmt_Call, edge.DeferStmt_Call:
		return true
	}
	return false
}

// isBlank reports whether the expression at c is assigned to _.
func isBlank(c inspector.Cursor) bool {
	assign, ok := c.Parent().Node().(*ast.AssignStmt)
	if !ok || c.ParentEdgeKind() != edge.AssignStmt_Rhs {
		return false
	}
	id, ok := assign.Lhs[c.ParentEdgeIndex()].(*ast.Ident)
	return ok && id.Name == "_" && len(assign.Lhs) == len(assign.Rhs)
}

// captured yields the identifiers in lit that name variables declared outside it.
func (p *pass) captured(lit inspector.Cursor) iter.Seq2[inspector.Cursor, *types.Var] {
	return func(yield func(inspector.Cursor, *types.Var) bool) {
		for c, id := range all[*ast.Ident](lit) {
			v, ok := p.TypesInfo.Uses[id].(*types.Var)
			if ok && !v.IsField() && (v.Pos() < lit.Node().Pos() || v.Pos() > lit.Node().End()) && !yield(c, v) {
				return
			}
		}
	}
}

// pointsTo reports whether t is a pointer to the named type of the package at path.
func pointsTo(t types.Type, path, name string) bool {
	ptr, ok := types.Unalias(t).(*types.Pointer)
	return ok && ir.Named(ptr.Elem(), path, name) != nil
}

func isContext(t types.Type) bool { return ir.Named(t, "context", "Context") != nil }

// qualified names f as a reader would: package.Func or Type.Method.
func qualified(f *types.Func) string {
	if recv := f.Signature().Recv(); recv != nil {
		return ir.IDOf(ir.Deref(recv.Type())).Base().Name() + "." + f.Name()
	}
	return f.Pkg().Name() + "." + f.Name()
}
