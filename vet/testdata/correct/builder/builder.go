// A table that a builder fills, and a turn that is embedded in a struct.
package builder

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

type call struct {
	Turn
	ev Event
}

type rule struct {
	on    Event
	guard func(*door) bool
	do    func(call) Step
}

type builder struct{ rules map[State][]rule }

func (b *builder) on(s State, guard func(*door) bool, do func(call) Step, evs ...Event) *builder {
	for _, ev := range evs {
		b.rules[s] = append(b.rules[s], rule{ev, guard, do})
	}
	return b
}

func (b *builder) handle(d *door, m Turn, ev Event) Step {
	for _, r := range b.rules[m.State()] {
		if r.on == ev && (r.guard == nil || r.guard(d)) {
			return r.do(call{m, ev})
		}
	}
	return m.Unhandled()
}

func Spec() machine.Spec[State, door, Event] {
	b := &builder{rules: map[State][]rule{}}
	b.on(Closed, func(d *door) bool { return d.uses > 3 }, func(c call) Step { return c.Transition(Locked) }, Key).
		on(Closed, nil, func(c call) Step { return c.Transition(Open) }, Push, Pull, Key)
	for _, s := range []State{Open, Locked} {
		b.on(s, nil, func(c call) Step { return c.PostponeInto(Closed) }, Push, Pull, Key)
	}
	return machine.New(Closed, door{}, b.handle)
}
