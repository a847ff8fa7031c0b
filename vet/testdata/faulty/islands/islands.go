// States that lead only to each other, and one with no way out.
package islands

import (
	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Closed State = iota
	Jammed
	Open   // want `nothing leads to state Open`
	Locked // want `nothing leads to state Locked`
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
	if ev == Key {
		return m.Stop()
	}
	switch m.State() {
	case Closed:
		return m.PostponeInto(Jammed)
	case Open:
		return m.Transition(Locked)
	case Locked:
		return m.Transition(Open)
	}
	if ev == Pull {
		return m.Transition(m.State())
	}
	return m.Postpone() // want `event Push is postponed in state Jammed, which can never be left`
}
