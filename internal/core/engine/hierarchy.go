package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/value/describe"
)

// A Hierarchy is the representation of machine.Hierarchy: a forest of states. It
// never changes, so machines on any goroutines may share it. A nil *Hierarchy is
// that of a flat machine.
type Hierarchy[S comparable] struct {
	nodes map[S]*node[S]
	depth int // the most levels that can be active at once
}

// A node is a state that a Hierarchy names.
type node[S comparable] struct {
	state  S
	level  int
	parent *node[S] // nil for a root
	leaf   *node[S] // where the descent through initial children ends; itself, for a leaf
}

// NewHierarchy returns the hierarchy in which each key has those children, the
// initial one first. It panics if a state has two parents or is its own ancestor.
func NewHierarchy[S comparable](children map[S][]S) *Hierarchy[S] {
	h := &Hierarchy[S]{nodes: make(map[S]*node[S])}
	for state, list := range children {
		parent := h.add(state)
		for _, state := range list {
			child := h.add(state)
			checkHasNoParent(child, parent)
			child.parent = parent
		}
	}

	// Walk down from the roots. The states that this misses are in or under a cycle.
	var reached []*node[S]
	for _, n := range h.nodes {
		if n.parent == nil {
			reached = append(reached, n)
		}
	}
	for i := 0; i < len(reached); i++ {
		parent := reached[i]
		h.depth = max(h.depth, parent.level+1)
		for _, state := range children[parent.state] {
			child := h.nodes[state]
			child.level = parent.level + 1
			reached = append(reached, child)
		}
	}
	if len(reached) < len(h.nodes) {
		panic("machine: NewHierarchy: states are their own ancestors: " + h.describeCycle())
	}

	for _, n := range slices.Backward(reached) { // children before their parents
		n.leaf = n
		if list := children[n.state]; len(list) > 0 {
			n.leaf = h.nodes[list[0]].leaf
		}
	}
	return h
}

// add returns the node of a state, which it makes if there is none.
func (h *Hierarchy[S]) add(state S) *node[S] {
	n := h.nodes[state]
	if n == nil {
		n = &node[S]{state: state}
		h.nodes[state] = n
	}
	return n
}

func checkHasNoParent[S comparable](child, parent *node[S]) {
	switch child.parent {
	case nil:
	case parent:
		panic(fmt.Sprintf("machine: NewHierarchy: state %s is listed twice under %s",
			describe.State(child.state), describe.State(parent.state)))
	default:
		panic(fmt.Sprintf("machine: NewHierarchy: state %s has two parents, %s and %s",
			describe.State(child.state), describe.State(child.parent.state), describe.State(parent.state)))
	}
}

// describeCycle lists the states of one cycle, in a hierarchy that has one.
func (h *Hierarchy[S]) describeCycle() string {
	// Only a state that no root leads to has a parent and yet is at level 0. Going
	// up from it for long enough ends inside the cycle.
	var start *node[S]
	for _, n := range h.nodes {
		if n.parent != nil && n.level == 0 {
			start = n
		}
	}
	for range len(h.nodes) {
		start = start.parent
	}
	names := []string{describe.State(start.state)}
	for n := start.parent; n != start; n = n.parent {
		names = append(names, describe.State(n.state))
	}
	slices.Sort(names)
	return describe.Clip(strings.Join(names, ", "), 1000)
}

// node returns that of a state, or nil if h does not name it.
func (h *Hierarchy[S]) node(state S) *node[S] {
	if h == nil {
		return nil
	}
	return h.nodes[state]
}

// Path returns state and its ancestors, the root first. An index into it is a level.
func (h *Hierarchy[S]) Path(state S) []S {
	n := h.node(state)
	if n == nil {
		return []S{state}
	}
	path := make([]S, n.level+1)
	for ; n != nil; n = n.parent {
		path[n.level] = n.state
	}
	return path
}

// Leaf returns where the descent from state through initial children ends.
func (h *Hierarchy[S]) Leaf(state S) S {
	if n := h.node(state); n != nil {
		return n.leaf.state
	}
	return state
}
