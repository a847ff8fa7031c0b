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

func checkWorkers(p *pass) {
	if p.Pkg.Path() == workerPath {
		return
	}
	waiting := map[*types.Func]string{}
	for c, params := range all[*ast.FuncType](p.charts.Syntax.Root()) {
		fn := c.Parent()
		if kind := c.ParentEdgeKind(); kind != edge.FuncDecl_Type && kind != edge.FuncLit_Type ||
			!slices.ContainsFunc(params.Params.List, func(f *ast.Field) bool { return isTask(p.TypesInfo.TypeOf(f.Type)) }) {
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

// contextWaits are the functions and methods of Heddle that wait until a
// context ends, each with what a worker task does instead. Send is not among
// them, since it seldom waits and package worker has no other.
var contextWaits = map[string]string{
	"task.Sleep": "Task.Sleep", "Future.Await": "worker.Await", "machine.Call": "worker.Call",
	"task.AwaitAll": "worker.Await", "task.AwaitRace": "", "task.AwaitTimeout": "",
	"task.First": "", "task.Hedge": "", "task.Map": "", "task.Each": "",
	"Scope.GoWait": "", "Name.Wait": "", "supervisor.Run": "",
}

// processWaits are the methods by which a machine or a supervisor is waited for.
var processWaits = []string{"Wait", "Stop", "Status", "State", "Inspect", "Suspend", "Resume", "Add", "Terminate", "Restart", "Delete"}

func instead(what string) string {
	if use := contextWaits[what]; use != "" {
		return use
	}
	return "Task.Block"
}

// waits calls found for each wait on a context that fn makes on its own goroutine.
func (p *pass) waits(fn inspector.Cursor, memo map[*types.Func]string, found func(pos token.Pos, what string)) {
	fn.Inspect([]ast.Node{(*ast.FuncLit)(nil), (*ast.GoStmt)(nil), (*ast.CallExpr)(nil), (*ast.UnaryExpr)(nil)}, func(c inspector.Cursor) bool {
		switch n := c.Node().(type) {
		case *ast.GoStmt:
			return false
		case *ast.FuncLit:
			if call, ok := c.Parent().Node().(*ast.CallExpr); ok && c != fn {
				f := p.callee(call)
				return call.Fun == n || f != nil && f.Pkg().Path() == taskPath && slices.Contains(inPlace, qualified(f))
			}
			return c == fn
		case *ast.UnaryExpr:
			if n.Op == token.ARROW && p.isDone(n.X) && !polled(c) {
				found(n.Pos(), types.ExprString(n))
			}
		case *ast.CallExpr:
			if what := p.waitIn(p.callee(n), memo); what != "" {
				found(n.Pos(), what)
			}
		}
		return true
	})
}

// waitIn describes how a call of f waits on a context, or returns "".
func (p *pass) waitIn(f *types.Func, memo map[*types.Func]string) string {
	if f == nil {
		return ""
	}
	params := slices.Collect(f.Signature().Params().Variables())
	if slices.ContainsFunc(params, func(v *types.Var) bool { return isTask(v.Type()) }) {
		return "" // it gives the worker up, or is checked in its own right
	}
	if ir.IsLibrary(f.Pkg().Path()) && f.Pkg() != p.Pkg {
		_, listed := contextWaits[qualified(f)]
		if listed || slices.Contains(processWaits, f.Name()) && len(params) > 0 && isContext(params[0].Type()) {
			return qualified(f)
		}
		return ""
	}
	what, done := memo[f]
	if decl, ours := p.index().funcs[f]; ours && !done {
		memo[f] = ""
		p.waits(decl, memo, func(token.Pos, string) { what = f.Name() })
		memo[f] = what
	}
	return what
}

// isDone reports whether e is a context's Done().
func (p *pass) isDone(e ast.Expr) bool {
	call, ok := ast.Unparen(e).(*ast.CallExpr)
	if !ok {
		return false
	}
	f := p.callee(call)
	return f != nil && (qualified(f) == "Context.Done" || qualified(f) == "Signal.Done")
}

// polled reports whether the receive at c is a case of a select that has a default.
func polled(c inspector.Cursor) bool {
	if c.Parent().ParentEdgeKind() != edge.CommClause_Comm {
		return false
	}
	cases := c.Parent().Parent().Parent().Node().(*ast.BlockStmt).List
	return slices.ContainsFunc(cases, func(s ast.Stmt) bool { return s.(*ast.CommClause).Comm == nil })
}
