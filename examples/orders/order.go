package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
)

// State is where an order stands.
type State string

const (
	Empty     State = "empty" // only until Place
	Unpaid    State = "unpaid"
	Paid      State = "paid"
	Shipped   State = "shipped"
	Cancelled State = "cancelled"
	Expired   State = "expired"
	Refunded  State = "refunded"
)

// Order is an order's data.
type Order struct {
	Item  string    `json:"item"`
	Cents int64     `json:"cents"`
	PayBy time.Time `json:"pay_by"`
}

// A View is what a client is told of an order.
type View struct {
	State State `json:"state"`
	Order
}

// An Event is one of the three types below.
type Event interface{ event() }

type (
	// Place makes the order, which expires unless it is paid within the time given.
	Place struct {
		Item   string
		Cents  int64
		Within time.Duration
		Reply  machine.Reply[View]
	}
	// Act asks to pay, ship, cancel or refund.
	Act struct {
		Action string
		Reply  machine.Reply[View]
	}
	// Overdue is the deadline's event.
	Overdue struct{}
)

func (Place) event()   {}
func (Act) event()     {}
func (Overdue) event() {}

// moves gives the state that each action leads to from each state that allows it.
var moves = map[string]map[State]State{
	"pay":    {Unpaid: Paid},
	"ship":   {Paid: Shipped},
	"cancel": {Unpaid: Cancelled, Paid: Refunded},
	"refund": {Paid: Refunded, Shipped: Refunded},
}

var errConflict = errors.New("conflict")

var orders = durable.Kind[State, Order, Event]{
	Name:   "order",
	Events: map[string]Event{"place": Place{}, "act": Act{}, "overdue": Overdue{}},
	Spec: func(string) machine.Spec[State, Order, Event] {
		return machine.New(Empty, Order{}, (*Order).handle)
	},
}

func (o *Order) handle(m machine.Turn[State, Event], ev Event) machine.Step[State, Event] {
	switch ev := ev.(type) {
	case Place:
		if m.State() != Empty {
			ev.Reply.Fail(fmt.Errorf("%w: the order exists", errConflict))
			return m.Keep()
		}
		*o = Order{ev.Item, ev.Cents, m.Now().Add(ev.Within).UTC()}
		ev.Reply.Send(View{Unpaid, *o})
		return m.Transition(Unpaid).StateTimeout(ev.Within, Overdue{})
	case Act:
		next, ok := moves[ev.Action][m.State()]
		if !ok {
			ev.Reply.Fail(fmt.Errorf("%w: cannot %s an order that is %s", errConflict, ev.Action, m.State()))
			return m.Keep()
		}
		ev.Reply.Send(View{next, *o})
		return m.Transition(next) // leaving Unpaid cancels the deadline
	case Overdue:
		return m.Transition(Expired)
	}
	return m.Unhandled()
}
