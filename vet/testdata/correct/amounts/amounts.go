// Constants that are amounts, and a default for values that are none of the constants.
package amounts

import (
	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Closed State = iota
	Open
	Broken
	AtMax
)

type Cents int

const (
	Nickel Cents = 5
	Dime   Cents = 10
)

type Event struct {
	Coin Cents
	Rate float64
}

type (
	Turn = machine.Turn[State, Event]
	Step = machine.Step[State, Event]
)

type door struct{ credit Cents }

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	if d.credit += ev.Coin; d.credit > Dime {
		return m.Transition(AtMax)
	}
	switch ev.Coin {
	case Nickel, Dime:
		if ev.Rate < 0.5 {
			return m.Keep()
		} else if ev.Rate >= 0.5 {
			return m.Transition(Open)
		}
	default:
		return m.Transition(Broken)
	}
	return m.Unhandled()
}
