package machinetest

import (
	"errors"
	"fmt"
	"strings"

	"github.com/heddle-go/heddle/internal/value/deep"
)

// Errors of this package. They are wrapped: test for them with errors.Is.
var (
	// ErrEndless is for a machine that runs about a million callbacks in a row.
	ErrEndless = errors.New("machinetest: injection never ends")
	// ErrNeverHandled is for an event that stays postponed whatever happens next.
	// One that can be dropped instead, by a stop or a crash, or be carried beyond
	// Within, is excused if the machine handles the same event on another path.
	ErrNeverHandled = errors.New("machinetest: a postponed event is never handled")
	// ErrNondeterministic is for a move that has had two different results.
	ErrNondeterministic = errors.New("machinetest: a callback is not deterministic")
	// ErrUnexplorable is for something that a search cannot follow: a field that
	// cannot be copied, a call or an exit signal between nodes, or a child in the
	// machine's scope.
	ErrUnexplorable = errors.New("machinetest: cannot be explored")
	// ErrUnreached is for a Reach that was never true.
	ErrUnreached = errors.New("machinetest: Reach was never true")
	// ErrNoReply is for a call through [Driver.Ref] that would have to wait.
	ErrNoReply = errors.New("machinetest: the machine came to rest without replying")
)

// A Report is the result of a search.
type Report struct {
	States      int // distinct configurations seen
	Transitions int // moves tried
	Depth       int // moves to the farthest configuration

	// Complete says that no bound but Within or MaxInFlight cut the search short,
	// though a failure may have ended it. Otherwise Cut names the bound.
	Complete bool
	Cut      string

	// Pairs are the states and events that met, in order of their names; at most 10,000.
	Pairs []Pair

	Failure *Failure // nil if there is none
}

// A Pair is a state, and an event that OnEvent was given in it.
type Pair struct {
	State string
	Event string // if events are of an interface type, a struct is named by its type alone

	Handled, Postponed bool // on some path
}

// String returns the counts, and the failure if there is one.
func (r Report) String() string {
	text := fmt.Sprintf("%d states, %d transitions, depth %d", r.States, r.Transitions, r.Depth)
	if r.Cut != "" {
		text += ", cut short by " + r.Cut
	}
	if r.Failure != nil {
		text += "\n" + r.Failure.String()
	}
	return text
}

// A Failure is what went wrong, and a shortest path to it from the start.
// [Replay] and [System.Replay] follow the path.
type Failure struct {
	Err   error
	Moves []Move

	story string
}

// String returns the error, each move with the callbacks that it ran, and the
// machines as they ended.
func (f *Failure) String() string {
	if f == nil {
		return "no failure"
	}
	return strings.TrimSuffix(fmt.Sprintf("%v\n%s", f.Err, f.story), "\n")
}

// A MoveKind is one of the things that may happen next.
type MoveKind uint8

// The kinds of move. The last three are faults.
const (
	Send      MoveKind = iota // the world sends an event
	Emit                      // a task emits one
	Expire                    // a timeout expires
	Deliver                   // a message arrives
	Drop                      // a message is lost
	Duplicate                 // a message is doubled
	Crash                     // a machine crashes and starts again
)

var moveNames = [...]string{"send", "emit", "expire", "deliver", "drop", "duplicate", "crash"}

// String returns the name of the constant, in lower case.
func (k MoveKind) String() string {
	if int(k) >= len(moveNames) {
		return fmt.Sprintf("MoveKind(%d)", k)
	}
	return moveNames[k]
}

// A Move is one thing that happened, with all that followed in that machine. To
// keep a path as a test, write out its Moves: their exported fields are enough.
type Move struct {
	Kind  MoveKind
	Node  int    // the machine that it happened to, or that a message was for
	From  int    // the sender of a message
	Name  string // of a named task or timeout
	Event any    // nil for a crash

	// A search sets these. A Move that is written out by hand can do without.
	timer   string // the kind of timeout
	place   int    // of a message, among those from From to Node
	several bool   // there are other nodes
}

// String returns the move as one line.
func (m Move) String() string {
	text := m.Kind.String()
	if m.Kind != Crash {
		text += " " + deep.Format(m.Event)
	}
	switch {
	case m.Kind == Emit:
		text += " from " + taskName(m.Name)
	case m.Kind == Expire && m.Name != "":
		text += fmt.Sprintf(" (timeout %q)", m.Name)
	case m.Kind == Expire && m.timer != "":
		text += " (" + m.timer + " timeout)"
	case m.Kind >= Deliver && m.Kind < Crash && m.From == m.Node:
		text += " from itself"
	case m.Kind >= Deliver && m.Kind < Crash:
		text += fmt.Sprintf(" from node %d", m.From)
	}
	if m.several || m.Node != 0 {
		text = fmt.Sprintf("node %d: %s", m.Node, text)
	}
	return text
}
