package machine_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// Most examples have words for their states and events, and no data.
type (
	none      = struct{}
	wordTurn  = machine.Turn[string, string]
	wordEntry = machine.Entry[string, string]
	wordStep  = machine.Step[string, string]
)

// quiet keeps the failures that examples stage out of the log.
var quiet = task.Logger(slog.New(slog.DiscardHandler))

// play starts a machine, sends it events, and waits for it to stop itself.
func play[D any](spec machine.Spec[string, D, string], events ...string) {
	err := task.Run(context.Background(), func(s *task.Scope) error {
		m, err := machine.Start(s, spec)
		if err != nil {
			return err
		}
		for _, ev := range events {
			if err := m.Send(s.Context(), ev); err != nil {
				return err
			}
		}
		return m.Wait(s.Context())
	}, quiet)
	if err != nil {
		fmt.Println("failed:", err)
	}
}

// Changing the data is not a change of state.
func ExampleEntry_Keep() {
	play(machine.New("counting", 0, func(count *int, m wordTurn, ev string) wordStep {
		if ev == "done" {
			fmt.Println(*count)
			return m.Stop()
		}
		*count++
		return m.Keep()
	}), "sheep", "sheep", "done")
	// Output: 2
}

// A transition to the current state is not a change, so OnEnter stays silent.
func ExampleEntry_Transition() {
	spec := machine.New("red", none{}, func(_ *none, m wordTurn, colour string) wordStep {
		return m.Transition(colour)
	})
	spec.OnEnter = func(_ *none, m wordEntry, from string) wordStep {
		fmt.Println(from, "->", m.State())
		if m.State() == "dark" {
			return m.Stop()
		}
		return m.Keep()
	}
	play(spec, "green", "green", "dark")
	// Output:
	// red -> red
	// red -> green
	// green -> dark
}

func ExampleEntry_Stop() {
	spec := machine.New("open", none{}, func(_ *none, m wordTurn, _ string) wordStep { return m.Stop() })
	spec.OnStop = func(_ *none, _ context.Context, state string, reason error) {
		fmt.Println("stopped while", state, "with reason", reason)
	}
	play(spec, "quit")
	// Output: stopped while open with reason <nil>
}

// An abnormal stop is the error of the machine's scope.
func ExampleEntry_Fail() {
	spec := machine.New("reading", none{}, func(_ *none, m wordTurn, frame string) wordStep {
		return m.Fail(fmt.Errorf("cannot decode %q", frame))
	})
	spec.Label = "decoder"
	play(spec, "???")
	// Output: failed: "decoder": cannot decode "???"
}

// A machine's children are cancelled and joined before it stops.
func ExampleEntry_Scope() {
	spec := machine.New("serving", none{}, func(_ *none, m wordTurn, _ string) wordStep { return m.Stop() })
	spec.Init = func(_ *none, m wordEntry) wordStep {
		m.Scope().Go(func(ctx context.Context) error {
			<-ctx.Done()
			fmt.Println("child ended")
			return nil
		})
		return m.Keep()
	}
	spec.OnStop = func(*none, context.Context, string, error) { fmt.Println("machine stopped") }
	play(spec, "quit")
	// Output:
	// child ended
	// machine stopped
}

func ExampleTurn_Postpone() {
	play(machine.New("closed", none{}, func(_ *none, m wordTurn, ev string) wordStep {
		switch {
		case ev == "open":
			return m.Transition("open")
		case ev == "quit":
			return m.Stop()
		case m.State() == "closed":
			return m.Postpone()
		}
		fmt.Println("serving", ev)
		return m.Keep()
	}), "Ada", "Bo", "open", "Cy", "quit")
	// Output:
	// serving Ada
	// serving Bo
	// serving Cy
}

// The event that wakes the machine is then handled like any other.
func ExampleTurn_PostponeInto() {
	play(machine.New("asleep", none{}, func(_ *none, m wordTurn, job string) wordStep {
		fmt.Println(m.State(), "with", job)
		if m.State() == "asleep" {
			return m.PostponeInto("awake")
		}
		return m.Stop()
	}), "a letter")
	// Output:
	// asleep with a letter
	// awake with a letter
}

