// Nobody can import a program, so its exported events are all made here.
package main

import (
	"context"
	"time"

	"github.com/heddle-go/heddle/machine"
)

type Event interface{ event() }

type (
	Press   struct{}
	Expired struct{}
	Polled  struct{}
)

func (Press) event()   {}
func (Expired) event() {}
func (Polled) event()  {}

type Poller struct{ Emit func(Event) bool }

func (p *Poller) Poll() { p.Emit(Polled{}) }

func Poll(_ context.Context, emit func(Event) bool) { (&Poller{emit}).Poll() }

var Spec = machine.New(false, 0, func(_ *int, m machine.Turn[bool, Event], ev Event) machine.Step[bool, Event] {
	switch {
	case ev == Press{}:
		return m.Transition(true).StateTimeout(time.Minute, Expired{}).StateTask(Poll)
	case m.State():
		return m.Transition(false)
	}
	return m.Unhandled()
})

func main() {}
