// Package engine holds the rules of a state machine: steps, enter calls,
// injection, postponing, timeouts and task generations. It has no goroutine,
// lock or clock, and calls none of the user's callbacks. A driver does:
//
//  1. Reset, run Init with Entry if there is one, and give its step to Start.
//  2. While Entering, run OnEnter with Entry and give its step to Entered.
//  3. Take an event: from Next if it has one, else from the mailbox or Due.
//  4. Run OnEvent with Begin's Turn, give its step to Apply, and go to 2.
//  5. After an Outcome that stops, take what was never handled from Leftover.
package engine

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// Errors that the rules give rise to. Package machine exports them.
var (
	ErrUnhandled        = errors.New(describe.UnhandledText)
	ErrTooManyPostponed = errors.New("machine: too many postponed events")
)

// A Time is an instant, as an offset from an origin of the driver's choosing.
type Time = time.Duration

// A Host is the world around a machine. Beside these methods it must have
// those of machine.Entry that involve types of other packages: Self, Process
// and Scope.
type Host[E any] interface {
	// Context returns the context of the callback that has this turn number.
	Context(turn uint64) context.Context
	Now() time.Time

	StartTask(t Task, work func(ctx context.Context, emit func(E) bool))
	CancelTask(t Task)

	// Reclaim returns, and forgets, the Serial of a postponed event whose call
	// has been abandoned. One that is no longer postponed is harmless.
	Reclaim() (serial uint64, ok bool)
}

// An Origin is where an event came from. It is zero for the machine's own.
type Origin struct {
	Sender context.Context
	Call   call.Ticket
}

// An Item is an event that had to be stored, or is in hand.
type Item[E any] struct {
	Event E
	Origin
	Serial uint64 // given by its latest postponement, or 0
}

// An Outcome is what a step did, beyond what the Host has been told.
type Outcome[E any] struct {
	Changed   bool     // the state, or by Reenter
	Stopped   bool     // normally, if Reason is nil
	Unhandled bool     // by Turn.Unhandled
	Reason    error    // why it stopped
	Serial    uint64   // not 0 if the event in hand was postponed
	Dropped   *Item[E] // put out for ErrTooManyPostponed: the event in hand, or an abandoned call
}

// A Machine is one machine's configuration, apart from its data and mailbox.
// It belongs to one goroutine at a time.
type Machine[S comparable, E any] struct {
	host Host[E]

	// turn counts finished callbacks. It is atomic because an Entry, a Step or a
	// context may be kept, and ask from anywhere whether its callback is over.
	turn   atomic.Uint64
	sender context.Context // of the event in hand
	gen    uint64          // the latest stamp of a timeout, task or postponement
	work   *work[E]        // nil while the machine needs none of it

	maxPostponed int32
	enters       bool // there is an enter callback
	entering     bool // and it is due
	counted      bool // a callback has asked how many events are postponed
	state, from  S
}

type work[E any] struct {
	actions   arena[E]
	pending   []Item[E] // a stack: the last is next
	postponed backlog[E]
	timers    book[E]
	tasks     roster
	disturbed bool // taking the event in hand has changed one of these
}

// settle ends a turn.
func (w *work[E]) settle() {
	w.actions.reset()
	w.disturbed = false
}

func (m *Machine[S, E]) needWork() *work[E] {
	if m.work == nil {
		m.work = new(work[E])
	}
	return m.work
}

func (m *Machine[S, E]) stamp() uint64 {
	m.gen++
	return m.gen
}

// Reset makes m a machine at rest in state, with nothing postponed, armed or
// running. enters says whether it has an enter callback.
func (m *Machine[S, E]) Reset(host Host[E], state S, enters bool, maxPostponed int) {
	m.host, m.state, m.enters, m.entering, m.work = host, state, enters, false, nil
	m.maxPostponed = int32(min(maxPostponed, 1<<31-1))
}

// State returns the current state.
func (m *Machine[S, E]) State() S { return m.state }

// Turns returns the number of finished callbacks, which is the turn number of
// the one in progress. Any goroutine may call it.
func (m *Machine[S, E]) Turns() uint64 { return m.turn.Load() }

// EndTurn ends a callback that has no step to apply.
func (m *Machine[S, E]) EndTurn() {
	m.turn.Add(1)
	m.sender = nil
}

// Entering reports whether an enter call is due, and from which state.
func (m *Machine[S, E]) Entering() (from S, due bool) { return m.from, m.entering }

// Busy reports whether an enter call is due or Next has an event.
func (m *Machine[S, E]) Busy() bool { return m.entering || m.work != nil && m.work.busy() }

func (w *work[E]) busy() bool {
	if len(w.pending) > 0 {
		return true
	}
	t := w.timers.first()
	return t != nil && t.deadline == Immediately
}

// Next returns the event that precedes the mailbox, if there is one: injected
// and replayed events, and then timeouts of no duration.
func (m *Machine[S, E]) Next() (it Item[E], ok bool) {
	if w := m.work; w != nil && len(w.pending) > 0 {
		w.disturbed = true
		return pop(&w.pending), true
	}
	return m.Due(Immediately)
}

