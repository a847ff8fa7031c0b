package machinetest_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/heddle-go/heddle/internal/hook/source"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
)

func stopsWith(t *testing.T, d interface{ Stopped() (bool, error) }, want error) {
	t.Helper()
	if stopped, err := d.Stopped(); !stopped || !errors.Is(err, want) {
		t.Errorf("Stopped() = %v, %v; want %v", stopped, err, want)
	}
}

func isRunning(t *testing.T, d interface{ Stopped() (bool, error) }) {
	t.Helper()
	if stopped, err := d.Stopped(); stopped {
		t.Errorf("it has stopped, with %v", err)
	}
}

func transcribes(t *testing.T, d interface{ Transcript() string }, want string) {
	t.Helper()
	equal(t, d.Transcript(), strings.TrimPrefix(want, "\n"))
}

func TestAnExitComesBeforeTheStepThatFollowsIt(t *testing.T) {
	s := newSpec(func(_ *int, m turn, _ string) step {
		m.Process().Exit(errBoom)
		if !errors.Is(context.Cause(m.Context()), errBoom) {
			t.Errorf("after Exit, the context has %v", m.Context().Err())
		}
		return m.Fail(io.EOF)
	})
	d := machinetest.NewDriver(t, s)
	d.Send("x")
	stopsWith(t, d, errBoom)
	fails(t, machinetest.Explore(model{Spec: func() spec { return s }, Events: []string{"x"}}), errBoom, "send x")
}

func TestDataThatKeepsTheContextCanBeExplored(t *testing.T) {
	passes(t, machinetest.Explore(machinetest.Model[int, context.Context, int]{Events: []int{0}, Spec: func() machine.Spec[int, context.Context, int] {
		return machine.New(0, context.Context(nil), func(ctx *context.Context, m machine.Turn[int, int], _ int) machine.Step[int, int] {
			*ctx = m.Context()
			return m.Keep()
		})
	}}), 2)
}

func stopsIfIdle(_ *int, m turn, ev string) step {
	if ev == "quiet" {
		return m.StopIfIdle()
	}
	return m.Keep().EventTimeout(time.Minute, "quiet")
}

func TestStopIfIdleUnderADriver(t *testing.T) {
	d := machinetest.NewDriver(t, newSpec(stopsIfIdle))
	d.Send("quiet", "job")
	call := machine.Ask(t.Context(), d.Ref(), func(machine.Reply[int]) string { return "call" })
	d.Advance(time.Minute)
	isRunning(t, d)
	transcribes(t, d, `
0s     start in a
0s     a: send quiet, not idle
0s     a: send job
0s     a: send call
1m0s   a: timeout quiet, not idle
`)
	d.Exit(errBoom)
	if _, err := call.Await(t.Context()); !errors.Is(err, machine.ErrStopped) || errors.Is(err, machine.ErrNotDelivered) {
		t.Errorf("a call that OnEvent saw failed with %v", err)
	}

	d = machinetest.NewDriver(t, newSpec(stopsIfIdle))
	d.Send("job")
	d.Advance(time.Minute)
	stopsWith(t, d, nil)
}

func TestStopIfIdleLosesNothingInASearch(t *testing.T) {
	r := machinetest.Explore(dropping(1, stopsIfIdle, "job"))
	if r.Failure != nil || !r.Complete {
		t.Error(r)
	}

	// This machine takes for granted that it has stopped.
	m := newModel(func(closed *int, m turn, ev string) step {
		if *closed == 1 {
			return m.Fail(errBoom)
		}
		if ev == "quiet" {
			*closed = 1
		}
		return stopsIfIdle(nil, m, ev)
	}, "job")
	r = machinetest.Explore(m)
	fails(t, r, errBoom, "send job", "expire quiet (event timeout)", "send job, waiting behind that", "deliver job from the mailbox")
	stopsWith(t, machinetest.Replay(t, m.Spec(), r.Failure.Moves), errBoom)
}

