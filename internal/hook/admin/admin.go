// Package admin is how tools see durable machines without their Go types. Package
// durable implements it; the inspector, durable.AdminHandler and the command line
// use it. It imports no storage.
//
// States, data and events are the JSON that was stored, under whatever Version
// wrote them. Nothing is migrated.
package admin

import (
	"context"
	"encoding/json"
	"iter"
	"time"
)

// An Engine is one namespace. Its methods may be called from any goroutine, and
// fail with the errors of package durable. An error ends a sequence.
type Engine interface {
	Namespace() string

	// Kinds returns, sorted, the kinds that have been hosted or sent to.
	Kinds(ctx context.Context) ([]string, error)

	// Count returns how many machines are in each state, sorted by State.
	Count(ctx context.Context, kind string) ([]Count, error)

	// Backlog returns how many events wait, and when the oldest was stored.
	Backlog(ctx context.Context, kind string) (events int, oldest time.Time, err error)

	// Hosts returns those that hold partitions of the kind, sorted by ID.
	Hosts(ctx context.Context, kind string) ([]Host, error)

	// List yields the machines that match q, longest in their state first.
	List(ctx context.Context, kind string, q Query) iter.Seq2[Machine, error]

	Describe(ctx context.Context, kind, key string) (Machine, error)

	// History yields a machine's steps, oldest first.
	History(ctx context.Context, kind, key string) iter.Seq2[Change, error]

	// DeadLetters yields a kind's dead letters, oldest first.
	DeadLetters(ctx context.Context, kind string) iter.Seq2[DeadLetter, error]

	Retry(ctx context.Context, kind, id string) error
	Discard(ctx context.Context, kind, id string) error

	// Force is Fleet.Force. It waits for a host of the kind, in any process.
	Force(ctx context.Context, kind, key string, revision uint64, to json.RawMessage, why string) error

	// QueueForce is Force, but returns once the request is stored. If that later
	// fails, the host logs it.
	QueueForce(ctx context.Context, kind, key string, revision uint64, to json.RawMessage, why string) error
}

// A Count is the number of machines in one state.
type Count struct {
	State    json.RawMessage
	Parents  []json.RawMessage // innermost first
	Machines int
	Final    int // how many of them have stopped
}

// A Host is a process that runs a share of a kind's keys.
type Host struct {
	ID         string
	Partitions int
	Local      bool // it belongs to this Engine
	Alive      bool // it has just been heard from
}

// A Query selects machines. Its zero value selects all.
type Query struct {
	States        []json.RawMessage // a parent matches its children
	EnteredBefore time.Time
	After         string // the Cursor of the last machine of the previous page
}

// A Machine is one as last committed.
type Machine struct {
	Key     string
	Cursor  string // for Query.After
	Version int    // of the Kind that wrote it
	State   json.RawMessage
	Parents []json.RawMessage // innermost first
	Data    json.RawMessage
	Final   bool
	Error   string // why it stopped, if it failed

	Revision                  uint64
	Created, Entered, Updated time.Time

	Timeouts  []Timeout // in the order of expiry
	Tasks     []Task
	Postponed []Event
}

// An Event is a stored event. Name is its key in Kind.Events, or else "".
type Event struct {
	Name string
	Body json.RawMessage
}

// A Timeout is one that is armed.
type Timeout struct {
	Kind     string // "state", "event", "named" or "every"
	Name     string
	Deadline time.Time
	Event    Event
}

// A Task is one that has been started and has not ended.
type Task struct {
	Name string // "" for a state task

	// For an activity.
	Activity  string
	Attempts  int // begun so far
	LastError string
	NextTry   time.Time // zero while an attempt is running
}

// A Change is one step in a machine's history.
type Change struct {
	Time     time.Time
	Revision uint64
	From, To json.RawMessage // From is nil for the step that created the machine
	Cause    string          // as in durable.Change
	Event    Event
	Note     string
}

// A DeadLetter is an event that could not be handled.
type DeadLetter struct {
	ID      string
	Key     string
	Event   Event
	Version int
	Error   string
	Time    time.Time
}