// Reenter starts a state afresh.
func ExampleTurn_Reenter() {
	spec := machine.New("trying", 0, func(_ *int, m wordTurn, _ string) wordStep { return m.Reenter() })
	spec.OnEnter = func(attempt *int, m wordEntry, _ string) wordStep {
		*attempt++
		if fmt.Println("attempt", *attempt); *attempt == 3 {
			return m.Stop()
		}
		return m.Keep().StateTimeout(time.Millisecond, "no answer")
	}
	play(spec)
	// Output:
	// attempt 1
	// attempt 2
	// attempt 3
}

func ExampleTurn_Unhandled() {
	play(machine.New("locked", none{}, func(_ *none, m wordTurn, _ string) wordStep { return m.Unhandled() }), "push")
	// Output: failed: machine: unhandled event: "push" in state "locked"
}

// Injected events go in the order written, and ahead of the mailbox.
func ExampleStep_Then() {
	play(machine.New("running", none{}, func(_ *none, m wordTurn, ev string) wordStep {
		switch fmt.Println(ev); ev {
		case "tidy":
			return m.Keep().Then("flush").Then("compact")
		case "quit":
			return m.Stop()
		}
		return m.Keep()
	}), "tidy", "quit")
	// Output:
	// tidy
	// flush
	// compact
	// quit
}

// The timeout belongs to the state that the step leads to.
func ExampleStep_StateTimeout() {
	play(machine.New("shut", none{}, func(_ *none, m wordTurn, ev string) wordStep {
		fmt.Println(ev, "while", m.State())
		if ev == "badge" {
			return m.Transition("ajar").StateTimeout(time.Millisecond, "alarm")
		}
		return m.Stop()
	}), "badge")
	// Output:
	// badge while shut
	// alarm while ajar
}

// Every event cancels the timeout, so each one arms it again.
func ExampleStep_EventTimeout() {
	play(machine.New("listening", none{}, func(_ *none, m wordTurn, ev string) wordStep {
		switch fmt.Println(ev); ev {
		case "hello":
			return m.Keep().EventTimeout(time.Hour, "silence")
		case "goodbye":
			return m.Keep().EventTimeout(time.Millisecond, "silence")
		}
		return m.Stop()
	}), "hello", "goodbye")
	// Output:
	// hello
	// goodbye
	// silence
}

// A named timeout outlasts changes of state.
func ExampleStep_NamedTimeout() {
	play(machine.New("new", none{}, func(_ *none, m wordTurn, ev string) wordStep {
		switch ev {
		case "connect":
			return m.Transition("greeting").NamedTimeout("login", time.Millisecond, "too slow").Then("greeted")
		case "greeted":
			return m.Transition("password")
		}
		return m.Fail(errors.New(ev + " at " + m.State()))
	}), "connect")
	// Output: failed: too slow at password
}

// Cancelling works even on a timeout that has expired and is waiting its turn.
func ExampleStep_CancelTimeout() {
	play(machine.New("new", none{}, func(_ *none, m wordTurn, ev string) wordStep {
		switch fmt.Println(ev); ev {
		case "connect":
			return m.Keep().NamedTimeout("login", 0, "too slow").Then("logged in")
		case "logged in":
			return m.Transition("ready").CancelTimeout("login")
		}
		return m.Stop()
	}), "connect", "quit")
	// Output:
	// connect
	// logged in
	// quit
}

func ExampleStep_Every() {
	spec := machine.New("beating", 0, func(beats *int, m wordTurn, ev string) wordStep {
		*beats++
		if fmt.Println(ev, *beats); *beats == 3 {
			return m.Stop()
		}
		return m.Keep()
	})
	spec.Init = func(_ *int, m wordEntry) wordStep { return m.Keep().Every("pulse", time.Millisecond, "beat") }
	play(spec)
	// Output:
	// beat 1
	// beat 2
	// beat 3
}

