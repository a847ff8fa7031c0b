package machine

import (
	"context"
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/task"
)

// An Entry is a callback's view of its machine where no event is in hand: in
// Init, OnEnter and OnShutdown. Steps, Leaf, In, Postponed and [Turn.Sender] are
// for the callback itself; the other methods may be called from any goroutine, and
// later.
type Entry[S comparable, E any] engine.Entry[S, E]

func (m Entry[S, E]) impl() engine.Entry[S, E] { return engine.Entry[S, E](m) }

// State returns the state in which the callback runs. With a [Hierarchy] that is
// the state being entered or asked, which may be an ancestor of [Entry.Leaf].
func (m Entry[S, E]) State() S { return engine.Entry[S, E](m).State() }

// Leaf returns the innermost active state. In OnEnter, that is where the descent
// is heading. Without a [Hierarchy] it is the same as State.
func (m Entry[S, E]) Leaf() S { return m.impl().Leaf() }

// In reports whether s is active: whether it is [Entry.Leaf] or an ancestor of it.
func (m Entry[S, E]) In(s S) bool { return m.impl().In(s) }

// Self returns the machine's name if it has one, and otherwise the machine.
func (m Entry[S, E]) Self() Ref[E] { return m.impl().Surroundings().Self() }

// Process returns the machine, for links and monitors.
func (m Entry[S, E]) Process() Process { return m.impl().Surroundings().Process().(Process) }

// Context returns a context with the values of the machine's scope, which is
// cancelled when the machine stops or is told to exit. Use it for whatever the
// callback waits for: a wait made with it that would lead back to this machine
// fails with [ErrCallCycle] instead of hanging.
func (m Entry[S, E]) Context() context.Context { return m.impl().Context() }

// Scope returns the scope that owns the machine's children. A failure there
// fails the machine, and when the machine stops they are cancelled and joined.
func (m Entry[S, E]) Scope() *task.Scope { return m.impl().Surroundings().Scope() }

// Now returns the time. Unlike time.Now, it follows a test driver's clock.
func (m Entry[S, E]) Now() time.Time { return m.impl().Surroundings().Now() }

// Postponed returns the number of events waiting for a change of state.
func (m Entry[S, E]) Postponed() int { return m.impl().Postponed() }

// Keep stays in the current state.
func (m Entry[S, E]) Keep() Step[S, E] { return Step[S, E](engine.Entry[S, E](m).Keep()) }

// Transition moves to a state. Each state that is left runs OnExit, and loses its
// timeout, its tasks and what it owns. Postponed events are then replayed, after
// OnEnter has run for each state that is entered.
//
// A transition to a state that is active changes nothing. Either way, the step's
// actions belong to the state that it names.
func (m Entry[S, E]) Transition(to S) Step[S, E] {
	return Step[S, E](engine.Entry[S, E](m).Transition(to))
}

// Stop stops the machine normally, dropping the events that it has yet to
// handle. Actions added to the step do nothing, except that what it owns is closed.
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

// Reenter leaves [Turn.State] and enters it again, with all the states below it.
// It counts as a change of state.
func (m Turn[S, E]) Reenter() Step[S, E] { return Step[S, E](engine.Turn[S, E](m).Reenter()) }

// Unhandled offers the event to the state's parent in the [Hierarchy], after the
// step's actions. In a state with no parent, it fails the machine with
// [ErrUnhandled], naming the state and the event.
func (m Turn[S, E]) Unhandled() Step[S, E] { return Step[S, E](engine.Turn[S, E](m).Unhandled()) }

// StopIfIdle is [Turn.Stop] if no event is waiting or postponed and no call is
// unanswered. Otherwise it is Keep, with the actions added to it, which would
// usually arm the timeout for the next try. An overdue timeout and an unread value of
// a topic are waiting events. A task, or a timeout that is still to come, is not.
//
// The choice is atomic with sending: an event that races with it either prevents
// the stop, or is refused with [ErrStopped]. None is accepted and then dropped.
// Durable machines refuse it.
func (m Turn[S, E]) StopIfIdle() Step[S, E] { return Step[S, E](engine.Turn[S, E](m).StopIfIdle()) }

// State is [Entry.State].
func (m Turn[S, E]) State() S { return engine.Turn[S, E](m).Entry().State() }

// Leaf is [Entry.Leaf].
func (m Turn[S, E]) Leaf() S { return m.Entry().Leaf() }

// In is [Entry.In].
func (m Turn[S, E]) In(s S) bool { return m.Entry().In(s) }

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
