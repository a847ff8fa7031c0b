package vet

// This file finds the waits on a context, which hold a worker when a worker task makes them.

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

// workerForms has what a worker task uses in place of some waits. For the rest it is Task.Block.
var workerForms = map[string]string{
	"task.Sleep":    "Task.Sleep",
	"Future.Await":  "worker.Await",
	"task.AwaitAll": "worker.Await",
	"machine.Call":  "worker.Call",
}

// A wait is a place where a function waits on a context.
type wait struct {
	pos  token.Pos
	what string
}

// A waitFinder remembers which functions wait.
type waitFinder struct {
	*pass
	memo map[inspector.Cursor][]wait
}

func (w *waitFinder) reportWaits(fn inspector.Cursor) {
	for _, wait := range w.waitsIn(fn) {
		w.findingf(wait.pos, "%s waits on a context inside a worker task, and holds the worker meanwhile: use %s",
			wait.what, cmp.Or(workerForms[wait.what], "Task.Block"))
	}
}

// waitsIn returns the waits that fn makes on its own goroutine while it may have a task.
func (w *waitFinder) waitsIn(fn inspector.Cursor) []wait {
	if waits, ok := w.memo[fn]; ok {
		return waits
	}
	w.memo[fn] = nil // the answer for a recursive call
	var waits []wait
	w.inspectOwnGoroutine(fn, func(c inspector.Cursor) {
		what := ""
		switch n := c.Node().(type) {
		case *ast.UnaryExpr:
			if n.Op == token.ARROW && w.isDone(n.X) && !isPolled(c) {
				what = types.ExprString(n)
			}
		case *ast.CallExpr:
			what = w.waitingCallee(c, n)
		}
		if what != "" && !w.needsNilTask(c, fn) {
			waits = append(waits, wait{c.Node().Pos(), what})
		}
	})
	w.memo[fn] = waits
	return waits
}

// waitingCallee names what the call at c runs, if that waits on a context, and is otherwise "".
func (w *waitFinder) waitingCallee(c inspector.Cursor, call *ast.CallExpr) string {
	sig, ok := w.TypesInfo.TypeOf(call.Fun).Underlying().(*types.Signature)
	if !ok || hasVar(sig.Params(), isTask) {
		return "" // with a task it gives the worker up, or is checked in its own right
	}
	f := w.callee(call)
	if w.isLibraryFunc(f) {
		if libraryWaits(f, c.ParentEdgeKind() == edge.RangeStmt_X) {
			return qualified(f)
		}
		return ""
	}
	code, ok := w.calledCode(call)
	switch {
	case !ok || len(w.waitsIn(code)) == 0:
		return ""
	case f != nil:
		return f.Name()
	}
	return types.ExprString(call.Fun)
}

// libraryWaits reports whether a call of one of Heddle's functions waits on a
// context. ranged says that its result is the subject of a range statement.
//
// Such a function takes the context first, and returns an error or an iterator.
// Going by that keeps up with the library as it grows.
func libraryWaits(f *types.Func, ranged bool) bool {
	sig := f.Signature()
	if sig.Params().Len() == 0 || !isContext(sig.Params().At(0).Type()) {
		return false
	}
	switch {
	case f.Name() == "Send":
		return false // it seldom waits, and package worker has no other
	case f.Pkg().Path() == ir.TaskPath && slices.Contains(inPlace, qualified(f)):
		return false // its body is looked into instead
	}
	return ranged || hasVar(sig.Results(), func(t types.Type) bool { return ir.IDOf(t) == "error" })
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
	name := qualified(p.callee(call))
	return name == "Context.Done" || name == "Signal.Done"
}

// isPolled reports whether the receive at c is a case of a select that has a default.
func isPolled(c inspector.Cursor) bool {
	s := selectCase(c)
	return s != nil && slices.ContainsFunc(s.Body.List, func(clause ast.Stmt) bool { return clause.(*ast.CommClause).Comm == nil })
}
