// States that are types, with payloads and methods.
package sealedstates

import (
	"github.com/heddle-go/heddle/machine"
)

type State interface {
	on(m Turn, ev Event) Step
}

type (
	Closed struct{}
	Open   struct{}
	Locked struct{ tries int }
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

func (Closed) on(m Turn, ev Event) Step {
	if _, ok := ev.(Key); ok {
		return m.Transition(Locked{})
	}
	return m.Transition(Open{})
}

func (Open) on(m Turn, _ Event) Step { return m.Transition(Closed{}) }

func (s Locked) on(m Turn, ev Event) Step {
	switch ev.(type) {
	case Key:
		return m.Transition(Locked{s.tries + 1})
	case Push, Pull:
		return m.Postpone()
	}
	return m.Unhandled()
}

var Spec = machine.New[State](Closed{}, door{}, func(_ *door, m Turn, ev Event) Step { return m.State().on(m, ev) })
