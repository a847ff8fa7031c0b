// Holes in tables.
package tables

import (
	"example.com/machines/shared/parts"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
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

var next = map[State]map[Event]State{
	Closed: {Push: Open, Pull: Closed, Key: Locked},
	Open:   {Push: Open, Pull: Closed},
}

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	to, ok := next[m.State()][ev]
	if !ok {
		return m.Unhandled() // want `^event Key in state Open can` `^events Push, Pull and Key in state Locked can`
	}
	return m.Transition(to)
}

type rule = parts.Rule[bool, Event]

func Start(s *task.Scope) {
	machine.Start(s, parts.FromRules( // want `event Key in state true`
		rule{false, Push, true}, rule{false, Pull, false}, rule{false, Key, false},
		rule{true, Push, true}, rule{true, Pull, false},
	))
}
