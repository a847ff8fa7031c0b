package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/heddle-go/heddle/internal/hook/admin"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// Durable machines are in storage, and not in the tree. So a sample asks each
// durable engine in the tree for a summary of each of its kinds, and makes those its
// children. Storage may be slow or down, which must not hold up the rest of the page:
// a fleet that does not answer in time keeps its last summary.

const (
	storageWait      = 700 * time.Millisecond
	firstStorageWait = 5 * time.Second  // when there is no last summary to show
	storageSilence   = 10 * time.Second // after this long, being slow is trouble

	// Listing hosts means listening for them, which is slow, and they seldom change.
	hostsLast = 5 * time.Second

	maxFleets             = 100 // of one engine
	maxDeadLettersCounted = 1000
)

// A fleet is the summary of one kind of durable machine. It never changes once it
// has been read.
type fleet struct {
	engine admin.Engine
	kind   string
	at     clock.Time // when it was read, or if it never was, first asked for

	states      []storedState
	backlog     int
	backlogAge  time.Duration
	hosts       []admin.Host
	hostsAt     clock.Time // when those were listed
	deadLetters int
	oldestError string // of those

	err     error // why it has not been read since
	failing bool  // that is trouble
}

// A storedState is a state that some of a fleet's machines are in.
type storedState struct {
	*state
	admin.Count
}

// storedName names a state by its JSON, less the quotes of a string.
func storedName(stored json.RawMessage) string {
	var name string
	if err := json.Unmarshal(stored, &name); err != nil {
		name = string(stored)
	}
	return describe.Clip(name, maxLabel)
}

// nameStored names a stored state, given its ancestors from the innermost outwards.
func nameStored(stored json.RawMessage, parents []json.RawMessage) *state {
	if len(parents) == 0 {
		return &state{name: storedName(stored)}
	}
	var path []string
	for _, parent := range slices.Backward(parents) {
		path = append(path, storedName(parent))
	}
	return nestedState(append(path, storedName(stored)))
}

// A fleetCache holds the latest summaries.
type fleetCache struct {
	mu       sync.Mutex
	byEngine map[admin.Engine][]*fleet // guarded by mu; replaced, and never modified
}

func (c *fleetCache) latest() map[admin.Engine][]*fleet {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byEngine
}

// read starts to read the fleets of some engines. await makes them their children.
func (c *fleetCache) read(ctx context.Context, engines []*item) (await func()) {
	before, after := c.latest(), make([][]*fleet, len(engines))
	var reading sync.WaitGroup
	for i, it := range engines {
		engine := it.Durable
		reading.Go(func() { after[i] = readFleets(ctx, engine, before[engine]) })
	}
	return func() {
		reading.Wait()
		byEngine := make(map[admin.Engine][]*fleet, len(engines))
		for i, it := range engines {
			byEngine[it.Durable] = after[i]
			for _, f := range after[i] {
				leaf := it.leaf(kindFleet, f.kind, 0)
				leaf.fleet = f
				it.children = append(it.children, leaf)
			}
		}
		if ctx.Err() == nil { // or else the errors are the request's own
			c.mu.Lock()
			defer c.mu.Unlock()
			c.byEngine = byEngine
		}
	}
}

// unknownKinds stands for the kinds of an engine that has never been able to list them.
const unknownKinds = "(unknown kinds)"

