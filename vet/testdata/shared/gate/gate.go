// Machines that answer every event of their own, for other packages to extend.
package gate

import (
	"example.com/machines/shared/words"
	"github.com/heddle-go/heddle/machine"
)

type (
	Turn = machine.Turn[words.State, words.Event]
	Step = machine.Step[words.State, words.Event]
)

func Spec() machine.Spec[words.State, int, words.Event] {
	return machine.New(words.Closed, 0, Handle)
}

func Handle(_ *int, m Turn, ev words.Event) Step {
	switch ev.(type) {
	case words.Push:
		return m.Transition(words.Open)
	case words.Pull:
		return m.Transition(words.Closed)
	case words.Key:
		return m.Transition(words.Locked)
	}
	if m.State() == words.Locked {
		return m.Stop()
	}
	return m.Unhandled()
}

func Post[T words.Event](to machine.Ref[words.Event], ev T) { to.TrySend(ev) }

type Signal int

const (
	On Signal = iota
	Off
)

var Lamp = machine.New(false, 0, func(_ *int, m machine.Turn[bool, Signal], s Signal) machine.Step[bool, Signal] {
	switch s {
	case On:
		return m.Transition(true)
	case Off:
		return m.Transition(false)
	}
	return m.Keep()
})
