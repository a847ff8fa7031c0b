package sim_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/sim"
	"github.com/heddle-go/heddle/task"
)

type (
	// Balance asks what the account holds.
	Balance struct{ Reply machine.Reply[int] }

	// Withdraw takes money out, and answers with what is left.
	Withdraw struct {
		Amount int
		Reply  machine.Reply[int]
	}
)

func account(balance *int, m machine.Turn[int, any], ev any) machine.Step[int, any] {
	switch ev := ev.(type) {
	case Balance:
		ev.Reply.Send(*balance)
	case Withdraw:
		*balance -= ev.Amount
		ev.Reply.Send(*balance)
	}
	return m.Keep()
}

// spend withdraws 80, if the account holds that much.
func spend(ctx context.Context, bank machine.Ref[any]) error {
	have, err := machine.Call(ctx, bank, func(r machine.Reply[int]) any { return Balance{r} })
	if err != nil || have < 80 {
		return err
	}
	left, err := machine.Call(ctx, bank, func(r machine.Reply[int]) any { return Withdraw{80, r} })
	if err == nil && left < 0 {
		return fmt.Errorf("the balance is %d", left)
	}
	return err
}

func twoSpenders(ctx context.Context, _ *sim.Net) error {
	return task.Run(ctx, func(s *task.Scope) error {
		bank, err := machine.Start(s, machine.New(0, 100, account))
		if err != nil {
			return err
		}
		s.Go(func(ctx context.Context) error { return spend(ctx, bank) })
		s.Go(func(ctx context.Context) error { return spend(ctx, bank) })
		return nil
	})
}

// The manual begins with this failure, as it is printed.
func TestSpenders(t *testing.T) {
	failure := sim.Find(t, sim.Config{}, twoSpenders)
	if failure == nil {
		t.Fatal("the overdraft was not found")
	}
	manual, err := os.ReadFile("../docs/testing.md")
	if err != nil {
		t.Fatal(err)
	}
	text := strings.ReplaceAll(string(manual), "\r\n", "\n")
	if !strings.Contains(text, failure.Error()) {
		t.Errorf("docs/testing.md should show:\n%v", failure)
	}
}
