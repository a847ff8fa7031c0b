package inspect

import (
	"runtime"
	"slices"

	"github.com/heddle-go/heddle/internal/hook/observe"
)

// There are two ways to know who waits for whom. A callback that waits with its own
// context is in the graph that finds call cycles, until its event is handled. Any
// other wait shows only in a dump of the goroutines: that of a task, of a callback
// that uses another context, or of one whose reply has been put off.

// A wait joins an item to the one that it waits on, or to one that waits on it.
type wait struct {
	op    string
	other *item
}

// A dump stops the program, so one is taken unasked only up to this many goroutines.
const (
	maxGoroutinesWhenWell   = 2_000
	maxGoroutinesWhenNeeded = 20_000 // for trouble, or for a selection
)

// dumpLimit returns up to how many goroutines a dump is worth taking for it.
func (s *snapshot) dumpLimit(it *item, selected bool) int {
	m := it.Machine
	holdsSomeone := m != nil && (m.Calls > 0 || m.Blocked > 0 || m.Suspended && m.Mailbox > 0)
	switch {
	case s.hangs(it), selected && (holdsSomeone || it.task != nil):
		return maxGoroutinesWhenNeeded
	case holdsSomeone:
		return maxGoroutinesWhenWell
	}
	return 0
}

// findWaits sets the waits and waiters of every item. selected may be nil.
func (in *inspector) findWaits(s *snapshot, selected *item) {
	limit, anyInGraph := 0, false
	for _, it := range s.all {
		limit = max(limit, s.dumpLimit(it, it == selected))
		anyInGraph = anyInGraph || it.Machine != nil && len(it.Machine.Waits) > 0
	}
	if runtime.NumGoroutine() <= limit {
		s.dump = in.recentDump()
	}
	if s.dump == nil && !anyInGraph {
		return
	}

	targets := s.waitTargets()
	for _, it := range s.all {
		if it.Machine != nil {
			for _, w := range it.Machine.Waits {
				addWait(it, w.Op, s.machineAt(targets, w.On))
			}
		}
		// The dump may be a little old, so a machine that is idle by now is passed over.
		// So is a scope's body, which is mostly part of some task.
		isIdle := it.Machine != nil && !it.Machine.Busy
		if len(it.waits) > 0 || isIdle || it.Scope != nil && it != s.root {
			continue
		}
		for _, g := range s.dump.goroutinesOf(it) {
			if on := targets.byAddress[g.waitOn]; on != nil {
				addWait(it, g.waitOp.String(), on)
			}
		}
	}
}

func addWait(from *item, op string, on *item) {
	from.waits = append(from.waits, wait{op, on})
	on.waiters = append(on.waiters, wait{op, from})
}

// waitTargets finds the items that can be waited on.
type waitTargets struct {
	bySource  map[observe.Source]*item // machines
	byAddress map[address]*item        // machines, and tasks by their futures
}

func (s *snapshot) waitTargets() waitTargets {
	t := waitTargets{map[observe.Source]*item{}, map[address]*item{}}
	for _, it := range s.all {
		switch {
		case it.Machine != nil:
			t.bySource[it.source] = it
			if s.dump != nil {
				t.byAddress[addressOf(it.Mark)] = it
			}
		case it.task != nil && it.task.Future != nil:
			t.byAddress[addressOf(it.task.Future)] = it
		}
	}
	return t
}

// machineAt returns the item of a machine, even one that lies outside the tree.
func (s *snapshot) machineAt(t waitTargets, source observe.Source) *item {
	it := t.bySource[source]
	if it == nil {
		it = describeSource(source)
		s.shapeMachine(it)
		t.bySource[source] = it
	}
	return it
}

// blocker returns the wait that explains why it makes no progress, if there is one.
// For a machine that is at rest, that may be the wait of one of its tasks, unless the
// task is only watching for another machine's end.
func (it *item) blocker() (wait, bool) {
	if len(it.waits) > 0 {
		return it.waits[0], true
	}
	if it.Machine == nil || it.Machine.Busy {
		return wait{}, false
	}
	i := slices.IndexFunc(it.children, func(child *item) bool {
		return child.task != nil && len(child.waits) > 0 && child.waits[0].op != observe.InWait.String()
	})
	if i < 0 {
		return wait{}, false
	}
	return it.children[i].waits[0], true
}

// A chain is where following blockers from an item leads.
type chain struct {
	end      *item // which waits on nothing, or is in a cycle
	length   int   // the number of waits to there
	deadlock bool  // the item itself is in that cycle
}

// chains remembers the chain of each item, so that following them all takes time in
// proportion to their number.
type chains map[*item]chain

func (known chains) from(start *item) chain {
	var path []*item
	onPath := map[*item]int{}
	it := start
	for {
		if _, ok := known[it]; ok {
			break
		}
		if i, ok := onPath[it]; ok {
			for _, member := range path[i:] {
				known[member] = chain{end: member, deadlock: true}
			}
			path = path[:i]
			break
		}
		next, blocked := it.blocker()
		if !blocked {
			known[it] = chain{end: it}
			break
		}
		onPath[it] = len(path)
		path = append(path, it)
		it = next.other
	}
	for i, member := range path {
		known[member] = chain{end: known[it].end, length: known[it].length + len(path) - i}
	}
	return known[start]
}
