// Nested machines whose hierarchy is not at hand.
package trees

import "github.com/heddle-go/heddle/machine"

type State int

const (
	Outer State = iota
	Inner
)

func Given(children map[State][]State) machine.Spec[State, int, bool] {
	spec := machine.New(Outer, 0, func(_ *int, m machine.Turn[State, bool], _ bool) machine.Step[State, bool] { // want `^note: cannot follow this Spec's Hierarchy`
		if m.State() == Outer {
			return m.Keep()
		}
		return m.Unhandled()
	})
	spec.Hierarchy = machine.NewHierarchy(children)
	return spec
}

func Handle(_ *int, m machine.Turn[State, int], _ int) machine.Step[State, int] { // want `^note: cannot follow this handler`
	if m.State() == Outer && m.In(Inner) {
		return m.Keep()
	}
	return m.Unhandled()
}
