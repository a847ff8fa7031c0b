package machine

import (
	"context"
	"errors"
	"slices"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/observe"
)

// This file tells observers, such as tracers, what a machine does. A machine with none
// pays one atomic load for each run of events.

// observing returns the machine's observers, outermost first. It needs no lock.
func (p *proc) observing() []observe.Observer {
	if observers := p.observers.Load(); observers != nil {
		return *observers
	}
	return nil
}

// An attachment gives an observer an identity of its own, so that attaching the same
// one twice and detaching it once leaves it attached.
type attachment struct{ observe.Observer }

// attach adds an observer to this machine alone, until detach is called.
func (p *proc) attach(o observe.Observer) (detach func()) {
	var added observe.Observer = &attachment{o}
	p.changeObservers(func(all []observe.Observer) []observe.Observer { return append(all, added) })
	return func() {
		p.changeObservers(func(all []observe.Observer) []observe.Observer {
			return slices.DeleteFunc(all, func(o observe.Observer) bool { return o == added })
		})
	}
}

// changeObservers gives edit a copy, since the runner may be reading the list.
func (p *proc) changeObservers(edit func([]observe.Observer) []observe.Observer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	observers := edit(slices.Clone(p.observing()))
	if len(observers) > 0 {
		p.observers.Store(&observers)
	} else {
		p.observers.Store(nil)
	}
	p.alert.Store(true) // ends the runner's run of events, after which it looks again
}

func (m *Machine[S, D, E]) subject() observe.Subject {
	return observe.Subject{Source: m.inner(), Label: m.p.label}
}

// observed returns an event as observers see it. It is for the runner.
func (m *Machine[S, D, E]) observed(it *engine.Item[E]) observe.Event {
	return observe.Event{
		Sender: orBackground(it.Sender), State: m.observedState(m.eng.State()), Value: it.Event,
		Call: it.Call.IsCall(), WatchReply: it.Call.Watch, Serial: it.Serial,
	}
}

func (m *Machine[S, D, E]) announceTransition(from, to S, hand *engine.Item[E]) {
	t := observe.Transition{From: m.observedState(from), To: m.observedState(to), ByEnter: true, Sender: context.Background()}
	if hand != nil {
		t.ByEnter, t.Event, t.Sender = false, hand.Event, orBackground(hand.Sender)
	}
	for _, o := range m.p.observing() {
		o.Transition(m.subject(), t)
	}
}

// errNoReturn is what observers are told of a handler that did not return.
var errNoReturn = errors.New("the handler panicked or called runtime.Goexit")

// handleObserved is handle with observers around the handler.
func (m *Machine[S, D, E]) handleObserved(it *engine.Item[E], observers []observe.Observer) {
	out := m.callObserved(it, observers)
	m.applied(&out, it)
}

func (m *Machine[S, D, E]) callObserved(it *engine.Item[E], observers []observe.Observer) engine.Outcome[E] {
	p, event := &m.p, m.observed(it)
	p.mu.Lock()
	event.Context, event.Lender = p.contextLocked(), p.lender
	p.mu.Unlock()

	outcome := observe.Outcome{State: event.State, Err: errNoReturn}
	defer func() {
		if outcome.Err == errNoReturn {
			m.noteFailedEvent(it.Event)
			m.holdCall(it.Call, 0) // so that the stop fails it
		}
	}()
	for _, o := range observers {
		ctx, end := o.Event(m.subject(), event)
		if ctx != nil {
			event.Context = ctx
		}
		if end != nil {
			defer func() { end(outcome) }() // the innermost observer's first, even after a panic
		}
	}

	// The callback's context gets the observers' values, such as a span.
	p.mu.Lock()
	p.needActivity().contexts.Store(p.newContextBlock(m.eng.Turns(), 1, event.Context))
	p.mu.Unlock()

	m.handled++
	life := m.lifecycle()
	out := life.Handle(it)
	outcome = observe.Outcome{
		State: m.observedState(m.eng.State()), Serial: out.Serial,
		Refused: out.Dropped != nil && out.Serial == 0, Err: out.Reason,
	}
	return out
}
