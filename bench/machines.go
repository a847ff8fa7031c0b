package main

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// The three shapes of event.
type (
	message interface{ weight() int }
	boxed   struct{ n int }
	wide    struct{ n, a, b, c, d, e int64 }
)

func (b *boxed) weight() int { return b.n }

func init() {
	eventRows("int", 1, func(n int) int { return n })
	eventRows[message]("interface", &boxed{1}, message.weight)
	eventRows("48-byte struct", wide{n: 1, a: 2, b: 3, c: 4, d: 5, e: 6}, func(w wide) int { return int(w.n) })
	const server = "buffered channel, reply channel"
	for _, r := range []struct {
		work   string
		target float64
		on     machine.Executor
		do     func(int) int
	}{
		{"Call", 1.0, nil, increment},
		{"Call, 16 KB of stack", 1.1, nil, deep},
		{"Call, Inline", 0.2, machine.Inline, increment},
	} {
		rows = append(rows, row{
			work: r.work, target: r.target, ours: calls(r.on, r.do),
			baseline: contender{server, channelCalls(r.do)},
		})
	}
	rows = append(rows,
		row{work: "Idle machine", target: 400, metric: bytesEach, ours: idleMachines(0)},
		row{work: "Idle machine, after a burst", target: 400, metric: bytesEach, ours: idleMachines(300)})
}

func eventRows[E any](shape string, ev E, weight func(E) int) {
	const channel = "channel of 1024"
	rows = append(rows,
		row{work: "Send, 1 producer, " + shape, target: 0.6, ours: sends(1, ev, weight), baseline: contender{channel, channelSends(1, ev, weight)}},
		row{work: "Send, 4 producers, " + shape, target: 0.8, ours: sends(4, ev, weight), baseline: contender{channel, channelSends(4, ev, weight)}},
		row{work: "Hop, " + shape, target: 1.0, ours: ring(2, nil, ev), baseline: contender{"unbuffered channels", channelHops(ev)}},
		row{work: "State timeout per event, " + shape, target: 0.5, ours: timeouts(ev), baseline: contender{"select, Timer.Reset", channelTimeouts(ev)}})
}

// inScope runs body in a scope, which a body can rely on to drain its machines.
func inScope(b *testing.B, body func(s *task.Scope)) {
	must(b, task.Run(b.Context(), func(s *task.Scope) error {
		body(s)
		return nil
	}))
}

func must(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}

func expect(b *testing.B, got, want int) {
	if got != want {
		b.Fatalf("did %d of the work, want %d", got, want)
	}
}

func start[S comparable, D, E any](b *testing.B, s *task.Scope, spec machine.Spec[S, D, E]) *machine.Machine[S, D, E] {
	m, err := machine.Start(s, spec)
	must(b, err)
	return m
}

// share splits n among producers.
func share(n, producers int, produce func(n int)) {
	var wg sync.WaitGroup
	for i := range producers {
		wg.Go(func() { produce((n + i) / producers) })
	}
	wg.Wait()
}

func sends[E any](producers int, ev E, weight func(E) int) func(*testing.B) {
	return feed(producers, ev, func(sum *int, m machine.Turn[int, E], ev E) machine.Step[int, E] {
		*sum += weight(ev)
		return m.Keep()
	})
}

func timeouts[E any](ev E) func(*testing.B) {
	return feed(1, ev, func(sum *int, m machine.Turn[int, E], ev E) machine.Step[int, E] {
		*sum++
		return m.Keep().StateTimeout(time.Minute, ev)
	})
}

// feed sends b.N events to a machine that counts them, until all are handled.
func feed[E any](producers int, ev E, count func(*int, machine.Turn[int, E], E) machine.Step[int, E]) func(*testing.B) {
	return func(b *testing.B) {
		total := 0
		inScope(b, func(s *task.Scope) {
			spec := machine.New(0, 0, count)
			spec.OnStop = func(sum *int, _ context.Context, _ int, _ error) { total = *sum }
			m, ctx := start(b, s, spec), s.Context()
			share(b.N, producers, func(n int) {
				for range n {
					_ = m.Send(ctx, ev) // the total shows a failure
				}
			})
		})
		expect(b, total, b.N)
	}
}

func feedChannel[E any](producers int, ev E, consume func(<-chan E) int) func(*testing.B) {
	return func(b *testing.B) {
		events, total := make(chan E, 1024), make(chan int)
		go func() { total <- consume(events) }()
		share(b.N, producers, func(n int) {
			for range n {
				events <- ev
			}
		})
		close(events)
		expect(b, <-total, b.N)
	}
}

func channelSends[E any](producers int, ev E, weight func(E) int) func(*testing.B) {
	return feedChannel(producers, ev, func(events <-chan E) (sum int) {
		for ev := range events {
			sum += weight(ev)
		}
		return sum
	})
}

