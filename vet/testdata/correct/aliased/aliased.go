// Events and aliases that are exported, as in the manual, of a machine that no importer can send to.
package aliased

import (
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

type Event interface{ event() }

type (
	Ring struct{}
	Rung struct{}
)

func (Ring) event() {}
func (Rung) event() {}

type (
	Turn = machine.Turn[bool, Event]
	Step = machine.Step[bool, Event]
)

func handle(_ *int, m Turn, ev Event) Step {
	switch {
	case ev == Ring{}:
		return m.Transition(true).StateTimeout(time.Second, Rung{})
	case m.State():
		return m.Transition(false)
	}
	return m.Unhandled()
}

type Bell struct{ ref machine.Ref[Event] }

func New(s *task.Scope) (Bell, error) {
	m, err := machine.Start(s, machine.New(false, 0, handle))
	return Bell{m}, err
}

func (b Bell) Ring() error { return b.ref.TrySend(Ring{}) }
