package machine_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

// Add is the event of a running total. Its Reply is optional.
type Add struct {
	N     int
	Reply machine.Reply[int]
}

func tally() machine.Spec[none, int, Add] {
	return machine.New(none{}, 0, func(total *int, m machine.Turn[none, Add], ev Add) machine.Step[none, Add] {
		*total += ev.N
		ev.Reply.Send(*total)
		return m.Keep()
	})
}

func adding(n int) func(machine.Reply[int]) Add {
	return func(r machine.Reply[int]) Add { return Add{n, r} }
}

// withMachine starts a machine in a scope of its own, and runs body there.
func withMachine[S comparable, D, E any](spec machine.Spec[S, D, E], body func(*task.Scope, *machine.Machine[S, D, E]) error) {
	err := task.Run(context.Background(), func(s *task.Scope) error {
		m, err := machine.Start(s, spec)
		if err != nil {
			return err
		}
		return body(s, m)
	}, quiet)
	if err != nil {
		fmt.Println("failed:", err)
	}
}

type tallyMachine = machine.Machine[none, int, Add]

// A turnstile. The scope drains and stops it on the way out.
func Example() {
	spec := machine.New("locked", 0, func(coins *int, m machine.Turn[string, string], ev string) machine.Step[string, string] {
		switch {
		case ev == "coin":
			*coins++
			return m.Transition("unlocked")
		case m.State() == "locked":
			return m.Postpone()
		}
		fmt.Println(ev, "goes through on coin", *coins)
		return m.Transition("locked")
	})
	err := task.Run(context.Background(), func(s *task.Scope) error {
		gate, err := machine.Start(s, spec)
		if err != nil {
			return err
		}
		for _, ev := range []string{"Ada", "Bo", "coin", "coin"} {
			if err := gate.Send(s.Context(), ev); err != nil {
				return err
			}
		}
		return nil
	})
	fmt.Println(err)
	// Output:
	// Ada goes through on coin 1
	// Bo goes through on coin 2
	// <nil>
}

// New infers the three types. Set any other field on its result.
func ExampleNew() {
	spec := machine.New("idle", 0, func(_ *int, m machine.Turn[string, rune], _ rune) machine.Step[string, rune] {
		return m.Keep()
	})
	spec.Label = "keyboard"
	fmt.Printf("%T\n", spec)
	// Output: machine.Spec[string,int,int32]
}

// A failure to start is the caller's to deal with: the scope goes on.
func ExampleStart() {
	err := task.Run(context.Background(), func(s *task.Scope) error {
		spec := tally()
		spec.InitTimeout = time.Millisecond
		spec.Init = func(_ *int, m machine.Entry[none, Add]) machine.Step[none, Add] {
			<-m.Context().Done() // a database that never answers
			return m.Keep()
		}
		_, err := machine.Start(s, spec)
		fmt.Println(err)

		_, err = machine.Start(s, tally())
		return err
	})
	fmt.Println(err)
	// Output:
	// machine: Init timed out after 1ms
	// <nil>
}

func ExampleStartWith() {
	err := task.Run(context.Background(), func(s *task.Scope) error {
		_, restored, err := machine.StartWith(s, tally(), func(total *int, m machine.Entry[none, Add]) (machine.Step[none, Add], int) {
			*total = 40
			return m.Keep(), *total
		})
		fmt.Println("restored", restored)
		return err
	})
	fmt.Println(err)
	// Output:
	// restored 40
	// <nil>
}

// Senders keep using the name while the supervisor replaces the machine.
func ExampleSupervised() {
	name, started := machine.NewName[Add]("tally"), make(chan machine.Process, 2)
	child := machine.Supervised("tally", func() machine.Spec[none, int, Add] {
		spec := tally()
		spec.Name = name
		spec.OnEnter = func(_ *int, m machine.Entry[none, Add], _ none) machine.Step[none, Add] {
			started <- m.Process()
			return m.Keep()
		}
		return spec
	})
	err := task.Run(context.Background(), func(s *task.Scope) error {
		if _, err := supervisor.Start(s, supervisor.Spec{Children: []supervisor.Child{child}}); err != nil {
			return err
		}
		fmt.Println(machine.Call(s.Context(), name, adding(5)))
		(<-started).Kill()
		<-started
		fmt.Println(machine.Call(s.Context(), name, adding(1)))
		return nil
	}, quiet)
	fmt.Println(err)
	// Output:
	// 5 <nil>
	// 1 <nil>
	// <nil>
}

