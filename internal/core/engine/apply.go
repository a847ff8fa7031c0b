package engine

import (
	"fmt"

	"github.com/heddle-go/heddle/internal/value/describe"
)

// An Outcome is what a step did, beyond what the Host has been told.
type Outcome[E any] struct {
	Changed   bool // the state changed, or was entered again
	Stopped   bool // normally, if Reason is nil
	Unhandled bool // it stopped because no state handled the event
	IfIdle    bool // the step was StopIfIdle, whether or not it stopped

	Reason error  // why it stopped
	Serial uint64 // not 0 if the event in hand was postponed

	// Dropped is the event that the limit on postponed events has put out: the one
	// in hand, or an abandoned call.
	Dropped *Item[E]
}

// An ExitFunc runs OnExit for a state that is being left. It is nil for a machine
// that has no OnExit. If it panics, the machine can still be stopped: no state is
// left twice, and none is skipped.
type ExitFunc[S comparable] func(state S)

// Kept is the short way of Apply, for a turn that has changed nothing. If it
// reports false, it has done nothing.
func (m *Machine[S, E]) Kept(s Step[S, E]) bool {
	if s.last != nil || s.word&verbMask != keep {
		return false
	}
	if w := m.work; w != nil && (w.disturbed || len(w.actions) > 0) {
		return false
	}
	m.EndTurn()
	return true
}

// Extended is Kept for a step that only moves a flat machine's state timeout
// later, as one may at every event. The first deadline gets no earlier, so the
// driver's alarm can stay as it is.
func (m *Machine[S, E]) Extended(s Step[S, E]) bool {
	t := m.rearmedBy(s)
	if t == nil {
		return false
	}
	later := deadline(m.host.Clock(), s.last.after)
	if later < t.deadline {
		return false
	}
	t.deadline, t.after = later, s.last.after
	m.finishRearming(t, s)
	return true
}

// Renewed is Extended for a step that gives the timeout the duration that it had. It
// reads no clock and leaves the deadline as it is, so the driver must call DateRenewal
// before it does anything but offer another event.
func (m *Machine[S, E]) Renewed(s Step[S, E]) bool {
	t := m.rearmedBy(s)
	if t == nil || t.after != s.last.after {
		return false
	}
	m.finishRearming(t, s)
	return true
}

// RenewedFor returns the duration of the timeout that has just been Extended.
func (m *Machine[S, E]) RenewedFor() Time { return m.work.timers.state.after }

// DateRenewal makes the timeout that was last Extended or Renewed count from now.
func (m *Machine[S, E]) DateRenewal(now Time) {
	t := &m.work.timers.state
	t.deadline = deadline(now, t.after)
}

// rearmedBy returns a flat machine's state timeout if that is waiting for its deadline,
// and s and its turn do nothing but arm it again. Otherwise it returns nil.
func (m *Machine[S, E]) rearmedBy(s Step[S, E]) *timer[E] {
	if s.m != m || s.word != m.Turns()<<turnShift|inArena|armsTimeout { // the verb is keep, which is 0
		return nil
	}
	a, w := s.last, m.work
	if a.prev != nil || a.kind != OfState || w.disturbed || w.timers == nil {
		return nil
	}
	t := &w.timers.state
	if t.gen == 0 || t.deadline == Immediately {
		return nil
	}
	return t
}

func (m *Machine[S, E]) finishRearming(t *timer[E], s Step[S, E]) {
	t.event = s.last.event
	t.gen = m.nextGen()
	m.EndTurn()
	m.work.endStep()
}

// AskParents takes the step that onEvent returned for ev. For as long as that is
// Unhandled and the state has a parent, it performs the step's actions and offers ev
// to the parent. It returns the last step. All the calls for one event are one turn.
func AskParents[S comparable, D, E any](m *Machine[S, E], s Step[S, E], onEvent func(*D, Turn[S, E], E) Step[S, E], data *D, ev *E) Step[S, E] {
	n := m.nesting()
	if n == nil {
		return s
	}
	turn := m.turn.Load()
	for level := n.askedLevel(turn); level > 0 && s.verb() == unhandled; level-- {
		if s.last != nil {
			m.performBeforeParent(s, level)
		}
		n.ask(level-1, turn)
		parent := Turn[S, E]{Entry[S, E]{m, turn, n.levels[level-1].state}}
		s = onEvent(data, parent, *ev)
	}
	return s
}

// performBeforeParent performs the actions of a step that passes its event up.
func (m *Machine[S, E]) performBeforeParent(s Step[S, E], level int) {
	if m.stale(s) {
		panic(staleStep)
	}
	m.Claim(s)
	m.checkIn(s, &route[S]{level: level})
	if m.work.timers.isTicking() {
		m.rearmTick()
	}
	m.perform(s, level)
	m.work.disturbed = true
}

