// A switch on both at once, with string constants and a second dispatch.
package pairs

import (
	"github.com/heddle-go/heddle/machine"
)

type State string

const (
	Closed State = "closed"
	Open   State = "open"
	Locked State = "locked"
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

type pair struct {
	s State
	e Event
}

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	switch (pair{m.State(), ev}) {
	case pair{Closed, Push}, pair{Open, Push}:
		return m.Transition(Open)
	case pair{Closed, Key}, pair{Locked, Pull}:
		return m.Transition(Locked)
	case pair{Open, Pull}, pair{Locked, Key}:
		return m.Transition(Closed)
	case pair{Closed, Pull}, pair{Open, Key}, pair{Locked, Push}:
		return handle(d, m, (ev+1)%3)
	}
	return m.Unhandled()
}
