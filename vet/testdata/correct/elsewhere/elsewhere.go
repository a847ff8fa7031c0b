// Types and helpers from other packages.
package elsewhere

import (
	"example.com/machines/shared/parts"
	"example.com/machines/shared/words"
	"github.com/heddle-go/heddle/machine"
)

var Spec = machine.New(words.Closed, 0, func(_ *int, m parts.Turn, ev words.Event) parts.Step {
	if _, ok := ev.(words.Pull); ok {
		return m.Transition(words.Closed)
	}
	if m.State().Shut() {
		return parts.Shut(m, ev)
	}
	if words.OneOf(m.State(), words.Open) {
		return m.Keep()
	}
	return m.Unhandled()
})
