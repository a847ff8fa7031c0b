package machine

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// This file describes a machine to the inspector. Unlike Status, that does not wait for
// the runner: the machine that someone wants to see is often stuck in a callback.

// counts is what the inspector may know of the engine while a callback runs. Only the
// runner writes it.
type counts struct {
	postponed, timers atomic.Int32

	// postponedSince is since when there have been postponed events, or 0 if there are
	// none. A replay that postpones them again does not move it.
	postponedSince atomic.Int64
}

// publishCounts brings the counts up to date after a step.
func (m *Machine[S, D, E]) publishCounts() {
	postponed, timers := int32(m.eng.Postponed()), int32(m.eng.TimerCount())
	if postponed == 0 && timers == 0 && m.p.activity.Load() == nil {
		return
	}
	c := &m.p.needActivity().counts
	timing := c.postponedSince.Load() != 0
	if postponed > 0 && !timing {
		c.postponedSince.Store(int64(cmp.Or(clock.Now(), 1)))
	} else if postponed == 0 && timing && !m.eng.Busy() {
		c.postponedSince.Store(0)
	}

	// An atomic store costs far more than a load, and most steps change neither count.
	if c.postponed.Load() != postponed {
		c.postponed.Store(postponed)
	}
	if c.timers.Load() != timers {
		c.timers.Store(timers)
	}
}

// Describe implements observe.Source.
func (h *inner[S, D, E]) Describe() observe.Node {
	m, p := h.outer(), &h.p
	info := &observe.Machine{Capacity: int(p.capacity), Handler: m.callbacks.OnEvent, Attach: p.attach, Data: m.showData, Held: m.showHeld}
	info.OnWorker = p.place == onWorker
	node := observe.Node{Label: p.label, Machine: info, Mark: observe.MarkOf(m)}
	if holder := p.holder(); holder != nil {
		info.Key = holder.keyValue()
	}

	p.mu.Lock()
	m.describeState(info)
	m.describeBacklog(info)
	x := p.extras
	feeds := x.describeTasks(info)
	p.mu.Unlock()

	for _, f := range feeds {
		info.Tasks = append(info.Tasks, f.describe()) // may take the source's lock
	}
	slices.SortStableFunc(info.Tasks, func(a, b observe.Task) int { return cmp.Compare(a.Since, b.Since) })
	if x != nil {
		node.Children = x.branch.Children(nil)
	}
	for _, w := range p.pendingWaits() {
		if on, live := w.To.(*proc); live {
			info.Waits = append(info.Waits, observe.Wait{Op: w.Op, On: on.machine()})
		}
	}
	return node
}

// describeState fills in where the machine is in its states and its life. The caller
// holds the lock.
func (m *Machine[S, D, E]) describeState(info *observe.Machine) {
	p, history := &m.p, m.history()
	info.State, info.Since = m.observedState(history[len(history)-1]), p.since
	for _, s := range history[:len(history)-1] {
		info.History = append(info.History, m.observedState(s))
	}
	info.Phase, info.Reason = phaseName(&p.status), p.status.Reason()
	info.Suspended, info.Busy, info.Callbacks = p.suspended, p.busy, m.eng.Turns()
}

// describeBacklog fills in what the machine has yet to do. The caller holds the lock.
func (m *Machine[S, D, E]) describeBacklog(info *observe.Machine) {
	p := &m.p
	if a := p.activity.Load(); a != nil && p.status.Phase() < lifecycle.Dropping {
		info.Postponed, info.TimerCount = int(a.counts.postponed.Load()), int(a.counts.timers.Load())
		info.PostponedSince = clock.Time(a.counts.postponedSince.Load())
	}
	if b := m.box; b != nil {
		info.Mailbox, info.Calls = b.waiting(), len(b.held)
		for range b.blocked.All() {
			info.Blocked++
		}
	}
}

// describeTasks fills in the tasks that have goroutines, and returns the others. x may
// be nil. The caller holds the lock.
func (x *extras) describeTasks(info *observe.Machine) (feeds []anyFeed) {
	if x == nil {
		return nil
	}
	if x.children != nil {
		info.Scope = owner.Of(x.children.Context())
	}
	for e := range x.works.All() {
		info.Tasks = append(info.Tasks, e.Value.describe())
	}
	for e := range x.feeds.All() {
		feeds = append(feeds, e.Value)
	}
	return feeds
}

// phaseName returns the name that the inspector shows for a machine's phase.
func phaseName(s *lifecycle.Status) string {
	switch phase := s.Phase(); {
	case phase == lifecycle.Stopped:
		return "stopped"
	case phase >= lifecycle.Stopping:
		return "stopping"
	case s.Starting():
		return "starting"
	case phase >= lifecycle.Draining:
		return "draining"
	}
	return "running"
}

// mark returns the observe.Mark of the machine, which is its address.
func (p *proc) mark() observe.Mark {
	// Each blocking Call needs this. No field before p depends on the machine's types.
	const offset = unsafe.Offsetof(Machine[int, int, int]{}.p)
	return observe.Mark(unsafe.Add(unsafe.Pointer(p), -int(offset)))
}

func (m *Machine[S, D, E]) showHeld(ctx context.Context, limit int) (held observe.Held, ok bool) {
	m.p.mu.Lock()
	atRest := !m.p.busy // otherwise the engine is the runner's
	if atRest {
		held = m.listHeld(limit)
	}
	m.p.mu.Unlock()
	if atRest {
		return held, true
	}
	err := m.Inspect(ctx, func(S, *D) { held = m.listHeld(limit) })
	return held, err == nil
}

func (m *Machine[S, D, E]) listHeld(limit int) (held observe.Held) {
	postponed := min(limit, m.eng.Postponed()) // Held goes on to the injected events
	for it := range m.eng.Held() {
		if len(held.Postponed) == postponed {
			break
		}
		held.Postponed = append(held.Postponed, it.Event)
	}
	for _, t := range m.eng.Timers(nil, limit) {
		held.Timers = append(held.Timers, observe.Timer{Kind: t.Kind.String(), Name: t.Name, Deadline: t.Deadline, Event: t.Event})
	}
	return held
}

func (m *Machine[S, D, E]) showData(ctx context.Context, fn func(data any)) error {
	return m.Inspect(ctx, func(_ S, data *D) { fn(data) })
}
