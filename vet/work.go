package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

func checkWork(p *pass) {
	root := p.charts.Syntax.Root()
	var data map[*types.Var]bool
	for c := range root.Preorder((*ast.FuncLit)(nil), (*ast.SelectorExpr)(nil)) {
		_, isFunc := p.TypesInfo.TypeOf(c.Node().(ast.Expr)).(*types.Signature)
		if !isFunc || c.ParentEdgeKind() == edge.CallExpr_Fun || !p.runsAsWork(c) {
			continue
		}
		if data == nil {
			data = p.dataPointers()
		}
		const message = "this Work captures the machine's data through %s, and runs beside the machine: copy what it needs first"
		if sel, ok := c.Node().(*ast.SelectorExpr); ok {
			if p.bindsData(data, sel) {
				p.findingf(sel.Pos(), message, types.ExprString(sel))
			}
			continue
		}
		for use, v := range p.captured(c) {
			if data[v] && !p.synchronised(use) {
				p.findingf(use.Node().Pos(), message, v.Name())
				break
			}
		}
	}
}

// runsAsWork reports whether the function at c is a Work, or is given to a
// function that makes one and may keep it.
func (p *pass) runsAsWork(c inspector.Cursor) bool {
	if isWork(p.TypesInfo.TypeOf(c.Node().(ast.Expr))) {
		return true
	}
	uses := []inspector.Cursor{c}
	if c.ParentEdgeKind() == edge.AssignStmt_Rhs {
		uses = p.index().uses[p.receiver(c)]
	}
	return slices.ContainsFunc(uses, func(use inspector.Cursor) bool {
		if use.ParentEdgeKind() != edge.CallExpr_Args {
			return false
		}
		call := use.Parent().Node().(*ast.CallExpr)
		_, ours := p.index().funcs[p.callee(call)] // then its parameter is followed
		return !ours && ir.Named(p.TypesInfo.TypeOf(call), ir.MachinePath, "Work") != nil
	})
}

// isWork reports whether t is func(context.Context, func(E) bool).
func isWork(t types.Type) bool {
	sig, ok := t.Underlying().(*types.Signature)
	if !ok || sig.Params().Len() != 2 || sig.Results().Len() != 0 || !isContext(sig.Params().At(0).Type()) {
		return false
	}
	emit, ok := types.Unalias(sig.Params().At(1).Type()).(*types.Signature)
	return ok && emit.Params().Len() == 1 && emit.Results().Len() == 1 && types.Identical(emit.Results().At(0).Type(), types.Typ[types.Bool])
}

// dataPointers returns the variables that lead to a machine's data: the first
// parameter of each callback, and whatever is assigned or passed such a pointer,
// the address of a part, or a function that captures either.
func (p *pass) dataPointers() map[*types.Var]bool {
	data := map[*types.Var]bool{}
	var add func(v *types.Var)
	var flow func(c inspector.Cursor)
	add = func(v *types.Var) {
		if v == nil || data[v] || v.IsField() {
			return
		}
		data[v] = true
		for _, use := range p.index().uses[v] {
			flow(use)
			for lit := range use.Enclosing((*ast.FuncLit)(nil)) {
				if v.Pos() < lit.Node().Pos() && !isWork(p.TypesInfo.TypeOf(lit.Node().(ast.Expr))) && !p.synchronised(use) {
					add(p.receiver(lit))
				}
			}
		}
	}
	flow = func(c inspector.Cursor) {
		add(p.receiver(c))
		for {
			kind := c.ParentEdgeKind()
			switch parent := c.Parent().Node().(type) {
			case *ast.UnaryExpr:
				if parent.Op == token.AND && !isSynchronised(p.TypesInfo.TypeOf(parent)) {
					flow(c.Parent())
				}
				return
			case *ast.SelectorExpr:
				if f, ok := p.TypesInfo.Uses[parent.Sel].(*types.Func); ok && p.byAddress(parent) {
					add(f.Origin().Signature().Recv())
					if c.Parent().ParentEdgeKind() != edge.CallExpr_Fun && !isWork(p.TypesInfo.TypeOf(parent)) {
						add(p.receiver(c.Parent()))
					}
					return
				}
			default:
				if kind != edge.IndexExpr_X && kind != edge.ParenExpr_X && kind != edge.StarExpr_X {
					return
				}
			}
			if c = c.Parent(); !isInline(p.TypesInfo.TypeOf(c.Node().(ast.Expr))) && c.ParentEdgeKind() != edge.UnaryExpr_X {
				return
			}
		}
	}
	for _, v := range p.callbackData() {
		add(v)
	}
	return data
}

