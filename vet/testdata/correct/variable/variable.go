// A Step that is chosen in a variable, then changed by a deferred call.
package variable

import (
	"time"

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

func handle(d *door, m Turn, ev Event) (step Step) {
	defer func() {
		if d.uses++; d.uses > 100 {
			step = m.Transition(Locked)
		}
	}()
	step = m.Unhandled()
	switch ev {
	case Push:
		step = m.Transition(Open)
	case Pull, Key:
		step = m.Transition(Closed)
	}
	return step.EventTimeout(time.Minute, Pull)
}
