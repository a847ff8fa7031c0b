// A machine with a type parameter of its own.
package genericmachine

import (
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

type State bool

const (
	Empty State = false
	Full  State = true
)

type Event[T any] interface{ event(T) }

type (
	Put[T any]  struct{ V T }
	Take[T any] struct{ Reply machine.Reply[T] }
)

func (Put[T]) event(T)  {}
func (Take[T]) event(T) {}

type slot[T any] struct{ v T }

func (s *slot[T]) handle(m machine.Turn[State, Event[T]], ev Event[T]) machine.Step[State, Event[T]] {
	switch ev := ev.(type) {
	case Put[T]:
		if m.State() {
			return m.Postpone()
		}
		s.v = ev.V
		return m.Transition(Full)
	case Take[T]:
		if !m.State() {
			return m.Postpone()
		}
		ev.Reply.Send(s.v)
		return m.Transition(!m.State())
	}
	return m.Unhandled()
}

func Spec[T any]() machine.Spec[State, slot[T], Event[T]] {
	return machine.New(Empty, slot[T]{}, (*slot[T]).handle)
}

func Numbers(s *task.Scope) { machine.Start(s, Spec[int]()) }
