// Pointer events, a marker that is embedded, and assertions that a type is an event.
package pointers

import (
	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Closed State = iota
	Open
	Locked
)

type Event interface{ event() }

type marker struct{}

func (marker) event() {}

type (
	Push struct{ marker }
	Pull struct{ n int }
	Key  struct{ code string }
)

func (*Pull) event() {}
func (Key) event()   {}

var _ Event = (*Push)(nil)
var _ Event = Key{}

type (
	Turn = machine.Turn[State, Event]
	Step = machine.Step[State, Event]
)

type door struct{ uses int }

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	switch ev := ev.(type) {
	case Push:
		return m.Transition(Open).Then(&Key{})
	case *Pull:
		d.uses += ev.n
		return m.Transition(Closed)
	case *Key:
		return m.Transition(Locked)
	default:
		return m.Unhandled()
	}
}
