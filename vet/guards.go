package vet

// One helper may serve worker tasks and plain goroutines alike, by testing
// whether its *worker.Task is nil. This file finds the code that runs only when
// it is: what the function's control-flow graph does not reach, once the
// branches that need a nil task are cut.

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/inspector"
	"golang.org/x/tools/go/cfg"
)

// A guard reads functions on the assumption that they have a worker task.
type guard struct {
	*pass
	task  *types.Var // the parameter that is not nil; if there is none, no *worker.Task is
	depth int        // of the helper being read
}

// A guardedFunc is what a guard finds in one function body.
type guardedFunc struct {
	dead    []ast.Node // the statements and conditions that cannot run
	returns bool
}

// guardedFuncs caches them, by the function and the guard's task.
type guardedFuncs map[guardedKey]guardedFunc

type guardedKey struct {
	fn   inspector.Cursor
	task *types.Var
}

// needsNilTask reports whether the code at c, in fn, runs only when fn's *worker.Task is nil.
func (p *pass) needsNilTask(c, fn inspector.Cursor) bool {
	g := guard{pass: p, task: p.taskParam(fn)}
	pos := c.Node().Pos()
	// c may be in a function literal that fn calls, which has a graph of its own.
	for around := range c.Enclosing((*ast.FuncDecl)(nil), (*ast.FuncLit)(nil)) {
		if slices.ContainsFunc(g.read(around).dead, func(n ast.Node) bool { return n.Pos() <= pos && pos < n.End() }) {
			return true
		}
		if around == fn {
			break
		}
	}
	return false
}

func (g guard) read(fn inspector.Cursor) guardedFunc {
	key := guardedKey{fn, g.task}
	if f, ok := g.guarded[key]; ok {
		return f
	}
	graph := cfg.New(bodyOf(fn), g.mayReturn)
	reached := map[*cfg.Block]bool{}
	for queue := graph.Blocks[:1:1]; len(queue) > 0; queue = queue[1:] {
		if block := queue[0]; !reached[block] {
			reached[block] = true
			queue = append(queue, g.successors(fn, block)...)
		}
	}
	var f guardedFunc
	for _, block := range graph.Blocks {
		if reached[block] {
			f.returns = f.returns || block.Return() != nil
		} else {
			f.dead = append(f.dead, block.Nodes...)
		}
	}
	// The graph has a made-up return at the closing brace, which would cover nothing.
	f.dead = slices.DeleteFunc(f.dead, func(n ast.Node) bool { return n.Pos() >= bodyOf(fn).Rbrace })
	if g.guarded == nil {
		g.guarded = guardedFuncs{}
	}
	g.guarded[key] = f
	return f
}

// mayReturn reports whether control may pass a call. Beside what never returns,
// it stops at a helper that is given the task and does not return if it has one.
func (g guard) mayReturn(call *ast.CallExpr) bool {
	if !g.charts.NoReturn.MayReturn(call) {
		return false
	}
	fn, ok := g.calledCode(call)
	if !ok || g.depth == maxHops {
		return true
	}
	inner := guard{g.pass, g.task, g.depth + 1}
	if is[*ast.FuncDecl](fn) {
		i := slices.IndexFunc(call.Args, g.isOurTask)
		if i < 0 || g.parameterFor(call, i) == nil {
			return true
		}
		inner.task = g.parameterFor(call, i)
	}
	return inner.read(fn).returns
}

// successors returns those of a block of fn that can follow it while there is a task.
func (g guard) successors(fn inspector.Cursor, block *cfg.Block) []*cfg.Block {
	if len(block.Succs) != 2 || len(block.Nodes) == 0 {
		return block.Succs
	}
	cond, ok := block.Nodes[len(block.Nodes)-1].(ast.Expr)
	if !ok {
		return block.Succs
	}
	ifTrue, ifFalse := block.Succs[:1], block.Succs[1:]
	switch taken := block.Succs[0]; taken.Kind {
	case cfg.KindIfThen, cfg.KindForBody:
	case cfg.KindSwitchCaseBody:
		clause, _ := fn.FindNode(taken.Stmt)
		s, ok := clause.Parent().Parent().Node().(*ast.SwitchStmt)
		if !ok { // a type switch
			return block.Succs
		}
		if s.Tag != nil {
			cond = &ast.BinaryExpr{X: s.Tag, Op: token.EQL, Y: cond}
		}
	default:
		return block.Succs
	}
	switch {
	case g.meansNil(cond, true):
		return ifFalse
	case g.meansNil(cond, false):
		return ifTrue
	}
	return block.Succs
}

// meansNil reports whether the task must be nil for cond to have the given value.
func (g guard) meansNil(cond ast.Expr, value bool) bool {
	switch e := ast.Unparen(cond).(type) {
	case *ast.UnaryExpr:
		return e.Op == token.NOT && g.meansNil(e.X, !value)
	case *ast.BinaryExpr:
		switch e.Op {
		case token.EQL, token.NEQ:
			comparesWithNil := g.isOurTask(e.X) && g.isNil(e.Y) || g.isNil(e.X) && g.isOurTask(e.Y)
			return comparesWithNil && value == (e.Op == token.EQL)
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

func (g guard) isOurTask(e ast.Expr) bool {
	return isTask(g.TypesInfo.TypeOf(e)) && (g.task == nil || g.variable(e) == g.task)
}

func (p *pass) isNil(e ast.Expr) bool { return p.TypesInfo.Types[e].IsNil() }
