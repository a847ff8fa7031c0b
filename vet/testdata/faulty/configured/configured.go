// An exported factory, whose callers in its own package are not the only ones.
package configured

import "github.com/heddle-go/heddle/machine"

func New(strict bool) machine.Spec[bool, int, bool] {
	return machine.New(false, 0, func(_ *int, m machine.Turn[bool, bool], on bool) machine.Step[bool, bool] {
		if strict && on && m.State() {
			return m.Unhandled() // want `event true in state true`
		}
		return m.Transition(on)
	})
}

var Default = New(false)
