package machinetest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/value/deep"
)

// A peer is the Ref to a node. The sender is whichever node is taking a step.
type peer[S comparable, D, E any] struct {
	w  *world[S, D, E]
	to int
}

func (p *peer[S, D, E]) String() string { return fmt.Sprintf("node %d", p.to) }

func (p *peer[S, D, E]) Send(ctx context.Context, ev E) error {
	if err := abort.Check(ctx); err != nil {
		return err
	}
	return p.TrySend(ev)
}

func (p *peer[S, D, E]) TrySend(ev E) (err error) {
	switch from := p.w.active; {
	case from == nil:
		return fmt.Errorf("%w: a send to %v from outside a callback", ErrUnexplorable, p)
	case from.index == p.to:
		err = from.post(ev)
	default:
		err = p.w.post(p.to, ev)
	}
	if log := p.w.active.log; err == nil && log.open() {
		log.add(0, fmt.Sprintf("  send %s to %v", deep.Format(ev), p))
	}
	return err
}

// Deliver makes a peer a call.Remote, so that a call fails instead of hanging.
func (p *peer[S, D, E]) Deliver(context.Context, E, call.Ticket, bool) error {
	return p.w.refuse(fmt.Errorf("%w: a Call or Ask to %v: have it send its answer as an event", ErrUnexplorable, p))
}

// post copies an event into the outbox of the step being taken.
func (w *world[S, D, E]) post(to int, ev E) error {
	event, err := w.numberEvent(ev)
	if err != nil {
		return w.refuse(err)
	}
	w.outbox = append(w.outbox, message{w.active.index, to, w.numberInput(input{kind: Deliver, event: event})})
	return nil
}

func (w *world[S, D, E]) eventOf(m message) E { return w.event(w.inputList.List[m.input].event) }

// sent numbers the messages in the outbox. Their order counts only within a link
// that keeps it. Elsewhere it may be a map's, which must not decide their numbers,
// since those decide the order of moves.
func (w *world[S, D, E]) sent() []uint32 {
	if w.reorder && slices.ContainsFunc(w.outbox, func(m message) bool { return !w.messageList.Has(m) }) {
		prints := make(map[message]string)
		for _, m := range w.outbox {
			prints[m] = deep.Fingerprint(w.eventOf(m))
		}
		slices.SortStableFunc(w.outbox, func(a, b message) int { return cmp.Compare(prints[a], prints[b]) })
	}
	w.sends = w.sends[:0]
	for _, m := range w.outbox {
		w.sends = append(w.sends, w.messageList.Add(m))
	}
	w.messages = w.messageList.List
	slices.SortStableFunc(w.sends, func(a, b uint32) int {
		if to := w.messages[a].to; to != w.messages[b].to || !w.reorder {
			return cmp.Compare(to, w.messages[b].to)
		}
		return cmp.Compare(a, b)
	})
	return w.sends
}
