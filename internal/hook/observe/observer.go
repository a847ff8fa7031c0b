package observe

import "context"

// An Observer is told what happens below the scope that it was given to, or
// in the one machine that it is attached to. Its methods run on the goroutine
// that does the work, with no lock held. Embed Nop to implement a few of them.
type Observer interface {
	// Task precedes a task or a service. If derived is not nil, it takes the
	// place of ctx. If end is not nil it follows, on the same goroutine.
	Task(ctx context.Context, scope string, fn any) (derived context.Context, end func())

	// Event precedes OnEvent. The values of ctx, if it is not nil, become
	// those of the callback's context; it must derive from e.Context. If end
	// is not nil it follows, on the same goroutine, even after a panic.
	Event(m Subject, e Event) (ctx context.Context, end func(Outcome))

	// Transition follows each change of state.
	Transition(m Subject, t Transition)

	// Drop reports an event that will never be handled. Its Context and Lender
	// are nil.
	Drop(m Subject, e Event)

	// Stop reports that a machine has stopped. One that has not failed may
	// still have a reason: its scope's cancellation.
	Stop(m Subject, reason error, failed bool)

	// Restart precedes a supervisor's restart of a child that ended with err.
	Restart(supervisor, child string, err error)

	// Durable returns what to tell of durable machines, or nil.
	Durable() DurableObserver
}

// A Subject names the machine that something happened to.
type Subject struct {
	Source Source
	Label  string
}

// An Event is about to be given to OnEvent.
type Event struct {
	Context context.Context // carries the machine's values, and those of earlier observers
	Sender  context.Context // as Turn.Sender; it stays with a postponed event
	Lender  context.Context // of the sender whose goroutine an Inline machine is on, or nil
	State   any
	Value   any
	Call    bool   // it came from Call or Ask
	Serial  uint64 // the Outcome's when it was last postponed, or 0

	// WatchReply has closed called when the event's call is answered, fails or is
	// abandoned. It reports false if there is no open call.
	WatchReply func(closed func(err error)) bool
}

// A Transition is a change of state.
type Transition struct {
	From, To any
	ByEnter  bool            // an enter callback made it, so there is no Event
	Event    any             // the one in hand
	Sender   context.Context // as Turn.Sender
}

// An Outcome is what became of an event.
type Outcome struct {
	State   any    // after the step, before any enter callback
	Serial  uint64 // if it was postponed, a number new to the machine; else 0
	Refused bool   // it could not be postponed, and Drop comes next
	Err     error  // the step failed the machine, or the callback panicked
}

// RunTask runs a task or a service between the observers' calls.
func RunTask(ctx context.Context, observers []Observer, scope string, fn any, run func(context.Context) error) error {
	for _, o := range observers {
		derived, end := o.Task(ctx, scope, fn)
		if derived != nil {
			ctx = derived
		}
		if end != nil {
			defer end()
		}
	}
	return run(ctx)
}

// Nop is an Observer that does nothing.
type Nop struct{}

func (Nop) Task(context.Context, string, any) (context.Context, func()) { return nil, nil }
func (Nop) Event(Subject, Event) (context.Context, func(Outcome))       { return nil, nil }
func (Nop) Transition(Subject, Transition)                              {}
func (Nop) Drop(Subject, Event)                                         {}
func (Nop) Stop(Subject, error, bool)                                   {}
func (Nop) Restart(string, string, error)                               {}
func (Nop) Durable() DurableObserver                                    { return nil }
