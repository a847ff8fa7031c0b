// Generic events, events that are constants, and a state that is a struct.
package requests

import (
	"github.com/heddle-go/heddle/machine"
)

type Phase int

const (
	Idle Phase = iota
	Busy
)

type State struct {
	Phase Phase
	Tries int
}

type Event interface{ event() }

type (
	Get[T any] struct{ Reply machine.Reply[T] }
	Signal     int
	Do         func()
)

const (
	Hup Signal = iota
	Term
)

func (Get[T]) event() {}
func (Signal) event() {}
func (Do) event()     {}

type (
	Turn = machine.Turn[State, Event]
	Step = machine.Step[State, Event]
)

var Spec = machine.New(State{}, 0, func(n *int, m Turn, ev Event) Step {
	switch ev {
	case Hup:
		return m.Transition(State{Busy, min(m.State().Tries+1, 3)})
	case Term:
		return m.Stop()
	}
	switch ev := ev.(type) {
	case nil:
		return m.Unhandled()
	case Get[int]:
		ev.Reply.Send(*n)
		return m.Keep()
	case Get[string]:
		ev.Reply.Send("")
		return m.Keep()
	case Do:
		if ev(); m.State().Phase == Idle || m.State() != (State{}) {
			return m.Transition(State{Phase: Idle})
		}
	}
	return m.Unhandled()
})
