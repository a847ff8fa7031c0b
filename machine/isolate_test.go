package machine_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// Done closes only after the scope has been told, so this wait is for itself.
func TestAContextEndsAWaitInsideTheReportOfThatMachine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p machine.Process
		var waited error
		s := task.Open(t.Context(), task.Isolate(func(error) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			waited = p.Wait(ctx)
		}))
		p, err := machine.Start(s, machine.New(0, 0, func(_ *int, m machine.Turn[int, int], _ int) machine.Step[int, int] {
			return m.Keep()
		}))
		if err != nil {
			t.Fatal(err)
		}
		p.Kill()
		if err := s.Close(); err != nil || !errors.Is(waited, machine.ErrKilled) {
			t.Errorf("Close = %v, and Wait = %v", err, waited)
		}
	})
}
