// Pairs left out of helpers, here and in another package.
package helpers

import (
	"example.com/machines/shared/parts"
	"example.com/machines/shared/words"
	"github.com/heddle-go/heddle/machine"
)

var Spec = machine.New(words.Closed, 0, func(_ *int, m parts.Turn, ev words.Event) parts.Step {
	if m.State().Shut() {
		return parts.Shut(m, ev) // want `^event Pull in states Closed and Locked can`
	}
	return open(m, ev)
})

func open(m parts.Turn, ev words.Event) parts.Step {
	switch ev.(type) {
	case words.Pull, words.Push:
		return m.Transition(words.Closed)
	}
	return m.Unhandled() // want `event Key in state Open`
}
