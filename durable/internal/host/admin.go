package host

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/host/members"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/hook/admin"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/task"
)

// Admin returns the engine as tools see it, which have none of the user's types.
func (e *Engine) Admin() admin.Engine { return untyped{e} }

// treeNode is the engine as an [observe.Source].
type treeNode struct{ e *Engine }

func (n treeNode) Describe() observe.Node {
	n.e.mu.RLock()
	defer n.e.mu.RUnlock()
	hosted := map[string]observe.HostedKind{}
	for name, hosts := range n.e.hosts {
		for _, h := range hosts {
			hosted[name] = observe.HostedKind{Marks: append(hosted[name].Marks, observe.MarkOf(h)), StateName: h.kind.StateName}
		}
	}
	return observe.Node{Durable: &observe.Durable{Engine: n.e.Admin(), Hosted: hosted}}
}

// untyped implements [admin.Engine].
type untyped struct{ e *Engine }

func (u untyped) Namespace() string { return u.e.options.Namespace }

func (u untyped) Kinds(ctx context.Context) ([]string, error) {
	stored, err := u.e.backend.Kinds(ctx)
	if err != nil {
		return nil, describeError("listing kinds", err)
	}
	// A kind that has just been given a host may have nothing in storage yet.
	kinds := slices.Concat(stored, u.e.hostedKinds())
	slices.Sort(kinds)
	return slices.Compact(kinds), nil
}

func (e *Engine) hostedKinds() []string {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return slices.Collect(maps.Keys(e.hosts))
}

func (u untyped) Count(ctx context.Context, kind string) ([]admin.Count, error) {
	groups, err := u.e.Count(ctx, kind)
	if err != nil {
		return nil, err
	}
	// Groups also differ in what a Count leaves out, such as the Version.
	type place struct{ state, parents string }
	byPlace := map[place]admin.Count{}
	for g, n := range groups {
		c := byPlace[place{g.State, g.Parents}]
		c.State = json.RawMessage(g.State)
		c.Parents = parentsOf([]byte(g.Parents))
		c.Machines += n
		if g.Final {
			c.Final += n
		}
		byPlace[place{g.State, g.Parents}] = c
	}
	places := slices.SortedFunc(maps.Keys(byPlace), func(a, b place) int {
		return cmp.Or(cmp.Compare(a.state, b.state), cmp.Compare(a.parents, b.parents))
	})
	var counts []admin.Count
	for _, p := range places {
		counts = append(counts, byPlace[p])
	}
	return counts, nil
}

// parentsOf returns a stored list of ancestors, innermost first.
func parentsOf(stored []byte) []json.RawMessage {
	var parents []json.RawMessage
	_ = json.Unmarshal(stored, &parents) // a flat machine has none
	return parents
}

func (u untyped) Backlog(ctx context.Context, kind string) (events int, oldest time.Time, err error) {
	events, stored, err := u.e.backend.Backlog(ctx, kind)
	return events, TimeOf(stored), describeError("counting waiting events", err)
}

func (u untyped) Hosts(ctx context.Context, kind string) ([]admin.Host, error) {
	partitions := map[string]int{}
	for p := range u.e.info.Partitions {
		holder, err := u.e.backend.Holder(ctx, kind, p)
		if err != nil {
			return nil, describeError("listing hosts", err)
		}
		if holder.Host != "" {
			partitions[holder.Host]++
		}
	}
	var hosts []admin.Host
	for _, id := range slices.Sorted(maps.Keys(partitions)) {
		local := slices.ContainsFunc(u.e.hostsOf(kind), func(h *host) bool { return h.id == id })
		hosts = append(hosts, admin.Host{ID: id, Partitions: partitions[id], Local: local, Alive: local})
	}
	// An exclusive engine has no live hosts but its own.
	if u.e.info.Exclusive || !slices.ContainsFunc(hosts, func(h admin.Host) bool { return !h.Local }) {
		return hosts, nil
	}
	heard, err := u.listenForHosts(ctx, kind)
	for i, h := range hosts {
		hosts[i].Alive = h.Alive || heard[h.ID]
	}
	return hosts, describeError("listening for hosts", err)
}

// listenForHosts returns the IDs of those that send a heartbeat in the time that two take.
func (u untyped) listenForHosts(ctx context.Context, kind string) (map[string]bool, error) {
	var mu sync.Mutex // guards heard, to which a heartbeat may be added until stop has returned
	heard := map[string]bool{}
	stop, err := u.e.backend.Listen(kind, func(heartbeat []byte) {
		mu.Lock()
		defer mu.Unlock()
		heard[members.HostOf(heartbeat)] = true
	})
	if err != nil {
		return nil, err
	}
	defer stop()
	err = task.Sleep(ctx, 2*members.BeatEvery)
	mu.Lock()
	defer mu.Unlock()
	return maps.Clone(heard), err
}

func (u untyped) List(ctx context.Context, kind string, q admin.Query) iter.Seq2[admin.Machine, error] {
	after, err := ParseCursor(q.After)
	if err != nil {
		return func(yield func(admin.Machine, error) bool) { yield(admin.Machine{}, err) }
	}
	find := store.Query{After: after, EnteredBefore: StoredTime(q.EnteredBefore)}
	if len(q.States) > 0 {
		find.Match = matcherOf(q.States)
	}
	return mapValues(u.e.Find(ctx, kind, find), func(f Found) admin.Machine { return machineOf(&f.Record) })
}

