// A type switch around tests of the state, with a method expression.
package eventfirst

import (
	"context"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

type State int

const (
	Closed State = iota
	Open
	Locked
)

type Event interface{ event() }

type (
	Push struct{ Force int }
	Pull struct{}
	Key  struct{ Code string }
)

func (Push) event() {}
func (Pull) event() {}
func (Key) event()  {}

type (
	Turn = machine.Turn[State, Event]
	Step = machine.Step[State, Event]
)

type door struct{ uses int }

func Run(ctx context.Context) error {
	return task.Run(ctx, func(s *task.Scope) error {
		_, err := machine.Start(s, machine.New(Closed, door{}, (*door).handle))
		return err
	})
}

func (d *door) handle(m Turn, ev Event) Step {
	state := m.State()
	switch ev := ev.(type) {
	case Push:
		if state != Closed || ev.Force < 3 {
			return m.Keep()
		}
		return m.Transition(Open)
	case Pull:
		return m.Transition(Closed)
	case Key:
		switch {
		case state == Closed && ev.Code != "":
			return m.Transition(Locked)
		case !(state == Open):
			return m.Transition(Closed)
		case state == Open:
			return m.Postpone()
		}
	}
	return m.Unhandled()
}
