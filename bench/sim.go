package main

import (
	"context"
	"testing"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/sim"
	"github.com/heddle-go/heddle/task"
)

func init() {
	rows = append(rows, row{group: scopes, work: "One simulated run of a program of over 30 steps", target: 1e6, ours: simulatedRuns})
}

// simulatedRuns times runs in which three tasks each call a machine three times. Each
// call is at least three steps: its send, its event, and its reply.
func simulatedRuns(b *testing.B) {
	type event = machine.Reply[int]
	count := func(n *int, m machine.Turn[int, event], reply event) machine.Step[int, event] {
		*n++
		reply.Send(*n)
		return m.Keep()
	}
	runs := 0
	program := func(ctx context.Context, _ *sim.Net) error {
		runs++
		return task.Run(ctx, func(s *task.Scope) error {
			counter, err := machine.Start(s, machine.New(0, 0, count))
			if err != nil {
				return err
			}
			for range 3 {
				s.Go(func(ctx context.Context) error {
					for range 3 {
						if _, err := machine.Call(ctx, counter, func(r event) event { return r }); err != nil {
							return err
						}
					}
					return nil
				})
			}
			return nil
		})
	}
	// A simulation needs a T only for testing/synctest, and a benchmark has none.
	if failure := sim.Find(new(testing.T), sim.Config{Runs: b.N}, program); failure != nil {
		b.Fatal(failure)
	}
	expect(b, runs, b.N)
}