// matcherOf returns the test for a group whose state, or an ancestor of it, is one of states.
func matcherOf(states []json.RawMessage) func(format.Group) bool {
	wanted := map[string]bool{}
	for _, state := range states {
		wanted[canonical(state)] = true
	}
	isWanted := func(state json.RawMessage) bool { return wanted[canonical(state)] }
	return func(g format.Group) bool {
		return isWanted(json.RawMessage(g.State)) || slices.ContainsFunc(parentsOf([]byte(g.Parents)), isWanted)
	}
}

// canonical returns the same text for JSON that differs only in spaces, escapes or the order of fields.
func canonical(text json.RawMessage) string {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber() // since a float64 would confuse large integers
	var v any
	if decoder.Decode(&v) != nil {
		return string(text)
	}
	encoded, _ := json.Marshal(v) // what has been decoded can be encoded
	return string(encoded)
}

func (u untyped) Describe(ctx context.Context, kind, key string) (admin.Machine, error) {
	rec, err := u.e.Load(ctx, kind, key)
	if err != nil {
		return admin.Machine{}, err
	}
	if !rec.Exists() {
		return admin.Machine{}, NoMachine(kind, key)
	}
	return machineOf(&rec), nil
}

func machineOf(rec *format.Record) admin.Machine {
	m := admin.Machine{
		Key:      string(rec.Key),
		Cursor:   CursorOf(rec),
		Version:  rec.Version,
		State:    rec.State,
		Parents:  parentsOf(rec.Parents),
		Data:     rec.Data,
		Final:    rec.Final,
		Revision: rec.Revision,
		Created:  TimeOf(rec.Created),
		Entered:  TimeOf(rec.Entered),
		Updated:  TimeOf(rec.Updated),
	}
	if rec.Err != nil {
		m.Error = rec.Err.Text
	}
	for _, t := range rec.Timers {
		if !t.Fired {
			m.Timeouts = append(m.Timeouts, admin.Timeout{Kind: t.Kind, Name: string(t.Name), Deadline: TimeOf(t.Deadline), Event: eventOf(t.Event)})
		}
	}
	for _, t := range rec.Tasks {
		if a := t.Activity; !t.Returned {
			m.Tasks = append(m.Tasks, admin.Task{Name: string(t.Name), Activity: a.Name, Attempts: a.Attempts, LastError: a.LastError, NextTry: TimeOf(a.NextTry)})
		}
	}
	for _, ev := range rec.Postponed {
		m.Postponed = append(m.Postponed, eventOf(ev))
	}
	return m
}

func eventOf(ev format.Event) admin.Event { return admin.Event{Name: ev.Name, Body: ev.Body} }

func (u untyped) History(ctx context.Context, kind, key string) iter.Seq2[admin.Change, error] {
	return mapValues(u.e.History(ctx, kind, key), func(c format.Change) admin.Change {
		return admin.Change{Time: TimeOf(c.Time), Revision: c.Revision, From: c.From, To: c.To, Cause: c.Cause, Event: eventOf(c.Event), Note: c.Note}
	})
}

func (u untyped) DeadLetters(ctx context.Context, kind string) iter.Seq2[admin.DeadLetter, error] {
	return mapValues(DeadLetters(ctx, u.e.backend, kind), func(d DeadLetter) admin.DeadLetter {
		return admin.DeadLetter{ID: d.ID, Key: string(d.Key), Event: eventOf(d.Event), Version: d.Event.Version, Error: d.Err.Text, Time: TimeOf(d.Time)}
	})
}

func (u untyped) Retry(ctx context.Context, kind, id string) error {
	return u.e.RemoveDeadLetter(ctx, kind, id, true)
}

func (u untyped) Discard(ctx context.Context, kind, id string) error {
	return u.e.RemoveDeadLetter(ctx, kind, id, false)
}

func (u untyped) Force(ctx context.Context, kind, key string, revision uint64, to json.RawMessage, why string) error {
	// For a kind that is misspelt, the request would wait for ever, and be stored for as long.
	if _, err := u.Describe(ctx, kind, key); err != nil {
		return err
	}
	return u.e.Sender(kind).Force(ctx, key, 0, revision, to, why)
}

func (u untyped) QueueForce(ctx context.Context, kind, key string, revision uint64, to json.RawMessage, why string) error {
	if _, err := u.Describe(ctx, kind, key); err != nil {
		return err
	}
	return u.e.Sender(kind).Send(ctx, key, format.Message{Op: format.Force, Revision: revision, State: to, Note: why}, nil)
}

// mapValues applies f to the values of seq, and passes its errors on.
func mapValues[T, U any](seq iter.Seq2[T, error], f func(T) U) iter.Seq2[U, error] {
	return func(yield func(U, error) bool) {
		for v, err := range seq {
			var u U
			if err == nil {
				u = f(v)
			}
			if !yield(u, err) {
				return
			}
		}
	}
}

// TimeOf converts a stored time, of which 0 is none.
func TimeOf(nanoseconds int64) time.Time {
	if nanoseconds == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanoseconds).UTC()
}

// StoredTime is the inverse of TimeOf, for any time.
func StoredTime(t time.Time) int64 {
	switch {
	case t.IsZero():
		return 0
	case t.After(time.Unix(0, math.MaxInt64)):
		return math.MaxInt64
	case t.Before(time.Unix(0, 1)):
		return 1
	}
	return t.UnixNano()
}
