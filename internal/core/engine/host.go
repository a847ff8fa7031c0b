package engine

import (
	"context"
	"io"
	"time"

	"github.com/heddle-go/heddle/internal/hook/source"
	"github.com/heddle-go/heddle/task"
)

// A Time is an instant, as an offset from an origin of the driver's choosing.
type Time = time.Duration

// A Host is what a machine needs from whoever drives it.
type Host[E any] interface {
	Surroundings[E]

	// Clock returns the time from which a timeout that is armed now counts.
	Clock() Time

	// TimeoutChanged says that the named timeout has been armed or cancelled, or
	// has expired. It is for a driver that stores timeouts.
	TimeoutChanged(name string)

	// StartTask starts a task. site is the program counter of the user's call that
	// asked for it. The result becomes t.Handle.
	StartTask(t Task, src source.Source[E], site uintptr) (handle any)

	// CancelTask cancels a task that is live. For a state's task, the machine is
	// still in that state.
	CancelTask(t Task)

	// Resources returns the machine's record of what it owns: the same one until
	// the next Reset or Restore.
	Resources() *Resources

	// CloseResource closes c. A panic passes through the engine, as that of a
	// callback would.
	CloseResource(c io.Closer)

	// Reclaim returns, and forgets, the Serial of a postponed event whose call
	// has been abandoned. One that is no longer postponed is harmless.
	Reclaim() (serial uint64, ok bool)

	// StopIfIdle stops the machine if no event is in its mailbox and no call is
	// unanswered, and reports whether it did. The engine has checked its own part.
	StopIfIdle() bool
}

// Surroundings is what a callback's Entry can ask for, from any goroutine.
type Surroundings[E any] interface {
	// Context returns the context of the callback that has this turn number.
	Context(turn uint64) context.Context
	Now() time.Time
	Self() Ref[E]
	Process() Process
	Scope() *task.Scope
}

// A Ref has the methods of machine.Ref, so each converts to the other.
type Ref[E any] interface {
	Send(ctx context.Context, ev E) error
	TrySend(ev E) error
}

// A Process is a machine.Process. That type cannot be named here, since package
// machine imports this one.
type Process interface {
	Exit(reason error)
}
