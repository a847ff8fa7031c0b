package vet

// Every check but that of machines reads syntax, so that it can name what the
// user wrote. This file has what they share: an index of the package, and
// questions about a node's surroundings.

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

// An index finds things in the syntax of a package.
type index struct {
	funcs map[*types.Func]inspector.Cursor  // declarations with a body
	uses  map[*types.Var][]inspector.Cursor // each an identifier, or the selection that ends in it

	values map[*types.Var][]inspector.Cursor // nil until valuesOf needs it
}

func (p *pass) root() inspector.Cursor { return p.charts.Syntax.Root() }

func (p *pass) index() *index {
	if p.indexed != nil {
		return p.indexed
	}
	x := &index{funcs: map[*types.Func]inspector.Cursor{}, uses: map[*types.Var][]inspector.Cursor{}}
	for c, decl := range all[*ast.FuncDecl](p.root()) {
		if f, ok := p.TypesInfo.Defs[decl.Name].(*types.Func); ok && decl.Body != nil {
			x.funcs[f] = c
		}
	}
	for c, id := range all[*ast.Ident](p.root()) {
		v, ok := p.TypesInfo.Uses[id].(*types.Var)
		if !ok {
			continue
		}
		if c.ParentEdgeKind() == edge.SelectorExpr_Sel {
			c = c.Parent()
		}
		x.uses[v.Origin()] = append(x.uses[v.Origin()], c)
	}
	p.indexed = x
	return x
}

// declOf returns the declaration of f, if it is one of the package's and has a body.
func (p *pass) declOf(f *types.Func) (inspector.Cursor, bool) {
	decl, ok := p.index().funcs[f]
	return decl, ok
}

func (p *pass) usesOf(v *types.Var) []inspector.Cursor { return p.index().uses[v] }

