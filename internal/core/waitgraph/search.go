package waitgraph

import "slices"

// A direction is the way that a search follows waits.
type direction bool

const (
	forward  direction = true  // from a waiter to its target
	backward direction = false // from a target to its waiters
)

// findCycle returns a cycle that starts with w, or nil if there is none.
//
// A search forward from the target would do, and so would a search backward
// from the waiter, but either alone can be slow. When a chain of calls forms from
// its far end, each new caller has the whole chain ahead of it and nothing
// behind; when it forms from the near end, it is the other way round. So the two
// searches take turns, with a budget that doubles, until one of them finishes.
// The work is proportional to the smaller side, and a chain of N calls costs
// N log N in the worst order.
func findCycle(w *Wait) []*Wait {
	if w.source == w.target {
		return []*Wait{w}
	}
	for budget := 4; ; budget *= 2 {
		for _, way := range [...]direction{backward, forward} {
			if cycle, finished := search(w, way, budget); finished {
				return cycle
			}
		}
	}
}

// search looks, breadth first, for a path from w's target to its source, and
// returns it with w in front. It gives up after reading budget waits.
func search(w *Wait, way direction, budget int) (cycle []*Wait, finished bool) {
	start, goal := w.ends(way)
	reachedBy := map[*Node]*Wait{start: w}
	var edges []*Wait
	for queue := []*Node{start}; len(queue) > 0; queue = queue[1:] {
		var all bool
		edges, all = queue[0].edges(way, edges[:0], budget)
		budget -= len(edges)
		for _, edge := range edges {
			if !edge.pending() {
				edge.End() // so that no later search pays for it
				continue
			}
			next, _ := edge.ends(way)
			if reachedBy[next] != nil {
				continue
			}
			reachedBy[next] = edge
			if next == goal {
				return trace(w, way, reachedBy), true
			}
			queue = append(queue, next)
		}
		if !all {
			return nil, false
		}
	}
	return nil, true
}

// ends returns the node that a search reaches by way of w, and the one that it
// comes from.
func (w *Wait) ends(way direction) (ahead, behind *Node) {
	if way == forward {
		return w.target, w.source
	}
	return w.source, w.target
}

// edges appends to dst the waits that lead from n, at most limit of them unless
// that is negative. It reports whether those were all.
func (n *Node) edges(way direction, dst []*Wait, limit int) (edges []*Wait, all bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	waits := &n.incoming
	if way == forward {
		waits = &n.outgoing
	}
	for e := range waits.All() {
		if limit == 0 {
			return dst, false
		}
		limit--
		dst = append(dst, e.Value)
	}
	return dst, true
}

// trace retraces a search that has reached its goal, and returns the cycle in
// the order of waiting, from w.
func trace(w *Wait, way direction, reachedBy map[*Node]*Wait) []*Wait {
	cycle := []*Wait{w}
	_, at := w.ends(way)
	for reachedBy[at] != w {
		edge := reachedBy[at]
		cycle = append(cycle, edge)
		_, at = edge.ends(way)
	}
	if way == forward {
		slices.Reverse(cycle[1:])
	}
	return cycle
}