func ExampleMachine_Send() {
	spec := tally()
	spec.OnStop = func(total *int, _ context.Context, _ none, _ error) { fmt.Println(*total) }
	withMachine(spec, func(s *task.Scope, m *tallyMachine) error {
		for n := range 4 {
			s.Go(func(ctx context.Context) error { return m.Send(ctx, Add{N: n}) })
		}
		return nil
	})
	// Output: 6
}

func ExampleMachine_TrySend() {
	spec := tally()
	spec.Mailbox = 1
	withMachine(spec, func(s *task.Scope, m *tallyMachine) error {
		err := m.Suspend(s.Context())
		fmt.Println(m.TrySend(Add{N: 1}))
		fmt.Println(m.TrySend(Add{N: 2}))
		return err
	})
	// Output:
	// <nil>
	// machine: mailbox full
}

func ExampleCall() {
	withMachine(tally(), func(s *task.Scope, m *tallyMachine) error {
		ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
		defer cancel()
		total, err := machine.Call(ctx, m, func(r machine.Reply[int]) Add { return Add{N: 3, Reply: r} })
		fmt.Println(total)
		return err
	})
	// Output: 3
}

// A callback that would wait for its own machine gets an error instead.
func ExampleCall_cycle() {
	spec := tally()
	spec.Label = "ouroboros"
	spec.OnEvent = func(_ *int, m machine.Turn[none, Add], ev Add) machine.Step[none, Add] {
		_, err := machine.Call(m.Context(), m.Self(), adding(1))
		ev.Reply.Fail(err)
		return m.Keep()
	}
	withMachine(spec, func(s *task.Scope, m *tallyMachine) error {
		_, err := machine.Call(s.Context(), m, adding(1))
		return err
	})
	// Output: failed: machine: call cycle: "ouroboros" -Call-> "ouroboros"
}

func ExampleAsk() {
	withMachine(tally(), func(s *task.Scope, m *tallyMachine) error {
		ctx := s.Context()
		totals, err := task.AwaitAll(ctx, machine.Ask(ctx, m, adding(1)), machine.Ask(ctx, m, adding(2)))
		fmt.Println(totals)
		return err
	})
	// Output: [1 3]
}

// A machine may keep a Reply, and answer when it can.
func ExampleReply() {
	type arrival = machine.Reply[string]
	pairing := machine.New(none{}, []arrival(nil), func(waiting *[]arrival, m machine.Turn[none, arrival], r arrival) machine.Step[none, arrival] {
		if *waiting = append(*waiting, r); len(*waiting) == 2 {
			(*waiting)[0].Send("white")
			(*waiting)[1].Send("black")
			*waiting = nil
		}
		return m.Keep()
	})
	withMachine(pairing, func(s *task.Scope, m *machine.Machine[none, []arrival, arrival]) error {
		ctx, arrive := s.Context(), func(r arrival) arrival { return r }
		sides, err := task.AwaitAll(ctx, machine.Ask(ctx, m, arrive), machine.Ask(ctx, m, arrive))
		fmt.Println(sides)
		return err
	})
	// Output: [white black]
}

func ExampleNewReply() {
	withMachine(tally(), func(s *task.Scope, m *tallyMachine) error {
		reply, total := machine.NewReply[int]()
		if err := m.Send(s.Context(), Add{7, reply}); err != nil {
			return err
		}
		fmt.Println(total.Await(s.Context()))
		return nil
	})
	// Output: 7 <nil>
}

func ExampleName() {
	name := machine.NewName[Add]("tally")
	fmt.Println(name.TrySend(Add{N: 1}))

	spec := tally()
	spec.Name = name
	withMachine(spec, func(s *task.Scope, _ *tallyMachine) error {
		fmt.Println(machine.Call(s.Context(), name, adding(2)))
		_, err := machine.Start(s, spec)
		return err
	})
	// Output:
	// "tally": machine: name has no holder
	// 2 <nil>
	// failed: "tally": machine: name taken
}

func ExampleAdapt() {
	withMachine(tally(), func(s *task.Scope, m *tallyMachine) error {
		lengths := machine.Adapt(m, func(word string) Add { return Add{N: len(word)} })
		if err := lengths.Send(s.Context(), "heddle"); err != nil {
			return err
		}
		fmt.Println(machine.Call(s.Context(), m, adding(0)))
		return nil
	})
	// Output: 6 <nil>
}

