package machinetest_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/heddle-go/heddle/internal/testonly/conformance"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
	"github.com/heddle-go/heddle/task"
)

func idle(context.Context, func(string) bool) { panic("a task's Work was run") }

func TestTheDriverReproducesTheConformanceTraces(t *testing.T) {
	played := 0
	for _, s := range conformance.Machines(t) {
		if s.Busy() {
			continue
		}
		played++
		t.Run(s.Name, func(t *testing.T) {
			var trace []string
			var d *machinetest.Driver[string, conformance.Uses, string]
			d = machinetest.NewDriver(t, s.Spec(func(entry string) {
				var ms int64
				if d != nil {
					ms = d.Now().Sub(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).Milliseconds()
				}
				trace = append(trace, fmt.Sprint(ms, " ", entry))
			}))
			s.Play(func(events []string) { d.Send(events...) }, d.Advance)
			conformance.Check(t, trace, s.Trace)
		})
	}
	if played < 200 {
		t.Errorf("played only %d scenarios", played)
	}
}

func TestTimeoutsAreHandledAtTheirOwnDeadlines(t *testing.T) {
	var at []string
	d := machinetest.NewDriver(t, newSpec(func(_ *int, m turn, ev string) step {
		if ev == "arm" {
			return m.Keep().Every("t", 2*time.Second, "tick").StateTimeout(3*time.Second, "late")
		}
		at = append(at, fmt.Sprint(ev, "@", m.Now().Second()))
		return m.Keep()
	}))
	d.Send("arm")
	d.Advance(time.Second)
	equal(t, d.Timeouts(), []machinetest.Timeout[string]{{"t", time.Second, "tick"}, {"", 2 * time.Second, "late"}})
	d.Advance(3 * time.Second)
	equal(t, at, []string{"tick@2", "late@3", "tick@4"})

	d.Stop()
	d.Advance(math.MaxInt64)
	d.Advance(math.MaxInt64)
	equal(t, len(at)+len(d.Timeouts()), 3)
}

func TestEmitFollowsTheLifeOfATask(t *testing.T) {
	spec := newSpec(func(n *int, m turn, ev string) step {
		switch ev {
		case "start":
			return m.Keep().StateTask(idle).NamedTask("watch", idle)
		case "leave":
			return m.Transition("b")
		}
		*n++
		return m.Keep()
	})
	spec.OnDrop = func(n *int, _ string) { *n += 100 }
	d := machinetest.NewDriver(nil, spec)
	mentions(t, panicOf(func() { d.Emit("watch", "x") }), `started no task "watch"`)
	d.Send("start")
	equal(t, d.Tasks(), []string{"", "watch"})
	d.Emit("", "x")
	d.Send("leave")
	d.Emit("", "stale")
	d.Emit("watch", "x")
	equal(t, d.Tasks(), []string{"watch"})
	equal(t, d.Dropped(), []string{"stale"})
	equal(t, *d.Data(), 102)
}

func TestStoppingDropsWhatIsLeftAndThenCallsOnStop(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(m turn) step
		want error
	}{
		"Stop":      {turn.Stop, nil},
		"Fail":      {func(m turn) step { return m.Fail(errBoom) }, errBoom},
		"Unhandled": {turn.Unhandled, machine.ErrUnhandled},
		"panic":     {func(turn) step { panic(errBoom) }, errBoom},
		"Kill":      {func(m turn) step { m.Process().Kill(); return m.Keep() }, machine.ErrKilled},
	} {
		t.Run(name, func(t *testing.T) {
			var log []string
			var ctx context.Context
			spec := newSpec(func(_ *int, m turn, ev string) step {
				if ctx = m.Context(); ev == "end" {
					return c.end(m)
				}
				return m.Postpone()
			})
			spec.OnDrop = func(_ *int, ev string) { log = append(log, ev) }
			spec.OnStop = func(_ *int, _ context.Context, state string, _ error) { log = append(log, "stop "+state) }
			d := machinetest.NewDriver(t, spec)
			d.Send("held", "end", "waiting")
			d.Send("refused")
			equal(t, log, []string{"held", "waiting", "stop a"})
			stopped, err := d.Stopped()
			if p, ok := errors.AsType[*task.PanicError](err); ok {
				err = p.Value.(error)
			}
			if !stopped || ctx.Err() == nil || !errors.Is(err, c.want) {
				t.Errorf("Stopped() = %v, %v", stopped, err)
			}
			if err := d.Ref().TrySend("x"); !errors.Is(err, machine.ErrStopped) {
				t.Errorf("TrySend = %v", err)
			}
		})
	}
}

func TestAFailedInitRunsNoOnStop(t *testing.T) {
	spec := newSpec(func(_ *int, m turn, _ string) step { return m.Keep() })
	spec.Init = func(_ *int, m entry) step { return m.Fail(errBoom) }
	spec.OnStop = func(*int, context.Context, string, error) { t.Error("OnStop ran") }
	if stopped, err := machinetest.NewDriver(t, spec).Stopped(); !stopped || !errors.Is(err, errBoom) {
		t.Errorf("Stopped() = %v, %v", stopped, err)
	}
}

