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

// A dataFinder knows the variables and fields that lead to a machine's data.
// Those are the data parameter of each callback, and whatever is assigned or
// passed such a pointer, the address of a part, or a function that captures either.
type dataFinder struct {
	*pass
	leadsToData map[*types.Var]bool
}

func (p *pass) findData() *dataFinder {
	d := &dataFinder{p, map[*types.Var]bool{}}
	for _, v := range p.dataParameters() {
		d.add(v)
	}
	return d
}

// add records that v, which may be nil, leads to the data, and follows its uses.
func (d *dataFinder) add(v *types.Var) {
	if v == nil || d.leadsToData[v] || v.IsField() && v.Pkg() != d.Pkg {
		return
	}
	d.leadsToData[v] = true
	for _, use := range d.usesOf(v) {
		d.follow(use)
		if v.IsField() || d.isSynchronised(use) {
			continue
		}
		// A Work that captures v is reported. Any other function that does leads to the data in turn.
		for lit := range use.Enclosing((*ast.FuncLit)(nil)) {
			if v.Pos() < lit.Node().Pos() && !d.isWork(d.typeAt(lit)) {
				d.add(d.destination(lit))
			}
		}
	}
}

// follow adds where the pointer at c goes, and where the addresses of the parts selected from it do.
func (d *dataFinder) follow(c inspector.Cursor) {
	d.add(d.destination(c))
	for {
		switch parent := c.Parent().Node().(type) {
		case *ast.UnaryExpr:
			if parent.Op == token.AND && !isSyncType(d.TypesInfo.TypeOf(parent)) {
				d.follow(c.Parent())
			}
			return
		case *ast.SelectorExpr:
			if d.takesAddress(parent) {
				d.followMethod(c.Parent(), parent)
				return
			}
		case *ast.ParenExpr, *ast.StarExpr:
		case *ast.IndexExpr:
			if parent.X != c.Node() {
				return
			}
		default:
			return
		}
		c = c.Parent()
		// Past a pointer, a slice or a map, the memory is no longer the data's own.
		if !holdsPartsInline(d.typeAt(c)) && c.ParentEdgeKind() != edge.UnaryExpr_X {
			return
		}
	}
}

// followMethod adds the receiver of the method that sel, at c, selects from the
// data, and where the method value goes if it is not called at once.
func (d *dataFinder) followMethod(c inspector.Cursor, sel *ast.SelectorExpr) {
	method := d.TypesInfo.Uses[sel.Sel].(*types.Func)
	d.add(method.Origin().Signature().Recv())
	if c.ParentEdgeKind() != edge.CallExpr_Fun && !d.isWork(d.typeAt(c)) {
		d.add(d.destination(c))
	}
}

// reachedBy returns the expression by which the function literal or method value
// at c reaches the data, or nil.
func (d *dataFinder) reachedBy(c inspector.Cursor) ast.Expr {
	if sel, ok := c.Node().(*ast.SelectorExpr); ok {
		if d.bindsData(sel) || d.methodUsesData(sel) {
			return sel
		}
		return nil
	}
	for use, v := range d.captured(c) {
		if d.leadsToData[v] && !d.isSynchronised(use) {
			return use.Node().(ast.Expr)
		}
		if field := d.dataField(use); field != nil {
			return field
		}
	}
	return nil
}

// bindsData reports whether the method value sel holds a pointer into the data.
func (d *dataFinder) bindsData(sel *ast.SelectorExpr) bool {
	x := ast.Unparen(sel.X)
	for {
		field, ok := x.(*ast.SelectorExpr)
		if !ok || !holdsPartsInline(d.TypesInfo.TypeOf(field)) {
			return d.takesAddress(sel) && d.leadsToData[d.variable(x)]
		}
		x = ast.Unparen(field.X)
	}
}

