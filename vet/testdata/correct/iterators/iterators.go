// Iterators of the package's own, bit sets, and types that are local to a function.
package iterators

import (
	"errors"
	"io"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

func Run(s *task.Scope) {
	type State uint
	const (
		Closed State = 1 << iota
		Open
		Locked
	)
	all := func(yield func(State) bool) {
		_ = yield(Closed) && yield(Open) && yield(Locked)
	}
	machine.Start(s, machine.New(Closed, 0, func(_ *int, m machine.Turn[State, error], err error) machine.Step[State, error] {
		if m.State()&(Open|Locked) != 0 && errors.Is(err, io.EOF) {
			return m.Transition(Locked)
		}
		for s := range all {
			if s == m.State() {
				return m.Transition(Open)
			}
		}
		return m.Unhandled()
	}))
}
