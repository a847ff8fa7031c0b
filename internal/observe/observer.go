package observe

import (
	"context"

	"github.com/heddle-go/heddle/internal/clock"
)

// An Observer is told what happens below the scope that it was given to, or
// in the one machine that it is attached to. Its methods run on the goroutine
// that does the work, with no lock held. Embed Nop to implement a few of them.
type Observer interface {
	// Task precedes a task. If end is not nil it follows, on the same goroutine.
	Task(ctx context.Context, scope string, fn any) (end func())

	// Event precedes OnEvent. The values of ctx, if it is not nil, become
	// those of the callback's context; it must derive from e.Context. If end
	// is not nil it follows, on the same goroutine, even after a panic.
	Event(m Subject, e Event) (ctx context.Context, end func(Outcome))

	// Transition follows each change of state.
	Transition(m Subject, from, to any)

	// Drop reports an event that will never be handled.
	Drop(m Subject, sender context.Context, event any)

	// Stop reports that a machine has stopped. A nil reason is normal.
	Stop(m Subject, reason error)

	// Restart precedes a supervisor's restart of a child that ended with err.
	Restart(supervisor, child string, err error)
}

// A Subject names the machine that something happened to.
type Subject struct {
	Source Source
	Label  string
}

// An Event is about to be given to OnEvent.
type Event struct {
	Context  context.Context // carries the machine's values, and those of earlier observers
	Sender   context.Context // as Turn.Sender; it stays with a postponed event
	State    any
	Value    any
	Call     bool // a caller is waiting for it
	Replayed bool // it has been postponed before
	At       clock.Time
}

// An Outcome is what became of an event.
type Outcome struct {
	State     any // after the step, before any enter callback
	Postponed bool
	Err       error // the step failed the machine, or the callback panicked
}

// Nop is an Observer that does nothing.
type Nop struct{}

func (Nop) Task(context.Context, string, any) func()              { return nil }
func (Nop) Event(Subject, Event) (context.Context, func(Outcome)) { return nil, nil }
func (Nop) Transition(Subject, any, any)                          {}
func (Nop) Drop(Subject, context.Context, any)                    {}
func (Nop) Stop(Subject, error)                                   {}
func (Nop) Restart(string, string, error)                         {}
