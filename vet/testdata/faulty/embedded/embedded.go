// Events that only an importer of the machine's package knows of.
package embedded

import (
	"fmt"

	"example.com/machines/shared/gate"
	"example.com/machines/shared/words"
	"github.com/heddle-go/heddle/machine"
)

type (
	Kick    struct{ words.Push }
	Traced  struct{ words.Event }
	Shove   struct{ *words.Push }
	Knock   struct{ words.Pull } // want `event Knock in states`
	Rattle  struct{ Kick }
	Whisper struct{ words.Key }

	// Nothing here sends this one, but anybody may.
	Nudge struct{ words.Push } // want `event Nudge in states`

	// A record is printed, and never sent.
	record struct {
		words.Key
		Line int
	}
)

type loud interface {
	words.Event
	Volume() int
}

func (Knock) Volume() int { return 11 }

const (
	Blink  gate.Signal = 7 // want `^no case names event Blink, so gate.Lamp drops it$`
	unsent gate.Signal = -1
)

func Send(to machine.Ref[words.Event], lamp machine.Ref[gate.Signal]) {
	to.TrySend(words.Push{})
	to.TrySend(Kick{})               // want `^event Kick in states Closed and Open can reach Unhandled in gate.Handle$`
	to.TrySend(Traced{words.Pull{}}) // want `event Traced in states`
	to.TrySend(&Shove{})             // want `event \*Shove in states`
	to.TrySend(&words.Key{})         // want `event \*Key in states`
	gate.Post(to, Rattle{})          // want `event Rattle in states`
	to.TrySend(Whisper{})            //heddle:ignore it is sent only to a locked gate
	var noise loud = Knock{}
	to.TrySend(noise)
	lamp.TrySend(Blink)
	fmt.Println(record{})
}
