// A map from pairs to states.
package maptable

import (
	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Closed State = iota
	Open
	Locked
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

type pair struct {
	State
	Event
}

var next = map[pair]State{
	{Closed, Push}: Open, {Closed, Pull}: Closed, {Closed, Key}: Locked,
	{Open, Push}: Open, {Open, Pull}: Closed, {Open, Key}: Open,
	{Locked, Push}: Locked, {Locked, Pull}: Locked, {Locked, Key}: Closed,
}

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	if to, ok := next[pair{m.State(), ev}]; ok {
		return m.Transition(to)
	}
	return m.Unhandled()
}
