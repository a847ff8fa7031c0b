// A Spec in a package-level variable, which is finished where it is started.
package amended

import (
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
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

var spec = machine.Spec[State, door, Event]{OnEvent: handle}

func Start(s *task.Scope, done <-chan struct{}) {
	spec.OnEnter = func(d *door, m machine.Entry[State, Event], from State) Step {
		if from == Open && d.uses > 3 {
			return m.Transition(Locked)
		}
		return m.Keep()
	}
	machine.Start(s, spec)
	for {
		select {
		case <-done:
			return
		case <-time.After(time.Second):
		}
	}
}

func handle(d *door, m Turn, ev Event) Step {
	if m.State() == Open {
		return m.Transition(Closed)
	}
	return m.Transition(Open)
}
