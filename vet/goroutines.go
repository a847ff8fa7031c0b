package vet

// This file decides on which goroutine a function value runs.

import (
	"go/ast"
	"slices"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// starters are the functions, outside Heddle, that run their argument on another goroutine.
var starters = []string{"WaitGroup.Go", "Group.Go", "Group.TryGo", "time.AfterFunc", "context.AfterFunc"}

// inPlace are the functions of Heddle that call their argument on the caller's
// goroutine. All the others are taken to call it on another.
var inPlace = []string{"task.Run", "task.RunValue", "Task.Block", "machine.Call", "machine.Ask", "worker.Call"}

// maxHops is through how many variables a function is followed.
const maxHops = 4

// runsElsewhere reports whether the function at c may be called on another goroutine.
func (p *pass) runsElsewhere(c inspector.Cursor, hops int) bool {
	switch c.ParentEdgeKind() {
	case edge.CallExpr_Fun:
		return c.Parent().ParentEdgeKind() == edge.GoStmt_Call
	case edge.CallExpr_Args:
		f := p.callee(c.Parent().Node().(*ast.CallExpr))
		if p.isLibraryFunc(f) {
			return !slices.Contains(inPlace, qualified(f))
		}
		if f != nil && f.Pkg() != p.Pkg {
			return slices.Contains(starters, qualified(f))
		}
	}
	v := p.destination(c)
	if v == nil || v.IsField() || hops == 0 {
		return false
	}
	for _, use := range p.usesOf(v) {
		if p.runsElsewhere(use, hops-1) {
			return true
		}
		for lit := range use.Enclosing((*ast.FuncLit)(nil)) {
			captures := v.Pos() < lit.Node().Pos()
			if captures && p.runsElsewhere(lit, hops-1) {
				return true
			}
		}
	}
	return false
}

// calledInPlace reports whether the function literal at c is called where it
// stands: at once, by task.Run or a sync.Once, or by a helper that does nothing else with it.
func (p *pass) calledInPlace(c inspector.Cursor) bool {
	call, ok := c.Parent().Node().(*ast.CallExpr)
	if !ok || c.Parent().ParentEdgeKind() == edge.GoStmt_Call {
		return false
	}
	if call.Fun == c.Node() {
		return true
	}
	if f := p.callee(call); f != nil && f.Pkg().Path() == ir.TaskPath && slices.Contains(inPlace, qualified(f)) {
		return true
	}
	if qualified(p.callee(call)) == "Once.Do" {
		return true
	}
	uses := p.usesOf(p.destination(c))
	return len(uses) > 0 && !slices.ContainsFunc(uses, func(use inspector.Cursor) bool {
		return use.ParentEdgeKind() != edge.CallExpr_Fun || within[*ast.FuncLit](use) || within[*ast.GoStmt](use)
	})
}

// inspectOwnGoroutine calls visit for the calls, unary expressions and range
// statements that fn runs on its own goroutine.
func (p *pass) inspectOwnGoroutine(fn inspector.Cursor, visit func(c inspector.Cursor)) {
	filter := []ast.Node{(*ast.FuncLit)(nil), (*ast.CallExpr)(nil), (*ast.UnaryExpr)(nil), (*ast.RangeStmt)(nil)}
	fn.Inspect(filter, func(c inspector.Cursor) bool {
		if is[*ast.FuncLit](c) {
			return c == fn || p.calledInPlace(c)
		}
		if c.ParentEdgeKind() != edge.GoStmt_Call { // whose arguments are still evaluated here
			visit(c)
		}
		return true
	})
}

// selectCase returns the select statement of which the receive at c is a case, or nil.
func selectCase(c inspector.Cursor) *ast.SelectStmt {
	for c.ParentEdgeKind() == edge.ParenExpr_X {
		c = c.Parent()
	}
	statement := c.Parent()
	if statement.ParentEdgeKind() != edge.CommClause_Comm {
		return nil
	}
	clause := statement.Parent()
	return clause.Parent().Parent().Node().(*ast.SelectStmt)
}
