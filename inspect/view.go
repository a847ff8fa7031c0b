package inspect

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/value/describe"
)

const (
	maxLabel = 200 // characters
	maxPath  = 8   // ancestors
	maxWaits = 8
)

// node describes one item, without its children.
func (s *snapshot) node(it *item) *node {
	n := &node{ref: it.ref(), Trouble: it.troubles, Troubled: it.troubled, Func: s.functionOf(it)}
	var f facts
	switch it.kind {
	case kindScope:
		c := it.Scope
		n.Scope = &scopeInfo{len(c.Tasks), c.Queued, c.Limit, c.Ending, s.errorText(c.Cause), s.errorText(c.Err)}
		f.add(c.Limit > 0, "%d of %d slots", len(c.Tasks), c.Limit)
		f.add(c.Queued > 0, "%d queued", c.Queued)
		f.add(c.Ending && c.Cause == nil, "waiting for its work to end")
		f.add(c.Err != nil, "failed: %s", firstLine(n.Scope.Error))
		f.add(c.Cause != nil && n.Scope.Cause != n.Scope.Error, "cancelled: %s", firstLine(n.Scope.Cause))
	case kindTask, kindService:
		n.Task, n.Age = &taskInfo{it.task.Cancelled}, new(inSeconds(it.at-it.task.Since))
		f.add(it.task.Cancelled, "cancelled")
		f.add(it.task.Name != "", "%s", n.Func.Name)
		f.add(n.Func.File != "", "%s:%d", shortPath(n.Func.File), n.Func.Line)
	case kindMachine:
		n.Machine, n.Age = s.machine(it), new(inSeconds(it.at-it.Machine.Since))
		f.addMachine(n.Machine)
	case kindSupervisor:
		c := it.Supervisor
		n.Supervisor = &supervisorInfo{c.Strategy, c.Restarts, c.Stopping, s.errorText(lastError(it))}
		f.add(true, "%s", c.Strategy)
		f.add(c.Stopping, "stopping")
		f.add(c.Restarts > 0, "%s of children", count(c.Restarts, "restart"))
	case kindPool:
		f.add(true, "%s", count(len(it.Pool.Workers), "worker"))
		f.add(it.Pool.Scheduler != "default", "%s scheduler", it.Pool.Scheduler)
	case kindWorker:
		w := it.parent.Pool.Workers[it.index]
		share := math.Round(100 * it.signs.busyShare(it.index, w))
		n.Worker = &workerInfo{w.Spare, w.Queue, share / 100, w.Rescues}
		f.add(w.Spare, "spare")
		f.add(true, "%.0f%% busy, queue %d, %s", share, w.Queue, count(int(w.Rescues), "rescue"))
	}
	if c := it.Child; c != nil {
		n.Child = &childInfo{
			ID: describe.Clip(cmp.Or(it.childID, it.Label), maxLabel), Running: c.Running,
			Restarts: c.Restarts, LastError: s.errorText(c.LastErr),
		}
		if c.Restarts > 0 {
			n.Child.LastRestart = new(inSeconds(it.at - c.LastRestart))
		}
		f.add(!c.Running, "not running")
		f.add(c.Restarts > 0, "%s", count(c.Restarts, "restart"))
		f.add(c.LastErr != nil, "last error: %s", firstLine(n.Child.LastError))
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

func (it *item) path() (path []ref) {
	for up := it.parent; up != nil && len(path) < maxPath; up = up.parent {
		path = append(path, up.ref())
	}
	slices.Reverse(path)
	return path
}

func (s *snapshot) machine(it *item) *machineInfo {
	m, waiters := it.Machine, s.waiters[it.source]
	info := &machineInfo{
		State: it.state, Phase: m.Phase, Reason: s.errorText(m.Reason),
		Busy: m.Busy, Suspended: m.Suspended, Callbacks: m.Callbacks,
		Mailbox: m.Mailbox, Capacity: m.Capacity, Blocked: m.Blocked, Calls: m.Calls,
		Postponed: m.Postponed, TimerCount: m.TimerCount, WaiterCount: len(waiters),
	}
	if m.Postponed > 0 {
		info.PostponedFor = inSeconds(it.at - m.PostponedSince)
	}
	for _, t := range m.Timers {
		info.Timers = append(info.Timers, timer{t.Kind, describe.Clip(t.Name, maxLabel), inSeconds(max(t.Deadline, it.at) - it.at)})
	}
	for _, w := range first(m.Waits, maxWaits) {
		info.Waits = append(info.Waits, s.waitOn(w))
	}
	for _, w := range first(waiters, maxWaits) {
		info.Waiters = append(info.Waiters, wait{w.op, w.item.ref()})
	}
	return info
}

// waitOn describes the target afresh, since that may lie outside the tree.
func (s *snapshot) waitOn(w observe.Wait) wait {
	r, ok := s.awaited[w.On]
	if !ok {
		target := snapshotOf(w.On)
		target.kind, target.Label = kindMachine, s.machineLabel(target)
		r = target.ref()
		s.awaited[w.On] = r
	}
	return wait{w.Op, r}
}

func waitText(w wait) string { return "waits on " + w.Label + " (" + w.Op + ")" }

// lastError is that of the supervisor's child that was restarted last.
func lastError(supervisor *item) error {
	var last *observe.Child
	for _, kid := range supervisor.kids {
		if c := kid.Child; c != nil && c.LastErr != nil &&
			(last == nil || c.Restarts > 0 && (last.Restarts == 0 || c.LastRestart > last.LastRestart)) {
			last = c
		}
	}
	if last == nil {
		return nil
	}
	return last.LastErr
}

// facts make up a node's summary.
type facts []string

func (f *facts) add(when bool, format string, args ...any) {
	if when {
		*f = append(*f, fmt.Sprintf(format, args...))
	}
}

func (f facts) String() string { return strings.Join(f, ", ") }

func (f *facts) addMachine(m *machineInfo) {
	f.add(m.Phase != "running", "%s", m.Phase)
	f.add(m.Reason != "", "reason: %s", firstLine(m.Reason))
	f.add(m.Suspended, "suspended")
	for _, w := range m.Waits {
		f.add(true, "%s", waitText(w))
	}
	f.add(m.Mailbox > 0, "mailbox %d", m.Mailbox)
	f.add(m.Blocked > 0, "%s blocked", count(m.Blocked, "sender"))
	f.add(m.Postponed > 0, "%d postponed", m.Postponed)
	f.add(m.Calls > 0, "%s open", count(m.Calls, "call"))
	if len(m.Timers) > 0 {
		t := m.Timers[0]
		f.add(true, "%s timeout in %v", cmp.Or(t.Name, t.Kind), t.In)
	}
	f.add(m.TimerCount > min(len(m.Timers), 1), "%s", count(m.TimerCount, "timer"))
}

// shortPath keeps a file's name and its directory's.
func shortPath(file string) string {
	dir := max(strings.LastIndexByte(file, '/'), 0)
	return file[strings.LastIndexByte(file[:dir], '/')+1:]
}

func first[T any](s []T, n int) []T { return s[:min(len(s), n)] }
