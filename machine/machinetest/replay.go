package machinetest

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/value/deep"
	"github.com/heddle-go/heddle/machine"
)

// Replay is [NewDriver] followed by the moves of a [Failure] that [Explore] found.
// As in the search, the clock stands still, and what is in the mailbox waits for a
// move to deliver it. The test fails if a move is not possible. For several
// machines, see [System.Replay].
func Replay[S comparable, D, E any](t testing.TB, spec machine.Spec[S, D, E], moves []Move) *Driver[S, D, E] {
	d := newDriver(t, spec)
	h := &d.host
	h.t.Helper()
	h.beginAction("Replay")
	defer h.endAction()
	h.start()

	for rest := moves; len(rest) > 0; {
		number := len(moves) - len(rest) + 1
		var group []Move
		group, rest = splitMoves(rest)
		if err := h.replay(group); err != nil {
			h.t.Fatalf("machinetest: Replay: move %d (%v) is not possible: %v\n%s", number, group[0], err, d.Transcript())
			break
		}
	}
	return d
}

var errNoSuchMove = errors.New("there is no such task, timeout or message")

// replay makes a move, with those that wait behind it.
func (h *driverHost[S, D, E]) replay(group []Move) error {
	if h.stopped {
		return errors.New("the machine has stopped")
	}
	stimuli := make([]stimulus[E], len(group))
	for i, m := range group {
		var err error
		stimuli[i], err = h.stimulusFor(m)
		if err != nil {
			return err
		}
	}
	h.beginBurst()
	possible := h.makeMove(stimuli[0], stimuli[1:])
	if !possible {
		return errNoSuchMove
	}
	return nil
}

func (h *driverHost[S, D, E]) stimulusFor(m Move) (s stimulus[E], err error) {
	if m.several || m.Node != 0 || m.Kind.isFault() {
		return s, errors.New("it belongs to a System: use System.Replay")
	}
	event, _ := deep.Copy(m.Event) // so that the move can be made again
	ev, isEvent := event.(E)
	if !isEvent && event != nil {
		return s, fmt.Errorf("its event is a %T", event)
	}
	s.event = ev
	s.cause = cause{kind: m.Kind, name: m.Name, cancelled: m.Cancelled, fromMailbox: m.Kind == Deliver, mailboxFull: m.MailboxFull}

	possible := m.Kind <= Kill
	switch {
	case m.Kind == Emit && m.Cancelled:
		// One that waits behind a move may be from a task that the move starts.
		possible = m.Behind || h.everStarted[m.Name]
	case m.Kind == Emit:
		s.level, possible = h.levelFor(m)
	case m.Kind == Expire:
		var t engine.Timer[E]
		t, possible = h.timeoutFor(m)
		s.timer, s.level = t.Kind, t.Level
	}
	if !possible {
		return s, errNoSuchMove
	}
	return s, nil
}

// levelFor returns the level of the state that a move names, or anyLevel if it
// names none.
func (h *driverHost[S, D, E]) levelFor(m Move) (level int, active bool) {
	if m.In == nil {
		return anyLevel, true
	}
	state, isState := m.In.(S)
	if !isState {
		return 0, false
	}
	return h.life.Engine.LevelOf(state)
}

// timeoutFor finds the timeout of an Expire. One that was written out by hand has
// only its name and its event to go by.
func (h *driverHost[S, D, E]) timeoutFor(m Move) (_ engine.Timer[E], armed bool) {
	level, active := h.levelFor(m)
	for _, t := range h.snapshot().Timers {
		sameKind := m.timer == t.Kind.String()
		sameEvent := m.timer == "" && deep.Format(t.Event) == deep.Format(m.Event)
		sameState := active && (level == anyLevel || level == t.Level)
		if t.Name == m.Name && sameState && (sameKind || sameEvent) {
			return t, true
		}
	}
	return engine.Timer[E]{}, false
}

// Replay makes the moves of a [Failure] that [ExploreSystem] found, and returns
// the nodes as they end. It stops with an error at a move that is not possible,
// at a machine's failure, or where Invariant does not hold.
func (s System[S, D, E]) Replay(moves []Move) ([]Node[S, D], error) {
	s.check()
	s.Within, s.MaxInFlight = nil, 0
	x := newSearch(&s, newNodes(&s), nil)
	if x.rootKey == nil {
		return nil, x.err
	}
	c, next := &x.root, new(config)
	err := x.err
	for rest := moves; len(rest) > 0 && err == nil; {
		number := len(moves) - len(rest) + 1
		var group []Move
		group, rest = splitMoves(rest)
		m, ok := x.match(c, group)
		if !ok {
			return x.view(c), fmt.Errorf("machinetest: move %d is not possible: %v", number, group[0])
		}
		var how outcome
		how, err = x.advance(next, c, m)
		if how != stepFailed {
			c, next = next, c
		}
	}
	return x.view(c), err
}

// match returns the possible move that is most like a group of Moves.
func (x *search[S, D, E]) match(c *config, want []Move) (move, bool) {
	plain := want[0]
	plain.MailboxFull = false
	m, ok := x.closest(c, x.moves(nil, c), []Move{plain})
	if !ok || len(want) == 1 && !want[0].MailboxFull {
		return m, ok
	}
	var candidates []move
	for _, v := range x.variationsOf(c, m) {
		candidates = append(candidates, v.move)
	}
	if varied, ok := x.closest(c, candidates, want); ok {
		return varied, true
	}
	// What waits makes no difference to this machine, which may have been mended
	// since the path was found.
	return m, true
}

// closest returns the candidate that is most like want. That may come from another
// search, and so hold Refs that are not this one's.
func (x *search[S, D, E]) closest(c *config, candidates []move, want []Move) (best move, ok bool) {
	bestLikeness := 0
	for _, m := range candidates {
		got := x.export(c, m)
		if !slices.EqualFunc(got, want, printAlike) {
			continue
		}
		likeness := 0
		for i := range got {
			likeness += x.likeness(got[i], want[i])
		}
		if likeness > bestLikeness {
			best, bestLikeness = m, likeness
		}
	}
	return best, bestLikeness > 0
}

func printAlike(got, want Move) bool {
	sameSource := got.Kind == want.Kind && got.Node == want.Node && got.From == want.From && got.Name == want.Name
	sameFlags := got.Cancelled == want.Cancelled && got.MailboxFull == want.MailboxFull
	sameTimer := want.timer == "" || got.timer == want.timer
	sameState := want.In == nil || deep.Format(got.In) == deep.Format(want.In)
	return sameSource && sameFlags && sameTimer && sameState && deep.Format(got.Event) == deep.Format(want.Event)
}

// likeness ranks two moves that print alike. Each sign of being the same outweighs
// all those before it.
func (x *search[S, D, E]) likeness(got, want Move) int {
	likeness := 1
	if got.place == want.place {
		likeness += 1
	}
	if x.codec.Fingerprint(got.Event) == x.codec.Fingerprint(want.Event) {
		likeness += 2
	}
	gotEvent, _ := got.Event.(E)
	wantEvent, _ := want.Event.(E)
	wantNumber, err := x.numberEvent(wantEvent)
	if err == nil && wantNumber == x.numberHeldEvent(gotEvent) {
		likeness += 4
	}
	return likeness
}
