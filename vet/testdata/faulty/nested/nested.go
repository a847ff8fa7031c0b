// Pairs left out of nested switches and conditions.
package nested

import (
	"fmt"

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
	if err := record(m.State(), ev); err != nil {
		return m.Fail(err)
	}
	switch m.State() {
	case Closed:
		switch ev.(type) {
		case Push:
			return m.Transition(Open)
		case Key:
			return m.Transition(Locked)
		default:
			return m.Unhandled() // want `^event Pull in state Closed can reach Unhandled$`
		}
	case Open:
		if _, ok := ev.(Key); !ok {
			return m.Transition(Closed)
		}
	}
	if key, ok := ev.(Key); m.State() == Locked && (!ok || key.Code == "1234") {
		return m.Transition(Closed)
	}
	return m.Unhandled() // want `^event Key in states Open and Locked can reach Unhandled$`
}

func record(s State, ev Event) error {
	_, err := fmt.Println(s, ev)
	return err
}
