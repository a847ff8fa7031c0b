package inspect

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxAlerts  = 50
	maxLabels  = 50
	maxMatches = 200
)

// A query is what a request asks for beside the tree.
type query struct {
	search string
	id     string
}

func (in *inspector) document(ctx context.Context, q query) (*document, error) {
	root, err := in.sample(ctx)
	if err != nil {
		return nil, err
	}
	s := newSnapshot(in.config, root)
	doc := &document{
		Version: schemaVersion, Time: time.Now(), Counts: map[string]int{},
		Troubled: root.troubled, Trouble: s.alerts(), Labels: s.labels(), Root: s.tree(root),
	}
	for _, it := range s.all {
		doc.Counts[string(it.kind)]++
	}
	if terms := strings.Fields(strings.ToLower(strings.ReplaceAll(q.search, anyLabel, " "))); len(terms) > 0 {
		doc.Search = s.search(terms)
	}
	in.watches.expire()
	if id, err := strconv.ParseUint(q.id, 36, 64); err == nil {
		doc.Selected = in.selection(ctx, s, id)
	}
	return doc, nil
}

// alerts lists the trouble, worst first, and each kind once for a family.
func (s *snapshot) alerts() []alert {
	type key struct {
		groupKey
		rank int
	}
	type finding struct {
		trouble
		item  *item
		count int
	}
	var findings []finding
	index := map[key]int{}
	for _, it := range s.all {
		for _, t := range it.troubles {
			k := key{byFamily(it), t.rank}
			if _, ok := index[k]; !ok {
				index[k], findings = len(findings), append(findings, finding{t, it, 0})
			}
			findings[index[k]].count++
		}
	}
	slices.SortStableFunc(findings, func(a, b finding) int { return cmp.Compare(b.rank, a.rank) })
	alerts := []alert{}
	for _, f := range first(findings, maxAlerts) {
		alerts = append(alerts, alert{f.trouble, f.item.ref(), f.item.path(), f.count})
	}
	return alerts
}

// labels sums up the machines by label, wherever they are in the tree.
func (s *snapshot) labels() []tally {
	var machines []*item
	for _, it := range s.all {
		if it.kind == kindMachine {
			machines = append(machines, it)
		}
	}
	groups := groupBy(machines, byFamily)
	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(len(b.members), len(a.members)) })
	tallies := []tally{}
	for _, g := range first(groups, maxLabels) {
		tallies = append(tallies, *g.tally())
	}
	return tallies
}

// search finds the items that have every term: those whose label is one of the
// terms first, and then those in trouble.
func (s *snapshot) search(terms []string) *results {
	lowered := map[string]string{}
	lower := func(text string) string { // of what many items share
		low, ok := lowered[text]
		if !ok {
			low = strings.ToLower(text)
			lowered[text] = low
		}
		return low
	}
	var exact, troubled, others []*item
	var fields []string
	for _, it := range s.all {
		fields = append(fields[:0], strings.ToLower(it.Label), strings.ToLower(it.childID), string(it.kind), lower(it.state))
		if f := s.functionOf(it); it.task != nil {
			fields = append(fields, lower(f.Name), lower(shortPath(f.File)))
		}
		for _, t := range it.troubles {
			fields = append(fields, t.Kind)
		}
		missing := func(term string) bool {
			return !slices.ContainsFunc(fields, func(field string) bool { return strings.Contains(field, term) })
		}
		switch {
		case slices.ContainsFunc(terms, missing):
		case slices.Contains(terms, fields[0]):
			exact = append(exact, it)
		case it.troubled > 0:
			troubled = append(troubled, it)
		default:
			others = append(others, it)
		}
	}
	slices.SortStableFunc(exact, worstFirst)
	slices.SortStableFunc(troubled, worstFirst)
	found := slices.Concat(exact, troubled, others)
	r := &results{Total: len(found), Matches: []*node{}}
	for _, it := range first(found, maxMatches) {
		r.Matches = append(r.Matches, s.located(it))
	}
	return r
}