// An idle Inline machine has handled the event by the time Send returns.
func Example_inline() {
	spec := machine.New("", none{}, func(_ *none, m wordTurn, ev string) wordStep {
		fmt.Println("handled", ev)
		return m.Keep()
	})
	spec.On = machine.Inline
	withMachine(spec, func(s *task.Scope, m *machine.Machine[string, none, string]) error {
		for i := range 2 {
			if err := m.Send(s.Context(), strconv.Itoa(i)); err != nil {
				return err
			}
			fmt.Println("sent", i)
		}
		return nil
	})
	// Output:
	// handled 0
	// sent 0
	// handled 1
	// sent 1
}

func ExampleMachine_Stop() {
	withMachine(tally(), func(s *task.Scope, m *tallyMachine) error {
		accepted := machine.Ask(s.Context(), m, adding(1))
		err := m.Stop(s.Context())
		fmt.Println(accepted.Await(s.Context()))
		fmt.Println(m.TrySend(Add{N: 1}))
		return err
	})
	// Output:
	// 1 <nil>
	// machine: stopped
}

// With Unlinked, an abnormal stop does not fail the scope.
func ExampleMachine_Kill() {
	spec := tally()
	spec.Unlinked = true
	withMachine(spec, func(s *task.Scope, m *tallyMachine) error {
		m.Kill()
		fmt.Println(m.Wait(s.Context()))
		return nil
	})
	// Output: machine: killed
}

// A machine that traps exits finishes the callback that it is in.
func ExampleMachine_Exit() {
	saving, signalled := make(chan none), make(chan none)
	spec := machine.New("", none{}, func(_ *none, m wordTurn, _ string) wordStep {
		close(saving)
		<-signalled
		fmt.Println("saved; interrupted:", m.Context().Err() != nil)
		return m.Keep()
	})
	spec.TrapExits = true
	withMachine(spec, func(s *task.Scope, m *machine.Machine[string, none, string]) error {
		if err := m.Send(s.Context(), "save"); err != nil {
			return err
		}
		<-saving
		m.Exit(errors.New("evicted"))
		close(signalled)
		return nil
	})
	// Output:
	// saved; interrupted: false
	// failed: evicted
}

func ExampleLink() {
	spec := tally()
	spec.Unlinked = true
	withMachine(spec, func(s *task.Scope, reader *tallyMachine) error {
		writer, err := machine.Start(s, spec)
		if err != nil {
			return err
		}
		machine.Link(reader, writer)
		reader.Exit(errors.New("socket closed"))
		fmt.Println("writer:", writer.Wait(s.Context()))
		return nil
	})
	// Output: writer: socket closed
}

// A monitor turns another machine's stop into an event.
func ExampleExitOf() {
	spec := tally()
	spec.Unlinked = true
	withMachine(spec, func(_ *task.Scope, peer *tallyMachine) error {
		watcher := machine.New("watching", none{}, func(_ *none, m wordTurn, news string) wordStep {
			fmt.Println(news)
			return m.Stop()
		})
		watcher.Init = func(_ *none, m wordEntry) wordStep {
			return m.Keep().StateTask(machine.ExitOf(peer, func(reason error) string { return fmt.Sprint("peer is down: ", reason) }))
		}
		peer.Kill()
		play(watcher)
		return nil
	})
	// Output: peer is down: machine: killed
}

func ExampleMachine_Suspend() {
	withMachine(tally(), func(s *task.Scope, m *tallyMachine) error {
		ctx := s.Context()
		if err := m.Suspend(ctx); err != nil {
			return err
		}
		total := machine.Ask(ctx, m, adding(1))
		status, err := m.Status(ctx)
		if err != nil {
			return err
		}
		fmt.Println(status.Mailbox, "waiting,", status.Handled, "handled")
		if err := m.Resume(ctx); err != nil {
			return err
		}
		fmt.Println(total.Await(ctx))
		return nil
	})
	// Output:
	// 1 waiting, 0 handled
	// 1 <nil>
}

func ExampleMachine_Inspect() {
	spec := tally()
	spec.Data = 42
	withMachine(spec, func(s *task.Scope, m *tallyMachine) error {
		return m.Inspect(s.Context(), func(_ none, total *int) { fmt.Println(*total) })
	})
	// Output: 42
}
