// A handler wrapped by a generic function, and a table kept in the data.
package middleware

import (
	"log"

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

type door struct {
	uses     int
	handlers map[Event]func(Turn) Step
}

func (d *door) count() {
	if d.uses++; d.uses%10 == 0 {
		log.Print(d.uses)
	}
}

func logged[S comparable, D, E any](spec machine.Spec[S, D, E]) machine.Spec[S, D, E] {
	inner := spec.OnEvent
	spec.OnEvent = func(d *D, m machine.Turn[S, E], ev E) machine.Step[S, E] {
		log.Printf("%v in %v", ev, m.State())
		return inner(d, m, ev)
	}
	return spec
}

func to(s State) func(Turn) Step { return func(m Turn) Step { return m.Transition(s) } }

func Start(s *task.Scope) {
	data := door{handlers: map[Event]func(Turn) Step{Push: to(Open), Pull: to(Closed), Key: to(Locked)}}
	machine.Start(s, logged(machine.New(Closed, data, handle)))
}

func handle(d *door, m Turn, ev Event) Step {
	d.count()
	if h := d.handlers[ev]; h != nil {
		return h(m)
	}
	return m.Unhandled()
}