func TestATimeoutCannotOvertakeAnEventThatWasAcceptedBeforeItWasArmed(t *testing.T) {
	m := newModel(func(misses *int, m turn, ev string) step {
		if ev == "job" {
			*misses = 0
			return m.Keep().StateTimeout(time.Minute, "quiet")
		}
		*misses++
		return m.StopIfIdle().StateTimeout(time.Minute, "quiet")
	}, "job")
	m.Invariant = below(2)
	passes(t, machinetest.Explore(m), 4)
}

func TestACallThatOnEventNeverSawIsNotDelivered(t *testing.T) {
	var waiting interface {
		Await(context.Context) (int, error)
	}
	ask := func(machine.Reply[int]) string { return "call" }
	d := machinetest.NewDriver(t, newSpec(func(_ *int, m turn, _ string) step {
		waiting = machine.Ask(context.Background(), m.Self(), ask)
		return m.Stop()
	}))
	_, inHand := machine.Call(t.Context(), d.Ref(), ask)
	_, queued := waiting.Await(t.Context())
	_, refused := machine.Call(t.Context(), d.Ref(), ask)
	for i, err := range []error{inHand, queued, refused} {
		if !errors.Is(err, machine.ErrStopped) || errors.Is(err, machine.ErrNotDelivered) != (i > 0) {
			t.Errorf("call %d: %v", i, err)
		}
	}
}

// publisher counts what it has yet to have acknowledged, and stops when that is nothing.
func publisher(forgets bool) spec {
	s := newSpec(func(pending *int, m turn, ev string) step {
		if ev == "publish" {
			*pending = min(*pending+1, 2)
		} else if *pending > 0 {
			*pending--
		}
		if m.State() == "closing" && *pending == 0 && !forgets {
			return m.Stop()
		}
		return m.Keep()
	})
	s.Init = func(_ *int, m entry) step { return m.Keep().NamedTask("acks", idle) }
	s.OnShutdown = func(pending *int, m entry) step {
		if *pending == 0 {
			return m.Stop()
		}
		return m.Transition("closing")
	}
	return s
}

func TestShutdownUnderADriver(t *testing.T) {
	d := machinetest.NewDriver(t, publisher(false))
	d.Send("publish")
	d.Stop()
	d.Send("publish")
	d.Advance(4 * time.Second)
	d.Emit("acks", "ack")
	transcribes(t, d, `
0s     start in a
0s       start task "acks"
0s     a: send publish
0s     shut down in a -> closing
0s     refuse publish
4s     closing: emit ack
4s     stop
`)

	d = machinetest.NewDriver(t, publisher(false))
	d.Send("publish")
	d.Advance(time.Hour)
	d.Stop()
	d.Advance(5*time.Second - 1)
	d.Stop() // asking again does not start the limit again
	isRunning(t, d)
	d.Advance(1)
	stopsWith(t, d, machine.ErrShutdownTimeout)
}

func TestShutdownIsAMoveAndMustBeAbleToFinish(t *testing.T) {
	m := model{Events: []string{"publish"}, Emits: func(string, string) []string { return []string{"ack"} }}
	m.Reach = func(state string, _ *int) bool { return state == "closing" }
	m.Spec = func() spec { return publisher(false) }
	passes(t, machinetest.Explore(m), 7)

	m.Spec, m.Kills = func() spec { return publisher(true) }, true
	r := machinetest.Explore(m)
	fails(t, r, machine.ErrShutdownTimeout, "shutdown", "send publish, waiting behind that")
	mentions(t, r.Failure, "shutting down")
	d := machinetest.Replay(t, m.Spec(), r.Failure.Moves)
	equal(t, d.State(), "closing")
	d.Advance(5 * time.Second)
	stopsWith(t, d, machine.ErrShutdownTimeout)
}

// A client dials, owns its connection while it is up, and may forget to own it.
type client struct{ conn net.Conn }

