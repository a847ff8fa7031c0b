package inspect

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strconv"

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
	maxStates = 6  // in a tally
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
			b.node.Omitted = len(b.item.kids)
			continue
		}
		for _, row := range rows(b.item.kids) {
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
	family string
}

const anyLabel = "*"

func byFamily(it *item) groupKey {
	if it.family == "" {
		it.family = it.Label
		if it.task == nil || it.task.Name != "" { // the digits in a function's name are no identifier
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
			index[k], groups = i, append(groups, group{groupKey: k})
		}
		groups[i].members = append(groups[i].members, it)
	}
	return groups
}

// rows arranges siblings. One that stands alone is a group of one.
func rows(kids []*item) (rows []group) {
	if len(kids) == 0 {
		return nil
	}
	families := map[groupKey]group{}
	for _, g := range groupBy(kids, byFamily) {
		if len(g.members) >= minGroup && g.kind != kindWorker && g.family != anyLabel {
			families[g.groupKey] = g
		}
	}
	var rest []*item
	alone := 0
	for i, it := range kids {
		g, grouped := families[byFamily(it)]
		switch {
		case !grouped && (alone < maxRows || it.kind == kindWorker):
			rows = append(rows, group{members: kids[i : i+1]})
			alone++
		case !grouped:
			rest = append(rest, it)
		case g.members[0] != it:
		case len(rows)-alone < maxRows:
			rows = append(rows, g)
		default:
			rest = append(rest, g.members...)
		}
	}
	return append(rows, groupBy(rest, byKind)...)
}

func (g group) tally() *tally {
	t := &tally{Kind: g.kind, Label: g.members[0].Label, Count: len(g.members)}
	states := map[string]int{}
	for _, it := range g.members {
		if t.Troubled += min(it.troubled, 1); it.Label != t.Label {
			t.Label = g.family
		}
		if m := it.Machine; m != nil {
			t.Mailbox, t.Postponed = t.Mailbox+m.Mailbox, t.Postponed+m.Postponed
			states[it.state]++
		}
	}
	for state, n := range states {
		t.States = append(t.States, stateCount{state, n})
	}
	slices.SortFunc(t.States, func(a, b stateCount) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.State, b.State))
	})
	t.States, t.Label = first(t.States, maxStates), describe.Clip(t.Label, maxLabel)
	return t
}

func (g group) node(parentID string) *node {
	t := g.tally()
	id := parentID + "-" + strconv.FormatUint(maphash.Comparable(idSeed, g.groupKey), 36)
	var f facts
	for _, s := range t.States {
		f.add(true, "%d %s", s.Count, s.State)
	}
	f.add(t.Mailbox > 0, "mailboxes %d", t.Mailbox)
	f.add(t.Postponed > 0, "%d postponed", t.Postponed)
	return &node{
		ref: ref{id, kindGroup, t.Label}, Group: t, Summary: f.String(),
		Troubled: t.Troubled, Omitted: max(t.Count-maxSample, 0),
	}
}
