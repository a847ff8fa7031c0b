package inspect

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// These keep a document small, whatever the size and shape of the program.
const (
	maxNodes  = 1500 // in a tree
	maxDepth  = 32
	maxRows   = 60 // under one node, before the rest is grouped by kind alone
	minGroup  = 9  // fewer siblings alike are listed one by one
	maxSample = 10 // members listed under a group

	// maxStates limits a tally of machines whose states are not an enumeration, but
	// hold a number, say. Any more are summed up.
	maxStates = 256
)

// tree describes top and what lies below it, breadth first until the limits.
func (s *snapshot) tree(top *item) *node {
	type branch struct {
		item  *item
		node  *node
		depth int
	}
	queue := []branch{{top, s.node(top), 0}}
	for i := 0; i < len(queue); i++ {
		b := queue[i]
		if len(queue) >= maxNodes || b.depth >= maxDepth {
			b.node.Omitted = len(b.item.children)
			continue
		}
		for _, row := range rows(b.item.children) {
			under := b.node
			if len(row.members) > 1 {
				under = row.node(b.node.ID)
				b.node.Children = append(b.node.Children, under)
			}
			for _, it := range first(row.members, maxSample) {
				n := s.node(it)
				under.Children = append(under.Children, n)
				queue = append(queue, branch{it, n, b.depth + 1})
			}
		}
	}
	return queue[0].node
}

// A group is items of one kind and one family of labels.
type group struct {
	groupKey
	members []*item
}

type groupKey struct {
	kind   kind
	family string // a label with "*" in place of its identifiers
}

const anyLabel = "*"

func byFamily(it *item) groupKey {
	if it.family == "" {
		// The digits in a function's name, as in "main.func2", are no identifier.
		isFunction := it.task != nil && it.task.Name == ""
		it.family = it.Label
		if !isFunction {
			it.family = observe.Family(it.Label)
		}
	}
	return groupKey{it.kind, it.family}
}

func byKind(it *item) groupKey { return groupKey{it.kind, anyLabel} }

// groupBy keeps the order of items, within groups and between their first members.
func groupBy(items []*item, key func(*item) groupKey) (groups []group) {
	index := map[groupKey]int{}
	for _, it := range items {
		k := key(it)
		i, ok := index[k]
		if !ok {
			i = len(groups)
			index[k] = i
			groups = append(groups, group{groupKey: k})
		}
		groups[i].members = append(groups[i].members, it)
	}
	return groups
}

// rows arranges siblings. One that stands alone is a group of one, with no key.
func rows(siblings []*item) (rows []group) {
	if len(siblings) == 0 {
		return nil
	}
	families := map[groupKey]group{}
	for _, g := range groupBy(siblings, byFamily) {
		if len(g.members) >= minGroup && g.kind != kindWorker && g.family != anyLabel {
			families[g.groupKey] = g
		}
	}

	var rest []*item // those for which there is no room
	single, grouped := 0, 0
	for i, it := range siblings {
		family, inFamily := families[byFamily(it)]
		switch {
		case !inFamily && (single < maxRows || it.kind == kindWorker):
			rows = append(rows, group{members: siblings[i : i+1]})
			single++
		case !inFamily:
			rest = append(rest, it)
		case it != family.members[0]:
			// A family's row stands where its first member does.
		case grouped < maxRows:
			rows = append(rows, family)
			grouped++
		default:
			rest = append(rest, family.members...)
		}
	}
	return append(rows, groupBy(rest, byKind)...)
}

func (g group) id(parentID string) string {
	return parentID + "-" + formatID(maphash.Comparable(idSeed, g.groupKey))
}

// label is that of the members if they all have the same, and otherwise their family.
func (g group) label() string {
	label := g.family
	differs := func(it *item) bool { return it.Label != g.members[0].Label }
	if len(g.members) > 0 && !slices.ContainsFunc(g.members, differs) {
		label = g.members[0].Label
	}
	return describe.Clip(label, maxLabel)
}

func (g group) tally(id string) *tally {
	t := &tally{ID: id, Kind: g.kind, Label: g.label(), Count: len(g.members)}
	index := map[string]int{}
	var states []stateCount
	for _, it := range g.members {
		t.Troubled += min(it.troubled, 1)
		if it.Machine == nil {
			continue
		}
		t.Mailbox += it.Machine.Mailbox
		t.Postponed += it.Machine.Postponed
		i, ok := index[it.state.name]
		if !ok {
			i = len(states)
			index[it.state.name] = i
			states = append(states, stateCount{stateInfo: it.state.describe()})
		}
		states[i].Count++
	}
	t.stateCounts = commonestFirst(states)
	return t
}

func commonestFirst(states []stateCount) stateCounts {
	slices.SortFunc(states, func(a, b stateCount) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.State, b.State))
	})
	counts := stateCounts{States: first(states, maxStates)}
	for _, s := range states[len(counts.States):] {
		counts.OtherStates += s.Count
	}
	return counts
}

func (g group) node(parentID string) *node {
	t := g.tally(g.id(parentID))
	var f facts
	f.addTally(t)
	return &node{
		ref: ref{ID: t.ID, Kind: kindGroup, Label: t.Label}, Group: t, Summary: f.String(),
		Troubled: t.Troubled, Omitted: max(t.Count-maxSample, 0),
	}
}
