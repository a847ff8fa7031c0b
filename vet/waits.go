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

// contextWaits are the functions and methods of Heddle that wait until a
// context ends, each with what a worker task does instead. Send is not among
// them, since it seldom waits and package worker has no other.
var contextWaits = map[string]string{
	"task.Sleep": "Task.Sleep", "Future.Await": "worker.Await", "machine.Call": "worker.Call",
	"task.AwaitAll": "worker.Await", "task.AwaitRace": "", "task.AwaitTimeout": "",
	"task.First": "", "task.Hedge": "", "task.Map": "", "task.Each": "",
	"Scope.GoWait": "", "Name.Wait": "", "supervisor.Run": "",
	"Fleet.Load": "", "Fleet.Retry": "", "Fleet.Discard": "",
}

// streams are the functions and methods of Heddle whose iterators wait likewise.
var streams = []string{"task.Stream", "task.StreamUnordered", "Fleet.Keys", "Fleet.DeadLetters"}

// processWaits are the methods by which a machine or a supervisor is waited for.
var processWaits = []string{"Wait", "Stop", "Status", "State", "Inspect", "Suspend", "Resume", "Add", "Terminate", "Restart", "Delete"}

func instead(what string) string {
	if use := contextWaits[what]; use != "" {
		return use
	}
	return "Task.Block"
}

// waits calls found for each wait on a context that fn makes on its own goroutine.
// memo holds, for each function looked into, whether it waits.
func (p *pass) waits(fn inspector.Cursor, memo map[ast.Node]bool, found func(pos token.Pos, what string)) {
	fn.Inspect([]ast.Node{(*ast.FuncLit)(nil), (*ast.CallExpr)(nil), (*ast.UnaryExpr)(nil)}, func(c inspector.Cursor) bool {
		switch n := c.Node().(type) {
		case *ast.FuncLit:
			return c == fn || p.calledInPlace(c)
		case *ast.UnaryExpr:
			if n.Op == token.ARROW && p.isDone(n.X) && !polled(c) && !p.withoutTask(c, fn) {
				found(n.Pos(), types.ExprString(n))
			}
		case *ast.CallExpr:
			if what := p.waitIn(c, memo); what != "" && c.ParentEdgeKind() != edge.GoStmt_Call && !p.withoutTask(c, fn) {
				found(n.Pos(), what)
			}
		}
		return true
	})
}

// calledInPlace reports whether the function literal at c is called where it
// stands: at once, by task.Run, or by a helper that does nothing else with it.
func (p *pass) calledInPlace(c inspector.Cursor) bool {
	call, ok := c.Parent().Node().(*ast.CallExpr)
	if !ok || c.Parent().ParentEdgeKind() == edge.GoStmt_Call {
		return false
	}
	if f := p.callee(call); call.Fun == c.Node() || f != nil && f.Pkg().Path() == taskPath && slices.Contains(inPlace, qualified(f)) {
		return true
	}
	uses := p.index().uses[p.receiver(c)]
	return len(uses) > 0 && !slices.ContainsFunc(uses, func(use inspector.Cursor) bool {
		return use.ParentEdgeKind() != edge.CallExpr_Fun || within[*ast.FuncLit](use) || within[*ast.GoStmt](use)
	})
}

// waitIn describes how the call at c waits on a context, or returns "".
func (p *pass) waitIn(c inspector.Cursor, memo map[ast.Node]bool) string {
	call := c.Node().(*ast.CallExpr)
	sig, ok := p.TypesInfo.TypeOf(call.Fun).Underlying().(*types.Signature)
	if !ok {
		return ""
	}
	params := slices.Collect(sig.Params().Variables())
	if slices.ContainsFunc(params, func(v *types.Var) bool { return isTask(v.Type()) }) {
		return "" // it gives the worker up, or is checked in its own right
	}
	f := p.callee(call)
	switch {
	case f == nil:
		if lit, ok := p.soleValue(call.Fun); ok && is[*ast.FuncLit](lit) && p.bodyWaits(lit, memo) {
			return types.ExprString(call.Fun)
		}
	case ir.IsLibrary(f.Pkg().Path()) && f.Pkg() != p.Pkg:
		_, listed := contextWaits[qualified(f)]
		if listed || slices.Contains(processWaits, f.Name()) && len(params) > 0 && isContext(params[0].Type()) ||
			slices.Contains(streams, qualified(f)) && c.ParentEdgeKind() == edge.RangeStmt_X {
			return qualified(f)
		}
	default:
		if decl, ours := p.index().funcs[f]; ours && p.bodyWaits(decl, memo) {
			return f.Name()
		}
	}
	return ""
}

func (p *pass) bodyWaits(fn inspector.Cursor, memo map[ast.Node]bool) bool {
	if _, done := memo[fn.Node()]; !done {
		memo[fn.Node()] = false
		p.waits(fn, memo, func(token.Pos, string) { memo[fn.Node()] = true })
	}
	return memo[fn.Node()]
}

// isDone reports whether e is a context's Done(), or a variable that holds it.
func (p *pass) isDone(e ast.Expr) bool {
	if value, ok := p.soleValue(e); ok {
		e = value.Node().(ast.Expr)
	}
	call, ok := ast.Unparen(e).(*ast.CallExpr)
	if !ok {
		return false
	}
	f := p.callee(call)
	return f != nil && (qualified(f) == "Context.Done" || qualified(f) == "Signal.Done")
}

// polled reports whether the receive at c is a case of a select that has a default.
func polled(c inspector.Cursor) bool {
	for c.ParentEdgeKind() == edge.ParenExpr_X {
		c = c.Parent()
	}
	if c.Parent().ParentEdgeKind() != edge.CommClause_Comm {
		return false
	}
	cases := c.Parent().Parent().Parent().Node().(*ast.BlockStmt).List
	return slices.ContainsFunc(cases, func(s ast.Stmt) bool { return s.(*ast.CommClause).Comm == nil })
}
