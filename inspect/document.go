package inspect

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
)

const (
	maxAlerts = 50
	maxLabels = 50
	maxTopics = 50

	maxParameter = 1000 // bytes; a durable key may be longer
	maxKey       = 8000
)

// A query is what a request asks for beside the tree. docs/inspect.md has the
// parameters.
type query struct {
	// The search.
	words    string
	in       string // the id of a tally
	state    string
	hasState bool // since a state may be ""

	// The selection.
	id, follow string

	// Within a selected fleet.
	key, keyState string
	hasKey        bool // since a key may be ""
	keyAge        time.Duration
}

func parseQuery(params url.Values) (q query, err error) {
	for name, values := range params {
		limit := maxParameter
		if name == "key" {
			limit = maxKey
		}
		if len(values[0]) > limit {
			return q, fmt.Errorf("the parameter %.20q is longer than %d bytes", name, limit)
		}
	}
	q = query{
		words: params.Get("q"), in: params.Get("in"), state: params.Get("state"), hasState: params.Has("state"),
		id: params.Get("id"), follow: params.Get("follow"),
		key: params.Get("key"), hasKey: params.Has("key"), keyState: params.Get("keyState"),
	}
	if age := params.Get("keyAge"); age != "" {
		whole, err := strconv.ParseUint(age, 10, 31)
		if err != nil {
			return q, fmt.Errorf("keyAge is %q, and not a whole number of seconds", age)
		}
		q.keyAge = time.Duration(whole) * time.Second
	}
	return q, nil
}

func (in *inspector) document(ctx context.Context, q query) (*document, error) {
	root, err := in.sample(ctx)
	if err != nil {
		return nil, err
	}
	s := newSnapshot(in.config, root)
	selected := s.find(q.id)
	if selected == nil {
		selected = s.follow(q.follow)
	}
	in.findWaits(s, selected)
	s.diagnose()

	doc := &document{
		Version: schemaVersion, Instance: instance(), Time: time.Now(), Writes: in.writes,
		Counts: map[string]int{}, Troubled: root.troubled, Trouble: s.alerts(),
		Labels: s.labels(), Topics: s.topics(), Root: s.tree(root), Search: s.search(ctx, q),
	}
	for _, it := range s.all {
		doc.Counts[string(it.kind)]++
		if it.fleet != nil {
			doc.Fleets = append(doc.Fleets, s.located(it))
		}
	}

	in.watches.expire()
	if selected == nil {
		selected = in.stoppedMachine(s, q.id)
	}
	if selected != nil {
		doc.Selected = in.selection(ctx, s, selected, q)
	}
	return doc, nil
}

// alerts lists the trouble, worst first. One alert stands for the items of a family
// that have the same trouble for the same cause.
func (s *snapshot) alerts() []alert {
	type key struct {
		groupKey
		rank  rank
		cause string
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
			k := key{byFamily(it), t.rank, t.cause}
			if t.At != nil {
				k.cause = t.At.File + ":" + strconv.Itoa(t.At.Line)
			}
			i, ok := index[k]
			if !ok {
				i = len(findings)
				index[k] = i
				findings = append(findings, finding{t, it, 0})
			}
			findings[i].count++
		}
	}
	slices.SortStableFunc(findings, func(a, b finding) int {
		return cmp.Or(cmp.Compare(b.rank, a.rank), cmp.Compare(a.distance, b.distance))
	})
	alerts := []alert{}
	for _, f := range first(findings, maxAlerts) {
		alerts = append(alerts, alert{f.trouble, f.item.ref(), f.item.path(), f.count})
	}
	return alerts
}

// labelGroups returns the machines by label, wherever they are in the tree.
func (s *snapshot) labelGroups() []group {
	var machines []*item
	for _, it := range s.all {
		if it.kind == kindMachine {
			machines = append(machines, it)
		}
	}
	return groupBy(machines, byFamily)
}

// labelsID stands where a group in the tree has its parent's id.
const labelsID = "labels"

func (s *snapshot) labels() []tally {
	groups := s.labelGroups()
	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(len(b.members), len(a.members)) })
	tallies := []tally{}
	for _, g := range first(groups, maxLabels) {
		tallies = append(tallies, *g.tally(g.id(labelsID)))
	}
	return tallies
}

// topics sums up those that machines subscribe to, the furthest behind first.
func (s *snapshot) topics() []topicInfo {
	type summary struct {
		topicInfo
		topic   any
		slowest *item
	}
	var all []summary
	index := map[any]int{}
	for _, it := range s.all {
		if it.task == nil || it.task.Subscription == nil {
			continue
		}
		sub := it.task.Subscription
		i, ok := index[sub.Topic]
		if !ok {
			i = len(all)
			index[sub.Topic] = i
			all = append(all, summary{topic: sub.Topic})
		}
		t := &all[i]
		t.Buffer, t.Published, t.Closed = sub.Buffer, sub.Published, sub.Closed
		t.Subscribers++
		t.Missed += sub.Missed
		if sub.Lag > t.Lag {
			t.Lag, t.slowest = sub.Lag, it.parent
		}
	}
	slices.SortStableFunc(all, func(a, b summary) int {
		return cmp.Or(cmp.Compare(b.Lag, a.Lag), cmp.Compare(b.Subscribers, a.Subscribers))
	})

	var topics []topicInfo
	for _, t := range first(all, maxTopics) {
		t.ID, t.Label = formatID(maphash.Comparable(idSeed, t.topic)), topicName(t.topic)
		if t.slowest != nil {
			t.Slowest = new(t.slowest.ref())
		}
		topics = append(topics, t.topicInfo)
	}
	return topics
}

// packageDirectory matches what comes before a package's name in a type argument.
var packageDirectory = regexp.MustCompile(`[\w.~-]+/`)

// topicName names a topic by its type, which is all that it has: "Topic[chat.Line]".
func topicName(topic any) string {
	return packageDirectory.ReplaceAllString(reflect.TypeOf(topic).Elem().Name(), "")
}

func describeSubscription(sub *observe.Subscription) *subscriptionInfo {
	return &subscriptionInfo{topicName(sub.Topic), sub.Buffer, sub.Lag, sub.Missed}
}
