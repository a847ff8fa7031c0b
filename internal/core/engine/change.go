package engine

// A change of state goes in this order:
//
//  1. The states that will not be active are left, innermost first. Each runs
//     OnExit, and then loses its timeout, its tasks and its resources.
//  2. The new states become active all at once, down to a leaf, so that the step's
//     actions can belong to any of them.
//  3. Postponed events are released.
//  4. The descent: the new states get their enter calls, outermost first, each as
//     a turn of its own.
//
// An enter call may change the state again. States that were active but had not
// been entered are then left with no OnExit.

// A route is where a step takes the machine.
type route[S comparable] struct {
	level   int  // of the state that the step's actions belong to
	changes bool // if not, the rest means nothing
	again   bool // the state at level is left and entered again
	kept    int  // how many levels stay active
	to      S
	node    *node[S] // that of to, or nil if no hierarchy names it
}

// routeTo makes r the route of a transition.
func (m *Machine[S, E]) routeTo(to S, r *route[S]) {
	n := m.nesting()
	var target *node[S]
	if n != nil {
		target = n.hierarchy.nodes[to]
	}
	r.to, r.node = to, target
	if target == nil { // a root with no children
		r.level, r.changes = 0, to != m.state
		return
	}
	r.level, r.changes = target.level, !n.isActive(target)

	outermost := target // of the states to enter
	for outermost.parent != nil && !n.isActive(outermost.parent) {
		outermost = outermost.parent
	}
	r.kept = outermost.level
}

// routeAgain makes r the route that leaves and enters the state at r.level.
func (m *Machine[S, E]) routeAgain(r *route[S]) {
	r.changes, r.again = true, true
	r.kept, r.to = r.level, m.StateAt(r.level)
	if n := m.nesting(); n != nil {
		r.node = n.levels[r.level].node
	}
}

// activeAfter reports whether state will be active when the machine has gone by r.
func (m *Machine[S, E]) activeAfter(r *route[S], state S) bool {
	if !r.changes {
		_, active := m.LevelOf(state)
		return active
	}
	if r.node == nil {
		return state == r.to
	}
	for x := r.node.leaf; x != nil; x = x.parent {
		if x.state == state {
			return true
		}
	}
	return false
}

// change is steps 1 to 3, and makes step 4 due.
func (m *Machine[S, E]) change(r *route[S], exit ExitFunc[S]) {
	if exit != nil || !m.Lean() { // otherwise leaving has no effect
		for level := m.Depth() - 1; level >= r.kept; level-- {
			m.leave(level, exit)
		}
	}

	// A change in the middle of a descent only redirects it. The leaf that it was
	// heading for was never entered, so the enter calls do not come from there.
	redirected := m.entering
	if !redirected {
		m.from = m.state
	}
	m.state, m.entered = r.to, false
	if n := m.nesting(); n != nil {
		n.entered = min(n.entered, r.kept)
		n.initial = n.initial && redirected
		n.reentered = noLevel
		if r.again {
			n.reentered = r.level
		}
		m.state = n.descend(r.to, r.node, r.kept)
	}

	if w := m.work; w != nil {
		w.postponed.replay(&w.pending)
	}
	m.beginDescent()
}

// beginDescent makes enter calls due for the states that have not had them. With
// no OnEnter, the states are entered at once.
func (m *Machine[S, E]) beginDescent() {
	n := m.nesting()
	switch {
	case m.hasOnEnter:
		m.entering = true
	case n != nil:
		n.entered = len(n.levels)
	default:
		m.entered = true
	}
}

// leave leaves the state at that level. All the levels below have been left.
func (m *Machine[S, E]) leave(level int, exit ExitFunc[S]) {
	if exit != nil {
		m.runExit(level, exit)
	}
	w := m.work
	if w == nil {
		return
	}
	if w.timers != nil {
		m.disarm(OfState, "", level)
	}
	if w.tasks != nil {
		m.cancelStateTasks(level)
	}
	if w.resources != nil {
		m.closeStateResources(level)
	}
}

// runExit calls exit for the state at that level, if it has been entered and not
// yet left.
func (m *Machine[S, E]) runExit(level int, exit ExitFunc[S]) {
	entered := m.entered
	m.entered = false
	if n := m.nesting(); n != nil {
		entered = level < n.entered
		n.entered = min(n.entered, level)
	}
	if entered {
		exit(m.StateAt(level))
	}
}

// LeaveAll leaves every state of a machine that is stopping, and cancels all its
// tasks. State goes on returning the leaf. After a panic it can be called again,
// and carries on.
//
// The root's resources are left for CloseAll, to be closed along with the named
// ones, newest first.
func (m *Machine[S, E]) LeaveAll(exit ExitFunc[S]) {
	m.entering = false
	for level := m.Depth() - 1; level > 0; level-- {
		m.leave(level, exit)
	}
	if exit != nil {
		m.runExit(0, exit)
	}
	m.cancelStateTasks(0)
	m.cancelNamedTasks()
}