// Start applies Init's step, or the zero Step, and makes the initial enter
// calls due. A transition only picks the initial state: nothing is left.
func (m *Machine[S, E]) Start(s Step[S, E]) (out Outcome[E]) {
	n := m.nesting()
	if s.verb() == transition {
		m.setPath(s.to)
	}
	m.Apply(s, nil, nil, &out)
	if !out.Stopped {
		m.from = m.state
		if n != nil {
			n.initial = true
		}
		m.beginDescent()
	}
	return out
}

// Apply applies a callback's step, which has been given to Claim. hand is the event
// in hand, or nil if the callback is not OnEvent. It fills in out, which must be
// zero: copying an Outcome up through its callers would take as long as the step.
//
// It panics, as the callback might have, if the step is not one that the callback
// could return, or if the states cannot be compared.
func (m *Machine[S, E]) Apply(s Step[S, E], hand *Item[E], exit ExitFunc[S], out *Outcome[E]) {
	verb := s.verb()
	if m.stale(s) {
		panic(staleStep)
	}
	if hand == nil && verb >= postpone {
		panic("machine: a Step that needs an event in hand was returned by a callback that has none")
	}
	var r route[S]
	if n := m.nesting(); n != nil {
		r.level = n.askedLevel(m.turn.Load())
	}
	m.EndTurn()

	switch verb {
	case transition, postponeInto:
		m.routeTo(s.to, &r)
	case reenter:
		m.routeAgain(&r)
	case stop, fail, unhandled, stopIfIdle:
		m.decideStop(s, hand, out)
		if out.Stopped {
			return
		}
	}
	if s.word&hasIn != 0 {
		m.checkIn(s, &r)
	}

	if w := m.work; w != nil && w.timers.isTicking() {
		m.rearmTick()
	}
	if verb == postpone || verb == postponeInto {
		out.Serial, out.Dropped = m.postpone(hand, r.changes)
	}
	if r.changes {
		m.change(&r, exit)
		out.Changed = true
	}
	if s.last != nil {
		m.perform(s, r.level)
	}
	if w := m.work; w != nil {
		w.endStep()
	}
}

// decideStop fills in out for a step that stops the machine, or may.
func (m *Machine[S, E]) decideStop(s Step[S, E], hand *Item[E], out *Outcome[E]) {
	out.Stopped = true
	switch s.verb() {
	case fail:
		out.Reason = s.reason()
	case unhandled:
		out.Unhandled = true
		out.Reason = fmt.Errorf("%w: %s in state %s", ErrUnhandled, describe.Event(hand.Event), m.describePath())
	case stopIfIdle:
		out.IfIdle = true
		out.Stopped = m.holdsNothing() && !hand.Call.Open()
		if out.Stopped {
			out.Stopped = m.host.StopIfIdle()
		}
	}
}

// Force changes the state of a machine at rest, from outside. If to is active, it
// is left and entered again.
func (m *Machine[S, E]) Force(to S, exit ExitFunc[S]) Outcome[E] {
	m.change(m.forcedRoute(to), exit)
	return Outcome[E]{Changed: true}
}

// Revive is Force for a restored machine that had stopped. That has left its
// states already, so nothing is left now, and every state down to to is entered.
func (m *Machine[S, E]) Revive(to S) Outcome[E] {
	r := m.forcedRoute(to)
	r.kept = 0
	m.change(r, nil)
	return Outcome[E]{Changed: true}
}

func (m *Machine[S, E]) forcedRoute(to S) *route[S] {
	r := new(route[S])
	m.routeTo(to, r)
	if !r.changes {
		m.routeAgain(r)
	}
	return r
}

// holdsNothing reports whether no event is postponed, or due before the mailbox.
func (m *Machine[S, E]) holdsNothing() bool { return m.Postponed() == 0 && !m.Busy() }

// endStep readies w for the next turn.
func (w *work[S, E]) endStep() {
	w.actions.reset()
	w.disturbed = false
}

// reason returns that of a Fail step.
func (s Step[S, E]) reason() error {
	a := s.last
	for a.op != opReason {
		a = a.prev
	}
	return a.value.(error)
}

// stale reports whether s has actions in an arena that has been reused since.
func (m *Machine[S, E]) stale(s Step[S, E]) bool {
	return s.word&inArena != 0 && (s.m != m || !s.current())
}

const staleStep = "machine: a Step with actions was kept from an earlier callback: build it anew"

// checkIn panics if s gives actions to a state that will not be active once the
// machine has gone by r. It comes before any of the step's effects.
func (m *Machine[S, E]) checkIn(s Step[S, E], r *route[S]) {
	for a := s.last; a != nil; a = a.prev {
		if a.op == opIn && !m.activeAfter(r, a.state) {
			panic(fmt.Sprintf("machine: Step.In(%s): that state is not active after the step", describe.State(a.state)))
		}
	}
}
