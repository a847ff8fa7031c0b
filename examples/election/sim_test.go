package main

import (
	"context"
	"fmt"
	"log/slog"
	"testing"

	"github.com/heddle-go/heddle/sim"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

// The explorer checks the protocol. This checks the program around it too: the
// supervisor, the names, and the ballots that outlast a crash.
func TestSimulatedClusterHasOneLeaderATerm(t *testing.T) {
	sim.Run(t, sim.Config{Runs: 15, MaxPause: 3 * minElectionTimeout}, func(ctx context.Context, _ *sim.Net) error {
		victories := make(chan victory, 100)
		var all []victory
		err := task.Run(ctx, func(s *task.Scope) error {
			if _, err := supervisor.Start(s, cluster(victories)); err != nil {
				return err
			}
			for range 3 { // a cluster that elects nobody ends in too many steps
				v := <-victories
				all = append(all, v)
				if err := sim.Sometime(s.Context(), 2*heartbeatInterval); err != nil {
					return err
				}
				v.leader.Kill()
			}
			return nil
		}, task.Logger(slog.New(slog.DiscardHandler)))

		for len(victories) > 0 {
			all = append(all, <-victories)
		}
		won := map[int]bool{}
		for _, v := range all {
			if won[v.term] {
				return fmt.Errorf("term %d has two leaders", v.term)
			}
			won[v.term] = true
		}
		return err
	})
}
