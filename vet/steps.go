package vet

import (
	"go/ast"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

func checkSteps(p *pass) {
	for c, call := range all[*ast.CallExpr](p.charts.Syntax.Root()) {
		if ir.Named(p.TypesInfo.TypeOf(call), ir.MachinePath, "Step") == nil {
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
