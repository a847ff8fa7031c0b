// Handlers that end in Keep and forget nothing.
package keeps

import (
	"github.com/heddle-go/heddle/machine"
)

type Event interface{ event() }

type (
	Up   struct{}
	Down struct{}
)

func (Up) event()   {}
func (Down) event() {}

type (
	Turn = machine.Turn[struct{}, Event]
	Step = machine.Step[struct{}, Event]
)

var Named = machine.New(struct{}{}, 0, func(n *int, m Turn, ev Event) Step {
	switch ev.(type) {
	case Up:
		*n++
	case Down:
	}
	return m.Keep()
})

var Else = machine.New(struct{}{}, 0, func(n *int, m Turn, ev Event) Step {
	if _, up := ev.(Up); up {
		*n++
	} else {
		*n--
	}
	return m.Keep()
})

var Recorder = machine.New(struct{}{}, []Event(nil), func(seen *[]Event, m Turn, ev Event) Step {
	*seen = append(*seen, ev)
	return m.Keep()
})

func Forwarder(to machine.Ref[Event]) machine.Spec[struct{}, int, Event] {
	return machine.New(struct{}{}, 0, func(n *int, m Turn, ev Event) Step {
		switch ev.(type) {
		case Up:
			*n++
		default:
			to.TrySend(ev)
		}
		return m.Keep()
	})
}
