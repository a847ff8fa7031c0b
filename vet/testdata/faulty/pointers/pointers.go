// An event that is sent as a pointer and expected as a value.
package pointers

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

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	switch ev.(type) {
	case Push:
		return m.Transition(Open).Then(&Key{})
	case Pull:
		return m.Transition(Closed)
	case Key:
		return m.Transition(Locked)
	}
	if m.State() != Open {
		return m.Postpone()
	}
	return m.Unhandled() // want `event \*Key in state Open`
}
