package vet

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

func checkWork(p *pass) {
	var data map[*types.Var]bool
	for c := range p.charts.Syntax.Root().Preorder((*ast.FuncLit)(nil), (*ast.SelectorExpr)(nil)) {
		_, isFunc := p.TypesInfo.TypeOf(c.Node().(ast.Expr)).(*types.Signature)
		if !isFunc || c.ParentEdgeKind() == edge.CallExpr_Fun || !p.runsAsWork(c) {
			continue
		}
		if data == nil {
			data = p.dataPointers()
		}
		if through := p.dataIn(data, c); through != nil {
			p.findingf(through.Pos(), "this Work captures the machine's data through %s, and runs beside the machine: copy what it needs first", types.ExprString(through))
		}
	}
}

// dataIn returns the expression by which the function literal or method value
// at c reaches the data, or nil.
func (p *pass) dataIn(data map[*types.Var]bool, c inspector.Cursor) ast.Expr {
	sel, ok := c.Node().(*ast.SelectorExpr)
	if !ok {
		for use, v := range p.captured(c) {
			if data[v] && !p.synchronised(use) {
				return use.Node().(ast.Expr)
			} else if field := p.dataField(data, use); field != nil {
				return field
			}
		}
		return nil
	}
	if p.bindsData(data, sel) {
		return sel
	}
	if f, ok := p.TypesInfo.Uses[sel.Sel].(*types.Func); ok && slices.ContainsFunc(p.index().uses[f.Origin().Signature().Recv()],
		func(use inspector.Cursor) bool { return p.dataField(data, use) != nil }) {
		return sel
	}
	return nil
}

// dataField returns the selection, from the value at c, of a field that leads to the data, or nil.
func (p *pass) dataField(data map[*types.Var]bool, c inspector.Cursor) ast.Expr {
	for c.ParentEdgeKind() == edge.SelectorExpr_X {
		c = c.Parent()
		if e := c.Node().(ast.Expr); data[p.variable(e)] && !p.synchronised(c) {
			return e
		}
	}
	return nil
}

// runsAsWork reports whether the function at c is a Work, or is given to a
// function that makes one and may keep it.
func (p *pass) runsAsWork(c inspector.Cursor) bool {
	if p.isWork(p.TypesInfo.TypeOf(c.Node().(ast.Expr))) {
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

// isWork reports whether t is func(context.Context, func(E) bool), for the
// events E of a machine. With any other E it is an iterator.
func (p *pass) isWork(t types.Type) bool {
	sig, ok := t.Underlying().(*types.Signature)
	if !ok || sig.Params().Len() != 2 || sig.Results().Len() != 0 || !isContext(sig.Params().At(0).Type()) {
		return false
	}
	emit, ok := types.Unalias(sig.Params().At(1).Type()).(*types.Signature)
	return ok && emit.Params().Len() == 1 && emit.Results().Len() == 1 && types.Identical(emit.Results().At(0).Type(), types.Typ[types.Bool]) &&
		p.isEvent(emit.Params().At(0).Type())
}

// isEvent reports whether the package has a Step or a Work for events of type t.
func (p *pass) isEvent(t types.Type) bool {
	if p.events == nil {
		p.events = map[ir.TypeID]bool{}
		for _, tv := range p.TypesInfo.Types {
			if n := cmp.Or(ir.Named(tv.Type, ir.MachinePath, "Step"), ir.Named(tv.Type, ir.MachinePath, "Work")); n != nil && n.TypeArgs().Len() > 0 {
				p.events[ir.IDOf(n.TypeArgs().At(n.TypeArgs().Len()-1))] = true
			}
		}
	}
	return p.events[ir.IDOf(t)]
}

// dataPointers returns the variables and fields that lead to a machine's data: the first
// parameter of each callback, and whatever is assigned or passed such a pointer,
// the address of a part, or a function that captures either.
func (p *pass) dataPointers() map[*types.Var]bool {
	data := map[*types.Var]bool{}
	var add func(v *types.Var)
	var flow func(c inspector.Cursor)
	add = func(v *types.Var) {
		if v == nil || data[v] || v.IsField() && v.Pkg() != p.Pkg {
			return
		}
		data[v] = true
		for _, use := range p.index().uses[v] {
			flow(use)
			for lit := range use.Enclosing((*ast.FuncLit)(nil)) {
				if !v.IsField() && v.Pos() < lit.Node().Pos() && !p.isWork(p.TypesInfo.TypeOf(lit.Node().(ast.Expr))) && !p.synchronised(use) {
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
					if c.Parent().ParentEdgeKind() != edge.CallExpr_Fun && !p.isWork(p.TypesInfo.TypeOf(parent)) {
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
