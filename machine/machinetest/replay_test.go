package machinetest_test

import (
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
)

func TestAPathWrittenOutByHandIsReplayed(t *testing.T) {
	s := machine.New("", 0, func(_ *int, m turn, ev string) step { return m.Transition(m.State() + ev) })
	s.Init = func(_ *int, m entry) step {
		return m.Keep().StateTimeout(time.Second, "s").EventTimeout(time.Second, "e").Every("pulse", time.Second, "p")
	}
	two := system{Nodes: 2, Spec: func(int, []ref) spec { return s }}
	for _, c := range []struct {
		move machinetest.Move
		text string
	}{
		{machinetest.Move{Kind: machinetest.Expire, Event: "s"}, "expire s"},
		{machinetest.Move{Kind: machinetest.Expire, Event: "e"}, "expire e"},
		{machinetest.Move{Kind: machinetest.Expire, Event: "p", Name: "pulse"}, `expire p (timeout "pulse")`},
	} {
		equal(t, c.move.String(), c.text)
		equal[any](t, machinetest.Replay(t, s, []machinetest.Move{c.move}).State(), c.move.Event)
		c.move.Node = 1
		nodes, err := two.Replay([]machinetest.Move{c.move})
		equal(t, []any{nodes[1].State, err}, []any{c.move.Event, nil})
		mentions(t, panicOf(func() { machinetest.Replay(nil, s, []machinetest.Move{c.move}) }), "use System.Replay")
	}
	mentions(t, panicOf(func() { machinetest.Replay(nil, s, []machinetest.Move{{Kind: machinetest.Expire, Event: "x"}}) }), "not possible")
}

// A note prints the same whatever it holds.
type note struct {
	n    int
	from machine.Ref[note]
}

func (note) String() string { return "note" }

func TestAReplayTellsApartMessagesThatPrintAlike(t *testing.T) {
	// A search meets the notes in the order 1, 2, and a replay of its path in the order 2, 1.
	s := machinetest.System[int, int, note]{
		Nodes: 2, Reorder: true,
		Events: func(i int) []note { return [][]note{{{n: 1}, {n: 2}}, nil}[i] },
		Spec: func(i int, peers []machine.Ref[note]) machine.Spec[int, int, note] {
			return machine.New(0, 0, func(seen *int, m machine.Turn[int, note], ev note) machine.Step[int, note] {
				if *seen = *seen*10 + ev.n; i == 0 {
					_ = peers[1].TrySend(note{ev.n, m.Self()})
				}
				return m.Keep()
			})
		},
		Invariant: func(nodes []machinetest.Node[int, int]) error {
			if *nodes[0].Data == 21 && *nodes[1].Data == 1 {
				return errBoom
			}
			return nil
		},
	}
	_, err := s.Replay(machinetest.ExploreSystem(s).Failure.Moves)
	equal(t, err, errBoom)
}
