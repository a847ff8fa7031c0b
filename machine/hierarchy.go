package machine

import (
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/observe"
)

// A Hierarchy nests states inside one another, as in a statechart. Give it to a
// machine in [Spec.Hierarchy]. It never changes, so any number of machines may
// share one.
//
// The active states are a leaf and its ancestors, and each has its own state
// timeout, tasks and resources. An event is offered to the leaf, and goes on to the
// parent if the step is [Turn.Unhandled]. A state's own timeout is offered to that
// state first. A state that the hierarchy does not name is a root with no children.
type Hierarchy[S comparable] engine.Hierarchy[S]

// NewHierarchy returns the hierarchy in which each key of children has those
// children. The first is its initial one, where a transition to the parent leads.
// It panics, naming the state, if one has two parents or is its own ancestor.
func NewHierarchy[S comparable](children map[S][]S) *Hierarchy[S] {
	return (*Hierarchy[S])(engine.NewHierarchy(children))
}

// observedState returns what observers and logs are given for a leaf of the machine.
// It runs none of the user's code.
func (m *Machine[S, D, E]) observedState(leaf S) any {
	if h := m.options().Hierarchy(); h != nil {
		return observe.NestedState(h, leaf)
	}
	return observe.State(leaf)
}
