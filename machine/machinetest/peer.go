package machinetest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/waitgraph"
	"github.com/heddle-go/heddle/internal/value/deep"
)

// A peer is the Ref to a node. The sender is whichever node is taking a step.
type peer[S comparable, D, E any] struct{ to *node[S, D, E] }

func (p *peer[S, D, E]) String() string { return fmt.Sprintf("node %d", p.to.index) }

func (p *peer[S, D, E]) Send(ctx context.Context, ev E) error {
	if err := abort.Check(ctx); err != nil {
		return err
	}
	return p.TrySend(ev)
}

func (p *peer[S, D, E]) TrySend(ev E) (err error) {
	s := p.to.stepper
	if s == nil || s.active == nil {
		return fmt.Errorf("%w: a send to %v from outside a callback", ErrUnexplorable, p)
	}
	from := s.active
	if from == p.to {
		err = from.post(mail[E]{Item: engine.Item[E]{Event: ev}, from: fromSelf})
		from.sentToSelf = from.sentToSelf || err == nil
	} else {
		err = s.addToOutbox(p.to.index, ev)
	}
	if err == nil && from.log.hasRoom() {
		from.log.add(0, fmt.Sprintf("  send %s to %v", deep.Format(ev), p))
	}
	return err
}

// A peer is a call.Remote so that a call fails instead of hanging.
var _ call.Remote[int] = (*peer[int, int, int])(nil)

func (p *peer[S, D, E]) Machine() waitgraph.Machine { return nil }

func (p *peer[S, D, E]) Deliver(context.Context, E, call.Ticket, bool) error {
	err := fmt.Errorf("%w: a Call or Ask to %v: have it send its answer as an event", ErrUnexplorable, p)
	if p.to.stepper == nil {
		return err
	}
	return p.to.stepper.refuse(err)
}

// addToOutbox copies an event into the outbox of the step being taken.
func (s *stepper[S, D, E]) addToOutbox(to int, ev E) error {
	event, err := s.numberEvent(ev)
	if err != nil {
		return s.refuse(err)
	}
	deliver := s.numberInput(input{cause: cause{kind: Deliver}, event: event})
	s.outbox = append(s.outbox, message{s.active.index, to, deliver})
	return nil
}

func (s *stepper[S, D, E]) eventOf(m message) E { return s.event(s.inputList.List[m.input].event) }

// numberOutbox returns the numbers of the messages in the outbox, in an order that
// is the same for steps with the same effect. The result is valid until the next call.
func (s *stepper[S, D, E]) numberOutbox() []uint32 {
	// Where messages may overtake each other, a callback may send them in any order,
	// such as a map's. That must not decide their numbers, which decide the order of moves.
	anyNew := slices.ContainsFunc(s.outbox, func(m message) bool { return !s.messageList.Has(m) })
	if s.reorder && anyNew {
		fingerprints := make(map[message]string)
		for _, m := range s.outbox {
			fingerprints[m] = s.codec.Fingerprint(s.eventOf(m))
		}
		slices.SortStableFunc(s.outbox, func(a, b message) int { return cmp.Compare(fingerprints[a], fingerprints[b]) })
	}

	s.sends = s.sends[:0]
	for _, m := range s.outbox {
		s.sends = append(s.sends, s.messageList.Add(m))
	}
	s.messages = s.messageList.List
	slices.SortStableFunc(s.sends, func(a, b uint32) int {
		byReceiver := cmp.Compare(s.messages[a].to, s.messages[b].to)
		if byReceiver != 0 || !s.reorder {
			return byReceiver
		}
		return cmp.Compare(a, b)
	})
	return s.sends
}

func (s *stepper[S, D, E]) formatSends(messages []uint32) string {
	texts := make([]string, len(messages))
	for i, id := range messages {
		m := s.messages[id]
		texts[i] = fmt.Sprintf("%s to node %d", deep.Format(s.eventOf(m)), m.to)
	}
	return deep.Line("[" + strings.Join(texts, ", ") + "]")
}
