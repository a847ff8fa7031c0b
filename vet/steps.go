package vet

import (
	"go/ast"
	"go/types"
	"slices"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

func checkSteps(p *pass) {
	for c, call := range all[*ast.CallExpr](p.charts.Syntax.Root()) {
		if !hasStep(p.TypesInfo.TypeOf(call)) {
			continue
		}
		f := p.callee(call)
		builder := f != nil && f.Pkg().Path() == ir.MachinePath
		switch {
		case isDiscarded(c):
		case !p.charts.Unused[call.Lparen]:
			continue
		case isBlank(c) && !builder: // a helper, called for what else it does
			continue
		case !isBlank(c) && builder && (f.Name() == "Keep" || f.Name() == "Unhandled"):
			continue // a default, which every path replaces
		}
		p.findingf(call.Pos(), "this Step is built and discarded: a Step has no effect unless the callback returns it")
	}
}

// hasStep reports whether t is a Step, or several results of which one is.
func hasStep(t types.Type) bool {
	if results, ok := t.(*types.Tuple); ok {
		return slices.ContainsFunc(slices.Collect(results.Variables()), func(v *types.Var) bool { return hasStep(v.Type()) })
	}
	return ir.Named(t, ir.MachinePath, "Step") != nil
}
