// Machines that cannot be followed, which get notes and no findings.
package notes

import (
	"fmt"
	"strings"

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

var registry = map[State]func(Turn, Event) Step{}

func Register(s State, h func(Turn, Event) Step) { registry[s] = h }

var Registered = machine.New(Closed, door{}, func(_ *door, m Turn, ev Event) Step {
	if h, ok := registry[m.State()]; ok {
		return h(m, ev) // want `^note: cannot follow how this Step is chosen`
	}
	return m.Unhandled() // want `^note: cannot follow the conditions that lead here`
})

var Printed = machine.New(false, door{}, func(_ *door, m machine.Turn[bool, Event], ev Event) machine.Step[bool, Event] {
	if strings.ContainsAny(fmt.Sprint(ev), "012") {
		return m.Keep()
	}
	return m.Unhandled() // want `^note: cannot follow the conditions that lead here`
})

var Unsealed = machine.New(0, 0, func(_ *int, m machine.Turn[int, any], ev any) machine.Step[int, any] {
	if _, ok := ev.(string); ok {
		return m.Keep()
	}
	return m.Unhandled() // want `^note: cannot follow which events get here`
})

func Given(h func(*door, Turn, Event) Step) machine.Spec[State, door, Event] {
	return machine.New(Closed, door{}, h) // want `^note: cannot follow this Spec's OnEvent`
}

type Level int

const (
	Low Level = iota
	High
)

var Told = machine.New(Low, 0, func(_ *int, m machine.Turn[Level, int], n int) machine.Step[Level, int] {
	return m.Transition(Level(n)) // want `^note: cannot follow which state this leads to, and nothing else leads to High`
})

var Recovering = machine.New(false, door{}, func(_ *door, m machine.Turn[bool, Event], ev Event) (step machine.Step[bool, Event]) {
	defer func() {
		if recover() != nil {
			step = m.Unhandled() // want `^note: cannot follow the conditions that lead here`
		}
	}()
	if ev == Key && m.State() {
		return m.Unhandled() // want `event Key in state true`
	}
	return m.Transition(true)
})

type Flag uint64

const Least, Greatest Flag = 1, 1 << 63

var Flagged = machine.New(0, 0, func(_ *int, m machine.Turn[int, Flag], f Flag) machine.Step[int, Flag] {
	if f == Least {
		return m.Keep()
	}
	return m.Unhandled() // want `^note: cannot follow which events get here`
})
