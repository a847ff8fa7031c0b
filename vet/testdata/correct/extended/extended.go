// A machine that answers an event of its own, and leaves the rest to another package's handler.
package extended

import (
	"example.com/machines/shared/gate"
	"example.com/machines/shared/words"
	"github.com/heddle-go/heddle/machine"
)

type Kick struct{ words.Push }

var Spec = machine.New(words.Closed, 0, func(n *int, m gate.Turn, ev words.Event) gate.Step {
	if kick, ok := ev.(Kick); ok {
		return m.Keep().Then(kick.Push)
	}
	return gate.Handle(n, m, ev)
})

func Send(to machine.Ref[words.Event]) { to.TrySend(Kick{}) }
