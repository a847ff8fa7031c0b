package durable_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
)

// mustSend adds an event to the commit of the step that ctx is from.
func mustSend[E any](ctx context.Context, to machine.Ref[E], ev E) {
	if err := to.Send(ctx, ev); err != nil {
		panic(err) // which commits nothing
	}
}

// A Trip is the parent. It has all its parts booked, or none.
type Trip struct {
	Parts map[string]string // what each part's booking has last reported

	ID      string                                     `json:"-"`
	Booking func(key string) machine.Ref[BookingEvent] `json:"-"`
}

type TripEvent struct {
	Op    string   // "plan", "cancel", or a report: "booked" or "released"
	Parts []string // to plan
	Part  string   // that is reporting
}

func (t *Trip) handle(m machine.Turn[string, TripEvent], ev TripEvent) machine.Step[string, TripEvent] {
	if ev.Part != "" {
		t.Parts[ev.Part] = ev.Op
	}
	state := m.State()
	switch {
	case state == "new" && ev.Op == "plan":
		for _, part := range ev.Parts {
			t.Parts[part] = ""
		}
		t.tellAll(m.Context(), "book")
		return m.Transition("booking")
	case state == "booking" && t.allAre("booked"):
		return m.Transition("confirmed")
	case state == "booking" && ev.Op == "released", // a part has failed
		(state == "booking" || state == "confirmed") && ev.Op == "cancel":
		t.tellAll(m.Context(), "release")
		return m.Transition("undoing").Then(TripEvent{}) // it may be done already
	case state == "undoing" && t.allAre("released"):
		return m.Transition("cancelled")
	}
	return m.Keep()
}

func (t *Trip) tellAll(ctx context.Context, op string) {
	for _, part := range slices.Sorted(maps.Keys(t.Parts)) {
		mustSend(ctx, t.Booking(t.ID+"/"+part), BookingEvent{Op: op, Trip: t.ID, Part: part})
	}
}

func (t *Trip) allAre(report string) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(t.Parts)), func(r string) bool { return r != report })
}

// A Booking is a child: one part of a trip, at one supplier.
type Booking struct {
	Trip, Part string

	Parent func(key string) machine.Ref[TripEvent] `json:"-"`
}

type BookingEvent struct {
	Op         string // "book" or "release"; or from an activity, "booked" or "released"
	Trip, Part string
}

func (b *Booking) handle(m machine.Turn[string, BookingEvent], ev BookingEvent) machine.Step[string, BookingEvent] {
	switch state := m.State(); {
	case ev.Op == "book":
		b.Trip, b.Part = ev.Trip, ev.Part
		return m.Transition("booking").Run(book.With(b.Part))
	case ev.Op == "release" && state == "booking":
		return m.Postpone() // until it is known whether there is anything to undo
	case ev.Op == "release" && state == "booked":
		return m.Transition("releasing").Run(release.With(b.Part))
	case ev.Op == "release":
		return m.Keep()
	}
	mustSend(m.Context(), b.Parent(b.Trip), TripEvent{Op: ev.Op, Part: b.Part})
	return m.Transition(ev.Op)
}

var book = &durable.Activity[string, BookingEvent]{
	Name: "book",
	Run: func(_ context.Context, part string) (BookingEvent, error) {
		if part == "yacht" {
			return BookingEvent{}, durable.Permanent(errors.New("sold out"))
		}
		return BookingEvent{Op: "booked"}, nil
	},
	Failed: func(string, error) BookingEvent { return BookingEvent{Op: "released"} },
}

// Undoing has no limit on attempts, and no Failed: if it cannot be done, that is a
// dead letter, for a person to look at.
var release = &durable.Activity[string, BookingEvent]{
	Name: "release",
	Run: func(_ context.Context, part string) (BookingEvent, error) {
		fmt.Println("releasing the", part)
		return BookingEvent{Op: "released"}, nil
	},
}

// hostTrips runs both kinds. Each sends to the other, so their Clients come first.
func hostTrips(engine *durable.Engine) (*durable.Fleet[string, Trip, TripEvent], error) {
	trips := durable.Kind[string, Trip, TripEvent]{Name: "trip"}
	bookings := durable.Kind[string, Booking, BookingEvent]{Name: "booking", Activities: []durable.AnyActivity[BookingEvent]{book, release}}
	parents, parentsErr := durable.Client(engine, trips)
	children, childrenErr := durable.Client(engine, bookings)
	if err := errors.Join(parentsErr, childrenErr); err != nil {
		return nil, err
	}
	trips.Spec = func(id string) machine.Spec[string, Trip, TripEvent] {
		return machine.New("new", Trip{Parts: map[string]string{}, ID: id, Booking: children.Ref}, (*Trip).handle)
	}
	bookings.Spec = func(string) machine.Spec[string, Booking, BookingEvent] {
		return machine.New("new", Booking{Parent: parents.Ref}, (*Booking).handle)
	}
	if _, err := durable.Host(engine, bookings); err != nil {
		return nil, err
	}
	return durable.Host(engine, trips)
}

// One trip fails in part, and another is confirmed and then cancelled.
func Example_saga() {
	withEngine(func(ctx context.Context, engine *durable.Engine) error {
		trips, err := hostTrips(engine)
		if err != nil {
			return err
		}
		sendAndWait := func(id string, ev TripEvent, state string) error {
			if err := trips.Ref(id).Send(ctx, ev); err != nil {
				return err
			}
			rec, err := trips.Wait(ctx, id, func(r durable.Record[string, Trip]) bool { return r.State == state })
			fmt.Println(id, rec.State, rec.Data.Parts)
			return err
		}
		return errors.Join(
			sendAndWait("cruise", TripEvent{Op: "plan", Parts: []string{"flight", "yacht"}}, "cancelled"),
			sendAndWait("weekend", TripEvent{Op: "plan", Parts: []string{"hotel"}}, "confirmed"),
			sendAndWait("weekend", TripEvent{Op: "cancel"}, "cancelled"),
		)
	})
	// Output:
	// releasing the flight
	// cruise cancelled map[flight:released yacht:released]
	// weekend confirmed map[hotel:booked]
	// releasing the hotel
	// weekend cancelled map[hotel:released]
}
