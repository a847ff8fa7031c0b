package vet

import (
	"go/ast"
	"go/types"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

func checkWorkers(p *pass) {
	if p.Pkg.Path() == ir.WorkerPath {
		return
	}
	waits := &waitFinder{p, map[inspector.Cursor][]wait{}}
	for fn := range p.functions() {
		if p.taskParam(fn) == nil {
			continue
		}
		p.reportSharedTasks(fn)
		waits.reportWaits(fn)
		p.reportSocketWaits(fn)
		p.reportSharedSockets(fn)
	}
}

func isTask(t types.Type) bool { return pointsTo(t, ir.WorkerPath, "Task") }

// taskParam returns the first *worker.Task parameter of a declared or literal function, or nil.
func (p *pass) taskParam(fn inspector.Cursor) *types.Var {
	for v := range p.signatureOf(fn).Params().Variables() {
		if isTask(v.Type()) {
			return v
		}
	}
	return nil
}

// reportSharedTasks reports each way by which a *worker.Task leaves fn's goroutine.
func (p *pass) reportSharedTasks(fn inspector.Cursor) {
	report := func(use inspector.Cursor, v *types.Var) {
		p.findingf(use.Node().Pos(),
			"another goroutine captures the *worker.Task %s, which must stay on its own: pass its Context, or start a task with worker.Go", v.Name())
	}
	for c, id := range all[*ast.Ident](fn) {
		v, ok := p.TypesInfo.Uses[id].(*types.Var)
		if !ok || v.IsField() || !isTask(v.Type()) {
			continue
		}
		passedToGo := c.ParentEdgeKind() == edge.CallExpr_Args && c.Parent().ParentEdgeKind() == edge.GoStmt_Call
		methodRunsElsewhere := c.ParentEdgeKind() == edge.SelectorExpr_X && p.runsElsewhere(c.Parent(), maxHops)
		if passedToGo || methodRunsElsewhere {
			report(c, v)
		}
	}
	for lit := range all[*ast.FuncLit](fn) {
		if !p.runsElsewhere(lit, maxHops) {
			continue
		}
		for use, v := range p.captured(lit) {
			if isTask(v.Type()) {
				report(use, v)
				break // once for each function is enough
			}
		}
	}
}

// reportSocketWaits reports the reads and writes of a worker.Conn that fn makes
// without its task. They wait as any goroutine's do, and so hold the worker.
func (p *pass) reportSocketWaits(fn inspector.Cursor) {
	const message = "%s waits for a socket without the task, and holds the worker meanwhile: %s"
	for _, op := range p.streamOpsIn(fn) {
		for _, arg := range p.boundTasks(op) {
			if p.isNil(arg) && !p.needsNilTask(op.at, fn) {
				p.findingf(op.at.Node().Pos(), message, op.text(), "use For with the task in place of nil")
			}
		}
	}
	p.inspectOwnGoroutine(fn, func(c inspector.Cursor) {
		call, ok := c.Node().(*ast.CallExpr)
		if !ok || len(call.Args) == 0 || !p.isNil(call.Args[0]) {
			return
		}
		f := p.callee(call)
		if isConnMethod(f) && f.Name() != "For" && isTask(f.Signature().Params().At(0).Type()) && !p.needsNilTask(c, fn) {
			p.findingf(call.Pos(), message, types.ExprString(call.Fun), "pass the task in place of nil")
		}
	})
}

// reportSharedSockets reports the reads and writes that goroutines started by fn
// make of a connection that is bound to one of fn's tasks.
func (p *pass) reportSharedSockets(fn inspector.Cursor) {
	check := func(goroutine inspector.Cursor, ops []streamOp) {
		for _, op := range ops {
			for _, arg := range p.boundTasks(op) {
				// A For inside the goroutine captures the task itself, which is reported as such.
				v := p.variable(arg)
				inside := is[*ast.FuncLit](goroutine) && encloses(goroutine, arg.Pos())
				if v != nil && encloses(fn, v.Pos()) && !inside {
					p.findingf(op.at.Node().Pos(),
						"another goroutine uses a connection that is bound to the *worker.Task %s: give it one from For(nil)", v.Name())
				}
			}
		}
	}
	for lit := range all[*ast.FuncLit](fn) {
		if lit != fn && p.runsElsewhere(lit, maxHops) {
			check(lit, p.streamOpsIn(lit))
		}
	}
	for c := range all[*ast.GoStmt](fn) {
		call := c.ChildAt(edge.GoStmt_Call, -1)
		check(call, p.streamOpsAt(call, nil))
	}
}

// boundTasks returns the argument of each Conn.For whose result op may read or write.
func (p *pass) boundTasks(op streamOp) []ast.Expr {
	if op.kind != reads && op.kind != writes {
		return nil
	}
	var args []ast.Expr
	for _, call := range op.stream.calls {
		if f := p.callee(call); isConnMethod(f) && f.Name() == "For" {
			args = append(args, call.Args[len(call.Args)-1])
		}
	}
	return args
}

func isConnMethod(f *types.Func) bool {
	return f != nil && f.Signature().Recv() != nil && pointsTo(f.Signature().Recv().Type(), ir.WorkerPath, "Conn")
}
