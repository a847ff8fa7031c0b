package main

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
	"github.com/thejerf/suture/v4"
)

// twice is the target against a peer.
const twice = 0.5

// Proto.Actor's synchronous dispatcher runs handlers on the sender, so it is
// compared with Inline, and its mailboxes with an ordinary machine.
func init() {
	one := &boxed{1}
	rows = append(rows,
		row{group: rivals, work: "Peers: send", target: twice, ours: sends[message](1, one, message.weight), peers: mailboxes(1024, actorSends)},
		row{group: rivals, work: "Peers: send, on the sender", target: twice, ours: inlineSends, peers: synchronous(actorSends)},
		row{group: rivals, work: "Peers: call with a deadline", target: twice, ours: deadlineCalls(nil), peers: mailboxes(1024, actorCalls)},
		row{group: rivals, work: "Peers: call with a deadline, on the sender", target: twice, ours: deadlineCalls(machine.Inline), peers: synchronous(actorCalls)},
		row{group: rivals, work: "Peers: ping-pong", target: twice, ours: ring[message](2, nil, one), peers: mailboxes(8, actorRing(2))},
		row{group: rivals, work: "Peers: ring of 1,000", target: twice, ours: ring[message](1000, nil, one), peers: mailboxes(8, actorRing(1000))},
		row{group: rivals, work: "Peers: spawn", target: twice, ours: spawns, peers: slices.Concat(mailboxes(2, actorSpawns), synchronous(actorSpawns))},
		row{group: rivals, work: "Peers: idle actor", target: twice, metric: bytesEach, ours: idleMachines(0), peers: mailboxes(2, idleActors)},
		row{group: rivals, work: "Peers: p99 of a call, 64 callers", target: twice, metric: p99, ours: loadedCalls, peers: mailboxes(1024, loadedActorCalls)},
		row{group: rivals, work: "Peers: restart after an error", target: twice, ours: restarts(false), peers: []contender{{"suture", sutureRestarts(false)}}},
		row{group: rivals, work: "Peers: restart after a panic", target: twice, ours: restarts(true), peers: []contender{{"suture", sutureRestarts(true)}},
			beside: []contender{{"Proto.Actor, which takes no stack", inSystem(actorRestarts)}}})
}

type actorWork func(b *testing.B, spawn spawner, root *actor.RootContext)

type spawner func(actor.ReceiveFunc) *actor.PID

func mailboxes(bound int, work actorWork) []contender {
	return []contender{
		{"Proto.Actor", inSystem(work)},
		{"Proto.Actor, bounded", inSystem(work, actor.WithMailbox(actor.Bounded(bound)))},
		{"Proto.Actor, lock-free", inSystem(work, actor.WithMailbox(actor.UnboundedLockfree()))},
	}
}

func synchronous(work actorWork) []contender {
	inline := actor.WithDispatcher(actor.NewSynchronizedDispatcher(1 << 30))
	return []contender{
		{"Proto.Actor, synchronous", inSystem(work, inline)},
		{"Proto.Actor, synchronous and lock-free", inSystem(work, inline, actor.WithMailbox(actor.UnboundedLockfree()))},
		{"Proto.Actor, synchronous and bounded", inSystem(work, inline, actor.WithMailbox(actor.Bounded(2)))},
	}
}

var quiet = slog.New(slog.DiscardHandler)

func inSystem(work actorWork, opts ...actor.PropsOption) func(*testing.B) {
	return func(b *testing.B) {
		system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return quiet }))
		defer system.Shutdown()
		b.ResetTimer()
		work(b, func(receive actor.ReceiveFunc) *actor.PID {
			return system.Root.Spawn(actor.PropsFromFunc(receive, opts...))
		}, system.Root)
		b.StopTimer()
	}
}

func actorSends(b *testing.B, spawn spawner, root *actor.RootContext) {
	sum, done, one := 0, make(chan struct{}), &boxed{1}
	pid := spawn(func(c actor.Context) {
		if m, ok := c.Message().(*boxed); ok {
			if sum += m.weight(); sum == b.N {
				close(done)
			}
		}
	})
	for range b.N {
		root.Send(pid, one)
	}
	<-done
}

func inlineSends(b *testing.B) {
	inScope(b, func(s *task.Scope) {
		spec := counter()
		spec.On = machine.Inline
		m := start(b, s, spec)
		for range b.N {
			_ = m.Send(s.Context(), 1) // the total shows a failure
		}
		total := 0
		must(b, m.Inspect(s.Context(), func(_ int, sum *int) { total = *sum }))
		expect(b, total, b.N)
	})
}

func echo(c actor.Context) {
	if m, ok := c.Message().(*boxed); ok {
		c.Respond(m)
	}
}

func actorCalls(b *testing.B, spawn spawner, root *actor.RootContext) {
	pid, one := spawn(echo), &boxed{1}
	for range b.N {
		must(b, root.RequestFuture(pid, one, time.Minute).Wait())
	}
}