// valuesOf returns the expressions whose values the package puts in v. For a
// call with several results, that is the call, if v takes the first.
func (p *pass) valuesOf(v *types.Var) []inspector.Cursor {
	x := p.index()
	if x.values != nil {
		return x.values[v]
	}
	x.values = map[*types.Var][]inspector.Cursor{}
	for c := range p.root().Preorder() {
		target := p.destination(c)
		if assign, ok := c.Parent().Node().(*ast.AssignStmt); ok && c.ParentEdgeKind() == edge.AssignStmt_Rhs && target == nil {
			target = p.variable(assign.Lhs[c.ParentEdgeIndex()])
		}
		if target != nil {
			x.values[target] = append(x.values[target], c)
		}
	}
	return x.values[v]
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

// functions yields the declarations that have a body, and the function literals.
func (p *pass) functions() iter.Seq[inspector.Cursor] {
	return func(yield func(inspector.Cursor) bool) {
		for c := range p.root().Preorder((*ast.FuncDecl)(nil), (*ast.FuncLit)(nil)) {
			if bodyOf(c) != nil && !yield(c) {
				return
			}
		}
	}
}

// bodyOf returns the body of a declared or literal function.
func bodyOf(fn inspector.Cursor) *ast.BlockStmt {
	if decl, ok := fn.Node().(*ast.FuncDecl); ok {
		return decl.Body
	}
	return fn.Node().(*ast.FuncLit).Body
}

// signatureOf returns the signature of a declared or literal function.
func (p *pass) signatureOf(fn inspector.Cursor) *types.Signature {
	if decl, ok := fn.Node().(*ast.FuncDecl); ok {
		return p.TypesInfo.Defs[decl.Name].Type().(*types.Signature)
	}
	return p.typeAt(fn).(*types.Signature)
}

// typeAt returns the type of the expression at c.
func (p *pass) typeAt(c inspector.Cursor) types.Type { return p.TypesInfo.TypeOf(c.Node().(ast.Expr)) }

// callee returns the function or method that call names, or nil.
func (p *pass) callee(call *ast.CallExpr) *types.Func {
	if f, ok := typeutil.Callee(p.TypesInfo, call).(*types.Func); ok && f.Pkg() != nil {
		return f.Origin()
	}
	return nil
}

// isLibraryFunc reports whether f belongs to one of Heddle's packages, other than the one being checked.
func (p *pass) isLibraryFunc(f *types.Func) bool {
	return f != nil && f.Pkg() != p.Pkg && ir.IsLibrary(f.Pkg().Path())
}

// objectOf returns what the identifier or selection e names, or nil.
func (p *pass) objectOf(e ast.Expr) types.Object {
	e = ast.Unparen(e)
	if sel, ok := e.(*ast.SelectorExpr); ok {
		e = sel.Sel
	}
	id, _ := e.(*ast.Ident)
	return p.TypesInfo.ObjectOf(id)
}

// variable returns the variable or field that e names, or nil.
func (p *pass) variable(e ast.Expr) *types.Var {
	if v, ok := p.objectOf(e).(*types.Var); ok {
		return v.Origin()
	}
	return nil
}

// destination returns where the value of the expression at c is put: a
// variable, a field, or a parameter of one of the package's functions. It is nil
// if the value goes anywhere else.
func (p *pass) destination(c inspector.Cursor) *types.Var {
	kind, i := c.ParentEdge()
	switch parent := c.Parent().Node().(type) {
	case *ast.ParenExpr:
		return p.destination(c.Parent())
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
		s, isStruct := ir.Deref(p.TypesInfo.TypeOf(parent)).Underlying().(*types.Struct)
		if isStruct && kind == edge.CompositeLit_Elts && !is[*ast.KeyValueExpr](c) {
			return s.Field(i).Origin()
		}
	case *ast.CallExpr:
		if kind == edge.CallExpr_Args {
			return p.parameterFor(parent, i)
		}
	}
	return nil
}

// parameterFor returns the parameter that takes argument i, if call is of one of the package's functions.
func (p *pass) parameterFor(call *ast.CallExpr, i int) *types.Var {
	f := p.callee(call)
	if _, ours := p.declOf(f); !ours {
		return nil
	}
	sig := f.Signature()
	if sig.Variadic() || sig.Params().Len() != len(call.Args) {
		return nil
	}
	return sig.Params().At(i)
}

// soleValue returns the value of the local variable that e names, if it is
// given one where it is declared and never another.
func (p *pass) soleValue(e ast.Expr) (value inspector.Cursor, ok bool) {
	v := p.variable(e)
	if v == nil || v.Kind() != types.LocalVar || slices.ContainsFunc(p.usesOf(v), isAssigned) {
		return value, false
	}
	name, ok := p.root().FindByPos(v.Pos(), v.Pos()+token.Pos(len(v.Name())))
	if !ok {
		return value, false
	}
	for c := range name.Parent().Children() {
		if p.destination(c) == v {
			return c, true
		}
	}
	return value, false
}

// calledCode returns the package's function, or the function literal in a local
// variable, that a call runs.
func (p *pass) calledCode(call *ast.CallExpr) (fn inspector.Cursor, ok bool) {
	if f := p.callee(call); f != nil {
		return p.declOf(f)
	}
	lit, ok := p.soleValue(call.Fun)
	return lit, ok && is[*ast.FuncLit](lit)
}

// codeOf returns the package's declared and literal functions that the function value at c may be.
func (p *pass) codeOf(c inspector.Cursor, hops int) []inspector.Cursor {
	if is[*ast.FuncLit](c) {
		return []inspector.Cursor{c}
	}
	e := ast.Unparen(c.Node().(ast.Expr))
	if instance, ok := e.(*ast.IndexExpr); ok { // of a generic function
		e = instance.X
	}
	var sources, found []inspector.Cursor
	switch obj := p.objectOf(e).(type) {
	case *types.Func:
		if decl, ok := p.declOf(obj.Origin()); ok {
			found = append(found, decl)
		}
	case *types.Var:
		sources = p.valuesOf(obj.Origin())
	}
	if call, ok := e.(*ast.CallExpr); ok {
		sources = p.resultsOf(call)
	}
	for _, source := range sources {
		if hops > 0 {
			found = append(found, p.codeOf(source, hops-1)...)
		}
	}
	return found
}

// resultsOf returns the expressions that a call of one of the package's functions returns.
func (p *pass) resultsOf(call *ast.CallExpr) []inspector.Cursor {
	decl, ok := p.declOf(p.callee(call))
	if !ok {
		return nil
	}
	var results []inspector.Cursor
	for c := range all[*ast.ReturnStmt](decl) {
		if !within[*ast.FuncLit](c) {
			results = slices.AppendSeq(results, c.Children())
		}
	}
	return results
}

// lastArgument returns that of the call at c, which must have one.
func lastArgument(c inspector.Cursor) inspector.Cursor {
	last, _ := c.LastChild()
	return last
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

// encloses reports whether pos is within the node at c.
func encloses(c inspector.Cursor, pos token.Pos) bool {
	return c.Node().Pos() <= pos && pos <= c.Node().End()
}

// captured yields the identifiers in lit that name variables declared outside it.
func (p *pass) captured(lit inspector.Cursor) iter.Seq2[inspector.Cursor, *types.Var] {
	return func(yield func(inspector.Cursor, *types.Var) bool) {
		for c, id := range all[*ast.Ident](lit) {
			v, ok := p.TypesInfo.Uses[id].(*types.Var)
			if !ok || v.IsField() || encloses(lit, v.Pos()) {
				continue
			}
			if !yield(c, v) {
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

// hasVar reports whether one of the parameters or results in list has a type that satisfies f.
func hasVar(list *types.Tuple, f func(types.Type) bool) bool {
	for v := range list.Variables() {
		if f(v.Type()) {
			return true
		}
	}
	return false
}

// qualified names f as a reader would: package.Func or Type.Method. It is "" for nil.
func qualified(f *types.Func) string {
	if f == nil {
		return ""
	}
	if recv := f.Signature().Recv(); recv != nil {
		return ir.IDOf(ir.Deref(recv.Type())).Base().Name() + "." + f.Name()
	}
	return f.Pkg().Name() + "." + f.Name()
}
