// An order whose handler does not ask which state it is in, where the event says so.
package main

import (
	"context"
	"errors"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Paying State = iota
	Shipping
)

type Event interface{ event() }

type (
	Charged  struct{}
	Declined struct{}
	Expired  struct{}
	Shipped  struct{}
)

func (Charged) event()  {}
func (Declined) event() {}
func (Expired) event()  {}
func (Shipped) event()  {}

var charge = &durable.Activity[int, Event]{
	Name:   "charge",
	Run:    func(context.Context, int) (Event, error) { return Charged{}, nil },
	Failed: func(int, error) Event { return Declined{} },
}

type shop struct {
	ship *durable.Activity[string, Event]
}

func ship(context.Context, string) (Event, error) { return Shipped{}, nil }

func (s *shop) spec(key string) machine.Spec[State, int, Event] {
	spec := machine.New(Paying, 0, func(_ *int, m machine.Turn[State, Event], ev Event) machine.Step[State, Event] {
		switch ev.(type) {
		case Charged:
			if m.State() == Shipping {
				return m.Reenter()
			}
			return m.Transition(Shipping).RunNamed("ship", s.ship.With(key))
		case Shipped:
			if m.State() == Paying {
				return m.Fail(errors.New("shipped unpaid"))
			}
		}
		return m.Stop()
	})
	spec.Init = func(cents *int, m machine.Entry[State, Event]) machine.Step[State, Event] {
		return m.Keep().Run(charge.With(*cents)).StateTimeout(time.Hour, Expired{})
	}
	return spec
}

func main() {
	s := &shop{&durable.Activity[string, Event]{Name: "ship", Run: ship}}
	durable.Host(nil, durable.Kind[State, int, Event]{
		Name:       "order",
		Spec:       s.spec,
		Events:     map[string]Event{"charged": Charged{}, "declined": Declined{}, "expired": Expired{}, "shipped": Shipped{}},
		Activities: []durable.AnyActivity[Event]{charge, s.ship},
	})
}
