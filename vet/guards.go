package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
)

// withoutTask reports whether the code at c, in fn, runs only when a
// *worker.Task is nil. That is how one helper serves both kinds of task.
func (p *pass) withoutTask(c, fn inspector.Cursor) bool {
	for ; c != fn; c = c.Parent() {
		switch kind := c.ParentEdgeKind(); kind {
		case edge.IfStmt_Body, edge.IfStmt_Else:
			if p.meansNil(c.Parent().Node().(*ast.IfStmt).Cond, kind == edge.IfStmt_Body) {
				return true
			}
		case edge.CaseClause_Body:
			if p.caseMeansNil(c.Parent()) {
				return true
			}
		}
		for before, ok := c.PrevSibling(); ok; before, ok = before.PrevSibling() {
			if s, ok := before.Node().(*ast.IfStmt); ok && p.meansNil(s.Cond, false) && p.leaves(s.Body) {
				return true
			}
		}
	}
	return false
}

// meansNil reports whether a *worker.Task must be nil for cond to have the given value.
func (p *pass) meansNil(cond ast.Expr, value bool) bool {
	switch e := ast.Unparen(cond).(type) {
	case *ast.UnaryExpr:
		return e.Op == token.NOT && p.meansNil(e.X, !value)
	case *ast.BinaryExpr:
		switch e.Op {
		case token.EQL, token.NEQ:
			return value == (e.Op == token.EQL) && (p.taskAndNil(e.X, e.Y) || p.taskAndNil(e.Y, e.X))
		case token.LAND, token.LOR:
			x, y := p.meansNil(e.X, value), p.meansNil(e.Y, value)
			return x && y || (x || y) && value == (e.Op == token.LAND)
		}
	}
	return false
}

func (p *pass) taskAndNil(x, y ast.Expr) bool {
	return isTask(p.TypesInfo.TypeOf(x)) && p.TypesInfo.Types[y].IsNil()
}

// caseMeansNil is meansNil for the choice of the clause at c.
func (p *pass) caseMeansNil(c inspector.Cursor) bool {
	s, ok := c.Parent().Parent().Node().(*ast.SwitchStmt)
	if !ok {
		return false
	}
	clause := c.Node().(*ast.CaseClause)
	if s.Tag != nil {
		return len(clause.List) == 1 && p.taskAndNil(s.Tag, clause.List[0])
	}
	return len(clause.List) == 1 && p.meansNil(clause.List[0], true) ||
		slices.ContainsFunc(s.Body.List, func(other ast.Stmt) bool {
			return (clause.List == nil || other.Pos() < clause.Pos()) &&
				slices.ContainsFunc(other.(*ast.CaseClause).List, func(e ast.Expr) bool { return p.meansNil(e, false) })
		})
}

// leaves reports whether block ends in a jump or a panic.
func (p *pass) leaves(block *ast.BlockStmt) bool {
	if len(block.List) == 0 {
		return false
	}
	switch last := block.List[len(block.List)-1].(type) {
	case *ast.ReturnStmt, *ast.BranchStmt:
		return true
	case *ast.ExprStmt:
		if call, ok := last.X.(*ast.CallExpr); ok {
			id, _ := call.Fun.(*ast.Ident)
			return p.TypesInfo.Uses[id] == types.Universe.Lookup("panic")
		}
	}
	return false
}
