package vet

// worker.Frames lends each frame to the function that makes its event, and then
// reads the next into the same memory. An event that holds the frame would
// change before it is handled.

import (
	"go/ast"
	"go/types"
	"strings"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
)

func checkFrames(p *pass) {
	for c, call := range all[*ast.CallExpr](p.root()) {
		if f := p.callee(call); !p.isLibraryFunc(f) || qualified(f) != "worker.Frames" {
			continue
		}
		for _, fn := range p.codeOf(lastArgument(c), maxHops) {
			p.reportKeptFrame(fn, p.signatureOf(fn).Params().At(0), map[*types.Var]bool{})
		}
	}
}

// reportKeptFrame reports where fn keeps v, which is its frame or a part of that.
func (p *pass) reportKeptFrame(fn inspector.Cursor, v *types.Var, seen map[*types.Var]bool) {
	// A variable that is assigned again may hold a copy by the time it is used.
	for _, use := range p.usesOf(v) {
		if isAssigned(use) {
			return
		}
	}
	seen[v] = true
	for _, use := range p.usesOf(v) {
		for p.parentSharesBytes(use) {
			use = use.Parent()
		}
		kind := use.ParentEdgeKind()
		target := p.destination(use)
		switch {
		case kind == edge.CallExpr_Args || seen[target] || isBlank(use):
		case target != nil && !target.IsField() && encloses(fn, target.Pos()):
			p.reportKeptFrame(fn, target, seen)
		case target != nil || kind == edge.ReturnStmt_Results:
			p.findingf(use.Node().Pos(), "this keeps a frame, which is valid only until its function returns: copy it, as bytes.Clone does")
		}
	}
}

// parentSharesBytes reports whether the expression around the byte slice at c is a view of the same bytes.
func (p *pass) parentSharesBytes(c inspector.Cursor) bool {
	switch c.ParentEdgeKind() {
	case edge.SliceExpr_X, edge.ParenExpr_X:
		return true
	case edge.CallExpr_Args:
		call := c.Parent().Node().(*ast.CallExpr)
		if p.TypesInfo.Types[call.Fun].IsType() {
			_, isSlice := p.TypesInfo.TypeOf(call).Underlying().(*types.Slice)
			return isSlice
		}
		name := qualified(p.callee(call))
		cuts := strings.HasPrefix(name, "bytes.Trim") || strings.HasPrefix(name, "bytes.Fields") || strings.HasPrefix(name, "bytes.Split")
		return cuts && c.ParentEdgeIndex() == 0
	}
	return false
}
