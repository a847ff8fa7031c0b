// Strings for states and a struct with a kind for events, in a handler that only tests start.
package loose

import (
	"github.com/heddle-go/heddle/machine"
)

type Op int

const (
	Get Op = iota
	Put
)

type Event struct {
	Op  Op
	Key string
}

type (
	Turn = machine.Turn[string, Event]
	Step = machine.Step[string, Event]
)

var Spec = machine.New("cold", 0, func(_ *int, m Turn, ev Event) Step {
	if ev.Op == Put {
		return m.Transition("warm")
	}
	if m.State() == "warm" {
		return m.Keep()
	}
	return m.Unhandled() // want `event Get in state "cold"`
})

func unstarted(_ *int, m machine.Turn[bool, Op], op Op) machine.Step[bool, Op] {
	if m.State() || op == Get {
		return m.Transition(!m.State())
	}
	return m.Unhandled() // want `event Put in state false`
}
