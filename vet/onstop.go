package vet

// A machine that stops cancels its tasks and waits for them, and only then runs
// OnStop. Cancelling does not interrupt a Read. So if it is OnStop that closes
// what a task reads, each waits for the other, for ever.

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/inspector"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

func checkOnStop(p *pass) {
	closed := opsOfKind(p.callbackOps("OnStop"), closes)
	if len(closed) == 0 {
		return
	}
	read := opsOfKind(p.taskOps(), reads)
	freed := p.freedStreams()
	for _, op := range closed {
		blocks := slices.ContainsFunc(read, func(r streamOp) bool {
			return r.stream.overlaps(op.stream) && !p.isFile(r.stream) && !slices.ContainsFunc(freed, r.stream.overlaps)
		})
		if !blocks {
			continue
		}
		remedy := "give it to Step.Own or Step.OwnNamed"
		if _, isChan := p.TypesInfo.TypeOf(op.expr).Underlying().(*types.Chan); isChan {
			remedy = "have the task select on its context too"
		}
		p.findingf(op.at.Node().Pos(), "OnStop closes %s, which a task reads, but runs only once the task has returned: %s",
			types.ExprString(op.expr), remedy)
	}
}

func opsOfKind(ops []streamOp, kinds ...opKind) []streamOp {
	return slices.DeleteFunc(ops, func(op streamOp) bool { return !slices.Contains(kinds, op.kind) })
}

// callbackOps returns what the functions given to the field of a Spec with this name do to streams.
func (p *pass) callbackOps(field string) []streamOp {
	var ops []streamOp
	for _, id := range all[*ast.Ident](p.root()) {
		if id.Name != field {
			continue
		}
		v := p.variable(id)
		if v == nil || v.Pkg().Path() != ir.MachinePath {
			continue
		}
		for _, value := range p.valuesOf(v) {
			ops = append(ops, p.opsOfFuncValue(value)...)
		}
		break // every mention is of the same field
	}
	return ops
}

// opsOfFuncValue returns what a call of the function value at c does to streams.
func (p *pass) opsOfFuncValue(c inspector.Cursor) []streamOp {
	var ops []streamOp
	for _, fn := range p.codeOf(c, maxHops) {
		ops = append(ops, p.streamOpsIn(fn)...)
	}
	return ops
}

// taskOps returns what machines' tasks do to streams: each Work, and each function started in a machine's Scope.
func (p *pass) taskOps() []streamOp {
	var ops []streamOp
	for fn := range p.functions() {
		if p.isWork(p.signatureOf(fn)) {
			ops = append(ops, p.streamOpsIn(fn)...)
		}
	}
	for c, call := range all[*ast.CallExpr](p.root()) {
		f := p.callee(call)
		if !p.isLibraryFunc(f) || f.Pkg().Path() != ir.TaskPath || len(call.Args) == 0 {
			continue
		}
		scope := p.receiverOf(call)
		if scope == nil { // as for task.Spawn
			scope = call.Args[0]
		}
		if p.isMachineScope(scope) {
			ops = append(ops, p.opsOfFuncValue(lastArgument(c))...)
		}
	}
	return ops
}

// isMachineScope reports whether e may be the result of m.Scope().
func (p *pass) isMachineScope(e ast.Expr) bool {
	return slices.ContainsFunc(p.streamOf(e, nil).calls, func(call *ast.CallExpr) bool {
		name := qualified(p.callee(call))
		return name == "Turn.Scope" || name == "Entry.Scope"
	})
}

// freedStreams returns the streams whose readers something sets free before the
// machine waits for them: an Own, OnExit, or code that runs when a context ends.
func (p *pass) freedStreams() []stream {
	var freed []stream
	ops := p.callbackOps("OnExit")
	for c, call := range all[*ast.CallExpr](p.root()) {
		switch qualified(p.callee(call)) {
		case "Step.Own", "Step.OwnNamed":
			freed = append(freed, p.streamOf(call.Args[len(call.Args)-1], nil))
		case "context.AfterFunc":
			ops = append(ops, p.opsOfFuncValue(lastArgument(c))...)
		}
	}
	for fn := range p.functions() {
		if !p.waitsForDone(fn) {
			continue
		}
		if own := p.streamOpsIn(fn); !readsWhatItCloses(own) {
			ops = append(ops, own...)
		}
	}
	for _, op := range opsOfKind(ops, closes, setsDeadline) {
		freed = append(freed, op.stream)
	}
	return freed
}

// waitsForDone reports whether fn waits for a context to end.
func (p *pass) waitsForDone(fn inspector.Cursor) bool {
	waits := false
	p.inspectOwnGoroutine(fn, func(c inspector.Cursor) {
		if receive, ok := c.Node().(*ast.UnaryExpr); ok && receive.Op == token.ARROW && p.isDone(receive.X) && !isPolled(c) {
			waits = true
		}
	})
	return waits
}

// readsWhatItCloses reports whether the goroutine that does ops would be blocked
// in a read just when it ought to close.
func readsWhatItCloses(ops []streamOp) bool {
	return slices.ContainsFunc(ops, func(read streamOp) bool {
		return read.kind == reads && slices.ContainsFunc(ops, func(op streamOp) bool {
			return op.kind != reads && op.kind != writes && op.stream.overlaps(read.stream)
		})
	})
}

// isFile reports whether s was opened by name, so that a read of it ends by itself.
func (p *pass) isFile(s stream) bool {
	return slices.ContainsFunc(s.calls, func(call *ast.CallExpr) bool {
		switch qualified(p.callee(call)) {
		case "os.Open", "os.OpenFile", "os.Create", "os.CreateTemp", "Root.Open", "FS.Open":
			return true
		}
		return false
	})
}
