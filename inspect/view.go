package inspect

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/value/describe"
)

const (
	maxLabel  = 200 // characters
	maxPath   = 8   // ancestors
	maxWaits  = 8
	maxTimers = 8

	// maxHeldInRow is how many of a machine's postponed events, and of its timers,
	// are sorted by type unless it is selected.
	maxHeldInRow = 100
)

// node describes one item, without its children.
func (s *snapshot) node(it *item) *node {
	n := &node{ref: it.ref(), Trouble: it.troubles, Troubled: it.troubled, Func: s.functionOf(it)}
	var f facts
	switch it.kind {
	case kindScope:
		s.describeScope(n, &f, it.Scope)
	case kindTask, kindService:
		describeTask(n, &f, it)
	case kindMachine:
		n.Machine, n.Age = s.describeMachine(it), new(inSeconds(it.at-it.Machine.Since))
		f.addMachine(n.Machine)
	case kindKeyed:
		n.Keyed = group{groupKey{kindMachine, n.Label}, it.children}.tally(n.ID)
		f.add(count(it.Keyed.Keys, "key"))
		f.addIf(it.Keyed.Stopping, "stopping")
		f.addTally(n.Keyed)
	case kindSupervisor:
		c := it.Supervisor
		n.Supervisor = &supervisorInfo{c.Strategy, c.Restarts, c.Stopping, s.errorText(lastError(it))}
		f.add(c.Strategy)
		f.addIf(c.Stopping, "stopping")
		f.addIf(c.Restarts > 0, "%s of children", count(c.Restarts, "restart"))
	case kindPool:
		f.add(count(len(it.Pool.Workers), "worker"))
		f.addIf(it.Pool.Scheduler != "default", "%s scheduler", it.Pool.Scheduler)
	case kindWorker:
		describeWorker(n, &f, it)
	case kindFleet:
		describeFleet(n, &f, it.fleet)
	}
	if it.Child != nil {
		s.describeChild(n, &f, it)
	}
	n.Summary = f.String()
	return n
}

// located is node for an item that is shown outside the tree.
func (s *snapshot) located(it *item) *node {
	n := s.node(it)
	n.Path = it.path()
	return n
}

// path returns the nearest ancestors of it, the outermost first.
func (it *item) path() (path []ref) {
	for up := it.parent; up != nil && len(path) < maxPath; up = up.parent {
		path = append(path, up.ref())
	}
	slices.Reverse(path)
	return path
}

func (s *state) describe() stateInfo { return stateInfo{s.name, s.path} }
func (w wait) describe() waitInfo    { return waitInfo{w.op, w.other.ref()} }

func describeWaits(waits []wait) (infos []waitInfo) {
	for _, w := range first(waits, maxWaits) {
		infos = append(infos, w.describe())
	}
	return infos
}

func waitText(w waitInfo) string { return "waits on " + w.name() + " (" + w.Op + ")" }

func (s *snapshot) describeScope(n *node, f *facts, c *observe.Scope) {
	n.Scope = &scopeInfo{len(c.Tasks), c.Queued, c.Limit, c.Ending, s.errorText(c.Cause), s.errorText(c.Err)}
	f.addIf(c.Limit > 0, "%d of %d slots", len(c.Tasks), c.Limit)
	f.addIf(c.Queued > 0, "%d queued", c.Queued)
	f.addIf(c.Ending && c.Cause == nil, "waiting for its work to end")
	f.addIf(c.Err != nil, "failed: %s", firstLine(n.Scope.Error))
	f.addIf(c.Cause != nil && n.Scope.Cause != n.Scope.Error, "cancelled: %s", firstLine(n.Scope.Cause))
}

func describeTask(n *node, f *facts, it *item) {
	t := it.task
	n.Age = new(inSeconds(it.at - t.Since))
	n.Task = &taskInfo{Cancelled: t.Cancelled, Waits: describeWaits(it.waits), WaiterCount: len(it.waiters), Waiters: describeWaits(it.waiters)}
	f.addIf(t.Cancelled, "cancelled")
	for _, w := range n.Task.Waits {
		f.add(waitText(w))
	}
	if sub := t.Subscription; sub != nil {
		n.Task.Subscription = describeSubscription(sub)
		f.add(fmt.Sprintf("reads %s, lag %d", n.Task.Subscription.Topic, sub.Lag))
		f.addIf(sub.Missed > 0, "%d missed", sub.Missed)
	}
	f.addIf(t.Name != "", "%s", n.Func.Name)
	f.addIf(n.Func.File != "", "%s:%d", shortPath(n.Func.File), n.Func.Line)
}

func describeWorker(n *node, f *facts, it *item) {
	w := it.parent.Pool.Workers[it.index]
	percent := math.Round(100 * it.symptoms.busyShare(it.index, w))
	n.Worker = &workerInfo{w.Spare, w.Queue, percent / 100, w.Rescues}
	f.addIf(w.Spare, "spare")
	f.add(fmt.Sprintf("%.0f%% busy, queue %d, %s", percent, w.Queue, count(int(w.Rescues), "rescue")))
}

func (s *snapshot) describeChild(n *node, f *facts, it *item) {
	c := it.Child
	n.Child = &childInfo{
		ID: describe.Clip(cmp.Or(it.childID, it.Label), maxLabel), Running: c.Running,
		Restarts: c.Restarts, LastError: s.errorText(c.LastErr),
	}
	if c.Restarts > 0 {
		n.Child.LastRestart = new(inSeconds(it.at - c.LastRestart))
	}
	f.addIf(!c.Running, "not running")
	f.addIf(c.Restarts > 0, "%s", count(c.Restarts, "restart"))
	f.addIf(c.LastErr != nil, "last error: %s", firstLine(n.Child.LastError))
}