func channelTimeouts[E any](ev E) func(*testing.B) {
	return feedChannel(1, ev, func(events <-chan E) (sum int) {
		timer := time.NewTimer(time.Minute)
		defer timer.Stop()
		for {
			select {
			case _, ok := <-events:
				if !ok {
					return sum
				}
				sum++
				timer.Reset(time.Minute)
			case <-timer.C:
			}
		}
	})
}

func increment(n int) int { return n + 1 }

// deep is increment for a handler with a large stack.
//
//go:noinline
func deep(n int) int {
	var frame [16 << 10]byte
	frame[n%len(frame)] = 1
	return n + int(frame[n*7%len(frame)]|1)
}

type question struct {
	n     int
	reply machine.Reply[int]
}

func answerer(on machine.Executor, do func(int) int) machine.Spec[int, int, question] {
	spec := machine.New(0, 0, func(_ *int, m machine.Turn[int, question], q question) machine.Step[int, question] {
		q.reply.Send(do(q.n))
		return m.Keep()
	})
	spec.On = on
	return spec
}

func ask(ctx context.Context, to machine.Ref[question], n int) (int, error) {
	return machine.Call(ctx, to, func(r machine.Reply[int]) question { return question{n, r} })
}

func calls(on machine.Executor, do func(int) int) func(*testing.B) {
	return func(b *testing.B) {
		inScope(b, func(s *task.Scope) {
			m, ctx, n := start(b, s, answerer(on, do)), s.Context(), 0
			for range b.N {
				n, _ = ask(ctx, m, n) // the total shows a failure
			}
			expect(b, n, b.N)
		})
	}
}

// channelCalls is the fastest server that a person would write: it ranges over a
// buffered channel. Its caller gives up when its context ends, as Call does.
func channelCalls(do func(int) int) func(*testing.B) {
	type request struct {
		n     int
		reply chan int
	}
	return func(b *testing.B) {
		ctx, requests, n := b.Context(), make(chan request, 1024), 0
		defer close(requests)
		go func() {
			for r := range requests {
				r.reply <- do(r.n)
			}
		}()
		for range b.N {
			reply := make(chan int, 1)
			select {
			case requests <- request{n, reply}:
			case <-ctx.Done():
			}
			select {
			case n = <-reply:
			case <-ctx.Done():
			}
		}
		expect(b, n, b.N)
	}
}

// ring passes one event round a ring of machines, for b.N hops.
func ring[E any](size int, on machine.Executor, ev E) func(*testing.B) {
	return func(b *testing.B) {
		inScope(b, func(s *task.Scope) {
			members, left, done := make([]machine.Ref[E], size), b.N, make(chan struct{})
			for i := range members {
				spec := machine.New(0, (i+1)%size, func(next *int, m machine.Turn[int, E], ev E) machine.Step[int, E] {
					left--
					if left == 0 {
						close(done)
					} else if err := members[*next].Send(m.Context(), ev); err != nil {
						return m.Fail(err)
					}
					return m.Keep()
				})
				spec.On = on
				members[i] = start(b, s, spec)
			}
			b.ResetTimer()
			must(b, members[0].Send(s.Context(), ev))
			<-done
			b.StopTimer()
		})
	}
}

func channelHops[E any](ev E) func(*testing.B) {
	return func(b *testing.B) {
		ctx, left, done := b.Context(), b.N, make(chan struct{})
		relay := func(in <-chan E, out chan<- E) {
			for {
				select {
				case ev := <-in:
					left--
					if left == 0 {
						close(done)
						return
					}
					select {
					case out <- ev:
					case <-ctx.Done():
					}
				case <-ctx.Done():
					return
				}
			}
		}
		ping, pong := make(chan E), make(chan E)
		go relay(ping, pong)
		go relay(pong, ping)
		ping <- ev
		<-done
	}
}

const bytesEach = "B/each"

// footprint reports what populate leaves in use, on the heap and in stacks, for
// each of n things, once they have had time to go idle.
func footprint(b *testing.B, n int, populate func()) {
	inUse := func() float64 {
		time.Sleep(20 * time.Millisecond)
		runtime.GC()
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc + stats.StackInuse)
	}
	before := inUse()
	populate()
	b.ReportMetric((inUse()-before)/float64(n), bytesEach)
	time.Sleep(turnLength) // so that testing.Benchmark is content with one run
}

func counter() machine.Spec[int, int, int] {
	return machine.New(0, 0, func(sum *int, m machine.Turn[int, int], n int) machine.Step[int, int] {
		*sum += n
		return m.Keep()
	})
}

func idleMachines(burst int) func(*testing.B) {
	const n = 50_000
	return func(b *testing.B) {
		inScope(b, func(s *task.Scope) {
			footprint(b, n, func() {
				for range n {
					m := start(b, s, counter())
					for i := range burst {
						must(b, m.Send(s.Context(), i))
					}
				}
			})
		})
	}
}
