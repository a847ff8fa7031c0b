package machine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/hook/exec"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/task"
)

// An event's way through this package:
//
//  1. send.go takes the machine's lock, and puts the event in the mailbox (mailbox.go).
//  2. idle.go gives the machine a runner, if it has none.
//  3. loop.go, on that runner, takes the event with no lock and calls OnEvent. Packages
//     lifecycle and engine apply the step.
//  4. idle.go retires the runner when the mailbox is empty.
//
// A machine has no goroutine of its own. Its runner is whichever goroutine or worker
// has set proc.busy, and only the runner may touch the engine, the data and the fields
// that are marked as the runner's. While the machine is not busy, anyone may read those
// under the lock.

// A Machine is a running state machine. It is a [Ref] and a [Process], and its
// methods may be called from any goroutine.
type Machine[S comparable, D, E any] struct {
	locatable // takes no room

	// An idle machine is this struct and nothing more, so think twice before adding
	// to it. The order matters too: senders write the first cache line and the runner
	// the last ones, and the fields in between seldom change.
	box *mailbox[E] // guarded by p.mu; nil while there is no need of it
	p   proc

	name      *Name[E]                     // fixed; or nil
	callbacks lifecycle.Callbacks[S, D, E] // fixed
	recent    [recentStates]S              // guarded by p.mu; the current state is last

	// The runner's.
	handled uint64 // for Status
	eng     engine.Machine[S, E]
	data    D
}

// recentStates is how many states a machine remembers for its crash report.
const recentStates = 4

// A proc is the part of a Machine that does not depend on its types.
type proc struct {
	// mu guards the mailbox and the fields that say so. It is never held during a
	// callback or a wait. Whenever it is free, a machine that has work is busy.
	mu sync.Mutex

	// Guarded by mu.
	status      lifecycle.Status
	busy        bool // it has a runner, or one is on its way
	suspended   bool
	doneClosed  bool  // Done is closed, or must be made so
	briefIdles  uint8 // how many times in a row it has been idle only briefly
	transitions uint8 // how many of Machine.recent precede the current state

	// Fixed by Start. They are here to share a word with the fields above.
	place      place
	unlinked   bool
	hasOptions bool // extras.options is set

	// Guarded by mu.
	lender context.Context // of the sender on whose goroutine an Inline machine is running
	since  clock.Time      // when it entered its state
	extras *extras         // nil until it is needed, and then fixed

	// Fixed by Start.
	label    string
	scope    owner.Scope
	runner   exec.Runner // nil unless its callbacks run on a worker
	service  owner.Service
	capacity int32 // of the mailbox; negative is no limit

	// Set under mu, and read by the runner between events with no lock.
	alert      atomic.Bool // there is a stop, a request or a suspension to see to
	hasBlocked atomic.Bool // senders may be waiting for room

	idleAt    uint32                             // the runner's: when it last went idle, in microseconds that wrap
	observers atomic.Pointer[[]observe.Observer] // set under mu; the slice never changes
	waits     atomic.Pointer[waitState]          // nil until it is needed, and then fixed
	activity  atomic.Pointer[activity]           // nil until it is needed, and again once trimmed
}

// A place is where a machine's callbacks run.
type place uint8

const (
	onScheduler place = iota
	onSender          // it is Inline
	onWorker
)

// placeOf returns the place of an Executor, which may be nil, and its worker.
func placeOf(on Executor) (place, exec.Runner) {
	worker, inline := exec.Of(on)
	switch {
	case inline:
		return onSender, nil
	case worker != nil:
		return onWorker, worker
	}
	return onScheduler, nil
}

// extras is the state that most machines never need. proc.mu guards it.
type extras struct {
	options any // the machine's *lifecycle.Options, if it has any; fixed by Start

	branch        owner.Branch       // from which scopes opened with its context hang
	children      *task.Scope        // of its tasks and children, or nil
	works         list.List[*work]   // tasks whose goroutines have not returned, oldest first
	feeds         list.List[anyFeed] // live tasks that have no goroutine; only the runner changes it
	shutdownTimer *time.Timer        // ends a shutdown that takes too long

	links     map[*proc]uint64 // each with the value that linksMade had when it was made
	linksMade uint64
	done      chan struct{} // nil until somebody asks for it

	reported    bool   // a crash has been logged
	failedEvent string // the type of the event whose handler failed, for the next report
	dropped     int    // events that there was no OnDrop to take
}

// needExtras returns p.extras, which it makes if need be. The caller holds the lock.
func (p *proc) needExtras() *extras {
	if p.extras == nil {
		p.extras = &extras{branch: owner.Branch{Env: p.scope.Env()}}
	}
	return p.extras
}

// activity is the state that a machine needs while its callbacks use their contexts,
// or while it has timeouts or postponed events. An idle machine with neither lets go
// of it.
type activity struct {
	contexts atomic.Pointer[contextBlock] // set under proc.mu; see context.go
	alarm    alarm                        // the runner's
	counts   counts                       // for the inspector
}

func (p *proc) needActivity() *activity {
	for {
		if a := p.activity.Load(); a != nil {
			return a
		}
		p.activity.CompareAndSwap(nil, new(activity))
	}
}

// inner is a Machine with the methods that the engine, its scope, its executor
// and its calls need, and that users must not see.
type inner[S comparable, D, E any] Machine[S, D, E]

func (m *Machine[S, D, E]) inner() *inner[S, D, E] { return (*inner[S, D, E])(m) }
func (h *inner[S, D, E]) outer() *Machine[S, D, E] { return (*Machine[S, D, E])(h) }

// anyMachine is an inner, whatever its types.
type anyMachine interface {
	observe.Source
	turns() uint64
	Exit(reason error, kind lifecycle.ExitKind)
}

// machine returns the rest of p's Machine. Its place in its scope points to that
// already, which saves a field.
func (p *proc) machine() anyMachine { return p.service.Value.Member.(anyMachine) }

func (h *inner[S, D, E]) turns() uint64 { return h.eng.Turns() }
