// Findings that are silenced, and some that are not.
package silenced

import (
	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Closed State = iota
	Open         //heddle:ignore kept for stored records
	Locked       // want `nothing leads to state Locked`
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

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	if ev == Push {
		//heddle:ignore
		// A push is a bug in the sender.
		return m.Unhandled()
	}
	if ev == Key && m.State() == Closed {
		//heddle:ignored is another word
		return m.Unhandled() // want `event Key in state Closed`
	}
	return m.Stop()
}

func Punctuated(m Turn) {
	m.Stop() //heddle:ignore: for a reason
	m.Stop() //nolint:staticcheck //heddle:ignore
	m.Stop() // as //heddle:ignore would // want `discarded`
}
