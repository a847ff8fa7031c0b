package machinetest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
	"github.com/heddle-go/heddle/task"
)

// Each of these machines sends to itself on "go", counts what becomes of that, and stops.
func TestASendToSelfEndsInASearchAsItDoesLive(t *testing.T) {
	const handled, dropped, full, refused, cancelled = 1, 10, 100, 1000, 10_000
	send := func(ctx context.Context, n *int, m turn, ev string) {
		switch err := m.Self().Send(ctx, ev); {
		case errors.Is(err, machine.ErrMailboxFull):
			*n += full
		case errors.Is(err, machine.ErrStopped):
			*n += refused
		case err != nil:
			*n += cancelled
		}
	}
	for name, c := range map[string]struct {
		begin func(n *int, m turn) step
		want  int
	}{
		"dropped by Stop": {func(n *int, m turn) step {
			send(m.Context(), n, m, "more")
			return m.Stop()
		}, dropped},
		"drained": {func(n *int, m turn) step {
			send(m.Context(), n, m, "more")
			_ = m.Process().Stop(m.Context())
			send(m.Context(), n, m, "more")
			return m.Transition("b")
		}, handled + refused},
		"a full mailbox": {func(n *int, m turn) step {
			for _, ev := range []string{"more", "last", "more"} {
				send(m.Context(), n, m, ev)
			}
			return m.Transition("b")
		}, handled + full},
		"a context that has ended": {func(n *int, m turn) step {
			ctx, cancel := context.WithCancel(m.Context())
			cancel()
			send(ctx, n, m, "last")
			return m.Stop()
		}, cancelled},
	} {
		t.Run(name, func(t *testing.T) {
			var ended int
			s := newSpec(func(n *int, m turn, ev string) step {
				switch {
				case ev == "more":
					*n += handled
				case ev == "last":
					return m.Stop()
				case m.State() == "a":
					return c.begin(n, m)
				}
				return m.Keep()
			})
			s.Mailbox, s.OnDrop = 2, func(n *int, _ string) { *n += dropped }
			s.OnStop = func(n *int, _ context.Context, _ string, _ error) { ended = *n }
			equal(t, task.Run(t.Context(), func(scope *task.Scope) error {
				m, err := machine.Start(scope, s)
				if err != nil {
					return err
				}
				return errors.Join(m.TrySend("go"), m.Wait(scope.Context()))
			}), nil)
			equal(t, ended, c.want)

			r := machinetest.ExploreSystem(system{
				Nodes: 1, Spec: func(int, []ref) spec { return s }, Events: func(int) []string { return []string{"go"} },
				Invariant: func(nodes []node) error {
					if nodes[0].Stopped {
						return fmt.Errorf("ended with %d", *nodes[0].Data)
					}
					return nil
				},
			})
			if r.Failure == nil {
				t.Fatal(r)
			}
			equal(t, r.Failure.Err.Error(), fmt.Sprint("ended with ", c.want))
			equal(t, *machinetest.Replay(t, s, r.Failure.Moves).Data(), c.want)
		})
	}
}

func TestAnEventSentToSelfStillPointsIntoTheData(t *testing.T) {
	s := machine.New(0, 0, func(_ *int, m machine.Turn[int, *int], n *int) machine.Step[int, *int] {
		*n = 7
		return m.Keep()
	})
	s.Init = func(n *int, m machine.Entry[int, *int]) machine.Step[int, *int] {
		_ = m.Self().TrySend(n)
		return m.Keep()
	}
	r := machinetest.Explore(machinetest.Model[int, int, *int]{
		Spec:      func() machine.Spec[int, int, *int] { return s },
		Invariant: func(_ int, n *int) error { return below(7)("", n) },
	})
	fails(t, r, errBoom, "deliver &0 from itself")
}

func TestSendsToSelfThatPileUpAreBounded(t *testing.T) {
	s := system{Nodes: 1, MaxInFlight: 3, Events: func(int) []string { return []string{"x"} }, Spec: func(int, []ref) spec {
		return newSpec(func(_ *int, m turn, _ string) step {
			_ = m.Self().TrySend("x")
			return m.Keep()
		})
	}}
	passes(t, machinetest.ExploreSystem(s), 4)
	s.MaxInFlight = 0
	mentions(t, machinetest.ExploreSystem(s).Cut, "in flight")
}

func TestEndingAnotherNodeThroughItsProcessIsNotIgnored(t *testing.T) {
	for _, end := range []func(machine.Process){machine.Process.Kill, func(p machine.Process) { _ = p.Stop(t.Context()) }} {
		r := machinetest.ExploreSystem(machinetest.System[int, int, machine.Process]{
			Nodes: 2,
			Spec: func(i int, peers []machine.Ref[machine.Process]) machine.Spec[int, int, machine.Process] {
				s := machine.New(0, 0, func(_ *int, m machine.Turn[int, machine.Process], p machine.Process) machine.Step[int, machine.Process] {
					end(p)
					return m.Keep()
				})
				s.Init = func(_ *int, m machine.Entry[int, machine.Process]) machine.Step[int, machine.Process] {
					_ = peers[1-i].TrySend(m.Process())
					return m.Keep()
				}
				return s
			},
		})
		fails(t, r, machinetest.ErrUnexplorable, "node 1: deliver process from node 0")
	}
}
