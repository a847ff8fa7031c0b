// A state that is remembered in the data, and one that drains until it stops.
package history

import (
	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Closed State = iota
	Open
	Paused
	Draining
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

type door struct{ before State }

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	switch s := m.State(); {
	case s == Draining && ev == Key:
		return m.Stop()
	case s == Draining:
		return m.Postpone()
	case s == Paused && ev == Push:
		return m.Transition(d.before)
	case s == Paused:
		return m.Postpone()
	case ev == Push:
		d.before = s
		return m.Transition(Paused)
	case ev == Pull:
		return m.Transition(Open)
	case ev == Key:
		return m.Transition(Draining)
	}
	return m.Unhandled()
}
