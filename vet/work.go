package vet

// A Work runs beside its machine, so it must not touch the machine's data. This
// file finds the functions that are a Work, and data.go what leads to the data.

import (
	"cmp"
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

func checkWork(p *pass) {
	var data *dataFinder // most packages have no Work
	for c := range p.root().Preorder((*ast.FuncLit)(nil), (*ast.SelectorExpr)(nil)) {
		_, isFunc := p.typeAt(c).(*types.Signature)
		if !isFunc || c.ParentEdgeKind() == edge.CallExpr_Fun || !p.runsAsWork(c) {
			continue
		}
		if data == nil {
			data = p.findData()
		}
		if e := data.reachedBy(c); e != nil {
			p.findingf(e.Pos(), "this Work captures the machine's data through %s, and runs beside the machine: copy what it needs first",
				types.ExprString(e))
		}
	}
}

// runsAsWork reports whether the function at c is a Work, or is given to a
// function that makes one and may keep it.
func (p *pass) runsAsWork(c inspector.Cursor) bool {
	if p.isWork(p.typeAt(c)) {
		return true
	}
	uses := []inspector.Cursor{c}
	if c.ParentEdgeKind() == edge.AssignStmt_Rhs {
		uses = p.usesOf(p.destination(c))
	}
	return slices.ContainsFunc(uses, func(use inspector.Cursor) bool {
		if use.ParentEdgeKind() != edge.CallExpr_Args {
			return false
		}
		call := use.Parent().Node().(*ast.CallExpr)
		_, ours := p.declOf(p.callee(call)) // then its parameter is followed instead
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
	if !ok || emit.Params().Len() != 1 || emit.Results().Len() != 1 {
		return false
	}
	return ir.IDOf(emit.Results().At(0).Type()) == "bool" && p.isEvent(emit.Params().At(0).Type())
}

// isEvent reports whether the package has a Step or a Work for events of type t.
func (p *pass) isEvent(t types.Type) bool {
	if p.eventTypes == nil {
		p.eventTypes = map[ir.TypeID]bool{}
		for _, tv := range p.TypesInfo.Types {
			n := cmp.Or(ir.Named(tv.Type, ir.MachinePath, "Step"), ir.Named(tv.Type, ir.MachinePath, "Work"))
			if n != nil && n.TypeArgs().Len() > 0 {
				event := n.TypeArgs().At(n.TypeArgs().Len() - 1)
				p.eventTypes[ir.IDOf(event)] = true
			}
		}
	}
	return p.eventTypes[ir.IDOf(t)]
}
