package machine

import (
	"context"
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/task"
)

// An Entry is a callback's view of its machine where no event is in hand: in
// Init and OnEnter. Steps, Postponed and [Turn.Sender] are for the callback
// itself; the other methods may be called from any goroutine, and later.
type Entry[S comparable, E any] engine.Entry[S, E]

// surroundings is the part of an engine.Host that the engine cannot name.
type surroundings[E any] interface {
	Self() Ref[E]
	Process() Process
	Scope() *task.Scope
}

func (m Entry[S, E]) impl() engine.Entry[S, E] { return engine.Entry[S, E](m) }
func (m Entry[S, E]) around() surroundings[E]  { return m.impl().Host().(surroundings[E]) }

// State returns the state in which the callback runs.
func (m Entry[S, E]) State() S { return engine.Entry[S, E](m).State() }

// Self returns the machine's name if it has one, and otherwise the machine.
func (m Entry[S, E]) Self() Ref[E] { return m.around().Self() }

// Process returns the machine, for links and monitors.
func (m Entry[S, E]) Process() Process { return m.around().Process() }

// Context returns a context with the values of the machine's scope, which is
// cancelled when the machine stops or is told to exit. Use it for whatever the
// callback waits for: a wait made with it that would lead back to this machine
// fails with [ErrCallCycle] instead of hanging.
func (m Entry[S, E]) Context() context.Context { return m.impl().Context() }

// Scope returns the scope that owns the machine's children. A failure there
// fails the machine, and when the machine stops they are cancelled and joined.
func (m Entry[S, E]) Scope() *task.Scope { return m.around().Scope() }

// Now returns the time. Unlike time.Now, it follows a test driver's clock.
func (m Entry[S, E]) Now() time.Time { return m.impl().Host().Now() }

// Postponed returns the number of events waiting for a change of state.
func (m Entry[S, E]) Postponed() int { return m.impl().Postponed() }

// Keep stays in the current state.
func (m Entry[S, E]) Keep() Step[S, E] { return Step[S, E](engine.Entry[S, E](m).Keep()) }

// Transition moves to a state. If that differs from the current one, it cancels
// the state timeout and state tasks, replays postponed events and runs OnEnter.
// Otherwise it is Keep.
func (m Entry[S, E]) Transition(to S) Step[S, E] {
	return Step[S, E](engine.Entry[S, E](m).Transition(to))
}

// Stop stops the machine normally, dropping the events that it has yet to
// handle. Actions added to the step do nothing.
func (m Entry[S, E]) Stop() Step[S, E] { return Step[S, E](m.impl().Stop()) }

// Fail is Stop with an abnormal reason, which must not be nil.
func (m Entry[S, E]) Fail(reason error) Step[S, E] {
	if reason == nil {
		panic("machine: Fail with a nil reason: use Stop")
	}
	return Step[S, E](m.impl().Fail(reason))
}

// A Turn is an [Entry] with an event in hand. It cannot be made from an Entry,
// so an enter callback that postpones does not compile.
type Turn[S comparable, E any] engine.Turn[S, E]

// Entry returns m as an Entry, for helpers shared with Init or OnEnter.
func (m Turn[S, E]) Entry() Entry[S, E] { return Entry[S, E](engine.Turn[S, E](m).Entry()) }

// Sender returns the context that Send or Call was given for this event, even
// if it has been postponed since, and otherwise context.Background.
func (m Turn[S, E]) Sender() context.Context { return engine.Turn[S, E](m).Sender() }

// Postpone keeps the state, and sets the event aside until that changes.
// Postponed events are replayed in the order last postponed: behind what the
// changing step and its enter callbacks inject, ahead of everything else.
func (m Turn[S, E]) Postpone() Step[S, E] { return Step[S, E](engine.Turn[S, E](m).Postpone()) }

// PostponeInto is Postpone and Transition together: if to is a different
// state, the event is handled again there.
func (m Turn[S, E]) PostponeInto(to S) Step[S, E] {
	return Step[S, E](engine.Turn[S, E](m).PostponeInto(to))
}

// Reenter counts as a change of state, to the same state.
func (m Turn[S, E]) Reenter() Step[S, E] { return Step[S, E](engine.Turn[S, E](m).Reenter()) }

// Unhandled fails the machine with [ErrUnhandled], naming the state and event.
func (m Turn[S, E]) Unhandled() Step[S, E] { return Step[S, E](engine.Turn[S, E](m).Unhandled()) }

// State is [Entry.State].
func (m Turn[S, E]) State() S { return engine.Turn[S, E](m).Entry().State() }

// Self is [Entry.Self].
func (m Turn[S, E]) Self() Ref[E] { return m.Entry().Self() }

// Process is [Entry.Process].
func (m Turn[S, E]) Process() Process { return m.Entry().Process() }

// Context is [Entry.Context].
func (m Turn[S, E]) Context() context.Context { return m.Entry().Context() }

// Scope is [Entry.Scope].
func (m Turn[S, E]) Scope() *task.Scope { return m.Entry().Scope() }

// Now is [Entry.Now].
func (m Turn[S, E]) Now() time.Time { return m.Entry().Now() }

// Postponed is [Entry.Postponed].
func (m Turn[S, E]) Postponed() int { return m.Entry().Postponed() }

// Keep is [Entry.Keep].
func (m Turn[S, E]) Keep() Step[S, E] { return Step[S, E](engine.Turn[S, E](m).Entry().Keep()) }

// Transition is [Entry.Transition].
func (m Turn[S, E]) Transition(to S) Step[S, E] {
	return Step[S, E](engine.Turn[S, E](m).Entry().Transition(to))
}

// Stop is [Entry.Stop].
func (m Turn[S, E]) Stop() Step[S, E] { return m.Entry().Stop() }

// Fail is [Entry.Fail].
func (m Turn[S, E]) Fail(reason error) Step[S, E] { return m.Entry().Fail(reason) }
