// A method for each state, and a helper that may decline.
package perstate

import (
	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Closed State = iota
	Open
	Locked
)

type Event interface{ event() }

type (
	Push struct{ Force int }
	Pull struct{}
	Key  struct{ Code string }
)

func (Push) event() {}
func (Pull) event() {}
func (Key) event()  {}

type (
	Turn = machine.Turn[State, Event]
	Step = machine.Step[State, Event]
)

type door struct{ uses int }

var Spec = machine.Spec[State, door, Event]{OnEvent: (*door).handle}

func (d *door) handle(m Turn, ev Event) Step {
	if step, ok := d.common(m, ev); ok {
		return step
	}
	if m.State() == Open {
		return d.open(m, ev)
	}
	return d.shut(m, ev)
}

func (d *door) common(m Turn, ev Event) (Step, bool) {
	if key, ok := ev.(Key); ok {
		if key.Code == "" {
			return m.Keep(), true
		}
		return m.Transition(Locked), true
	}
	return m.Unhandled(), false
}

func (d *door) open(m Turn, ev Event) Step {
	switch ev.(type) {
	case Push, Pull:
		return m.Transition(Closed)
	}
	return m.Unhandled()
}

func (d *door) shut(m Turn, ev Event) Step {
	if _, ok := ev.(Push); ok {
		return m.Transition(Open)
	} else if ev == (Pull{}) {
		return m.Keep()
	}
	return m.Unhandled()
}
