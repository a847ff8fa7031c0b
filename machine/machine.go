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

// An event goes from send.go into mailbox.go, and is taken from there by
// loop.go, which calls the handler and gives its step to the engine. idle.go
// finds and retires goroutines, and stop.go ends it all.
//
// Whoever moves sched to busy becomes the machine's runner, and alone may touch
// the engine, the data and the fields marked as the runner's, until it moves
// sched back. While sched is not busy, they may be read under mu.

// A Machine is a running state machine. It is a [Ref] and a [Process], and its
// methods may be called from any goroutine.
type Machine[S comparable, D, E any] struct {
	// Senders write the first cache line and the runner the last ones, with
	// fields that seldom change in between. An idle machine is this struct and
	// nothing more, so think twice before adding to it.
	box *mailbox[E] // guarded by p.mu; nil while there is no need of it
	p   proc

	name      *Name[E]
	callbacks lifecycle.Callbacks[S, D, E]
	trail     [trailLen]S // guarded by p.mu; the current state is last

	alarm   *alarm // the runner's
	handled uint64 // the runner's
	eng     engine.Machine[S, E]
	data    D
}

const trailLen = 4

// A proc is the part of a Machine that does not depend on its types.
type proc struct {
	mu sync.Mutex

	// Guarded by mu.
	status    lifecycle.Status
	sched     sched
	suspended bool
	streak    uint8 // how many times in a row it has been idle only briefly
	moves     uint8 // changes of state, up to the length of the trail
	over      bool  // Done is closed, or must be made so

	// Fixed by Start. They are here to share a word with the fields above.
	inline, unlinked bool
	hasOptions       bool // rare.options is set

	// Guarded by mu.
	lender context.Context // of the sender on whose goroutine it is running
	since  clock.Time      // when it entered its state
	rare   *rare

	// Fixed by Start.
	label    string
	scope    owner.Scope
	runner   exec.Runner
	service  owner.Service
	capacity int32 // negative is none

	// Set under mu, and read by the runner between events.
	alert     atomic.Bool // there is a stop, a request or a suspension to see to
	crowded   atomic.Bool // senders are waiting for room
	idleAt    uint32      // the runner's: when it last went idle, in microseconds that wrap
	observers atomic.Pointer[[]observe.Observer]

	contexts atomic.Pointer[contextBlock] // set under mu
	waits    atomic.Pointer[waitState]    // nil until needed, and then fixed
	shown    atomic.Pointer[shown]        // the runner's, for the inspector to read
}

type sched uint8

const (
	idle   sched = iota
	parked       // idle, with a goroutine lingering
	busy
)

// rare is the state that most machines never need. proc.mu guards it.
type rare struct {
	options any // the machine's *lifecycle.Options, if it has any; fixed by Start

	branch        owner.Branch
	children      *task.Scope
	works         list.List[*work]   // tasks whose goroutines have not returned, oldest first
	feeds         list.List[anyFeed] // live tasks that have no goroutine; only the runner changes it
	shutdownTimer *time.Timer        // ends a shutdown that takes too long

	links     map[*proc]uint64 // each with the value that linksMade had when it was made
	linksMade uint64
	done      chan struct{}
	reported  bool   // a crash has been logged
	culprit   string // the type of the event whose handler failed
	dropped   int    // with no OnDrop to take them
}

func (p *proc) rarely() *rare {
	if p.rare == nil {
		p.rare = &rare{branch: owner.Branch{Env: p.scope.Env()}}
	}
	return p.rare
}

// inner is a Machine with the methods that the engine, its scope, its executor
// and its calls need, and that users must not see.
type inner[S comparable, D, E any] Machine[S, D, E]

func (m *Machine[S, D, E]) inner() *inner[S, D, E] { return (*inner[S, D, E])(m) }
func (h *inner[S, D, E]) outer() *Machine[S, D, E] { return (*Machine[S, D, E])(h) }

// typed is how a proc reaches the rest of its Machine.
type typed interface {
	observe.Source
	turns() uint64
	Exit(reason error, kind lifecycle.ExitKind)
}

func (p *proc) typed() typed { return p.service.Value.Member.(typed) }

func (h *inner[S, D, E]) turns() uint64 { return h.eng.Turns() }
