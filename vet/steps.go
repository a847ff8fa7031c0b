package vet

import (
	"go/ast"
	"go/types"

	"golang.org/x/tools/go/ast/inspector"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

func checkSteps(p *pass) {
	for c, call := range all[*ast.CallExpr](p.root()) {
		if hasStep(p.TypesInfo.TypeOf(call)) && p.wastesStep(c, call) {
			p.findingf(call.Pos(), "this Step is built and discarded: a Step has no effect unless the callback returns it")
		}
	}
}

// wastesStep reports whether the Step of the call at c is lost, and not on purpose.
func (p *pass) wastesStep(c inspector.Cursor, call *ast.CallExpr) bool {
	f := p.callee(call)
	fromLibrary := f != nil && f.Pkg().Path() == ir.MachinePath
	switch {
	case isDiscarded(c):
		return true
	case !p.charts.Unused[call.Lparen]:
		return false
	case isBlank(c):
		return fromLibrary // a helper may be called for what else it does
	}
	isDefault := fromLibrary && (f.Name() == "Keep" || f.Name() == "Unhandled") // which every path replaces
	return !isDefault
}

// hasStep reports whether t is a Step, or several results of which one is.
func hasStep(t types.Type) bool {
	if results, ok := t.(*types.Tuple); ok {
		return hasVar(results, hasStep)
	}
	return ir.Named(t, ir.MachinePath, "Step") != nil
}
