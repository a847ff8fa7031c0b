// Package observe is how the core shows itself: a tree that can be read at
// any moment, with nothing set up beforehand, and one hook for what happens.
package observe

import (
	"context"
	"time"

	"github.com/heddle-go/heddle/internal/hook/admin"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// A Source is a live node of the tree. Sources are comparable, and equal
// only if they are the same thing.
type Source interface {
	// Describe takes short locks only, and never waits for users' code.
	Describe() Node
}

// A Node is a snapshot of one Source. Exactly one of the pointers is set.
type Node struct {
	Label    string
	Children []Source
	Mark     Mark // under which its code runs, or nil

	Scope      *Scope
	Service    *Task // a function given to Scope.Service
	Machine    *Machine
	Keyed      *Keyed
	Supervisor *Supervisor
	Child      *Child
	Pool       *Pool
	Durable    *Durable
}

// Durable describes a durable engine, whose machines are in storage and not in the tree.
type Durable struct {
	admin.Engine
	Hosted map[string]HostedKind // by name
}

// HostedKind is what only a process that hosts a kind of durable machine knows of it.
type HostedKind struct {
	Marks []Mark // under which its hosts run steps

	// StateName names a stored state by its String method, or else returns "".
	StateName func(stored []byte) string
}

// Scope describes a task scope.
type Scope struct {
	Tasks  []Task // those running
	Queued int    // behind the limit
	Limit  int
	Ending bool  // its owner is waiting for it to end
	Cause  error // why it is cancelled, or nil
	Err    error // its first error, or nil
}

// Task describes a running function.
type Task struct {
	Name      string // of a machine's named task
	Func      any    // the user's func value
	Since     clock.Time
	Cancelled bool
	Mark      Mark // under which it runs, or nil if it has no goroutine
	Future    Mark // of its result, or nil

	Subscription *Subscription // nil unless the task reads a topic
}

// Subscription describes one reader of a topic.
type Subscription struct {
	Topic  any    // the *machine.Topic, which is only to compare and to name by its type
	Buffer int    // how far a reader may fall behind
	Lag    uint64 // values published and not yet read; those beyond Buffer are lost
	Missed uint64 // values that the reader has been told it lost

	Published uint64 // to the topic, since it was made
	Closed    bool
}

// Keyed describes a group of machines by key. Its Node's children are the
// machines, oldest first. A key has two while one waits for the other to stop.
type Keyed struct {
	Spec     any // the user's function that makes a key's Spec
	Keys     int // that have a machine
	Stopping bool
}

// Machine describes a state machine.
type Machine struct {
	State   any
	Since   clock.Time // when it entered State
	History []any      // the states before that, oldest first
	Phase   string     // "starting", "running", "draining", "stopping" or "stopped"
	Reason  error      // why it is stopping, or nil
	Handler any        // its OnEvent
	Key     any        // the user's key, or nil if the machine is not in a Keyed
	Scope   Source     // its own scope, which is among the Node's children, or nil

	OnWorker  bool // its callbacks run on one
	Suspended bool
	Busy      bool   // it has been given a goroutine or a worker, or has asked for one
	Callbacks uint64 // finished so far: a busy machine whose count stands still is stuck

	Mailbox, Capacity int // a negative Capacity is none
	Blocked           int // senders waiting for room
	Calls             int // seen by OnEvent, and still unanswered
	Postponed         int
	PostponedSince    clock.Time // since when there have been postponed events

	TimerCount int
	Tasks      []Task
	Waits      []Wait

	// Held returns up to limit of the postponed events, and about as many of the
	// timeouts. A machine that is Busy has until ctx ends to answer between two events.
	Held func(ctx context.Context, limit int) (_ Held, ok bool)
	// Attach adds an observer to this machine until detach is called.
	Attach func(o Observer) (detach func())
	// Data calls fn with a pointer to the machine's data, as Inspect does.
	Data func(ctx context.Context, fn func(data any)) error
}

// Held is the events that a machine is keeping for later. They are shallow copies, so
// only their types may be looked at.
type Held struct {
	Postponed []any
	Timers    []Timer // in the order of expiry
}

// Timer describes an armed timeout.
type Timer struct {
	Kind     string // "state", "event", "named" or "every"
	Name     string
	Deadline clock.Time
	Event    any
}

// Wait says that a machine's running callback is waiting for another machine.
type Wait struct {
	Op string // "Call", "Send", "Stop" and so on
	On Source
}

// Supervisor describes a supervisor. Its Node's children are Child nodes.
type Supervisor struct {
	Strategy string
	Restarts int
	Stopping bool
}

// Child describes a supervisor's child. Its Node's label is the ID.
type Child struct {
	Running     bool
	Stuck       bool
	Restarts    int
	LastErr     error
	LastRestart clock.Time // meaningful if Restarts > 0

	// RestartsInARow counts the restarts since the child last ran for Recovery.
	RestartsInARow int
}

// Recovery is how long a child has to run for its earlier crashes to be history.
const Recovery = 30 * time.Second

// Pool describes a pool of workers.
type Pool struct {
	Scheduler string
	Workers   []Worker
}

// Worker describes one worker. The totals count from its start.
type Worker struct {
	Spare     bool
	Queue     int
	Busy, Age time.Duration
	Rescues   uint64
}
