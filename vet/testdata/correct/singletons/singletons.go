// States that are variables.
package singletons

import (
	"github.com/heddle-go/heddle/machine"
)

type phase struct{ name string }

var (
	Closed = &phase{"closed"}
	Open   = &phase{"open"}
)

type State = *phase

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

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	switch m.State() {
	case Closed:
		return m.Transition(Open)
	case Open:
		return m.Transition(Closed)
	}
	return m.Unhandled()
}
