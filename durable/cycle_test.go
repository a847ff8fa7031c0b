package durable_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
)

// A relayEvent runs one of a circuit's scripts, in a live machine or a durable one.
type relayEvent struct {
	Script int
	Reply  machine.Reply[string]
}

type (
	relayTurn   = machine.Turn[int, relayEvent]
	relayStep   = machine.Step[int, relayEvent]
	relayRef    = machine.Ref[relayEvent]
	relayScript func(m relayTurn, reply machine.Reply[string]) relayStep
	relayWait   func(ctx context.Context, to relayRef, request func(machine.Reply[string]) relayEvent) error
)

// A circuit is live and durable machines whose behaviour a test scripts.
type circuit struct {
	t       *testing.T
	scripts *scriptBook
	fleet   *durable.Fleet[int, int, relayEvent]
	ctx     context.Context

	relaying    sync.WaitGroup // the steps of onward
	anyMayClose bool           // a wait may begin after that of the machine which it is for
}

type scriptBook struct {
	mu  sync.Mutex
	all []relayScript
}

func (b *scriptBook) spec(string) machine.Spec[int, int, relayEvent] {
	return machine.New(0, 0, func(_ *int, m relayTurn, ev relayEvent) relayStep {
		b.mu.Lock()
		script := b.all[ev.Script]
		b.mu.Unlock()
		return script(m, ev.Reply)
	})
}

func (c *circuit) request(script relayScript) func(machine.Reply[string]) relayEvent {
	c.scripts.mu.Lock()
	defer c.scripts.mu.Unlock()
	c.scripts.all = append(c.scripts.all, script)
	n := len(c.scripts.all) - 1
	return func(r machine.Reply[string]) relayEvent { return relayEvent{n, r} }
}

func (c *circuit) key(name string) relayRef { return c.fleet.Ref(c.t.Name() + "/" + name) }

func (c *circuit) live(label string, on machine.Executor) relayRef {
	spec := c.scripts.spec("")
	spec.Label, spec.On = label, on
	m, err := machine.Start(open(c.t), spec)
	ok(c.t, err)
	return m
}

// begin has a machine run fn in a callback, and returns where its result will go.
func (c *circuit) begin(in relayRef, fn func(ctx context.Context) error) <-chan error {
	result := make(chan error, 1)
	ok(c.t, in.Send(c.ctx, c.request(func(m relayTurn, _ machine.Reply[string]) relayStep {
		result <- fn(m.Context())
		return m.Keep()
	})(machine.Reply[string]{})))
	return result
}

func (c *circuit) result(of <-chan error) error {
	c.t.Helper()
	select {
	case err := <-of:
		return err
	case <-c.ctx.Done():
		c.t.Fatal("a callback is deadlocked")
		return nil
	}
}

func answerAtOnce(m relayTurn, r machine.Reply[string]) relayStep {
	r.Send("answer")
	return m.Keep()
}

// onward is a call that each machine in turn passes on to the next. Its answer is
// the error that the last one got, as text.
func (c *circuit) onward(wait relayWait, rest ...relayRef) func(machine.Reply[string]) relayEvent {
	if len(rest) == 0 {
		return c.request(answerAtOnce)
	}
	c.relaying.Add(1)
	return c.request(func(m relayTurn, r machine.Reply[string]) relayStep {
		defer c.relaying.Done()
		err := wait(m.Context(), rest[0], c.onward(wait, rest[1:]...))
		if len(rest) == 1 && !c.anyMayClose && !errors.Is(err, machine.ErrCallCycle) {
			c.t.Errorf("the wait that closes the cycle gave %v", err)
		}
		r.Fail(fmt.Errorf("%w", err))
		return m.Keep()
	})
}

// passingOn is a user's Ref.
type passingOn struct{ relayRef }

func relayCall(ctx context.Context, to relayRef, request func(machine.Reply[string]) relayEvent) error {
	_, err := machine.Call(ctx, to, request)
	return err
}

var relayWaits = map[string]relayWait{
	"Call": relayCall,
	"Ask": func(ctx context.Context, to relayRef, request func(machine.Reply[string]) relayEvent) error {
		_, err := machine.Ask(ctx, to, request).Await(ctx)
		return err
	},
	"own Ref": func(ctx context.Context, to relayRef, request func(machine.Reply[string]) relayEvent) error {
		return relayCall(ctx, passingOn{machine.Adapt(to, func(ev relayEvent) relayEvent { return ev })}, request)
	},
}