// Begin starts the handling of an event, which breaks the quiet that an event
// timeout measures. sender may be nil.
func (m *Machine[S, E]) Begin(sender context.Context) Turn[S, E] {
	if w := m.work; w != nil && w.timers.event.gen != 0 {
		w.timers.event, w.disturbed = timer[E]{}, true
	}
	m.sender = sender
	return Turn[S, E]{m.Entry()}
}

// Kept is the short way of Apply, for a turn that has changed nothing. If it
// reports false, it has done nothing.
func (m *Machine[S, E]) Kept(s Step[S, E]) bool {
	if s.last != nil || s.word&kindMask != keep || m.work != nil && (m.work.disturbed || len(m.work.actions.block) > 0) {
		return false
	}
	m.EndTurn()
	return true
}

// Extended is Kept for a step that only moves an armed state timeout later, as
// a machine may at every event.
func (m *Machine[S, E]) Extended(s Step[S, E], now Time) bool {
	a, w := s.last, m.work
	if s.word != m.turn.Load()<<turnShift|inArena|timed || s.m != m ||
		a.prev != nil || a.kind != OfState || w.disturbed {
		return false
	}
	t, later := &w.timers.state, deadline(now, a.after)
	if t.gen == 0 || t.deadline == Immediately || later < t.deadline {
		return false
	}
	t.deadline, t.after, t.gen, t.event = later, a.after, m.stamp(), a.event
	m.EndTurn()
	w.settle()
	return true
}

// Timed reports whether applying s needs the time. If not, any will do.
func (m *Machine[S, E]) Timed(s Step[S, E]) bool {
	return s.word&timed != 0 || m.work != nil && m.work.timers.ticking != nil
}

// Start applies Init's step, or the zero Step, and makes the initial enter
// call due. A transition only picks the initial state, so what the step arms
// and starts belongs to that state.
func (m *Machine[S, E]) Start(s Step[S, E], now Time) Outcome[E] {
	if s.word&kindMask == move {
		m.state = s.to
	}
	m.from, m.entering = m.state, m.enters
	return m.Apply(s, nil, now)
}

// Entered applies the step of an enter callback.
func (m *Machine[S, E]) Entered(s Step[S, E], now Time) Outcome[E] {
	m.entering = false
	return m.Apply(s, nil, now)
}

// Apply applies the step that OnEvent returned, at the time now, for the event
// in hand. It panics, as the callback might have, if the step is not one that
// the callback could return or the states cannot be compared.
func (m *Machine[S, E]) Apply(s Step[S, E], hand *Item[E], now Time) (out Outcome[E]) {
	kind := s.word & kindMask
	m.check(s, hand)
	m.EndTurn()
	switch kind {
	case stop, fail, unhandled:
		out.Stopped, m.entering = true, false
		switch kind {
		case fail:
			out.Reason = s.last.reason
		case unhandled:
			out.Unhandled = true
			out.Reason = fmt.Errorf("%w: %s in state %s", ErrUnhandled, describe.Event(hand.Event), describe.State(m.state))
		}
		return out
	case move, postponeInto:
		out.Changed = s.to != m.state
	case reenter:
		out.Changed, s.to = true, m.state
	}
	if w := m.work; w != nil && w.timers.ticking != nil {
		w.timers.rearm(now, m.stamp())
	}
	if kind == postpone || kind == postponeInto {
		out.Serial, out.Dropped = m.postpone(hand, out.Changed)
	}
	if out.Changed {
		m.from, m.state, m.entering = m.state, s.to, m.enters
		if w := m.work; w != nil {
			w.timers.state = timer[E]{}
			m.cancelStateTasks()
			w.postponed.replay(&w.pending)
		}
	}
	if s.last != nil {
		m.perform(s.last, now)
	}
	if w := m.work; w != nil {
		w.settle()
	}
	return out
}

func (m *Machine[S, E]) check(s Step[S, E], hand *Item[E]) {
	if s.word&inArena != 0 && (s.m != m || !s.current()) {
		panic("machine: a Step with actions was kept from an earlier callback: build it anew")
	}
	if hand == nil && s.word&kindMask >= postpone {
		panic("machine: a Step that needs an event in hand was returned by Init or OnEnter")
	}
}

// Trim gives back the memory that a machine at rest does not need.
func (m *Machine[S, E]) Trim() {
	w := m.work
	switch {
	case w == nil || len(w.pending) > 0:
	case w.postponed.len() == 0 && w.timers.len() == 0 && len(w.tasks.live) == 0:
		m.work = nil
	default:
		w.actions, w.pending = arena[E]{}, nil
		w.postponed.trim()
		w.timers.trim()
	}
}

// Forget gives back the memory of a machine that has stopped.
func (m *Machine[S, E]) Forget() { m.work = nil }

// Lean reports whether Trim would find nothing.
func (m *Machine[S, E]) Lean() bool { return m.work == nil }

func pop[T any](stack *[]T) T {
	var zero T
	last := len(*stack) - 1
	v := (*stack)[last]
	(*stack)[last] = zero
	*stack = (*stack)[:last]
	return v
}
