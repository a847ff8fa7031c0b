package heddle_test

import (
	"context"
	"fmt"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

type Oven int

const (
	Heating Oven = iota
	Hot
)

type Order interface{ order() }

type Warm struct{}
type Bake struct {
	Dish  string
	Reply machine.Reply[string]
}

func (Warm) order() {}
func (Bake) order() {}

func handle(baked *int, m machine.Turn[Oven, Order], ev Order) machine.Step[Oven, Order] {
	switch ev := ev.(type) {
	case Warm:
		return m.Transition(Hot)
	case Bake:
		if m.State() == Heating {
			return m.Postpone() // it comes back when the state changes
		}
		*baked++ // no lock: the data is the machine's
		ev.Reply.Send(fmt.Sprintf("%s, dish %d", ev.Dish, *baked))
		return m.Keep()
	}
	return m.Unhandled()
}

func Example() {
	err := task.Run(context.Background(), func(s *task.Scope) error {
		spec := machine.New(Heating, 0, handle)
		spec.Init = func(_ *int, m machine.Entry[Oven, Order]) machine.Step[Oven, Order] {
			return m.Keep().StateTimeout(10*time.Millisecond, Warm{})
		}
		oven, err := machine.Start(s, spec)
		if err != nil {
			return err
		}
		s.Go(func(ctx context.Context) error {
			dish, err := machine.Call(ctx, oven, func(r machine.Reply[string]) Order { return Bake{"bread", r} })
			fmt.Println(dish)
			return err
		})
		return nil // Run waits for the task, and then stops the machine
	})
	fmt.Println(err)
	// Output:
	// bread, dish 1
	// <nil>
}
