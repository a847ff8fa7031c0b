package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/heddle-go/heddle/internal/hook/admin"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// Durable machines are in storage, and not in the tree. So a sample asks each
// durable engine in the tree for a summary of each of its kinds, and makes those its
// children. Storage may be slow or down, which must not hold up the rest of the page:
// a fleet that does not answer in time keeps its last summary. The reading goes on
// after the request, so that even slow storage brings the page up to date in the end.

const (
	storageWait      = 700 * time.Millisecond
	firstStorageWait = 5 * time.Second  // when there is no last summary to show
	storageSilence   = 10 * time.Second // after this long a reading fails, which is trouble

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
	hosted observe.HostedKind // zero unless this process hosts it

	states      []occupiedState
	backlog     int
	backlogAge  time.Duration
	hosts       []admin.Host
	hostsAt     clock.Time // when those were listed
	deadLetters int
	oldestError string // of those

	err     error // why it has not been read since
	failing bool  // that is trouble
}

// An occupiedState is one that some of a fleet's machines are in.
type occupiedState struct {
	*state
	admin.Count
}

// storedName names a state by its JSON, less the quotes of a string. For a number or
// the like, the state's String method does better, if this process has it.
func (f *fleet) storedName(stored json.RawMessage) string {
	var name string
	err := json.Unmarshal(stored, &name)
	switch {
	case err == nil:
	case f.hosted.StateName != nil:
		name = cmp.Or(f.hosted.StateName(stored), string(stored))
	default:
		name = string(stored)
	}
	return describe.Clip(name, maxLabel)
}

// storedState names a stored state, given its ancestors from the innermost outwards.
func (f *fleet) storedState(stored json.RawMessage, parents []json.RawMessage) *state {
	if len(parents) == 0 {
		return &state{name: f.storedName(stored)}
	}
	var path []string
	for _, parent := range slices.Backward(parents) {
		path = append(path, f.storedName(parent))
	}
	return nestedState(append(path, f.storedName(stored)))
}

// A fleetCache holds the latest reading of each engine.
type fleetCache struct {
	mu       sync.Mutex
	byEngine map[admin.Engine]*reading // guarded by mu
}

// A reading is one attempt to sum up the fleets of an engine. Requests that come while
// it lasts share it.
type reading struct {
	began  clock.Time
	before []*fleet      // from the previous reading, or nil
	done   chan struct{} // closed once fleets is set
	fleets []*fleet
}

func (r *reading) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// read starts to read the fleets of some engines. await makes them their children.
func (c *fleetCache) read(ctx context.Context, engines []*item) (await func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	readings := make(map[admin.Engine]*reading, len(engines))
	for _, it := range engines {
		readings[it.Durable.Engine] = c.byEngine[it.Durable.Engine].next(it.Durable)
	}
	c.byEngine = readings

	asked := clock.Now()
	return func() {
		for _, it := range engines {
			for _, f := range readings[it.Durable.Engine].await(ctx, it.Durable, asked) {
				leaf := it.leaf(kindFleet, f.kind, 0)
				leaf.fleet = f
				it.children = append(it.children, leaf)
			}
		}
	}
}

// next returns r if it is still going on, and otherwise starts another. r may be nil.
func (r *reading) next(engine *observe.Durable) *reading {
	if r != nil && !r.isDone() {
		return r
	}
	next := &reading{began: clock.Now(), done: make(chan struct{})}
	if r != nil {
		next.before = r.fleets
	}
	go func() {
		defer close(next.done)
		next.fleets = readFleets(engine, next.before)
	}()
	return next
}

// await returns the fleets or, if they take too long after the request that asked,
// those from before.
func (r *reading) await(ctx context.Context, engine *observe.Durable, asked clock.Time) []*fleet {
	limit := asked + storageWait
	if r.before == nil {
		limit = max(limit, r.began+firstStorageWait)
	}
	timer := time.NewTimer(limit - clock.Now())
	defer timer.Stop()
	select {
	case <-r.done:
	case <-timer.C:
	case <-ctx.Done():
	}
	if r.isDone() {
		return r.fleets
	}
	return outOfDate(engine, r.before, errSilent(clock.Now()-r.began), false)
}

func errSilent(d time.Duration) error { return fmt.Errorf("storage has not answered for %s", brief(d)) }

// outOfDate returns the last summaries of an engine whose kinds are not known just now.
func outOfDate(engine *observe.Durable, before []*fleet, why error, failing bool) (fleets []*fleet) {
	if len(before) == 0 {
		before = []*fleet{{engine: engine.Engine, kind: "(unknown kinds)"}}
	}
	for _, f := range before {
		fleets = append(fleets, f.outOfDate(why, failing))
	}
	return fleets
}

// outOfDate returns a copy of f that says why it has not been read again. A failure
// stands until a reading succeeds.
func (f fleet) outOfDate(why error, failing bool) *fleet {
	if failing || !f.failing {
		f.err, f.failing = why, failing
	}
	return &f
}

// readFleets returns a slice that is not nil.
func readFleets(engine *observe.Durable, before []*fleet) []*fleet {
	ctx, cancel := context.WithTimeoutCause(context.Background(), storageSilence, errSilent(storageSilence))
	defer cancel()
	kinds, err := engine.Kinds(ctx)
	if err != nil {
		return outOfDate(engine, before, cmp.Or(context.Cause(ctx), err), true)
	}

	last := map[string]*fleet{}
	for _, f := range before {
		last[f.kind] = f
	}
	fleets := make([]*fleet, min(len(kinds), maxFleets))
	var all sync.WaitGroup
	for i := range fleets {
		all.Go(func() {
			f := &fleet{engine: engine.Engine, kind: kinds[i], hosted: engine.Hosted[kinds[i]]}
			if old := last[f.kind]; old != nil {
				f.hosts, f.hostsAt = old.hosts, old.hostsAt
			}
			if err := f.read(ctx); err != nil {
				f = cmp.Or(last[f.kind], f).outOfDate(cmp.Or(context.Cause(ctx), err), true)
			}
			fleets[i] = f
		})
	}
	all.Wait()
	return fleets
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
		f.states = append(f.states, occupiedState{f.storedState(c.State, c.Parents), c})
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

func (f *fleet) readHosts(ctx context.Context) (err error) {
	if len(f.hosts) > 0 && clock.Now()-f.hostsAt < hostsLast {
		return nil
	}
	f.hostsAt = clock.Now()
	f.hosts, err = f.engine.Hosts(ctx, f.kind)
	return err
}

func (f *fleet) countDeadLetters(ctx context.Context) error {
	for dead, err := range f.engine.DeadLetters(ctx, f.kind) {
		if err != nil {
			return err
		}
		if f.deadLetters == 0 {
			f.oldestError = describe.Error(errors.New(dead.Error))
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
