//go:build unix

package task_test

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// The process signals itself, while a machine has events that it has yet to handle.
func TestSIGTERMLosesNothingThatWasAccepted(t *testing.T) {
	type step = machine.Step[int, string]
	var log journal
	ctx, stop := signal.NotifyContext(t.Context(), syscall.SIGTERM)
	defer stop()

	err := task.Run(ctx, func(s *task.Scope) error {
		m, err := machine.Start(s, machine.Spec[int, int, string]{
			ShutdownTimeout: time.Minute,
			OnEvent: func(_ *int, m machine.Turn[int, string], ev string) step {
				<-s.Context().Done()
				equal(t, m.Context().Err(), nil)
				log.add(ev)
				if ev == "flushed" {
					return m.Stop()
				}
				return m.Keep()
			},
			OnShutdown: func(_ *int, m machine.Entry[int, string]) step {
				return m.Keep().StateTask(func(ctx context.Context, emit func(string) bool) {
					equal(t, ctx.Err(), nil)
					emit("flushed")
				})
			},
		})
		if err != nil {
			return err
		}
		equal(t, m.TrySend("first"), nil)
		equal(t, m.TrySend("second"), nil)
		equal(t, syscall.Kill(os.Getpid(), syscall.SIGTERM), nil)
		<-s.Context().Done()
		return nil
	}, task.Grace(time.Minute))

	equal(t, err, nil)
	equal(t, log.String(), "first second flushed")
}