// isInline reports whether what can be selected from a value of type t is part of that value.
func isInline(t types.Type) bool {
	switch t.Underlying().(type) {
	case *types.Struct, *types.Array:
		return true
	}
	return false
}

// byAddress reports whether sel is a method with a pointer receiver, that is
// not reached through an embedded pointer.
func (p *pass) byAddress(sel *ast.SelectorExpr) bool {
	s := p.TypesInfo.Selections[sel]
	if s == nil || s.Kind() != types.MethodVal {
		return false
	}
	t := ir.Deref(s.Recv())
	for _, i := range s.Index()[:len(s.Index())-1] {
		if t = t.Underlying().(*types.Struct).Field(i).Type(); !isInline(t) {
			return false
		}
	}
	_, pointer := types.Unalias(s.Obj().(*types.Func).Signature().Recv().Type()).(*types.Pointer)
	return pointer
}

// bindsData reports whether the method value sel holds a pointer into the data.
func (p *pass) bindsData(data map[*types.Var]bool, sel *ast.SelectorExpr) bool {
	x := ast.Unparen(sel.X)
	for {
		field, ok := x.(*ast.SelectorExpr)
		if !ok || !isInline(p.TypesInfo.TypeOf(field)) {
			return p.byAddress(sel) && data[p.variable(x)]
		}
		x = ast.Unparen(field.X)
	}
}

// callbackData returns the data parameter of each function that has a
// callback's signature, and each receiver that is the data of a Spec and is handed a Turn or an Entry.
func (p *pass) callbackData() (vars []*types.Var) {
	specData := map[ir.TypeID]bool{}
	for _, inst := range p.TypesInfo.Instances {
		t := inst.Type
		if sig, ok := t.(*types.Signature); ok && sig.Results().Len() == 1 {
			t = sig.Results().At(0).Type()
		}
		if spec := ir.Named(t, ir.MachinePath, "Spec"); spec != nil {
			specData[ir.IDOf(spec.TypeArgs().At(1)).Base()] = true
		}
	}
	for c := range p.charts.Syntax.Root().Preorder((*ast.FuncDecl)(nil), (*ast.FuncLit)(nil)) {
		var sig *types.Signature
		if decl, ok := c.Node().(*ast.FuncDecl); ok {
			sig = p.TypesInfo.Defs[decl.Name].Type().(*types.Signature)
		} else {
			sig = p.TypesInfo.TypeOf(c.Node().(ast.Expr)).(*types.Signature)
		}
		params := slices.Collect(sig.Params().Variables())
		if sig.Recv() != nil {
			params = slices.Insert(params, 0, sig.Recv())
		}
		view := slices.IndexFunc(params, func(v *types.Var) bool {
			return ir.Named(v.Type(), ir.MachinePath, "Turn") != nil || ir.Named(v.Type(), ir.MachinePath, "Entry") != nil
		})
		for i, v := range params {
			ptr, ok := types.Unalias(v.Type()).(*types.Pointer)
			if ok && view >= 0 && (specData[ir.IDOf(ptr.Elem()).Base()] || len(specData) == 0 && i == view-1) {
				vars = append(vars, v)
			}
		}
	}
	return vars
}

// synchronised reports whether the use of the data at c selects a field that is made to be shared.
func (p *pass) synchronised(c inspector.Cursor) bool {
	for c.ParentEdgeKind() == edge.SelectorExpr_X {
		if c = c.Parent(); isSynchronised(p.TypesInfo.TypeOf(c.Node().(ast.Expr))) {
			return true
		}
	}
	return false
}

func isSynchronised(t types.Type) bool {
	n, ok := types.Unalias(ir.Deref(t)).(*types.Named)
	return ok && n.Obj().Pkg() != nil && (n.Obj().Pkg().Path() == "sync" || n.Obj().Pkg().Path() == "sync/atomic")
}
