// Package chart finds the machines of a package and works out what each does
// with every event in every state. Both heddle vet and heddle graph read the
// result.
//
// It does so in three stages:
//
//  1. explore.go has package interp run each callback in each state, with each
//     event, and keeps what every call may do.
//  2. confine.go sets aside the calls that cannot happen, because the event
//     comes only from another state's timeout or task.
//  3. summary.go turns the other calls into a [Machine].
package chart

import (
	"go/token"

	"github.com/heddle-go/heddle/internal/analysis/interp"
	"github.com/heddle-go/heddle/internal/analysis/ir"
)

// A Machine is an OnEvent, with all that the Specs which have it add.
type Machine struct {
	Name                 string
	Pos                  token.Pos
	StateType, EventType ir.TypeID

	// These say that the type has constants, and the machine may be given a value that is none of them.
	ComputedStates, ComputedEvents bool

	States    []*State
	Events    []*Event
	Reactions []Reaction // all but those that only keep the state
	Gaps      []Gap

	handler string // the ID of its OnEvent
}

// A State is a constant or a type, or a value that the machine is seen to take.
type State struct {
	Name     string
	Pos      token.Pos // of its declaration, if that is in the machine's package
	Parent   *State
	Children []*State // the first is the initial one
	Actions  []Action

	Declared bool // its type or its hierarchy lists it, whether or not the machine uses it
	Other    bool // it stands for the states that could not be listed
	Named    bool // a callback tests for it, or the hierarchy has it
	Targeted bool // a transition from some other state enters it
	Reached  bool // transitions that could be followed enter it from the start
	Spare    bool // it is no state of this machine, though it has the type

	sentinel bool // see ir.Const
	bypassed bool // it is Spec.State, which Init always replaces
}

// Within reports whether s is t or a descendant of t.
func (s *State) Within(t *State) bool {
	for ; s != nil; s = s.Parent {
		if s == t {
			return true
		}
	}
	return false
}

// An Event is a constant or a type, or a value that the handler tests for. A
// Reaction may also have one that stands for a call of Resume or OnShutdown.
type Event struct {
	Name     string
	Other    bool // it stands for the events that could not be listed
	Shutdown bool // it stands for a call of OnShutdown

	// Swallowed is where the handler ends in a plain Keep without ever having
	// named the event, if it does.
	Swallowed token.Pos

	value    *interp.Value // nil if it stands for a callback
	variant  ir.Variant    // zero if it is no constant or type
	sentinel bool          // it is a constant that no event is expected to be
}

// A Reaction is something that the machine may do.
type Reaction struct {
	// From is the state that answers. For Unhandled, which none does, it is the
	// first one asked. Leaf is the innermost active state. Both are nil at the start.
	From, Leaf *State

	Event *Event // nil at the start and in OnEnter
	To    *State // of a transition; nil if that is not known
	Kind  interp.StepKind
	Pos   token.Pos

	Changes  bool // it may count as a change of state
	Unsure   bool // the path to it may be impossible
	Imported bool // the event belongs to another state, and only an importer can send it here
}

// An Action is a timeout, a task, a resource or an injected event that may come with a state.
type Action struct {
	Method string // of machine.Step
	Name   string // of what is named
	What   string // a task's work or a resource; "" if it has no short name
	After  string
	Event  string // "" if it is not known
}

// A Gap is something that could not be followed.
type Gap struct {
	Pos  token.Pos
	What string
}

// Blind returns a reaction that may lead to any state at all, or nil. While
// there is one, a state that is not Reached may be reached all the same.
func (m *Machine) Blind() *Reaction {
	for i, r := range m.Reactions {
		happens := r.From == nil || r.From.Reached
		if happens && (r.Kind == interp.Opaque || r.Kind.Moves() && r.To == nil) {
			return &m.Reactions[i]
		}
	}
	return nil
}
