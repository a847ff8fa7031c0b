// States that are types.
package sealed

import (
	"github.com/heddle-go/heddle/machine"
)

type State interface{ state() }

type (
	Closed struct{}
	Open   struct{ since int }
	Locked struct{} // want `nothing leads to state Locked`
)

func (Closed) state() {}
func (Open) state()   {}
func (Locked) state() {}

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

var Spec = machine.New[State](Closed{}, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	if m.State() == (Closed{}) {
		return m.Transition(Open{d.uses})
	}
	if _, ok := m.State().(Open); ok && ev != Key || ev == Push {
		return m.Transition(Closed{})
	}
	return m.Unhandled() // want `^event Key in state Open can` `^events Pull and Key in state Locked can`
}
