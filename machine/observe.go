package machine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
)

func (p *proc) observing() []observe.Observer {
	if observers := p.observers.Load(); observers != nil {
		return *observers
	}
	return nil
}

func (m *Machine[S, D, E]) subject() observe.Subject {
	return observe.Subject{Source: m.inner(), Label: m.p.label}
}

// attached gives each attachment an identity of its own.
type attached struct{ observe.Observer }

func (p *proc) attach(o observe.Observer) (detach func()) {
	a := &attached{o}
	change := func(edit func([]observe.Observer) []observe.Observer) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if next := edit(slices.Clone(p.observing())); len(next) > 0 {
			p.observers.Store(&next)
		} else {
			p.observers.Store(nil)
		}
		p.alert.Store(true) // takes the runner off the hot path
	}
	change(func(all []observe.Observer) []observe.Observer { return append(all, a) })
	return func() {
		change(func(all []observe.Observer) []observe.Observer {
			return slices.DeleteFunc(all, func(o observe.Observer) bool { return o == observe.Observer(a) })
		})
	}
}

func (m *Machine[S, D, E]) observed(it *engine.Item[E]) observe.Event {
	return observe.Event{
		Sender: orBackground(it.Sender), State: m.observedState(m.eng.State()), Value: it.Event,
		Call: it.Call.IsCall(), WatchReply: it.Call.Watch, Serial: it.Serial,
	}
}

func (m *Machine[S, D, E]) announce(from, to S, hand *engine.Item[E]) {
	t := observe.Transition{From: m.observedState(from), To: m.observedState(to), ByEnter: true, Sender: context.Background()}
	if hand != nil {
		t.ByEnter, t.Event, t.Sender = false, hand.Event, orBackground(hand.Sender)
	}
	for _, o := range m.p.observing() {
		o.Transition(m.subject(), t)
	}
}

var errEscaped = errors.New("the handler panicked or called runtime.Goexit")

// handleObserved is handle with observers around the handler.
func (m *Machine[S, D, E]) handleObserved(it *engine.Item[E], observers []observe.Observer) {
	event := m.observed(it)
	m.p.mu.Lock()
	event.Context, event.Lender = m.p.contextLocked(), m.p.lender
	m.p.mu.Unlock()
	outcome := observe.Outcome{State: event.State, Err: errEscaped}
	var out engine.Outcome[E]
	func() {
		defer func() {
			if outcome.Err == errEscaped {
				m.blame(it.Event)
				m.keepCall(it.Call, 0)
			}
		}()
		for _, o := range observers {
			ctx, end := o.Event(m.subject(), event)
			if ctx != nil {
				event.Context = ctx
			}
			if end != nil {
				defer func() { end(outcome) }()
			}
		}
		m.p.mu.Lock()
		m.contextLocked(m.eng.Turns()).values = event.Context
		m.p.mu.Unlock()

		m.handled++
		life := m.lifecycle()
		out = life.Handle(it)
		outcome = observe.Outcome{
			State: m.observedState(m.eng.State()), Serial: out.Serial,
			Refused: out.Dropped != nil && out.Serial == 0, Err: out.Reason,
		}
	}()
	m.applied(out, it)
}

// shown is what the inspector may know of the engine while a callback runs.
type shown struct {
	postponed, timers atomic.Int64
	since             atomic.Int64 // since when there have been postponed events
	waiting           bool         // the runner's: since is in force
}

// show publishes what a step has changed.
func (m *Machine[S, D, E]) show() {
	postponed, timers := int64(m.eng.Postponed()), int64(m.eng.TimerCount())
	s := m.p.shown.Load()
	if s == nil {
		if postponed+timers == 0 {
			return
		}
		s = new(shown)
		m.p.shown.Store(s)
	}
	if postponed > 0 && !s.waiting {
		s.waiting = true
		s.since.Store(int64(clock.Now()))
	} else if postponed == 0 && s.waiting && !m.eng.Busy() { // a replay may postpone them again
		s.waiting = false
	}
	if s.postponed.Load() != postponed {
		s.postponed.Store(postponed)
	}
	if s.timers.Load() != timers {
		s.timers.Store(timers)
	}
}

func (h *inner[S, D, E]) Describe() observe.Node {
	const timersShown = 8
	m, p := h.outer(), &h.p
	info := &observe.Machine{Capacity: int(p.capacity), Handler: m.callbacks.OnEvent, Attach: p.attach, Data: m.showData}
	node := observe.Node{Label: p.label, Machine: info}

	p.mu.Lock()
	history := m.history()
	info.State, info.Since = m.observedState(history[len(history)-1]), p.since
	for _, s := range history[:len(history)-1] {
		info.History = append(info.History, m.observedState(s))
	}
	info.Phase, info.Reason = phaseName(&p.status), p.status.Reason()
	info.Suspended, info.Busy, info.Callbacks = p.suspended, p.sched == busy, m.eng.Turns()
	if s := p.shown.Load(); s != nil && p.status.Phase() < lifecycle.Dropping {
		info.Postponed, info.TimerCount = int(s.postponed.Load()), int(s.timers.Load())
		info.PostponedSince = clock.Time(s.since.Load())
	}
	if !info.Busy {
		for _, t := range m.eng.Timers(nil, timersShown) {
			info.Timers = append(info.Timers, observe.Timer{Kind: t.Kind.String(), Name: t.Name, Deadline: t.Deadline})
		}
	}
	if b := m.box; b != nil {
		info.Mailbox, info.Calls = b.waiting(), len(b.held)
		for range b.blocked.All() {
			info.Blocked++
		}
	}
	r := p.rare
	if r != nil {
		if r.children != nil {
			info.Scope = owner.Of(r.children.Context())
		}
		for e := range r.works.All() {
			info.Tasks = append(info.Tasks, e.Value.describe())
		}
		for e := range r.feeds.All() {
			info.Tasks = append(info.Tasks, e.Value.describe())
		}
	}
	p.mu.Unlock()

	if r != nil {
		slices.SortFunc(info.Tasks, func(a, b observe.Task) int { return cmp.Compare(a.Since, b.Since) })
		node.Children = r.branch.Children(nil)
	}
	for _, w := range p.pendingWaits() {
		if on, live := w.To.(*proc); live {
			info.Waits = append(info.Waits, observe.Wait{Op: w.Op, On: on.typed()})
		}
	}
	return node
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

func (m *Machine[S, D, E]) showData(ctx context.Context, fn func(data any)) error {
	return m.Inspect(ctx, func(_ S, data *D) { fn(data) })
}

func init() {
	observe.SourceOf = func(process any) observe.Source {
		p := process.(Process).proc()
		if p == nil {
			return nil
		}
		return p.typed()
	}
}
