// A state that only a durable machine's Resume leads to.
package resumed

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

func Resume(_ *door, m machine.Entry[State, Event], lost []string) Step {
	if len(lost) > 0 {
		return m.Transition(Locked)
	}
	return m.Keep()
}

func handle(d *door, m Turn, ev Event) Step {
	return m.Transition(Open)
}
