package machinetest_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
)

// A Till takes a payment: it asks a bank to charge the card, asks again if the
// bank is slow, and prints a receipt.
type Till struct {
	bank    machine.Ref[string]
	Orders  int // that customers have placed
	Charges int // that the bank has made
}

type (
	Turn = machine.Turn[string, string]
	Step = machine.Step[string, string]
)

func NewTill(bank machine.Ref[string]) machine.Spec[string, Till, string] {
	spec := machine.New("idle", Till{bank: bank}, (*Till).handle)
	spec.MaxPostponed = 1
	return spec
}

func (d *Till) handle(m Turn, ev string) Step {
	switch m.State() + " " + ev {
	case "idle order":
		d.Orders++
		_ = d.bank.TrySend("charge")
		return m.Transition("paying").StateTimeout(5*time.Second, "slow")
	case "paying slow":
		_ = d.bank.TrySend("charge")
		return m.Keep().StateTimeout(5*time.Second, "give up")
	case "paying give up":
		return m.Transition("idle")
	case "paying paid":
		return m.Transition("printing").StateTask(printReceipt)
	case "printing printed":
		return m.Transition("idle")
	case "paying order", "printing order":
		return m.Postpone()
	case "idle paid", "printing paid": // late
		return m.Keep()
	}
	return m.Unhandled()
}

func printReceipt(_ context.Context, emit func(string) bool) {
	if _, err := fmt.Println("thank you"); err != nil {
		emit("jammed")
		return
	}
	emit("printed")
}

func ExampleDriver() {
	var bank machinetest.Recorder[string]
	d := machinetest.NewDriver(nil, NewTill(&bank)) // in a test, pass t
	d.Send("order", "order")
	d.Advance(7 * time.Second)
	d.Send("paid")
	d.Emit("", "printed")

	fmt.Println(d.State(), d.Data().Orders, bank.Events())
	fmt.Print(d.Transcript())
	// Output:
	// paying 2 [charge charge charge]
	// 0s     start in idle
	// 0s     idle: send order -> paying
	// 0s     paying: send order, postponed
	// 5s     paying: timeout slow
	// 7s     paying: send paid -> printing
	// 7s       start state task
	// 7s     printing: replay order, postponed
	// 7s     printing: emit printed -> idle
	// 7s       cancel state task
	// 7s     idle: replay order -> paying
}

func ExampleDriver_Ref() {
	type next = machine.Reply[int]
	d := machinetest.NewDriver(nil, machine.New("on", 41,
		func(n *int, m machine.Turn[string, next], reply next) machine.Step[string, next] {
			*n++
			reply.Send(*n)
			return m.Keep()
		}))
	fmt.Println(machine.Call(context.Background(), d.Ref(), func(r next) next { return r }))
	// Output: 42 <nil>
}

func ExampleRecorder() {
	bank := &machinetest.Recorder[string]{}
	machinetest.NewDriver(nil, NewTill(bank)).Send("order")
	fmt.Println(bank.Take(), bank.Take())
	// Output: [charge] []
}

func tillModel() machinetest.Model[string, Till, string] {
	return machinetest.Model[string, Till, string]{
		Spec:   func() machine.Spec[string, Till, string] { return NewTill(&machinetest.Recorder[string]{}) },
		Events: []string{"order", "paid"},
		Emits:  func(_, _ string) []string { return []string{"printed", "jammed"} },
		Within: func(_ string, d *Till) bool { return d.Orders <= 2 },
		Reach:  func(state string, _ *Till) bool { return state == "printing" },
	}
}

func ExampleExplore() {
	report := machinetest.Explore(tillModel())
	fmt.Println(report.Failure)
	// Output:
	// machine: unhandled event: "jammed" in state "printing"
	//   1. send order
	//        idle: send order -> paying
	//   2. send paid
	//        paying: send paid -> printing
	//          start state task
	//   3. emit jammed from state task
	//        printing: emit jammed
	//        fail: machine: unhandled event: "jammed" in state "printing"
	// before the last move:
	//      printing Till{bank: Recorder, Orders: 1, Charges: 0}, state task
}

func ExampleReplay() {
	model := tillModel()
	d := machinetest.Replay(nil, model.Spec(), machinetest.Explore(model).Failure.Moves)
	fmt.Println(d.Stopped())
	// Output: true machine: unhandled event: "jammed" in state "printing"
}

// shop is a till, node 0, and its bank, node 1.
func shop() machinetest.System[string, Till, string] {
	return machinetest.System[string, Till, string]{
		Nodes: 2,
		Spec: func(i int, peers []machine.Ref[string]) machine.Spec[string, Till, string] {
			if i == 0 {
				return NewTill(peers[1])
			}
			return machine.New("bank", Till{}, func(d *Till, m Turn, _ string) Step {
				d.Charges++
				_ = peers[0].TrySend("paid")
				return m.Keep()
			})
		},
		Events: func(i int) []string { return [][]string{{"order"}, nil}[i] },
		Drops:  1,
		Invariant: func(nodes []machinetest.Node[string, Till]) error {
			if nodes[1].Data.Charges > nodes[0].Data.Orders {
				return errors.New("a customer was charged twice")
			}
			return nil
		},
	}
}

func ExampleExploreSystem() {
	report := machinetest.ExploreSystem(shop())
	fmt.Println(report.Failure.Err)
	for _, move := range report.Failure.Moves {
		fmt.Println(move)
	}
	// Output:
	// a customer was charged twice
	// node 0: send order
	// node 0: expire slow (state timeout)
	// node 1: deliver charge from node 0
	// node 1: deliver charge from node 0
}

func ExampleExploreSystem_walks() {
	system := shop()
	system.Walks, system.Depth, system.Seed = 1000, 100, 1
	report := machinetest.ExploreSystem(system)
	fmt.Println(report.Failure.Err, "in", len(report.Failure.Moves), "moves")
	// Output: a customer was charged twice in 4 moves
}

func ExampleSystem_Replay() {
	system := shop()
	nodes, err := system.Replay(machinetest.ExploreSystem(system).Failure.Moves)
	fmt.Println(nodes[1].Data.Charges, err)
	// Output: 2 a customer was charged twice
}