func clientSpec(owns bool) machine.Spec[string, client, any] {
	type step = machine.Step[string, any]
	return machine.New("down", client{}, func(c *client, m machine.Turn[string, any], ev any) step {
		switch ev := ev.(type) {
		case net.Conn:
			if m.State() == "up" {
				return m.Keep()
			}
			c.conn = ev
			if !owns {
				return m.Transition("up")
			}
			return m.Transition("up").Own(ev).StateTask(func(_ context.Context, emit func(any) bool) {
				for lines := bufio.NewScanner(ev); lines.Scan() && emit(lines.Text()); {
				}
			})
		case string:
			if ev == "ping" && m.State() == "up" {
				_, _ = io.WriteString(c.conn, "pong\n")
				return m.Keep()
			}
		}
		return m.Transition("down")
	})
}

func TestADriverRunsARealWorkOnAStandIn(t *testing.T) {
	conn := &machinetest.Conn{Name: "peer", Input: "ping\nbye\nping\n"}
	d := machinetest.NewDriver(t, clientSpec(true))
	d.Send(conn)
	equal(t, d.Owned(), []io.Closer{conn})
	d.RunTask("")
	equal(t, []any{conn.Written(), conn.Closed(), conn.ClosedTwice(), len(d.Owned())}, []any{"pong\n", true, false, 0})
	transcribes(t, d, `
0s     start in down
0s     down: send Conn "peer" -> up
0s       start state task
0s     up: emit ping
0s     up: emit bye -> down
0s       cancel state task
0s       close Conn "peer"
`)
	if _, err := conn.Write(nil); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Write after Close: %v", err)
	}
}

func TestASearchCopiesAnOwnedConnWithTheData(t *testing.T) {
	conn := &machinetest.Conn{Discard: true}
	m := machinetest.Model[string, client, any]{Events: []any{conn, "ping", "bye"}}
	m.Invariant = func(state string, c *client) error {
		if conn, ok := c.conn.(*machinetest.Conn); ok && (conn.Closed() != (state == "down") || conn.ClosedTwice()) {
			return errBoom
		}
		return nil
	}
	m.Spec = func() machine.Spec[string, client, any] { return clientSpec(true) }
	passes(t, machinetest.Explore(m), 3)
	m.Spec = func() machine.Spec[string, client, any] { return clientSpec(false) }
	fails(t, machinetest.Explore(m), errBoom, "send Conn", "send bye")
	equal(t, conn.Closed(), false)
}

func TestARealConnIsRefusedWithAdvice(t *testing.T) {
	conn, other := net.Pipe()
	defer conn.Close()
	defer other.Close()
	r := machinetest.Explore(machinetest.Model[string, client, any]{
		Events: []any{conn}, Spec: func() machine.Spec[string, client, any] { return clientSpec(true) },
	})
	fails(t, r, machinetest.ErrUnexplorable)
	mentions(t, r, "machinetest.Conn")
}

func TestASearchCopiesChannels(t *testing.T) {
	type data struct {
		out  chan<- string
		done chan struct{} `machinetest:"copy"`
	}
	out := machinetest.NewChan[string](2)
	m := machinetest.Model[int, data, string]{Events: []string{"a", "b", "close"}, Spec: func() machine.Spec[int, data, string] {
		return machine.New(0, data{out: out}, func(d *data, m machine.Turn[int, string], ev string) machine.Step[int, string] {
			if ev == "close" {
				d.done = make(chan struct{})
				close(d.done)
				return m.Keep()
			}
			select {
			case d.out <- ev:
			default:
			}
			return m.Keep()
		})
	}}
	passes(t, machinetest.Explore(m), 2*(1+2+4))
	equal(t, len(out), 0)
}

