// An array of handlers, filled by init, with a constant that counts the states.
package arraytable

import (
	"github.com/heddle-go/heddle/machine"
)

type State uint8

const (
	Closed State = iota
	Open
	Locked
	numStates

	Initial = Closed
)

type Event int

const (
	Push Event = iota
	Pull
	Key
)

type (
	Turn = machine.Turn[State, Event]
	Step = machine.Step[State, Event]
)

type door struct{ uses int }

var handlers [numStates]func(Turn, Event) Step

func init() {
	for s := range numStates {
		handlers[s] = func(m Turn, _ Event) Step { return m.Transition((s + 1) % numStates) }
	}
}

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	if m.State() < numStates && handlers[m.State()] != nil {
		return handlers[m.State()](m, ev)
	}
	return m.Unhandled()
}
