// States and events of plain types.
package plain

import (
	"time"

	"github.com/heddle-go/heddle/machine"
)

var Toggle = machine.New(false, 0, func(_ *int, m machine.Turn[bool, struct{}], _ struct{}) machine.Step[bool, struct{}] {
	return m.Transition(!m.State())
})

var Counter = machine.New(0, 0, func(sum *int, m machine.Turn[int, int], n int) machine.Step[int, int] {
	if n == 0 {
		return m.Transition(m.State() + 1)
	}
	*sum += n
	return m.Keep()
})

var Light = machine.New("red", 0, func(_ *int, m machine.Turn[string, any], _ any) machine.Step[string, any] {
	switch m.State() {
	case "red":
		return m.Transition("green")
	case "green":
		return m.Transition("red")
	}
	return m.Unhandled()
})

var Clock = machine.New(struct{}{}, 0, func(_ *int, m machine.Turn[struct{}, time.Duration], d time.Duration) machine.Step[struct{}, time.Duration] {
	if d == time.Second {
		return m.Stop()
	}
	return m.Keep()
})
