// Handlers that do not check for a state's timeout or task event in other states.
package confined

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Dialing State = iota
	Up
	Resting
)

type Event interface{ event() }

type (
	Quit   struct{}
	dialed struct{ addr string }
	failed struct{ err error }
	rested struct{}
	packet struct{ b byte }
	idle   struct{}
)

func (Quit) event()    {}
func (dialed) event()  {}
func (failed) event()  {}
func (rested) event()  {}
func (*packet) event() {}
func (idle) event()    {}

type (
	turn = machine.Turn[State, Event]
	step = machine.Step[State, Event]
)

type client struct{ packets chan byte }

var Client = machine.Spec[State, client, Event]{
	OnEvent: (*client).handle,
	OnEnter: (*client).enter,
	OnDrop:  func(_ *client, ev Event) { log.Printf("dropped %v", ev) },
}

func after(s step, ev Event) step { return s.StateTimeout(time.Second, ev) }

func (c *client) enter(m machine.Entry[State, Event], _ State) step {
	switch m.State() {
	case Dialing:
		return m.Keep().StateTask(logged(dial("here")))
	case Up:
		read := machine.FromChan(c.packets, func(b byte, ok bool) Event {
			if !ok {
				return failure("closed")
			}
			return &packet{b}
		})
		return after(m.Keep().StateTask(read), idle{})
	}
	return after(m.Keep(), rested{})
}

func failure(why string) Event { return failed{fmt.Errorf("%s", why)} }

func dial(addr string) machine.Work[Event] {
	return func(_ context.Context, emit func(Event) bool) {
		if addr == "" {
			emit(failure("no address"))
			return
		}
		func() { report(emit, dialed{addr}) }()
	}
}

func report(to func(Event) bool, ev Event) { to(ev) }

func logged(w machine.Work[Event]) machine.Work[Event] {
	return func(ctx context.Context, emit func(Event) bool) {
		w(ctx, func(ev Event) bool {
			log.Print(ev)
			return emit(ev)
		})
	}
}

func is[T Event](ev Event) bool {
	_, ok := ev.(T)
	return ok
}

func (c *client) handle(m turn, ev Event) step {
	log.Printf("%T in %v", ev, m.State())
	switch state := m.State(); {
	case is[Quit](ev):
		return m.Stop()
	case is[dialed](ev) && state == Dialing:
		return m.Transition(Up)
	case is[failed](ev) && state != Resting:
		return m.Transition(Resting)
	case is[*packet](ev) && state == Up:
		return m.Keep()
	case ev == idle{} && state == Up:
		return m.Keep().StateTimeout(time.Second, ev)
	case ev == rested{} && state == Resting:
		return m.Transition(Dialing)
	}
	return m.Unhandled()
}

type signal int

const (
	cooled signal = iota
	Heat
	hot
)

var names = map[signal]string{cooled: "cooled", Heat: "heat", hot: "hot"}

var Oven = machine.New(false, 0, func(_ *int, m machine.Turn[bool, signal], s signal) machine.Step[bool, signal] {
	log.Print(names[s])
	switch {
	case s == Heat:
		return m.Transition(true).StateTimeout(time.Minute, hot)
	case s == hot && m.State():
		return m.Transition(false).StateTimeout(time.Minute, cooled)
	case s == cooled && !m.State():
		return m.Keep()
	}
	return m.Unhandled()
})

type kind int

const (
	ring kind = iota + 1
	rung
)

type message struct {
	kind kind
	text string
}

func Ring(to machine.Ref[message]) { to.TrySend(message{ring, "hello"}) }

var Bell = machine.New(false, "", func(last *string, m machine.Turn[bool, message], msg message) machine.Step[bool, message] {
	*last = msg.text
	switch {
	case msg.kind == ring:
		return m.Transition(true).StateTimeout(time.Second, message{kind: rung})
	case m.State():
		return m.Transition(false)
	}
	return m.Unhandled()
})