// lastError is that of the supervisor's child that was restarted last.
func lastError(supervisor *item) error {
	var last *observe.Child
	for _, child := range supervisor.children {
		c := child.Child
		if c == nil || c.LastErr == nil {
			continue
		}
		if last == nil || c.Restarts > 0 && (last.Restarts == 0 || c.LastRestart > last.LastRestart) {
			last = c
		}
	}
	if last == nil {
		return nil
	}
	return last.LastErr
}

// cancelledContext makes observe.Machine.Held answer only for a machine at rest.
var cancelledContext = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

func (s *snapshot) describeMachine(it *item) *machineInfo {
	m := it.Machine
	info := &machineInfo{
		stateInfo: it.state.describe(), Phase: m.Phase, Reason: s.errorText(m.Reason),
		Busy: m.Busy, Suspended: m.Suspended, Callbacks: m.Callbacks,
		Mailbox: m.Mailbox, Capacity: m.Capacity, Blocked: m.Blocked, Calls: m.Calls,
		Postponed: m.Postponed, TimerCount: m.TimerCount,
		Waits: describeWaits(it.waits), WaiterCount: len(it.waiters), Waiters: describeWaits(it.waiters),
	}
	if m.Postponed > 0 {
		info.PostponedFor = inSeconds(it.at - m.PostponedSince)
	}
	for _, t := range m.Tasks {
		if t.Cancelled {
			info.Ending++
		}
	}
	info.addHeld(cancelledContext, it, maxHeldInRow)
	return info
}

// addHeld lists up to limit of a machine's postponed events and of its timers.
func (info *machineInfo) addHeld(ctx context.Context, it *item, limit int) {
	if info.Postponed+info.TimerCount == 0 {
		return
	}
	held, ok := it.Machine.Held(ctx, limit)
	if !ok {
		return
	}
	var postponed, timed []string
	for _, ev := range held.Postponed {
		postponed = append(postponed, describe.EventType(ev))
	}
	info.Timers = nil
	for i, t := range held.Timers {
		timed = append(timed, describe.EventType(t.Event))
		if i < maxTimers {
			left := inSeconds(max(t.Deadline, it.at) - it.at)
			info.Timers = append(info.Timers, timer{t.Kind, describe.Clip(t.Name, maxLabel), timed[i], left})
		}
	}
	info.PostponedTypes, info.TimerTypes = countTypes(postponed), countTypes(timed)
}

// countTypes counts the events of each type, the commonest first.
func countTypes(types []string) (counts []typeCount) {
	const maxTypes = 64
	slices.Sort(types)
	for i, name := range types {
		if i == 0 || name != types[i-1] {
			counts = append(counts, typeCount{Type: name})
		}
		counts[len(counts)-1].Count++
	}
	slices.SortStableFunc(counts, func(a, b typeCount) int { return cmp.Compare(b.Count, a.Count) })
	return first(counts, maxTypes)
}

// facts make up a node's summary.
type facts []string

func (f *facts) add(fact string) { *f = append(*f, fact) }

func (f *facts) addIf(isTrue bool, format string, args ...any) {
	if isTrue {
		f.add(fmt.Sprintf(format, args...))
	}
}

func (f facts) String() string { return strings.Join(f, ", ") }

func (f *facts) addMachine(m *machineInfo) {
	f.addIf(m.Phase != "running", "%s", m.Phase)
	f.addIf(m.Reason != "", "reason: %s", firstLine(m.Reason))
	f.addIf(m.Suspended, "suspended")
	for _, w := range m.Waits {
		f.add(waitText(w))
	}
	f.addIf(m.Mailbox > 0, "mailbox %d", m.Mailbox)
	f.addIf(m.Blocked > 0, "%s blocked", count(m.Blocked, "sender"))
	f.addIf(m.Postponed > 0, "%d postponed", m.Postponed)
	f.addIf(m.Calls > 0, "%s open", count(m.Calls, "call"))
	if len(m.Timers) > 0 {
		t := m.Timers[0]
		f.add(fmt.Sprintf("%s timeout in %v", cmp.Or(t.Name, t.Kind), t.In))
	}
	f.addIf(m.TimerCount > min(len(m.Timers), 1), "%s", count(m.TimerCount, "timer"))
	f.addIf(m.Ending > 0, "%s ending", count(m.Ending, "task"))
}

func (f *facts) addStates(counts stateCounts) {
	for _, s := range counts.States {
		f.add(fmt.Sprint(s.Count, " ", s.State))
	}
	f.addIf(counts.OtherStates > 0, "%d in other states", counts.OtherStates)
}

func (f *facts) addTally(t *tally) {
	f.addStates(t.stateCounts)
	f.addIf(t.Mailbox > 0, "mailboxes %d", t.Mailbox)
	f.addIf(t.Postponed > 0, "%d postponed", t.Postponed)
}

// shortPath keeps a file's name and its directory's.
func shortPath(file string) string {
	dir := max(strings.LastIndexByte(file, '/'), 0)
	return file[strings.LastIndexByte(file[:dir], '/')+1:]
}

// first returns the first n elements of s, or all if it has fewer.
func first[T any](s []T, n int) []T { return s[:min(len(s), n)] }