func TestSendsToSelfQueueBehindTheMailboxAndCanFillIt(t *testing.T) {
	var got []string
	spec := newSpec(func(_ *int, m turn, ev string) step {
		if got = append(got, ev); ev == "first" {
			equal(t, m.Self().Send(m.Context(), "own"), nil)
			equal(t, m.Self().TrySend("too many"), machine.ErrMailboxFull)
			_, err := machine.Call(m.Context(), m.Self(), func(machine.Reply[int]) string { return "call" })
			equal(t, err, machine.ErrCallCycle)
		}
		return m.Keep()
	})
	spec.Mailbox = 2
	machinetest.NewDriver(t, spec).Send("first", "second")
	equal(t, got, []string{"first", "second", "own"})
}

func TestCallsAreAnsweredEvictedOrFailed(t *testing.T) {
	type request struct{ reply machine.Reply[int] }
	ask := func(r machine.Reply[int]) *request { return &request{r} }
	spec := machine.New(false, 0, func(n *int, m machine.Turn[bool, *request], ev *request) machine.Step[bool, *request] {
		switch {
		case ev == nil:
			return m.Transition(!m.State())
		case !m.State():
			return m.Postpone()
		}
		*n++
		ev.reply.Send(*n)
		return m.Keep()
	})
	spec.MaxPostponed = 1
	d := machinetest.NewDriver(t, spec)
	result := func(f *task.Future[int]) string {
		select {
		case <-f.Done():
			return fmt.Sprint(f.Await(t.Context()))
		default:
			return "open"
		}
	}

	ctx, cancel := context.WithCancel(t.Context())
	abandoned := machine.Ask(ctx, d.Ref(), ask)
	mentions(t, result(machine.Ask(t.Context(), d.Ref(), ask)), machine.ErrTooManyPostponed.Error())
	cancel()
	kept := machine.Ask(t.Context(), d.Ref(), ask)
	equal(t, result(kept), "open")
	_, err := abandoned.Await(t.Context())
	equal(t, errors.Is(err, context.Canceled), true)
	d.Send(nil)
	equal(t, result(kept), "1 <nil>")
	equal(t, fmt.Sprint(machine.Call(t.Context(), d.Ref(), ask)), "2 <nil>")

	d.Send(nil)
	_, err = machine.Call(t.Context(), d.Ref(), ask)
	equal(t, err, machinetest.ErrNoReply)
	failed := machine.Ask(t.Context(), d.Ref(), ask)
	d.Exit(errBoom)
	equal(t, result(failed), "0 machine: stopped: boom")
}

func TestDriversCanTalkToEachOther(t *testing.T) {
	var refs [2]ref
	var seen machinetest.Recorder[string]
	for i := range refs {
		refs[i] = machinetest.NewDriver(t, newSpec(func(_ *int, m turn, ev string) step {
			if equal(t, seen.TrySend(fmt.Sprint(i, ev)), nil); len(ev) < 3 {
				equal(t, refs[1-i].Send(m.Context(), ev+"."), nil)
			}
			return m.Keep()
		})).Ref()
	}
	equal(t, refs[0].TrySend(""), nil)
	equal(t, seen.Events(), []string{"0", "1.", "0..", "1..."})
	equal(t, len(seen.Take())+len(seen.Events()), 4)
}

func TestAChildsFailureStopsTheMachine(t *testing.T) {
	d := machinetest.NewDriver(t, newSpec(func(_ *int, m turn, _ string) step {
		_, err := task.Spawn(m.Scope(), func(context.Context) (int, error) { return 0, errBoom }).Await(m.Context())
		equal(t, err, errBoom)
		return m.Keep()
	}))
	d.Send("spawn")
	if stopped, err := d.Stopped(); !stopped || !errors.Is(err, errBoom) {
		t.Errorf("Stopped() = %v, %v", stopped, err)
	}
}

func TestLinkingAMachineUnderTestSaysWhyItCannot(t *testing.T) {
	d := machinetest.NewDriver(t, newSpec(func(_ *int, m turn, _ string) step {
		machine.Link(m.Process(), m.Process())
		return m.Keep()
	}))
	d.Send("link")
	_, err := d.Stopped()
	mentions(t, err, "under machinetest")
}

func TestAMachineThatNeverRestsFailsTheTest(t *testing.T) {
	machinetest.Impatient(t)
	d := machinetest.NewDriver(nil, newSpec(func(_ *int, m turn, ev string) step {
		_ = m.Self().TrySend(ev)
		return m.Keep()
	}))
	message := fmt.Sprint(panicOf(func() { d.Send("again") }))
	if mentions(t, message, "injection never ends"); len(message) > 2000 {
		t.Errorf("the message has %d bytes", len(message))
	}
}

func TestALongReplayIsNotEndless(t *testing.T) {
	machinetest.Impatient(t)
	d := machinetest.NewDriver(t, newSpec(gate))
	d.Send(slices.Repeat([]string{"work"}, 2000)...)
	equal(t, len(d.Postponed()), 2000)
	d.Send("open")
	equal(t, fmt.Sprintln(d.Stopped())+fmt.Sprint(d.Postponed()), "false <nil>\n[]")
}

func TestMisuseOfADriverPanics(t *testing.T) {
	var d *machinetest.Driver[string, int, string]
	d = machinetest.NewDriver(t, newSpec(func(_ *int, m turn, ev string) step {
		mentions(t, panicOf(func() { d.Send(ev) }), "from a callback")
		return m.Keep()
	}))
	d.Send("x")
	mentions(t, panicOf(func() { d.Advance(-1) }), "negative")
	mentions(t, panicOf(func() { machinetest.NewDriver(t, spec{}) }), "OnEvent is nil")
}
