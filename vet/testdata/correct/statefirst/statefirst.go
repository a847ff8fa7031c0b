// A switch on the state around switches on the event.
package statefirst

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

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	switch m.State() {
	case Closed:
		switch ev {
		case Push:
			return m.Transition(Open)
		case Key:
			return m.Transition(Locked)
		case Pull:
			return m.Keep()
		}
	case Open:
		switch ev {
		case Pull:
			return m.Transition(Closed)
		case Key:
			d.uses++
			fallthrough
		case Push:
			return m.Postpone()
		}
	case Locked:
		if ev == Key {
			return m.Transition(Closed)
		}
		return m.Keep()
	}
	return m.Unhandled()
}
