// Handlers that may be parts of a machine in another package.
package fragments

import "github.com/heddle-go/heddle/machine"

type (
	Turn = machine.Turn[bool, bool]
	Step = machine.Step[bool, bool]
)

var Spec = machine.New(false, 0, func(_ *int, m Turn, on bool) Step {
	switch on {
	case true, false:
		return m.Transition(on)
	}
	return never(m)
})

func never(m Turn) Step { return m.Unhandled() }

func forTests(_ *int, m Turn, _ bool) Step { return m.Unhandled() }

func Refuse(m Turn) Step { return m.Unhandled() } // want `^note: cannot follow this handler`

func Halt(m Turn) Step { return m.Stop() }

func Fallback(_ *int, m machine.Turn[int, bool], on bool) machine.Step[int, bool] { // want `^note: cannot follow this handler`
	if on {
		return m.Stop()
	}
	return m.Unhandled()
}

func WhenOn(_ *int, m machine.Turn[bool, int], _ int) machine.Step[bool, int] { // want `^note: cannot follow this handler`
	if m.State() {
		return m.Keep()
	}
	return m.Unhandled()
}

func WhenOff(_ *int, m machine.Turn[bool, int], _ int) machine.Step[bool, int] { // want `^note: cannot follow this handler`
	return m.Keep()
}