func readFleets(ctx context.Context, engine admin.Engine, before []*fleet) []*fleet {
	limit := storageWait
	if before == nil {
		limit = firstStorageWait
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	last := map[string]*fleet{}
	for _, f := range before {
		last[f.kind] = f
	}
	kinds, listErr := engine.Kinds(ctx)
	if listErr != nil {
		kinds = slices.Sorted(maps.Keys(last))
		if len(kinds) == 0 {
			kinds = []string{unknownKinds}
		}
	}

	fleets := make([]*fleet, min(len(kinds), maxFleets))
	var reading sync.WaitGroup
	for i := range fleets {
		reading.Go(func() {
			f := &fleet{engine: engine, kind: kinds[i], at: clock.Now()}
			if old := last[f.kind]; old != nil {
				f.hosts, f.hostsAt = old.hosts, old.hostsAt
			}
			err := listErr
			if err == nil {
				err = f.read(ctx)
			}
			if err != nil {
				f = cmp.Or(last[f.kind], f).failed(err, ctx.Err() != nil)
			}
			fleets[i] = f
		})
	}
	reading.Wait()
	return fleets
}

// failed returns f as it stands after a failure to read it again.
func (f fleet) failed(err error, tooSlow bool) *fleet {
	f.err, f.failing = err, true
	if tooSlow {
		silence := clock.Now() - f.at
		f.err = fmt.Errorf("storage has not answered for %s", brief(silence))
		f.failing = silence >= storageSilence
	}
	return &f
}

// read asks its four questions together, since each may be a trip to a server.
func (f *fleet) read(ctx context.Context) error {
	questions := []func(context.Context) error{f.readStates, f.readBacklog, f.readHosts, f.countDeadLetters}
	errs := make([]error, len(questions))
	var asking sync.WaitGroup
	for i, ask := range questions {
		asking.Go(func() { errs[i] = ask(ctx) })
	}
	asking.Wait()
	return cmp.Or(errs...)
}

func (f *fleet) readStates(ctx context.Context) error {
	counts, err := f.engine.Count(ctx, f.kind)
	for _, c := range counts {
		f.states = append(f.states, storedState{nameStored(c.State, c.Parents), c})
	}
	return err
}

func (f *fleet) readBacklog(ctx context.Context) error {
	events, oldest, err := f.engine.Backlog(ctx, f.kind)
	f.backlog = events
	if events > 0 && !oldest.IsZero() {
		f.backlogAge = time.Since(oldest)
	}
	return err
}

func (f *fleet) readHosts(ctx context.Context) error {
	if len(f.hosts) > 0 && f.at-f.hostsAt < hostsLast {
		return nil
	}
	hosts, err := f.engine.Hosts(ctx, f.kind)
	switch {
	case err == nil:
		f.hosts, f.hostsAt = hosts, f.at
	case len(f.hosts) > 0 && ctx.Err() != nil:
		return nil // the last list is better than losing the whole summary
	}
	return err
}

func (f *fleet) countDeadLetters(ctx context.Context) error {
	for letter, err := range f.engine.DeadLetters(ctx, f.kind) {
		if err != nil {
			return err
		}
		if f.deadLetters == 0 {
			f.oldestError = describe.Error(errors.New(letter.Error))
		}
		f.deadLetters++
		if f.deadLetters == maxDeadLettersCounted {
			break
		}
	}
	return nil
}

func describeFleet(n *node, summary *facts, f *fleet) {
	info := &fleetInfo{Backlog: f.backlog, BacklogAge: inSeconds(f.backlogAge), DeadLetters: f.deadLetters, Hosts: []hostInfo{}}
	var states []stateCount
	for _, s := range f.states {
		states = append(states, stateCount{s.describe(), s.Machines})
		info.Count += s.Machines
	}
	info.stateCounts = commonestFirst(states)
	for _, h := range f.hosts {
		info.Hosts = append(info.Hosts, hostInfo(h))
	}
	if f.err != nil {
		info.Error = firstLine(describe.Error(f.err))
	}
	n.Fleet = info

	summary.add(count(info.Count, "key"))
	summary.addStates(info.stateCounts)
	summary.add(fmt.Sprint("backlog ", f.backlog))
	summary.add(count(len(f.hosts), "host"))
	summary.addIf(f.deadLetters > 0, "%s", count(f.deadLetters, "dead letter"))
	summary.addIf(f.err != nil, "out of date: %s", info.Error)
}
