package interp

import (
	"slices"
	"strings"
)

// A Hierarchy is a machine.Hierarchy whose states are all known.
type Hierarchy struct{ Families []Family }

// A Family is a state and its children, of which the first is the initial one.
type Family struct {
	Parent   *Value
	Children []*Value
}

func (h *Hierarchy) key() string {
	var b strings.Builder
	for _, family := range h.Families {
		b.WriteString("<" + family.Parent.key())
		for _, child := range family.Children {
			b.WriteString("," + child.key())
		}
	}
	return b.String()
}

// newHierarchy carries out machine.NewHierarchy. The result is unknown if any
// of the map is, and if the call would panic.
func (in *Interp) newHierarchy(p *path, children *Value) *Value {
	t := in.entriesOf(p, children)
	if t.kind != table {
		return in.fresh(0)
	}
	h := &Hierarchy{}
	entries := t.entries()
	for _, parent := range entries.keys {
		list, ok := in.elementsOf(p, entries.get(parent))
		if !ok || !tuple(list...).Known() {
			return in.fresh(0)
		}
		h.Families = append(h.Families, Family{parent, list})
	}
	if !h.isForest() {
		return in.fresh(0)
	}
	return &Value{kind: hierarchy, tree: h}
}

// isForest reports whether h has no cycle, and no state with two parents.
func (h *Hierarchy) isForest() bool {
	parents := map[string]string{}
	for _, family := range h.Families {
		for _, child := range family.Children {
			if _, second := parents[child.key()]; second {
				return false
			}
			parents[child.key()] = family.Parent.key()
		}
	}
	for state := range parents {
		// A walk up that is longer than the number of edges has gone round a cycle.
		for depth := 0; ; depth++ {
			parent, ok := parents[state]
			if !ok {
				break
			}
			if depth == len(parents) {
				return false
			}
			state = parent
		}
	}
	return true
}

// leaf returns the result of m.Leaf().
func (in *Interp) leaf() *Value {
	run := in.run
	switch {
	case run.spec.HierarchyUnknown:
		return in.fresh(untracked)
	case run.asked == len(run.active)-1:
		return run.state()
	}
	return run.active[len(run.active)-1].with(derived)
}

// isActive returns the result of m.In(s).
func (in *Interp) isActive(f *frame, s *Value) *Value {
	if in.run.spec.HierarchyUnknown {
		return in.fresh(untracked)
	}
	var undecided []*Value
	for i, active := range slices.Backward(in.run.active) {
		same := in.compare(active.with(isState), s, equal, in.run.spec.State)
		switch {
		case same.kind != scalar:
			undecided = append(undecided, same)
		case same.Int != 0:
			in.run.NamedStates[i] = in.run.NamedStates[i] || !f.isStringMethod()
			return yes
		}
	}
	switch len(undecided) {
	case 0:
		return no
	case 1:
		return undecided[0]
	}
	return in.fresh(untracked)
}
