// The events are exported, but the machine is behind methods that take none.
package wrapped

import (
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

type Event interface{ event() }

type (
	Press   struct{}
	Expired struct{}
)

func (Press) event()   {}
func (Expired) event() {}

type Light struct{ ref machine.Ref[Event] }

func Start(s *task.Scope) (*Light, error) {
	m, err := machine.Start(s, machine.New(false, 0, handle))
	return &Light{m}, err
}

func (l *Light) Press(p Press) error { return l.ref.TrySend(p) }

func handle(_ *int, m machine.Turn[bool, Event], ev Event) machine.Step[bool, Event] {
	switch {
	case ev == Press{}:
		return m.Transition(true).StateTimeout(time.Minute, Expired{})
	case m.State():
		return m.Transition(false)
	}
	return m.Unhandled()
}
