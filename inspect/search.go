package inspect

import (
	"context"
	"slices"
	"strings"
)

const maxMatches = 200

// search returns what q looks for, or nil if it looks for nothing.
func (s *snapshot) search(ctx context.Context, q query) *results {
	words := strings.Fields(strings.ToLower(strings.ReplaceAll(q.words, anyLabel, " ")))
	if len(words) == 0 && q.in == "" && !q.hasState {
		return nil
	}
	r := &results{Matches: []*node{}}
	candidates := s.all
	if q.in != "" {
		candidates, r.Within = s.members(q.in)
	} else if !q.hasState {
		r.Matches = append(r.Matches, s.findKey(ctx, strings.TrimSpace(q.words))...)
	}

	// Those whose label or key is one of the words come first, and then those in trouble.
	var named, troubled, others []*item
	m := matcher{snapshot: s, words: words, lowered: map[string]string{}}
	for _, it := range candidates {
		if q.hasState && (it.state == nil || !it.state.is(q.state)) {
			continue
		}
		matches, byName := m.match(it)
		switch {
		case !matches:
		case byName:
			named = append(named, it)
		case it.troubled > 0:
			troubled = append(troubled, it)
		default:
			others = append(others, it)
		}
	}
	slices.SortStableFunc(named, worstFirst)
	slices.SortStableFunc(troubled, worstFirst)
	found := slices.Concat(named, troubled, others)

	r.Total = len(r.Matches) + len(found)
	for _, it := range first(found, max(0, maxMatches-len(r.Matches))) {
		r.Matches = append(r.Matches, s.located(it))
	}
	return r
}

// members returns the items that the tally with that id sums up, and its label.
func (s *snapshot) members(tallyID string) (items []*item, label string) {
	parentID, _, isGroup := strings.Cut(tallyID, "-")
	parent := s.find(parentID)
	var groups []group
	switch {
	case parentID == labelsID:
		groups = s.labelGroups()
	case parent == nil:
	case isGroup:
		groups = rows(parent.children)
	default:
		return parent.children, parent.ref().Label
	}
	for _, g := range groups {
		if g.groupKey != (groupKey{}) && g.id(parentID) == tallyID {
			return g.members, g.label()
		}
	}
	return nil, "a group that is gone"
}

// A matcher tests items against the words of a search, which are in lower case.
type matcher struct {
	*snapshot
	words   []string
	lowered map[string]string // of the texts that many items share
	fields  []string          // scratch
}

func (m *matcher) lower(text string) string {
	low, ok := m.lowered[text]
	if !ok {
		low = strings.ToLower(text)
		m.lowered[text] = low
	}
	return low
}

// match reports whether it has every word, and whether one of them is its whole name.
func (m *matcher) match(it *item) (matches, byName bool) {
	if len(m.words) == 0 {
		return true, false
	}
	label, key := strings.ToLower(it.Label), ""
	if k := it.key(); k != nil {
		key = strings.ToLower(*k)
	}
	m.fields = append(m.fields[:0], label, key, strings.ToLower(it.childID), string(it.kind))
	if it.state != nil {
		m.fields = append(m.fields, m.lower(it.state.name))
	}
	if it.task != nil {
		f := m.functionOf(it)
		m.fields = append(m.fields, m.lower(f.Name), m.lower(shortPath(f.File)))
	}
	for _, t := range it.troubles {
		m.fields = append(m.fields, t.Kind)
	}

	for _, word := range m.words {
		if !m.has(it, word) {
			return false, false
		}
	}
	return true, slices.Contains(m.words, label) || slices.Contains(m.words, key)
}

// has reports whether a word occurs in the fields of it. "state:paid" must be the
// whole name of a state, so it does not find Unpaid.
func (m *matcher) has(it *item, word string) bool {
	name, isState := strings.CutPrefix(word, "state:")
	if !isState || it.state == nil {
		return slices.ContainsFunc(m.fields, func(field string) bool { return strings.Contains(field, word) })
	}
	isName := func(state string) bool { return m.lower(state) == name }
	return isName(it.state.name) || slices.ContainsFunc(it.state.path, isName)
}