func TestCallCyclesThroughDurableSteps(t *testing.T) {
	t.Parallel()
	url, scripts := startServer(t, nil), new(scriptBook)
	kind := durable.Kind[int, int, relayEvent]{Name: "relay", Spec: scripts.spec}
	hosting, _ := connect(t, url)
	host, err := durable.Host(hosting, kind)
	ok(t, err)
	other, _ := connect(t, url)
	client, err := durable.Client(other, kind)
	ok(t, err)

	run := func(name string, test func(c *circuit)) {
		for through, fleet := range map[string]*durable.Fleet[int, int, relayEvent]{"host": host, "client": client} {
			t.Run(name+"/"+through, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				test(&circuit{t: t, scripts: scripts, fleet: fleet, ctx: ctx})
			})
		}
	}
	for name, wait := range relayWaits {
		run("a ring fails where it closes/"+name, func(c *circuit) {
			c.anyMayClose = name == "Ask" // it sends first, and waits only in Await
			k1, k2 := c.key("1"), c.key("2")
			l1, l2, l3 := c.live("l1", nil), c.live("l2", machine.Inline), c.live("l3", nil)
			for _, ring := range [][]relayRef{{k1, l1, k1}, {l1, k1, l1}, {k1, l2, k1}, {k1, l1, l2, k2, l3, k1}, {l1, k1, l2, k2, l3, l1}} {
				err := relayCall(c.ctx, ring[0], c.onward(wait, ring[1:]...))
				if text := fmt.Sprint(err); !strings.Contains(text, "call cycle") || !strings.Contains(text, `-> durable relay "`) {
					c.t.Errorf("a ring of %d gave %v", len(ring)-1, err)
				}
				c.relaying.Wait()
			}
		})
		run("of two at once only one fails/"+name, func(c *circuit) {
			key, live := c.key("k"), c.live("l", nil)
			var both sync.WaitGroup
			both.Add(2)
			callOther := func(to relayRef) func(context.Context) error {
				return func(ctx context.Context) error {
					both.Done()
					both.Wait()
					return wait(ctx, to, c.request(answerAtOnce))
				}
			}
			fromKey, fromLive := c.begin(key, callOther(live)), c.begin(live, callOther(key))
			a, b := c.result(fromKey), c.result(fromLive)
			if (a == nil) == (b == nil) || !errors.Is(errors.Join(a, b), machine.ErrCallCycle) {
				c.t.Errorf("the step got %v, and the live machine %v", a, b)
			}
		})
		for _, fate := range []string{"answered", "kept", "unhandled", "postponed"} {
			run("a later step calls back/"+fate+"/"+name, func(c *circuit) {
				key, live := c.key("k"), c.live("l", nil)
				seen, queued := make(chan machine.Reply[string], 2), make(chan struct{})
				first := c.begin(live, func(ctx context.Context) error {
					return wait(ctx, key, c.request(func(m relayTurn, r machine.Reply[string]) relayStep {
						seen <- r
						<-queued
						switch fate {
						case "answered":
							r.Send("answer")
						case "unhandled":
							return m.Unhandled()
						case "postponed":
							return m.Postpone()
						}
						return m.Keep()
					}))
				})
				reply := <-seen
				second := c.begin(key, func(ctx context.Context) error {
					answer := machine.Ask(ctx, live, c.request(answerAtOnce))
					waiting, cancel := context.WithCancel(ctx)
					defer cancel()
					if fate != "postponed" {
						cancel() // so that Await looks for a cycle, and does not wait
					}
					_, err := answer.Await(waiting)
					reply.Send("late")
					return err
				})
				close(queued)
				laterErr, firstErr := c.result(second), c.result(first)
				if name == "Ask" && fate == "postponed" && laterErr == nil {
					is(c.t, firstErr, machine.ErrCallCycle) // its Await came last
					return
				}
				if errors.Is(laterErr, machine.ErrCallCycle) != (fate == "postponed") {
					c.t.Errorf("the later step got %v", laterErr)
				}
				if (firstErr != nil) != (fate == "unhandled") {
					c.t.Errorf("the first call got %v", firstErr)
				}
			})
		}
	}
	run("a Force is a wait", func(c *circuit) {
		key, live := c.key("k"), c.live("l", nil)
		ok(c.t, relayCall(c.ctx, key, c.request(answerAtOnce)))
		forceBack := c.request(func(m relayTurn, r machine.Reply[string]) relayStep {
			r.Fail(c.fleet.Force(m.Context(), c.t.Name()+"/k", 0, 1, "a test"))
			return m.Keep()
		})
		is(c.t, c.result(c.begin(key, func(ctx context.Context) error { return relayCall(ctx, live, forceBack) })), machine.ErrCallCycle)
	})
	run("a Send to a key is no wait", func(c *circuit) {
		key, live := c.key("k"), c.live("l", nil)
		sendBack := c.request(func(m relayTurn, r machine.Reply[string]) relayStep {
			if err := key.Send(m.Context(), c.request(answerAtOnce)(machine.Reply[string]{})); err != nil {
				r.Fail(err)
			}
			return answerAtOnce(m, r)
		})
		ok(c.t, c.result(c.begin(key, func(ctx context.Context) error { return relayCall(ctx, live, sendBack) })))
	})
}
