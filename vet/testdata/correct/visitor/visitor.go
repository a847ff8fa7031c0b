// Events that handle themselves, and an interface that groups some.
package visitor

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

type command interface {
	Event
	apply(*door, Turn) Step
}

type (
	Push struct{}
	Pull struct{}
	Key  struct{}
)

func (Push) event()  {}
func (*Pull) event() {}
func (Key) event()   {}

func (Push) apply(_ *door, m Turn) Step  { return m.Transition(Open) }
func (*Pull) apply(_ *door, m Turn) Step { return m.Transition(Closed) }

type (
	Turn = machine.Turn[State, Event]
	Step = machine.Step[State, Event]
)

type door struct{ uses int }

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	switch ev := ev.(type) {
	case command:
		return ev.apply(d, m)
	case Key:
		return m.Transition(Locked)
	}
	return m.Unhandled()
}
