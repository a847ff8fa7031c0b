package interp

import (
	"maps"
	"slices"

	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// Alone returns a Spec that has fn for its OnEvent, and of which nothing else is known.
func (in *Interp) Alone(fn *ir.Func) *Spec {
	return &Spec{
		Pos: fn.Pos, Handler: fn, Identity: fn.ID, State: fn.Handles[0], Event: fn.Handles[1],
		Initial: in.fresh(0), data: in.fresh(0), init: zero, onEnter: zero, heap: heap{},
		onEvent:  &Value{kind: function, name: fn.ID, fn: fn, elems: in.unknowns(fn.Free)},
		receiver: in.unknowns(fn.Params - 3),
	}
}

// Ran returns the functions that callbacks have run since it was last called.
func (in *Interp) Ran() []*ir.Func {
	defer clear(in.ran)
	return slices.Collect(maps.Keys(in.ran))
}