// Leaving a state cancels its tasks, whose results can then only be dropped.
func ExampleStep_StateTask() {
	spec := machine.New("idle", none{}, func(_ *none, m wordTurn, ev string) wordStep {
		switch ev {
		case "search":
			return m.Transition("searching").StateTask(func(ctx context.Context, emit func(string) bool) {
				<-ctx.Done()
				emit("late results")
			})
		case "cancel":
			return m.Transition("idle")
		}
		return m.Stop()
	})
	spec.OnDrop = func(_ *none, ev string) { fmt.Println("dropped", ev) }
	play(spec, "search", "cancel", "quit")
	// Output: dropped late results
}

// Each lookup replaces the one before, so only the latest can report.
func ExampleStep_NamedTask() {
	spec := machine.New("typing", none{}, func(_ *none, m wordTurn, ev string) wordStep {
		if len(ev) > 3 {
			fmt.Println(ev)
			return m.Stop()
		}
		return m.Keep().NamedTask("lookup", func(_ context.Context, emit func(string) bool) {
			emit("suggestions for " + ev)
		})
	})
	spec.Init = func(_ *none, m wordEntry) wordStep { return m.Keep().Then("l").Then("lo").Then("loo") }
	play(spec)
	// Output: suggestions for loo
}

func ExampleFromChan() {
	readings := make(chan int, 2)
	readings <- 18
	readings <- 21
	close(readings)

	spec := machine.New("listening", none{}, func(_ *none, m wordTurn, ev string) wordStep {
		if fmt.Println(ev); ev == "unplugged" {
			return m.Stop()
		}
		return m.Keep()
	})
	spec.Init = func(_ *none, m wordEntry) wordStep {
		return m.Keep().NamedTask("sensor", machine.FromChan(readings, func(degrees int, ok bool) string {
			if !ok {
				return "unplugged"
			}
			return fmt.Sprint(degrees, " degrees")
		}))
	}
	play(spec)
	// Output:
	// 18 degrees
	// 21 degrees
	// unplugged
}

// Init picks the first state, and leaves slow work for after Start has returned.
func ExampleSpec_init() {
	spec := machine.New("", none{}, func(_ *none, m wordTurn, ev string) wordStep {
		if fmt.Println(ev, "while", m.State()); ev == "load" {
			return m.Transition("warm")
		}
		return m.Stop()
	})
	spec.Init = func(_ *none, m wordEntry) wordStep { return m.Transition("cold").Then("load") }
	play(spec, "first request")
	// Output:
	// load while cold
	// first request while warm
}

// Effects that belong to a state go in OnEnter, where every way in gets them.
func ExampleSpec_onEnter() {
	spec := machine.New("closed", none{}, func(_ *none, m wordTurn, ev string) wordStep {
		switch ev {
		case "key", "button":
			return m.Transition("open")
		case "chime":
			fmt.Println("ding")
			return m.Transition("closed")
		}
		return m.Stop()
	})
	spec.OnEnter = func(_ *none, m wordEntry, _ string) wordStep {
		if m.State() == "open" {
			return m.Keep().Then("chime")
		}
		return m.Keep()
	}
	play(spec, "key", "button", "quit")
	// Output:
	// ding
	// ding
}

func ExampleSpec_maxPostponed() {
	spec := machine.New("closed", none{}, func(_ *none, m wordTurn, ev string) wordStep {
		if ev == "quit" {
			fmt.Println(m.Postponed(), "waiting")
			return m.Stop()
		}
		return m.Postpone()
	})
	spec.MaxPostponed = 2
	spec.OnDrop = func(_ *none, who string) { fmt.Println("turned away", who) }
	play(spec, "Ada", "Bo", "Cy", "quit")
	// Output:
	// turned away Cy
	// 2 waiting
	// turned away Ada
	// turned away Bo
}
