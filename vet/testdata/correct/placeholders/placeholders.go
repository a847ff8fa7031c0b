// Constants that only keep the zero value apart, or count the others.
package placeholders

import "github.com/heddle-go/heddle/machine"

type State int

const (
	StateUnknown State = iota
	Idle
	Busy
)

type Event int

const (
	EventInvalid Event = iota
	Start
	Finish
)

type Mode int

const (
	ModeUnspecified Mode = iota
	Fast
	Slow
	numModes
)

var Spec = machine.New(Idle, Fast, func(mode *Mode, m machine.Turn[State, Event], ev Event) machine.Step[State, Event] {
	if s := m.State(); (s == Idle || s == Busy) && (*mode == Fast || *mode == Slow) {
		switch ev {
		case Start:
			return m.Transition(Busy)
		case Finish:
			return m.Transition(Idle)
		}
	}
	return m.Unhandled()
})
