// Helpers for machines in other packages.
package parts

import (
	"example.com/machines/shared/words"
	"github.com/heddle-go/heddle/machine"
)

type (
	Turn = machine.Turn[words.State, words.Event]
	Step = machine.Step[words.State, words.Event]
)

func Shut(m Turn, ev words.Event) Step { // want `^note: cannot follow this handler`
	switch ev.(type) {
	case words.Push:
		return m.Transition(words.Open)
	case words.Key:
		return m.Transition(words.Locked)
	}
	return m.Unhandled()
}

type Rule[S, E comparable] struct {
	From S
	On   E
	To   S
}

func FromRules[S, E comparable](rules ...Rule[S, E]) machine.Spec[S, int, E] {
	return machine.New(rules[0].From, 0, func(_ *int, m machine.Turn[S, E], ev E) machine.Step[S, E] { // want `^note: cannot follow this handler`
		for _, r := range rules {
			if r.From == m.State() && r.On == ev {
				return m.Transition(r.To)
			}
		}
		return m.Unhandled()
	})
}
