package machinetest

import (
	"errors"
	"fmt"
	"strings"

	"github.com/heddle-go/heddle/internal/value/describe"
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

	// Complete says that the search tried all that the model allows, though a
	// failure may have ended it. Otherwise Cut names what stood in the way.
	Complete bool
	Cut      string

	// Omitted lists what this machine could meet when live, and the model does not
	// allow for, each with the way to include it.
	Omitted []string

	// Pairs are the states and events that met, in order of their names; at most 10,000.
	Pairs []Pair

	Failure *Failure // nil if there is none
}

// A Pair is a state, and an event that OnEvent was given in it.
type Pair struct {
	State string // after its ancestors, if it is nested: "Connected/Ready"
	Event string // if events are of an interface type, a struct is named by its type alone

	Handled, Postponed bool // on some path
}

// String returns the counts, what was left out, and the failure if there is one.
func (r Report) String() string {
	text := fmt.Sprintf("%d states, %d transitions, depth %d", r.States, r.Transitions, r.Depth)
	if r.Cut != "" {
		text += ", cut short by " + r.Cut
	}
	for _, what := range r.Omitted {
		text += "\nleft out: " + what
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
	const maxError = 16 << 10 // characters, with room for the stack of a panic
	text := "<nil>"
	if f.Err != nil {
		text = describe.Value(struct{ error }{f.Err}, maxError) // the wrapper hides a Format method
	}
	return strings.TrimSuffix(text+"\n"+f.story, "\n")
}
