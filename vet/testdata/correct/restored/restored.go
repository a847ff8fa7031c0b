// Exported factories that their own package calls too.
package restored

import "github.com/heddle-go/heddle/machine"

type State int

const (
	Idle State = iota
	Migrated
	Busy
)

func Restore(from State) machine.Spec[State, int, bool] {
	return machine.New(from, 0, func(_ *int, m machine.Turn[State, bool], on bool) machine.Step[State, bool] {
		if on {
			return m.Transition(Busy)
		}
		return m.Transition(Idle)
	})
}

var Fresh = Restore(Idle)

func FromTable(next map[bool]bool) machine.Spec[bool, int, bool] {
	return machine.New(false, 0, func(_ *int, m machine.Turn[bool, bool], on bool) machine.Step[bool, bool] {
		if to, ok := next[on]; ok {
			return m.Transition(to)
		}
		return m.Unhandled()
	})
}

var Inverter = FromTable(map[bool]bool{false: true, true: false})
