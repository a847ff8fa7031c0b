package vet

// A stream is a connection, a listener, a channel, or anything else that can be
// waited on and closed. This file finds what a function does to streams, and
// tells whether two expressions may be the same one. It goes by the names that
// package io has made customary.

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"regexp"
	"slices"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// A stream is known by all that its value may have been copied from or wrapped around.
type stream struct {
	vars  []*types.Var
	calls []*ast.CallExpr
}

func (s stream) overlaps(t stream) bool {
	return slices.ContainsFunc(s.vars, func(v *types.Var) bool { return slices.Contains(t.vars, v) }) ||
		slices.ContainsFunc(s.calls, func(c *ast.CallExpr) bool { return slices.Contains(t.calls, c) })
}

// A streamOp is something done to a stream.
type streamOp struct {
	kind   opKind
	stream stream
	expr   ast.Expr         // the stream, as written where it is done
	at     inspector.Cursor // that place, or the call of the helper that has it
}

type opKind int

const (
	noOp   opKind = iota
	reads         // and nothing but the stream can end the wait
	writes        // likewise
	closes
	setsDeadline
)

// text names op as the code at op.at does.
func (op streamOp) text() string {
	if call, ok := op.at.Node().(*ast.CallExpr); ok {
		return types.ExprString(call.Fun)
	}
	return types.ExprString(op.expr)
}

// The names of the methods that do each thing to their receiver, and of the
// functions that do it to an argument.
var (
	readName     = regexp.MustCompile(`^(Read|Accept|Recv|Receive|Scan|Fscan|Decode|Peek|Next|Serve)([A-Z].*|f|ln)?$|^WriteTo$`)
	writeName    = regexp.MustCompile(`^(Write|Flush|Encode|Fprint|Handshake)([A-Z].*|f|ln)?$`)
	copyName     = regexp.MustCompile(`^Copy(N|Buffer)?$`)
	closeName    = regexp.MustCompile(`^Close(Read|Now|WithError)?$`)
	deadlineName = regexp.MustCompile(`^Set(Read)?Deadline$`)
)

func opNamed(name string) opKind {
	switch {
	case readName.MatchString(name):
		return reads
	case writeName.MatchString(name):
		return writes
	case closeName.MatchString(name):
		return closes
	case deadlineName.MatchString(name):
		return setsDeadline
	}
	return noOp
}

// A callContext says how the helper being read was called.
type callContext struct {
	arguments map[*types.Var]stream // of its parameters, and of its callers'
	helpers   []inspector.Cursor    // it and its callers
}

// streamOpsIn returns what fn and the package's helpers that it calls do to streams, on fn's goroutine.
func (p *pass) streamOpsIn(fn inspector.Cursor) []streamOp { return p.streamOpsOfBody(fn, nil) }

func (p *pass) streamOpsOfBody(fn inspector.Cursor, ctx *callContext) []streamOp {
	var ops []streamOp
	p.inspectOwnGoroutine(fn, func(c inspector.Cursor) { ops = append(ops, p.streamOpsAt(c, ctx)...) })
	return ops
}

// streamOpsAt returns what the call, receive or range statement at c does to
// streams. ctx is nil outside a helper.
func (p *pass) streamOpsAt(c inspector.Cursor, ctx *callContext) []streamOp {
	var ops []streamOp
	add := func(kind opKind, e ast.Expr) {
		if kind != noOp {
			ops = append(ops, streamOp{kind, p.streamOf(e, ctx), e, c})
		}
	}
	switch n := c.Node().(type) {
	case *ast.UnaryExpr:
		if s := selectCase(c); n.Op == token.ARROW && (s == nil || len(s.Body.List) == 1) {
			add(reads, n.X)
		}
	case *ast.RangeStmt:
		if _, isChan := p.TypesInfo.TypeOf(n.X).Underlying().(*types.Chan); isChan {
			add(reads, n.X)
		}
	case *ast.CallExpr:
		if helper, ok := p.calledCode(n); ok {
			return p.streamOpsOfHelper(c, helper, ctx)
		}
		p.classifyCall(n, add)
	}
	return ops
}

// classifyCall calls add for each stream that a call of code from elsewhere works on.
func (p *pass) classifyCall(call *ast.CallExpr, add func(opKind, ast.Expr)) {
	if p.objectOf(call.Fun) == types.Universe.Lookup("close") {
		add(closes, call.Args[0])
		return
	}
	f := p.callee(call)
	if f == nil {
		return
	}
	kind := opNamed(f.Name())
	cancellable := hasVar(f.Signature().Params(), isContext) || hasVar(f.Signature().Params(), isTask)
	if (kind == reads || kind == writes) && (cancellable || p.isLibraryFunc(f)) {
		return
	}
	if recv := p.receiverOf(call); recv != nil {
		add(kind, recv)
	}
	for i, arg := range call.Args {
		switch {
		case !p.isStreamLike(arg):
		case copyName.MatchString(f.Name()) && i == 0, f.Name() == "WriteTo":
			add(writes, arg)
		case copyName.MatchString(f.Name()):
			add(reads, arg)
		case kind == reads, kind == writes && i == 0:
			add(kind, arg)
		}
	}
}

