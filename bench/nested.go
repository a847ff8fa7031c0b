package main

import (
	"context"
	"testing"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// The nested machines have two branches of three levels. The flat ones have only the
// two leaves.
const (
	leftRoot = iota
	leftMiddle
	leftLeaf
	rightRoot
	rightMiddle
	rightLeaf
)

var twoBranches = machine.NewHierarchy(map[int][]int{
	leftRoot: {leftMiddle}, leftMiddle: {leftLeaf},
	rightRoot: {rightMiddle}, rightMiddle: {rightLeaf},
})

func init() {
	const flat = "a flat machine"
	nest := func(spec machine.Spec[int, int, int]) machine.Spec[int, int, int] {
		spec.Hierarchy = twoBranches
		return spec
	}
	entering := crosser()
	entering.OnEnter = func(_ *int, m machine.Entry[int, int], _ int) machine.Step[int, int] { return m.Keep() }
	rows = append(rows,
		row{
			work: "Nested: an event handled two levels up", target: 2,
			ours: countsEvents(nest(handledIn(leftRoot))), baseline: contender{flat, countsEvents(handledIn(leftLeaf))},
		},
		row{
			work: "Nested: a transition across three levels", target: 2,
			ours: countsEvents(nest(crosser())), baseline: contender{flat, countsEvents(crosser())},
		},
		row{
			work: "Nested: the same, with OnEnter", target: 2,
			ours: countsEvents(nest(entering)), baseline: contender{flat, countsEvents(entering)},
		})
}

// handledIn describes a machine in which only that state handles events.
func handledIn(state int) machine.Spec[int, int, int] {
	return machine.New(leftLeaf, 0, func(handled *int, m machine.Turn[int, int], _ int) machine.Step[int, int] {
		if m.State() != state {
			return m.Unhandled()
		}
		*handled++
		return m.Keep()
	})
}

// crosser describes a machine that goes to the other leaf at each event.
func crosser() machine.Spec[int, int, int] {
	return machine.New(leftLeaf, 0, func(handled *int, m machine.Turn[int, int], _ int) machine.Step[int, int] {
		*handled++
		return m.Transition(leftLeaf + rightLeaf - m.State())
	})
}

// countsEvents sends b.N events to a machine that counts them, until all are handled.
func countsEvents(spec machine.Spec[int, int, int]) func(*testing.B) {
	return func(b *testing.B) {
		total := 0
		spec.OnStop = func(handled *int, _ context.Context, _ int, _ error) { total = *handled }
		inScope(b, func(s *task.Scope) {
			m, ctx := start(b, s, spec), s.Context()
			for range b.N {
				_ = m.Send(ctx, 0) // the total shows a failure
			}
		})
		expect(b, total, b.N)
	}
}
