// Each event here is a state's timeout or comes from its task, and can reach
// the other state all the same.
package unconfined

import (
	"context"
	"encoding/json"
	"time"

	"github.com/heddle-go/heddle/machine"
)

type Event interface{ event() }

type marker struct{}

func (marker) event() {}

type (
	toggle    struct{ marker }
	Exported  struct{ marker }
	sent      struct{ marker }
	returned  struct{ marker }
	exposed   struct{ marker }
	named     struct{ marker }
	postponed struct{ marker }
	injected  struct{ marker }
	saved     struct{ marker }
	resent    struct{ marker }
	queued    struct{ marker }
	dropped   struct{ marker }
	shared    struct{ marker }
	bypassing struct{ marker }
	generic   struct{ marker }
	early     struct{ marker }
)

type (
	turn = machine.Turn[bool, Event]
	step = machine.Step[bool, Event]
)

type data struct {
	saved Event
	queue chan Event
}

var name = machine.NewName[Event]("unconfined")

func Send()              { name.TrySend(sent{}) }
func Returned() Event    { return returned{} }
func Exposed() exposed   { return exposed{} }
func SendGeneric()       { sendZero[generic]() }
func sendZero[T Event]() { name.TrySend(*new(T)) }

func share(_ context.Context, emit func(Event) bool) { emit(shared{}) }

func work(ctx context.Context, emit func(Event) bool) {
	for _, ev := range []Event{Exported{}, sent{}, returned{}, exposed{}, named{}, postponed{}, injected{}} {
		emit(ev)
	}
	for _, ev := range []Event{saved{}, resent{}, queued{}, dropped{}, bypassing{}, generic{}, early{}} {
		emit(ev)
	}
	name.Send(ctx, bypassing{})
}

var Spec = machine.Spec[bool, data, Event]{
	Init: func(_ *data, m machine.Entry[bool, Event]) step {
		return m.Keep().StateTimeout(time.Second, early{})
	},
	OnEvent: handle,
	OnDrop: func(_ *data, ev Event) {
		if ev == (dropped{}) {
			name.TrySend(ev)
		}
	},
}

func handle(d *data, m turn, ev Event) step {
	switch {
	case ev == toggle{} && m.State():
		return m.Transition(false).Then(d.saved)
	case ev == toggle{}:
		return m.Transition(true).StateTask(work).StateTask(share).NamedTask("share", share).NamedTimeout("named", time.Second, named{})
	case !m.State():
		return m.Unhandled() // want `^events Exported and exposed in state false can reach Unhandled, but only from an importer` `^events sent, returned, named, postponed, injected, saved, resent, queued, dropped, shared, bypassing, generic and early in state false can reach Unhandled$`
	}
	switch ev.(type) {
	case postponed:
		return m.Postpone()
	case injected:
		return m.Transition(false).Then(ev)
	case saved:
		d.saved = ev
	case resent:
		m.Self().TrySend(ev)
	case queued:
		d.queue <- ev
	}
	return m.Keep().CancelTimeout("named")
}

type signal int

const (
	flip signal = iota
	expired
)

func Decode(to machine.Ref[signal], text []byte) {
	var s signal
	json.Unmarshal(text, &s)
	to.TrySend(s)
}

var Decoded = machine.New(false, 0, func(_ *int, m machine.Turn[bool, signal], s signal) machine.Step[bool, signal] {
	if s == flip || m.State() {
		return m.Transition(true).StateTimeout(time.Second, expired)
	}
	return m.Unhandled() // want `^event expired in state false can`
})

type code int

const (
	start code = iota
	finished
)

func Convert(to machine.Ref[code], n int) { to.TrySend(code(n)) }

var Converted = machine.New(false, 0, func(_ *int, m machine.Turn[bool, code], c code) machine.Step[bool, code] {
	if c == start || m.State() {
		return m.Transition(true).StateTimeout(time.Second, finished)
	}
	return m.Unhandled() // want `^event finished in state false can`
})

type kind int

const (
	timedOut kind = iota
	begin
)

type message struct {
	kind kind
	text string
}

func Forget(to machine.Ref[message]) { to.TrySend(message{text: "its kind is zero"}) }

var Zero = machine.New(false, 0, func(_ *int, m machine.Turn[bool, message], msg message) machine.Step[bool, message] {
	if msg.kind == begin || m.State() {
		return m.Transition(true).StateTimeout(time.Second, message{kind: timedOut})
	}
	return m.Unhandled() // want `^event timedOut in state false can`
})

type tick int

const (
	wind tick = iota
	tock
)

var listener = machine.NewName[tick]("listener")

func windUp(m machine.Turn[bool, tick]) machine.Step[bool, tick] {
	return m.Transition(true).StateTimeout(time.Second, tock)
}

// One machine passes its timeout on to another.
var Clock = machine.New(false, 0, func(_ *int, m machine.Turn[bool, tick], t tick) machine.Step[bool, tick] {
	listener.TrySend(t)
	return windUp(m)
})

var Listener = machine.New(false, 0, func(_ *int, m machine.Turn[bool, tick], t tick) machine.Step[bool, tick] {
	if t == wind || m.State() {
		return windUp(m)
	}
	return m.Unhandled() // want `^event tock in state false can`
})

type Phase int

const (
	Waiting Phase = iota
	Working
	Late // want `nothing leads to state Late`
)

type cue int

const (
	Go cue = iota
	deadline
)

// The only way to Late is by a timeout that Waiting never has.
var Misplaced = machine.New(Waiting, 0, func(_ *int, m machine.Turn[Phase, cue], c cue) machine.Step[Phase, cue] {
	switch {
	case c == Go:
		return m.Transition(Working).StateTimeout(time.Second, deadline)
	case m.State() == Waiting:
		return m.Transition(Late)
	}
	return m.Transition(Waiting)
})
