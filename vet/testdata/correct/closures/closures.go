// Local functions that capture the turn and each other, under Supervised.
package closures

import (
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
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

func Child(limit int) supervisor.Child {
	seen := 0
	handle := func(d *door, m Turn, ev Event) Step {
		to, in := m.Transition, func(s State) bool { return m.State() == s }
		if seen++; seen > 3 {
			return to(Locked)
		}
		if in(Closed) {
			return to(Open)
		}
		if in(Open) || in(Locked) {
			return to(Closed)
		}
		return m.Unhandled()
	}
	return machine.Supervised("door", func() machine.Spec[State, door, Event] {
		return machine.New(Closed, door{uses: limit}, handle)
	})
}
