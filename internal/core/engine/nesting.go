package engine

import (
	"strings"

	"github.com/heddle-go/heddle/internal/value/describe"
)

// nesting is what a machine with a Hierarchy knows of its active states.
type nesting[S comparable, E any] struct {
	hierarchy *Hierarchy[S]

	// levels has the active states, the root first. It never outgrows its array,
	// since the queue of timeouts points into that.
	levels []activeState[S, E]

	// entered is how many levels have been entered and not left. The others are
	// still to come in a descent, or have been left by a stop.
	entered int

	// In the descent under way, an enter call's from is its own state if the descent
	// is the initial one, or for the level that Reenter named.
	initial   bool
	reentered int

	// asked is the level of the state that the callback of turn askedIn runs for.
	// Any other callback runs for the leaf, so nothing has to reset these.
	asked   int
	askedIn uint64
}

const noLevel = -1

// An activeState is one level of a nested machine.
type activeState[S comparable, E any] struct {
	state   S
	node    *node[S] // nil if the hierarchy does not name the state
	timeout timer[E] // in the machine's queue while it is armed
}

func newNesting[S comparable, E any](h *Hierarchy[S]) *nesting[S, E] {
	levels := make([]activeState[S, E], 0, max(1, h.depth))
	return &nesting[S, E]{hierarchy: h, levels: levels, reentered: noLevel}
}

// nesting returns nil for a flat machine.
func (m *Machine[S, E]) nesting() *nesting[S, E] {
	if m.work == nil {
		return nil
	}
	return m.work.nesting
}

func (n *nesting[S, E]) isActive(x *node[S]) bool {
	return x.level < len(n.levels) && n.levels[x.level].node == x
}

// descend makes state active, with its ancestors and its initial descendants, and
// returns the leaf. x is the state's node, or nil. The first kept levels are right
// already, and the timeouts of the others are not armed.
func (n *nesting[S, E]) descend(state S, x *node[S], kept int) (leaf S) {
	if x == nil {
		n.levels = n.levels[:1]
		n.levels[0].state, n.levels[0].node = state, nil
		return state
	}
	n.levels = n.levels[:x.leaf.level+1]
	for y := x.leaf; y != nil && y.level >= kept; y = y.parent {
		n.levels[y.level].state, n.levels[y.level].node = y.state, y
	}
	return x.leaf.state
}

// setPath puts a machine that has no state timeouts in state, leaving and entering
// nothing, and returns the state's level.
func (m *Machine[S, E]) setPath(state S) (level int) {
	m.state = state
	n := m.nesting()
	if n == nil {
		return 0
	}
	x := n.hierarchy.nodes[state]
	m.state = n.descend(state, x, 0)
	if x == nil {
		return 0
	}
	return x.level
}

// ask records that the callback of that turn runs for the state at that level.
func (n *nesting[S, E]) ask(level int, turn uint64) { n.asked, n.askedIn = level, turn }

func (n *nesting[S, E]) askedLevel(turn uint64) int {
	if n.askedIn == turn {
		return n.asked
	}
	return len(n.levels) - 1
}

// askedLevel returns the level of the state that the callback in progress runs for.
func (m *Machine[S, E]) askedLevel() int {
	if n := m.nesting(); n != nil {
		return n.askedLevel(m.Turns())
	}
	return 0
}

// Nested reports whether the machine has a Hierarchy.
func (m *Machine[S, E]) Nested() bool { return m.nesting() != nil }

// Depth returns the number of active states.
func (m *Machine[S, E]) Depth() int {
	if n := m.nesting(); n != nil {
		return len(n.levels)
	}
	return 1
}

// StateAt returns the active state at that level, which must be below Depth.
func (m *Machine[S, E]) StateAt(level int) S {
	if n := m.nesting(); n != nil {
		return n.levels[level].state
	}
	return m.state
}

// LevelOf returns the level of state, if that is active.
func (m *Machine[S, E]) LevelOf(state S) (level int, active bool) {
	for level := range m.Depth() {
		if m.StateAt(level) == state {
			return level, true
		}
	}
	return 0, false
}

// describePath names the active states in an error, the root first.
func (m *Machine[S, E]) describePath() string {
	names := make([]string, m.Depth())
	for level := range names {
		names[level] = describe.State(m.StateAt(level))
	}
	return strings.Join(names, "/")
}
