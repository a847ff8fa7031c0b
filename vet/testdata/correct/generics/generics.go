// Generic helpers that test the event's type and the state.
package generics

import (
	"slices"

	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Closed State = iota
	Open
	Locked
)

type Event interface{ event() }

type (
	Push struct{ Force int }
	Pull struct{}
	Key  struct{ Code string }
)

func (Push) event() {}
func (Pull) event() {}
func (Key) event()  {}

type (
	Turn = machine.Turn[State, Event]
	Step = machine.Step[State, Event]
)

type door struct{ uses int }

func is[T Event](ev Event) bool {
	_, ok := ev.(T)
	return ok
}

func on[T Event, S comparable](m machine.Turn[S, Event], ev Event, to S) (machine.Step[S, Event], bool) {
	return m.Transition(to), is[T](ev)
}

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	if step, ok := on[Push](m, ev, Open); ok {
		return step
	}
	if is[Pull](ev) && slices.Contains([]State{Open, Closed, Locked}, m.State()) {
		return m.Transition(Closed)
	}
	if is[Key](ev) {
		return m.Transition(Locked)
	}
	return m.Unhandled()
}
