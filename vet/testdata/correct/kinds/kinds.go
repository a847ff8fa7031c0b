// An event that is one struct with a kind.
package kinds

import (
	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Closed State = iota
	Open
	Locked
)

type Kind int

const (
	Push Kind = iota + 1
	Pull
	Key
)

type Event struct {
	Code string
	Kind Kind
}

type (
	Turn = machine.Turn[State, Event]
	Step = machine.Step[State, Event]
)

type door struct{ uses int }

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	switch ev.Kind {
	case Push:
		return m.Transition(Open)
	case Pull:
		return m.Transition(Closed)
	case Key:
		return m.Transition(Locked)
	}
	return m.Unhandled()
}