// streamOpsOfHelper returns what the call at c does by running helper.
func (p *pass) streamOpsOfHelper(c, helper inspector.Cursor, ctx *callContext) []streamOp {
	inner := &callContext{arguments: map[*types.Var]stream{}, helpers: []inspector.Cursor{helper}}
	if ctx != nil {
		if len(ctx.helpers) == maxHops || slices.Contains(ctx.helpers, helper) {
			return nil
		}
		maps.Copy(inner.arguments, ctx.arguments)
		inner.helpers = append(inner.helpers, ctx.helpers...)
	}
	if p.taskParam(helper) != nil {
		return nil // it is checked in its own right
	}
	call := c.Node().(*ast.CallExpr)
	for i, arg := range call.Args {
		if param := p.parameterFor(call, i); param != nil {
			inner.arguments[param] = p.streamOf(arg, ctx)
		}
	}
	ops := p.streamOpsOfBody(helper, inner)
	for i, op := range ops {
		ops[i].at = c
		// What the helper does to a parameter, the caller knows by the argument.
		for j, arg := range call.Args {
			if param := p.parameterFor(call, j); param != nil && param == p.variable(op.expr) {
				ops[i].expr = arg
			}
		}
	}
	return ops
}

// receiverOf returns x if call is x.Method(…), and otherwise nil.
func (p *pass) receiverOf(call *ast.CallExpr) ast.Expr {
	sel, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr)
	if !ok {
		return nil
	}
	if s := p.TypesInfo.Selections[sel]; s == nil || s.Kind() != types.MethodVal {
		return nil
	}
	return sel.X
}

// isStreamLike reports whether e has a method by which it can be read, written or accepted from.
func (p *pass) isStreamLike(e ast.Expr) bool {
	t := p.TypesInfo.TypeOf(e)
	return t != nil && slices.ContainsFunc([]string{"Read", "Write", "Accept"}, func(name string) bool {
		method, _, _ := types.LookupFieldOrMethod(t, true, nil, name)
		return method != nil
	})
}

// streamOf follows e backwards through assignments, arguments and wrappers such as bufio.NewReader.
func (p *pass) streamOf(e ast.Expr, ctx *callContext) stream {
	var s stream
	var follow func(e ast.Expr)
	follow = func(e ast.Expr) {
		switch e := ast.Unparen(e).(type) {
		case *ast.UnaryExpr:
			if e.Op == token.AND {
				follow(e.X)
			}
		case *ast.StarExpr:
			follow(e.X)
		case *ast.TypeAssertExpr:
			follow(e.X)
		case *ast.IndexExpr:
			follow(e.X)
		case *ast.KeyValueExpr:
			follow(e.Value)
		case *ast.CompositeLit:
			for _, inner := range p.heldBy(e) {
				follow(inner)
			}
		case *ast.CallExpr:
			s.calls = append(s.calls, e)
			for _, inner := range p.wrappedBy(e) {
				follow(inner)
			}
		default:
			v := p.variable(e)
			if v == nil || slices.Contains(s.vars, v) {
				return
			}
			if arg, ok := ctx.argument(v); ok {
				s.vars = append(s.vars, arg.vars...)
				s.calls = append(s.calls, arg.calls...)
				return
			}
			s.vars = append(s.vars, v)
			for _, value := range p.valuesOf(v) {
				follow(value.Node().(ast.Expr))
			}
			if collection := p.rangedOverBy(v); collection != nil {
				follow(collection)
			}
		}
	}
	follow(e)
	return s
}

func (ctx *callContext) argument(param *types.Var) (stream, bool) {
	if ctx == nil {
		return stream{}, false
	}
	s, ok := ctx.arguments[param]
	return s, ok
}

// rangedOverBy returns the slice or map whose values the loop variable v takes, or nil.
func (p *pass) rangedOverBy(v *types.Var) ast.Expr {
	name, ok := p.root().FindByPos(v.Pos(), v.Pos()+token.Pos(len(v.Name())))
	if !ok || name.ParentEdgeKind() != edge.RangeStmt_Value {
		return nil
	}
	return name.Parent().Node().(*ast.RangeStmt).X
}

// heldBy returns the streams that a literal stands for: the elements of a slice or a
// map, or those in a wrapper from another package, such as io.LimitedReader. The
// package's own structs are followed field by field instead.
func (p *pass) heldBy(lit *ast.CompositeLit) []ast.Expr {
	t := ir.Deref(p.TypesInfo.TypeOf(lit))
	if _, isStruct := t.Underlying().(*types.Struct); !isStruct {
		return lit.Elts
	}
	named, isNamed := types.Unalias(t).(*types.Named)
	if !isNamed || named.Obj().Pkg() == p.Pkg {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(lit.Elts), func(e ast.Expr) bool {
		if field, ok := e.(*ast.KeyValueExpr); ok {
			e = field.Value
		}
		return !p.isStreamLike(e)
	})
}

// wrappedBy returns the streams that the result of a call is taken to be a view of.
func (p *pass) wrappedBy(call *ast.CallExpr) []ast.Expr {
	if f := p.callee(call); isConnMethod(f) && f.Name() == "For" {
		return []ast.Expr{p.receiverOf(call)}
	}
	return slices.DeleteFunc(slices.Clone(call.Args), func(arg ast.Expr) bool { return !p.isStreamLike(arg) })
}
