package task_test

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

func ExampleGrace() {
	printer := machine.Spec[int, struct{}, string]{
		OnEvent: func(_ *struct{}, m machine.Turn[int, string], line string) machine.Step[int, string] {
			fmt.Println(line)
			return m.Keep()
		},
	}
	serve := func(s *task.Scope) error {
		m, err := machine.Start(s, printer)
		if err != nil {
			return err
		}
		for _, line := range []string{"accepted", "and not lost"} {
			if err := m.Send(s.Context(), line); err != nil {
				return err
			}
		}
		s.Cancel("as if by SIGTERM")
		return nil
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := task.Run(ctx, serve, task.Grace(10*time.Second))

	fmt.Println(err)
	// Output:
	// accepted
	// and not lost
	// <nil>
}
