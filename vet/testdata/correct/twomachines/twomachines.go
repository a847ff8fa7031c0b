// Two machines that share a type of states and use different parts of it.
package twomachines

import (
	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Closed State = iota
	Open
	Locked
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

var Swing = machine.New(Closed, door{}, func(_ *door, m Turn, _ Event) Step {
	switch m.State() {
	case Closed:
		return m.Transition(Open)
	case Open:
		return m.Transition(Closed)
	}
	return m.Unhandled()
})

var Safe = machine.New(Closed, door{}, func(_ *door, m Turn, _ Event) Step {
	switch m.State() {
	case Closed:
		return m.Transition(Locked)
	case Locked:
		return m.Transition(Closed)
	}
	return m.Unhandled()
})
