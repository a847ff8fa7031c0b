// Events that fall through to a plain Keep.
package swallowed

import (
	"log"

	"github.com/heddle-go/heddle/machine"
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

func (p Pull) String() string { return "pull" }

var Spec = machine.New(Closed, door{}, handle)

func handle(d *door, m Turn, ev Event) Step {
	log.Print(ev)
	switch ev.(type) {
	case Push:
		return m.Transition(Open)
	case Key:
		if m.State() == Closed {
			return m.Transition(Locked)
		}
	}
	d.uses++
	return m.Keep() // want `no case names event Pull`
}

var Default = machine.New(0, 0, func(_ *int, m machine.Turn[int, Event], ev Event) machine.Step[int, Event] {
	switch ev.(type) {
	case Pull:
		return m.Stop()
	default:
		return m.Keep() // want `^no case names events Push and Key, so this Keep drops them$`
	}
})
