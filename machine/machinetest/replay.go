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
// As in the search, the clock stands still, and what the machine sends to itself
// waits for a move to deliver it. The test fails if a move is not possible. For
// several machines, see [System.Replay].
func Replay[S comparable, D, E any](t testing.TB, spec machine.Spec[S, D, E], moves []Move) *Driver[S, D, E] {
	d := newDriver(t, spec)
	h := &d.h
	h.t.Helper()
	h.running = true
	defer h.rest()
	h.fromOutside()
	h.start(h.Data)
	for i, m := range moves {
		if err := d.make(m); err != nil {
			h.t.Fatalf("machinetest: Replay: move %d (%v) is not possible: %v\n%s", i+1, m, err, d.Transcript())
			break
		}
	}
	return d
}

func (d *Driver[S, D, E]) make(m Move) error {
	h := &d.h
	event, _ := deep.Copy(m.Event) // so that the move can be made again
	ev, ok := event.(E)
	switch {
	case h.stopped:
		return errors.New("the machine has stopped")
	case m.several || m.Node != 0 || m.Kind > Deliver:
		return errors.New("it belongs to a System: use System.Replay")
	case !ok && event != nil:
		return fmt.Errorf("its event is a %T", event)
	}
	how, it := "send", engine.Item[E]{Event: ev}
	switch ok = true; m.Kind {
	case Emit:
		how, ok = "emit", slices.Contains(d.Tasks(), m.Name)
	case Expire:
		timers := d.snapshot().Timers
		i := slices.IndexFunc(timers, func(t engine.Timer[E]) bool {
			return t.Name == m.Name && (m.timer == t.Kind.String() || m.timer == "" && deep.Format(t.Event) == deep.Format(m.Event))
		})
		if how, ok = "timeout", i >= 0; ok {
			it, _ = h.Engine.Expire(timers[i].Kind, m.Name)
		}
	case Deliver:
		var l letter[E]
		l, ok = h.collect()
		how, it = "self", l.Item
	}
	if !ok {
		return errors.New("there is no such task, timeout or message")
	}
	h.fromOutside()
	if h.deliver(how, it); h.draining.Load() {
		h.settle()
	}
	return nil
}

// Replay makes the moves of a [Failure] that [ExploreSystem] found, and returns
// the nodes as they end. It stops with an error at a move that is not possible,
// at a machine's failure, or where Invariant does not hold.
func (s System[S, D, E]) Replay(moves []Move) ([]Node[S, D], error) {
	s.check()
	s.Within, s.MaxInFlight = nil, 0
	x := newSearch(&s)
	if x.rootKey == nil {
		return nil, x.err
	}
	c, next := &x.root, new(config)
	err := x.err
	for i := 0; i < len(moves) && err == nil; i++ {
		m, ok := x.match(c, moves[i])
		if !ok {
			return x.view(c), fmt.Errorf("machinetest: move %d is not possible: %v", i+1, moves[i])
		}
		var how result
		if how, err = x.advance(next, c, m); how != collapsed {
			c, next = next, c
		}
	}
	return x.view(c), err
}

// match returns the possible move that is most like want, which may come from
// another search and hold that one's Refs.
func (x *search[S, D, E]) match(c *config, want Move) (best move, ok bool) {
	most, text, fingerprint := 0, deep.Format(want.Event), deep.Fingerprint(want.Event)
	ev, _ := want.Event.(E)
	event, err := x.numberEvent(ev)
	for _, m := range x.moves(nil, c) {
		got, likeness := x.export(c, m), 1
		if got.Kind != want.Kind || got.Node != want.Node || got.From != want.From || got.Name != want.Name ||
			want.timer != "" && got.timer != want.timer || deep.Format(got.Event) != text {
			continue
		}
		for i, alike := range []bool{ // from the weakest sign to the strongest
			got.place == want.place,
			deep.Fingerprint(got.Event) == fingerprint,
			err == nil && x.inputList.List[m.input].event == event,
		} {
			if alike {
				likeness += 1 << i
			}
		}
		if likeness > most {
			best, most = m, likeness
		}
	}
	return best, most > 0
}
