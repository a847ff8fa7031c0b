package machine

import (
	"context"
	"errors"
	"time"
	"unsafe"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/core/waitgraph"
	"github.com/heddle-go/heddle/internal/hook/exec"
)

// A Spec describes a machine with states S, data D and events E. Only OnEvent
// is required. No two callbacks of a machine ever run at the same time, and a
// panic in any of them stops it abnormally.
type Spec[S comparable, D, E any] struct {
	Label string // names the machine in logs and errors
	State S      // the initial state; states are compared with ==
	Data  D      // the initial data

	// Hierarchy, if set, nests states inside one another.
	Hierarchy *Hierarchy[S]

	// Init runs before Start returns. A Transition picks the initial state, and
	// events injected with Then precede the mailbox. Stop, Fail, a panic or
	// overrunning InitTimeout makes Start fail.
	Init func(data *D, m Entry[S, E]) Step[S, E]

	// OnEvent handles one event.
	OnEvent func(data *D, m Turn[S, E], ev E) Step[S, E]

	// OnEnter runs for each state that is entered, the initial one included,
	// outermost first. from is the leaf that the machine was last in, except that it
	// equals m.State() on the initial calls and for the state that Reenter names.
	OnEnter func(data *D, m Entry[S, E], from S) Step[S, E]

	// OnExit runs for each state that is left, innermost first, at a stop too. The
	// state's tasks are still running and what it owns is still open, unless an exit
	// from outside has come first. Even then ctx is live, until a Kill that finds the
	// machine stopping already.
	OnExit func(data *D, ctx context.Context, state S)

	// OnShutdown makes a normal stop from outside graceful: that by Stop, by the end
	// of the scope or by a supervisor. The machine refuses sends from then on, handles
	// those that it had accepted, and calls OnShutdown once. Its tasks and timeouts
	// then go on until a step stops it. Durable machines never call it.
	OnShutdown func(data *D, m Entry[S, E]) Step[S, E]

	// OnStop runs last, once, if Init succeeded. A nil reason is a normal stop.
	// Only Kill cancels ctx.
	OnStop func(data *D, ctx context.Context, state S, reason error)

	// OnDrop receives each accepted, injected or emitted event that will never
	// be handled, so that what it holds can be released. It is too late to
	// reply. Without OnDrop, the number dropped is logged.
	OnDrop func(data *D, ev E)

	// InitTimeout bounds Start's wait for Init. 0 is five seconds.
	InitTimeout time.Duration

	// ShutdownTimeout bounds a graceful stop, counting from the request. It then acts
	// as an Exit with ErrShutdownTimeout. 0 is five seconds. It needs an OnShutdown.
	ShutdownTimeout time.Duration

	// Name, if set, is held by the machine from before Init until it has stopped.
	Name *Name[E]

	// TrapExits lets the callback in progress finish undisturbed when an exit
	// signal stops the machine. Otherwise its context is cancelled, and what the
	// machine owns is closed, at once.
	TrapExits bool

	// Unlinked keeps an abnormal stop from failing the scope. It is still logged,
	// and reaches Err, links and watchers.
	Unlinked bool

	// Mailbox is how many events may wait, apart from the one in hand and
	// postponed ones: 65,536 if 0, or Unbounded. Memory is taken as needed.
	Mailbox int

	// MaxPostponed limits postponed events; 0 is no limit. At the limit an
	// abandoned call is dropped to make room, or else the event in hand is, and
	// its call fails with ErrTooManyPostponed.
	MaxPostponed int

	// On is where callbacks run: Go's scheduler if nil, Inline, or a worker.Place.
	On Executor
}

// Unbounded is the [Spec.Mailbox] that never makes a sender wait.
const Unbounded = -1

// An Executor is a place for a machine's callbacks to run: [Inline], or a
// worker.Place.
type Executor interface{ exec.Provider }

// Inline is the Executor for handlers that never block. Send and [Call] run an
// idle machine on the sender's goroutine, for the sender's event and its
// consequences only; a busy one queues the event as usual. The sender's
// context cannot interrupt the handler, and a panic fails the machine, not the
// sender.
var Inline Executor = exec.Inline()

// New returns the Spec with these three fields. It exists to infer the types.
func New[S comparable, D, E any](state S, data D, onEvent func(*D, Turn[S, E], E) Step[S, E]) Spec[S, D, E] {
	checkFunc("New", onEvent == nil)
	return Spec[S, D, E]{State: state, Data: data, OnEvent: onEvent}
}

// Errors of this package. They are often wrapped, to add labels and reasons:
// test for them with errors.Is.
var (
	// ErrStopped is for a send, call or request to a machine that is stopping.
	ErrStopped = lifecycle.ErrStopped
	// ErrKilled is the exit reason after Kill.
	ErrKilled = lifecycle.ErrKilled
	// ErrUnhandled is the exit reason after [Turn.Unhandled].
	ErrUnhandled = engine.ErrUnhandled
	// ErrMailboxFull is for a send that cannot wait for room.
	ErrMailboxFull = errors.New("machine: mailbox full")
	// ErrTooManyPostponed is for a call postponed beyond [Spec.MaxPostponed].
	ErrTooManyPostponed = engine.ErrTooManyPostponed
	// ErrInitTimeout is from Start, when Init overruns [Spec.InitTimeout].
	ErrInitTimeout = errors.New("machine: Init timed out")
	// ErrShutdownTimeout is the exit reason when a graceful stop overruns
	// [Spec.ShutdownTimeout].
	ErrShutdownTimeout = lifecycle.ErrShutdownTimeout
	// ErrNameTaken is from Start, when another machine holds [Spec.Name].
	ErrNameTaken = errors.New("machine: name taken")
	// ErrNoHolder is for a send to a [Name] that no machine holds.
	ErrNoHolder = errors.New("machine: name has no holder")
	// ErrCallCycle is for a callback's wait that leads back to its own machine.
	ErrCallCycle = waitgraph.ErrCycle
)

// internal returns s as package lifecycle sees it. It is not a copy. A new field of
// Spec must be added to lifecycle.Spec too, in the same place.
func (s *Spec[S, D, E]) internal() *lifecycle.Spec[S, D, E] {
	return (*lifecycle.Spec[S, D, E])(unsafe.Pointer(s))
}

func (s *Spec[S, D, E]) check() {
	if err := s.internal().Check(); err != nil {
		panic("machine: " + err.Error())
	}
}

func checkFunc(call string, isNil bool) {
	if isNil {
		panic("machine: " + call + " with a nil function")
	}
}

// labelled says which machine or name err is about, if that has a label.
func labelled(label string, err error) error { return lifecycle.Labelled(label, err) }
