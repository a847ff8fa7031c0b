// A Spec that its callers finish, with states that only Init and OnEnter lead to.
package factory

import (
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

type State int

const (
	Booting State = iota
	Closed
	Open
	Checking
	Locked
	Gone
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

func base() machine.Spec[State, door, Event] { return machine.New(Booting, door{}, handle) }

func Start(s *task.Scope) (int, error) {
	spec := base()
	spec.OnEnter = enter
	_, n, err := machine.StartWith(s, spec, func(d *door, m machine.Entry[State, Event]) (Step, int) {
		return m.Transition(Closed), d.uses
	})
	return n, err
}

func enter(d *door, m machine.Entry[State, Event], _ State) Step {
	switch m.State() {
	case Checking:
		if d.uses > 9 {
			return m.Transition(Gone)
		}
		return m.Transition(Locked)
	case Gone:
		return m.Stop()
	}
	return m.Keep()
}

func handle(d *door, m Turn, ev Event) Step {
	switch m.State() {
	case Closed, Locked:
		return m.Transition(Open)
	case Open:
		return m.Transition(Checking)
	}
	return m.Unhandled()
}
