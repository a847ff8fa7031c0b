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

func isTask(t types.Type) bool { return pointsTo(t, workerPath, "Task") }

// taskParam returns the first *worker.Task parameter of a declared or literal
// function, or nil.
func (p *pass) taskParam(fn inspector.Cursor) *types.Var {
	e, _ := fn.Node().(ast.Expr)
	if decl, ok := fn.Node().(*ast.FuncDecl); ok {
		e = decl.Name
	}
	for v := range p.TypesInfo.TypeOf(e).(*types.Signature).Params().Variables() {
		if isTask(v.Type()) {
			return v
		}
	}
	return nil
}

func checkWorkers(p *pass) {
	if p.Pkg.Path() == workerPath {
		return
	}
	waiting := map[ast.Node]bool{}
	for fn := range p.charts.Syntax.Root().Preorder((*ast.FuncDecl)(nil), (*ast.FuncLit)(nil)) {
		if p.taskParam(fn) == nil {
			continue
		}
		p.sharedTasks(fn)
		p.waits(fn, waiting, func(pos token.Pos, what string) {
			p.findingf(pos, "%s waits on a context inside a worker task, and holds the worker meanwhile: use %s", what, instead(what))
		})
	}
}

// sharedTasks reports each way by which a *worker.Task leaves fn's goroutine.
func (p *pass) sharedTasks(fn inspector.Cursor) {
	const message = "another goroutine captures the *worker.Task %s, which must stay on its own: pass its Context, or start a task with worker.Go"
	for c := range fn.Preorder((*ast.FuncLit)(nil), (*ast.Ident)(nil)) {
		if id, ok := c.Node().(*ast.Ident); ok {
			v, ok := p.TypesInfo.Uses[id].(*types.Var)
			if !ok || v.IsField() || !isTask(v.Type()) {
				continue
			}
			parent := c.Parent()
			if c.ParentEdgeKind() == edge.CallExpr_Args && parent.ParentEdgeKind() == edge.GoStmt_Call ||
				c.ParentEdgeKind() == edge.SelectorExpr_X && p.runsElsewhere(parent, 4) {
				p.findingf(id.Pos(), message, id.Name)
			}
		} else if p.runsElsewhere(c, 4) {
			for use, v := range p.captured(c) {
				if isTask(v.Type()) {
					p.findingf(use.Node().Pos(), message, v.Name())
					break
				}
			}
		}
	}
}

// starters are the functions, outside Heddle, that run their argument on another goroutine.
var starters = []string{"WaitGroup.Go", "Group.Go", "Group.TryGo", "time.AfterFunc", "context.AfterFunc"}

// inPlace are the functions of Heddle that call their argument on the caller's goroutine.
var inPlace = []string{"task.Run", "task.RunValue", "Task.Block", "machine.Call", "machine.Ask", "worker.Call"}

// runsElsewhere reports whether the function at c is called on another goroutine.
func (p *pass) runsElsewhere(c inspector.Cursor, depth int) bool {
	switch c.ParentEdgeKind() {
	case edge.CallExpr_Fun:
		return c.Parent().ParentEdgeKind() == edge.GoStmt_Call
	case edge.CallExpr_Args:
		if f := p.callee(c.Parent().Node().(*ast.CallExpr)); f != nil && f.Pkg() != p.Pkg {
			return slices.Contains(starters, qualified(f)) || ir.IsLibrary(f.Pkg().Path()) && !slices.Contains(inPlace, qualified(f))
		}
	}
	v := p.receiver(c)
	return v != nil && !v.IsField() && depth > 0 &&
		slices.ContainsFunc(p.index().uses[v], func(use inspector.Cursor) bool {
			if p.runsElsewhere(use, depth-1) {
				return true
			}
			for lit := range use.Enclosing((*ast.FuncLit)(nil)) {
				if v.Pos() < lit.Node().Pos() && p.runsElsewhere(lit, depth-1) {
					return true
				}
			}
			return false
		})
}