// methodUsesData reports whether the method that sel selects reaches the data by a field of its receiver.
func (d *dataFinder) methodUsesData(sel *ast.SelectorExpr) bool {
	method, ok := d.TypesInfo.Uses[sel.Sel].(*types.Func)
	if !ok {
		return false
	}
	uses := d.usesOf(method.Origin().Signature().Recv())
	return slices.ContainsFunc(uses, func(use inspector.Cursor) bool { return d.dataField(use) != nil })
}

// dataField returns the selection, from the value at c, of a field that leads to the data, or nil.
func (d *dataFinder) dataField(c inspector.Cursor) ast.Expr {
	for c.ParentEdgeKind() == edge.SelectorExpr_X {
		c = c.Parent()
		e := c.Node().(ast.Expr)
		if d.leadsToData[d.variable(e)] && !d.isSynchronised(c) {
			return e
		}
	}
	return nil
}

// holdsPartsInline reports whether what can be selected from a value of type t is part of that value.
func holdsPartsInline(t types.Type) bool {
	switch t.Underlying().(type) {
	case *types.Struct, *types.Array:
		return true
	}
	return false
}

// takesAddress reports whether sel is a method with a pointer receiver, that is
// not reached through an embedded pointer.
func (p *pass) takesAddress(sel *ast.SelectorExpr) bool {
	s := p.TypesInfo.Selections[sel]
	if s == nil || s.Kind() != types.MethodVal {
		return false
	}
	t := ir.Deref(s.Recv())
	embedded := s.Index()[:len(s.Index())-1]
	for _, i := range embedded {
		t = t.Underlying().(*types.Struct).Field(i).Type()
		if !holdsPartsInline(t) {
			return false
		}
	}
	_, isPointer := types.Unalias(s.Obj().(*types.Func).Signature().Recv().Type()).(*types.Pointer)
	return isPointer
}

// dataParameters returns the parameters and receivers that point to a machine's
// data, in the functions that are given a Turn or an Entry.
func (p *pass) dataParameters() []*types.Var {
	dataTypes := p.specDataTypes()
	var found []*types.Var
	for fn := range p.functions() {
		sig := p.signatureOf(fn)
		params := slices.Collect(sig.Params().Variables())
		if sig.Recv() != nil {
			params = slices.Insert(params, 0, sig.Recv())
		}
		turn := slices.IndexFunc(params, func(v *types.Var) bool {
			return ir.Named(v.Type(), ir.MachinePath, "Turn") != nil || ir.Named(v.Type(), ir.MachinePath, "Entry") != nil
		})
		for i, v := range params {
			ptr, ok := types.Unalias(v.Type()).(*types.Pointer)
			if !ok || turn < 0 {
				continue
			}
			// In a package with no Spec to name the type, the data is what comes before the Turn.
			if dataTypes[ir.IDOf(ptr.Elem()).Base()] || len(dataTypes) == 0 && i == turn-1 {
				found = append(found, v)
			}
		}
	}
	return found
}

// specDataTypes returns the data types of the Specs that the package mentions.
func (p *pass) specDataTypes() map[ir.TypeID]bool {
	found := map[ir.TypeID]bool{}
	for _, instance := range p.TypesInfo.Instances {
		t := instance.Type
		if sig, ok := t.(*types.Signature); ok && sig.Results().Len() == 1 { // such as machine.New
			t = sig.Results().At(0).Type()
		}
		if spec := ir.Named(t, ir.MachinePath, "Spec"); spec != nil {
			found[ir.IDOf(spec.TypeArgs().At(1)).Base()] = true
		}
	}
	return found
}

// isSynchronised reports whether the use of the data at c selects a field that is made to be shared.
func (p *pass) isSynchronised(c inspector.Cursor) bool {
	for c.ParentEdgeKind() == edge.SelectorExpr_X {
		c = c.Parent()
		if isSyncType(p.typeAt(c)) {
			return true
		}
	}
	return false
}

func isSyncType(t types.Type) bool {
	n, ok := types.Unalias(ir.Deref(t)).(*types.Named)
	return ok && n.Obj().Pkg() != nil && (n.Obj().Pkg().Path() == "sync" || n.Obj().Pkg().Path() == "sync/atomic")
}