func TestAProcessStandsInForAMachineThatIsWatched(t *testing.T) {
	newWatcher := func(child machine.Process) machine.Spec[string, machine.Process, string] {
		s := machine.New("watching", child, func(child *machine.Process, m turn, ev string) step {
			if ev == "kill" {
				(*child).Kill()
				return m.Keep()
			}
			return m.Transition(ev)
		})
		s.Init = func(child *machine.Process, m entry) step {
			return m.Keep().NamedTask("watch", machine.ExitOf(*child, func(err error) string { return fmt.Sprint(err) }))
		}
		return s
	}
	child := machinetest.NewProcess()
	passes(t, machinetest.Explore(machinetest.Model[string, machine.Process, string]{
		Events: []string{"kill"}, Spec: func() machine.Spec[string, machine.Process, string] { return newWatcher(child) },
		Reach: func(_ string, child *machine.Process) bool { return errors.Is((*child).Err(), machine.ErrKilled) },
	}), 2)
	isRunning(t, child)

	d := machinetest.NewDriver(t, newWatcher(child))
	child.Exit(errBoom)
	child.Kill()
	d.RunTask("watch")
	equal(t, []any{d.State(), len(d.Tasks()), child.Wait(t.Context())}, []any{"boom", 0, errBoom})
	mentions(t, panicOf(func() { machine.Link(child, child) }), "not live")
}

// subscriber goes to the state that each value of a topic names, until one is "leave".
func subscriber(topic *machine.Topic[string]) spec {
	s := newSpec(func(_ *int, m turn, ev string) step {
		if ev == "leave" {
			return m.Keep().CancelTask("news")
		}
		return m.Transition(ev)
	})
	s.Init = func(_ *int, m entry) step {
		return m.Keep().RunNamed("news", machine.Subscribe(topic, func(v string, missed int, ok bool) string {
			if !ok {
				return "closed"
			}
			return v + strings.Repeat("!", missed)
		}))
	}
	s.OnDrop = func(dropped *int, _ string) { *dropped++ }
	return s
}

func TestADriversMachineReadsItsTopic(t *testing.T) {
	topic := machine.NewTopic[string](2)
	d, leaver := machinetest.NewDriver(t, subscriber(topic)), machinetest.NewDriver(t, subscriber(topic))
	topic.Publish("b")
	leaver.Send("leave")
	equal(t, d.State(), "b")
	for _, v := range []string{"c", "d", "e"} {
		topic.Publish(v)
	}
	topic.Close()
	equal(t, []any{leaver.State(), len(d.Tasks())}, []any{"b", 0})
	transcribes(t, d, `
0s     start in a
0s       start task "news"
0s     a: emit b -> b
0s     b: emit d! -> d!
0s     d!: emit e -> e
0s     e: emit closed -> closed
`)
}

func TestACancelledSubscriptionDropsNothingInASearch(t *testing.T) {
	topic := machine.NewTopic[string](2)
	passes(t, machinetest.Explore(model{
		Spec: func() spec { return subscriber(topic) }, Events: []string{"leave"}, Invariant: below(1),
		Emits: func(string, string) []string { return []string{"b"} },
	}), 4)
}

// An activity is what package durable puts behind Activity.With.
type activity struct {
	source.Plain[string]
	hasFailed bool
}

func (activity) ActivityName() string               { return "charge" }
func (a activity) Failure(err error) (string, bool) { return "failed: " + err.Error(), a.hasFailed }

func charging(hasFailed bool) spec {
	s := newSpec(func(n *int, m turn, ev string) step {
		*n++
		return m.Transition(ev)
	})
	s.Init = func(_ *int, m entry) step {
		return m.Keep().RunNamed("pay", machine.Source[string](source.FromWorker[string](activity{idle, hasFailed})))
	}
	return s
}

func TestAnActivityEndsWithItsOneEvent(t *testing.T) {
	d := machinetest.NewDriver(nil, charging(true))
	d.FinishActivity("pay", "paid")
	equal(t, []any{d.State(), len(d.Tasks())}, []any{"paid", 0})
	mentions(t, panicOf(func() { d.FinishActivity("pay", "paid") }), `running no activity "pay"`)

	d = machinetest.NewDriver(t, charging(true))
	d.FailActivity("charge", errBoom)
	equal(t, d.State(), "failed: boom")

	d = machinetest.NewDriver(t, charging(false))
	d.FailActivity("charge", errBoom)
	stopsWith(t, d, errBoom)

	passes(t, machinetest.Explore(model{
		Spec: func() spec { return charging(true) }, Invariant: below(2),
		Emits: func(string, string) []string { return []string{"paid", "declined"} },
	}), 3)
}
