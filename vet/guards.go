package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
)

// A guard recognises tests of whether a function has a worker task.
type guard struct {
	*pass
	task *types.Var // the function's parameter; if it has none, any *worker.Task counts
}

// withoutTask reports whether the code at c, in fn, runs only when fn's
// *worker.Task is nil. That is how one helper serves both kinds of task.
func (p *pass) withoutTask(c, fn inspector.Cursor) bool {
	g := guard{p, p.taskParam(fn)}
	for ; c != fn; c = c.Parent() {
		switch kind := c.ParentEdgeKind(); kind {
		case edge.IfStmt_Body, edge.IfStmt_Else:
			if g.meansNil(c.Parent().Node().(*ast.IfStmt).Cond, kind == edge.IfStmt_Body) {
				return true
			}
		case edge.CaseClause_Body:
			if g.caseMeansNil(c.Parent()) {
				return true
			}
		}
		for before, ok := c.PrevSibling(); ok; before, ok = before.PrevSibling() {
			if s, ok := before.Node().(*ast.IfStmt); ok && g.meansNil(s.Cond, false) && p.leaves(s.Body) {
				return true
			}
		}
	}
	return false
}

// meansNil reports whether the task must be nil for cond to have the given value.
func (g guard) meansNil(cond ast.Expr, value bool) bool {
	switch e := ast.Unparen(cond).(type) {
	case *ast.UnaryExpr:
		return e.Op == token.NOT && g.meansNil(e.X, !value)
	case *ast.BinaryExpr:
		switch e.Op {
		case token.EQL, token.NEQ:
			return value == (e.Op == token.EQL) && (g.taskAndNil(e.X, e.Y) || g.taskAndNil(e.Y, e.X))
		case token.LAND, token.LOR:
			x, y := g.meansNil(e.X, value), g.meansNil(e.Y, value)
			if value == (e.Op == token.LAND) { // both operands have that value
				return x || y
			}
			return x && y
		}
	}
	return false
}

func (g guard) taskAndNil(x, y ast.Expr) bool {
	return isTask(g.TypesInfo.TypeOf(x)) && g.TypesInfo.Types[y].IsNil() && (g.task == nil || g.variable(x) == g.task)
}

// caseMeansNil is meansNil for the choice of the clause at c.
func (g guard) caseMeansNil(c inspector.Cursor) bool {
	s, ok := c.Parent().Parent().Node().(*ast.SwitchStmt)
	if !ok {
		return false
	}
	clause := c.Node().(*ast.CaseClause)
	if s.Tag != nil {
		return len(clause.List) == 1 && g.taskAndNil(s.Tag, clause.List[0])
	}
	return len(clause.List) == 1 && g.meansNil(clause.List[0], true) ||
		slices.ContainsFunc(s.Body.List, func(other ast.Stmt) bool {
			return (clause.List == nil || other.Pos() < clause.Pos()) &&
				slices.ContainsFunc(other.(*ast.CaseClause).List, func(e ast.Expr) bool { return g.meansNil(e, false) })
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
