// Steps that are discarded, and Steps that only seem to be.
package steps

import (
	"time"

	"github.com/heddle-go/heddle/machine"
)

type (
	Turn = machine.Turn[int, int]
	Step = machine.Step[int, int]
)

func Discards(m Turn, n int) Step {
	m.Transition(1) // want `Step is built and discarded`
	step := m.Keep()
	step.Then(1)      // want `discarded`
	_ = m.Postpone()  // want `discarded`
	Chooses(m, n)     // want `discarded`
	defer m.Reenter() // want `discarded`
	if n > 0 {
		step = step.StateTimeout(time.Second, 1) // want `discarded`
		return m.Keep()
	}
	return step
}

func Chooses(m Turn, n int) Step {
	step := m.Keep()
	if n > 0 {
		step = m.Transition(1)
	} else {
		step = m.Stop()
	}
	for i := range n {
		step = step.Then(i)
	}
	_ = Discards(m, n)
	return step
}

func Captures(m Turn, each func(func())) (step Step) {
	each(func() { step = step.Then(1) })
	step = step.Then(2)
	return
}

func attempt(m machine.Turn[int, int]) (machine.Step[int, int], bool) { return m.Stop(), true }

func Several(m machine.Turn[int, int]) bool {
	attempt(m) // want `built and discarded`
	_, ok := attempt(m)
	return ok
}
