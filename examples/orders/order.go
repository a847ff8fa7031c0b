package main

import (
	"context"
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
	Open      State = "open"  // the parent of the next three
	Unpaid    State = "unpaid"
	Charging  State = "charging"
	Review    State = "review" // the provider never answered, so a person must find out
	Paid      State = "paid"
	Shipped   State = "shipped"
	Cancelled State = "cancelled"
	Expired   State = "expired"
	Refunded  State = "refunded"
)

var hierarchy = machine.NewHierarchy(map[State][]State{Open: {Unpaid, Charging, Review}})

// Order is an order's data.
type Order struct {
	Item  string    `json:"item"`
	Cents int64     `json:"cents"`
	PayBy time.Time `json:"pay_by"`

	// Payer is the request to pay, which is answered when the machine leaves Charging.
	Payer machine.Reply[View] `json:"payer,omitzero"`
}

// A View is what a client is told of an order.
type View struct {
	State State `json:"state"`
	Order
}

func (o Order) view(state State) View {
	o.Payer = machine.Reply[View]{}
	return View{state, o}
}

// An Event is one of the types below.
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

	// Charged and ChargeFailed are the two ways for the activity charge to end.
	Charged      struct{}
	ChargeFailed struct {
		Declined bool // if not, the card may have been charged
		Reason   string
	}
	// Repaid ends the activity refund.
	Repaid struct{}
)

func (Place) event()        {}
func (Act) event()          {}
func (Overdue) event()      {}
func (Charged) event()      {}
func (ChargeFailed) event() {}
func (Repaid) event()       {}

// moves gives the state that each action leads to from each state that allows it.
var moves = map[string]map[State]State{
	"pay":    {Unpaid: Charging},
	"ship":   {Paid: Shipped},
	"cancel": {Unpaid: Cancelled, Paid: Refunded},
	"refund": {Paid: Refunded, Shipped: Refunded},
}

var (
	errConflict = errors.New("conflict")
	errInReview = errors.New("the payment is in review")
)

var orders = durable.Kind[State, Order, Event]{
	Name:    "order",
	Version: 1,
	Events: map[string]Event{
		"place": Place{}, "act": Act{}, "overdue": Overdue{},
		"charged": Charged{}, "charge failed": ChargeFailed{}, "repaid": Repaid{},
	},
	Activities: []durable.AnyActivity[Event]{charge, refund},
	History:    50,
	Spec: func(string) machine.Spec[State, Order, Event] {
		return machine.Spec[State, Order, Event]{
			State:     Empty,
			Hierarchy: hierarchy,
			OnEvent:   (*Order).handle,
			OnEnter:   (*Order).enter,
			OnExit:    (*Order).exit,
		}
	},
}

func (o *Order) handle(m machine.Turn[State, Event], ev Event) machine.Step[State, Event] {
	switch ev := ev.(type) {
	case Place:
		return o.place(m, ev)
	case Act:
		return o.act(m, ev)
	case Overdue:
		return m.Transition(Expired)
	case Charged:
		o.Payer.Send(o.view(Paid))
		return m.Transition(Paid)
	case ChargeFailed:
		if ev.Declined {
			o.Payer.Fail(errDeclined)
			return m.Transition(Unpaid)
		}
		o.Payer.Fail(fmt.Errorf("%w: %s", errInReview, ev.Reason))
		return m.Transition(Review)
	case Repaid:
		return m.Keep() // it is in the history
	}
	return m.Unhandled()
}

func (o *Order) place(m machine.Turn[State, Event], ev Place) machine.Step[State, Event] {
	if m.State() != Empty {
		ev.Reply.Fail(fmt.Errorf("%w: the order exists", errConflict))
		return m.Keep()
	}
	*o = Order{Item: ev.Item, Cents: ev.Cents, PayBy: m.Now().Add(ev.Within).UTC()}
	ev.Reply.Send(o.view(Unpaid))
	return m.Transition(Unpaid)
}

func (o *Order) act(m machine.Turn[State, Event], ev Act) machine.Step[State, Event] {
	if m.State() == Charging {
		return m.Postpone() // until it is known whether the order is paid
	}
	next, ok := moves[ev.Action][m.State()]
	switch {
	case !ok:
		ev.Reply.Fail(fmt.Errorf("%w: cannot %s an order that is %s", errConflict, ev.Action, m.State()))
		return m.Keep()
	case next == Charging:
		o.Payer = ev.Reply
	default:
		ev.Reply.Send(o.view(next))
	}
	return m.Transition(next)
}

// enter starts what each state needs, so that it also does when an operator forces
// the order into that state. Leaving the state cancels it.
func (o *Order) enter(m machine.Entry[State, Event], _ State) machine.Step[State, Event] {
	switch m.State() {
	case Unpaid:
		return m.Keep().StateTimeout(o.PayBy.Sub(m.Now()), Overdue{})
	case Charging:
		return m.Keep().Run(charge.With(o.Cents))
	case Refunded:
		return m.Keep().Run(refund.With(o.Cents))
	}
	return m.Keep()
}

func (o *Order) exit(_ context.Context, state State) {
	if state == Charging {
		// It has had its answer, and ignores this one, unless the order was forced.
		o.Payer.Fail(fmt.Errorf("%w: an operator has changed the order", errConflict))
		o.Payer = machine.Reply[View]{}
	}
}
