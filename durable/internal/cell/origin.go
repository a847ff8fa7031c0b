package cell

import (
	"context"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/engine"
)

// An origin goes with an event as its Sender, which the engine keeps with the event
// for as long as that is postponed.
type origin[E any] struct {
	context.Context
	event   E             // it takes the place of the engine's copy
	tickets []call.Ticket // of the Replies in event
	stored  format.Event  // as it arrived, or was last stored; zero if it never was

	wasPostponed bool
	isStored     bool // the stored machine has it as a postponed event,
	index        int  // at this index
}

func newOrigin[E any](ev E, tickets []call.Ticket, stored format.Event) *origin[E] {
	return &origin[E]{Context: context.Background(), event: ev, tickets: tickets, stored: stored}
}

// isNewlyInjected reports whether a callback made the event, and OnEvent has yet to see it.
func (o *origin[E]) isNewlyInjected() bool { return o.stored.Body == nil && !o.wasPostponed }

func (o *origin[E]) item() engine.Item[E] {
	return engine.Item[E]{Event: o.event, Origin: engine.Origin{Sender: o}}
}

// originOf returns that of an event. One that was injected has none until now.
func originOf[E any](it *engine.Item[E]) *origin[E] {
	if o, ok := it.Sender.(*origin[E]); ok {
		return o
	}
	return newOrigin(it.Event, ticketsIn(it.Event), format.Event{})
}