// askWithin gives each call a deadline of its own, as RequestFuture does.
func askWithin(ctx context.Context, to machine.Ref[question]) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := ask(ctx, to, 1)
	return err
}

func deadlineCalls(on machine.Executor) func(*testing.B) {
	return func(b *testing.B) {
		inScope(b, func(s *task.Scope) {
			m := start(b, s, answerer(on, increment))
			for range b.N {
				must(b, askWithin(context.Background(), m))
			}
		})
	}
}

const p99 = "p99-ns"

// underLoad reports the 99th percentile of call, made by 64 callers at once.
func underLoad(b *testing.B, call func() error) {
	var mu sync.Mutex
	var all []time.Duration
	share(b.N, 64, func(n int) {
		took := make([]time.Duration, n)
		for i := range took {
			began := time.Now()
			if err := call(); err != nil {
				b.Error(err)
			}
			took[i] = time.Since(began)
		}
		mu.Lock()
		defer mu.Unlock()
		all = append(all, took...)
	})
	slices.Sort(all)
	b.ReportMetric(float64(all[len(all)*99/100]), p99)
}

func loadedCalls(b *testing.B) {
	inScope(b, func(s *task.Scope) {
		m := start(b, s, answerer(nil, increment))
		underLoad(b, func() error { return askWithin(context.Background(), m) })
	})
}

func loadedActorCalls(b *testing.B, spawn spawner, root *actor.RootContext) {
	pid, one := spawn(echo), &boxed{1}
	underLoad(b, func() error { return root.RequestFuture(pid, one, time.Minute).Wait() })
}

func actorRing(size int) actorWork {
	return func(b *testing.B, spawn spawner, root *actor.RootContext) {
		members, left, done := make([]*actor.PID, size), b.N, make(chan struct{})
		for i := range members {
			members[i] = spawn(func(c actor.Context) {
				if m, ok := c.Message().(*boxed); ok {
					if left--; left == 0 {
						close(done)
					} else {
						c.Send(members[(i+1)%size], m)
					}
				}
			})
		}
		b.ResetTimer()
		root.Send(members[0], &boxed{1})
		<-done
	}
}

func spawns(b *testing.B) {
	inScope(b, func(s *task.Scope) {
		for range b.N {
			start(b, s, counter())
		}
		b.StopTimer()
	})
}

func actorSpawns(b *testing.B, spawn spawner, _ *actor.RootContext) {
	for range b.N {
		spawn(echo)
	}
}

func idleActors(b *testing.B, spawn spawner, _ *actor.RootContext) {
	const n = 20_000
	footprint(b, n, func() {
		for range n {
			spawn(echo)
		}
	})
}

var errCrash = errors.New("crash")

// crasher fails b.N times, and then closes done and runs until it is stopped.
type crasher struct {
	left   int
	panics bool
	done   chan struct{}
}

func (c *crasher) String() string { return "crasher" }

func (c *crasher) Serve(ctx context.Context) error {
	if c.left--; c.left < 0 {
		close(c.done)
		<-ctx.Done()
		return nil
	}
	if c.panics {
		panic(errCrash)
	}
	return errCrash
}

func restarts(panics bool) func(*testing.B) {
	return func(b *testing.B) {
		c := &crasher{b.N, panics, make(chan struct{})}
		must(b, task.Run(b.Context(), func(s *task.Scope) error {
			_, err := supervisor.Start(s, supervisor.Spec{
				Tolerance: supervisor.Tolerance{Restarts: b.N, Within: time.Millisecond},
				Children:  []supervisor.Child{supervisor.Func("crasher", c.Serve)},
			})
			if err == nil {
				<-c.done
			}
			return err
		}, task.Logger(quiet)))
	}
}

func sutureRestarts(panics bool) func(*testing.B) {
	return func(b *testing.B) {
		c := &crasher{b.N, panics, make(chan struct{})}
		sup := suture.New("bench", suture.Spec{EventHook: func(suture.Event) {}, FailureThreshold: 1e18})
		sup.Add(c)
		ctx, cancel := context.WithCancel(b.Context())
		ended := sup.ServeBackground(ctx)
		<-c.done
		cancel()
		<-ended
	}
}

func actorRestarts(b *testing.B, _ spawner, root *actor.RootContext) {
	left, done := b.N, make(chan struct{})
	child := actor.PropsFromFunc(func(c actor.Context) {
		switch c.Message().(type) {
		case *actor.Started:
			if left--; left < 0 {
				close(done)
			} else {
				c.Send(c.Self(), errCrash)
			}
		case error:
			panic(errCrash)
		}
	})
	root.Spawn(actor.PropsFromFunc(func(c actor.Context) {
		if _, ok := c.Message().(*actor.Started); ok {
			c.Spawn(child)
		}
	}, actor.WithSupervisor(actor.NewRestartingStrategy())))
	<-done
}
