package main

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// The rows for what servers use: machines by key, and topics.
func init() {
	rows = append(rows, row{
		group: servers, work: "Keyed Send, 100,000 keys", target: 0.7, metric: timeEach,
		ours: keyedSends, baseline: contender{"locked map of goroutines", mappedSends},
	})
	for _, burst := range []int{1, 64} {
		rows = append(rows, row{
			group: servers, work: fmt.Sprintf("Publish to 1,000 subscribers, %d at a time", burst), target: 0.5,
			ours: publishes(burst), baseline: contender{"locked loop over channels", channelPublishes(burst)},
		})
	}
	rows = append(rows, row{group: servers, work: "Idle keyed machine with a subscription", target: 1500, metric: bytesEach, ours: idleSubscribers})
}

const (
	timeEach    = "ns/each"
	keys        = 100_000
	subscribers = 1000
)

// A tally is one receiver's count. It tells done each time that it has had a
// round of events, so that receivers seldom touch anything that they share.
type tally struct {
	left, round int
	done        *sync.WaitGroup
}

func (t *tally) count() {
	t.left--
	if t.left == 0 {
		t.left = t.round
		t.done.Done()
	}
}

func tallying(round int, done *sync.WaitGroup) machine.Spec[int, tally, int] {
	return machine.New(0, tally{round, round, done}, func(t *tally, m machine.Turn[int, int], _ int) machine.Step[int, int] {
		t.count()
		return m.Keep()
	})
}

func tallyChannel(events <-chan int, round int, done *sync.WaitGroup) {
	t := tally{round, round, done}
	for range events {
		t.count()
	}
}

// sweeps is how many events each key gets in a round.
const sweeps = 4

// timeSweeps reports the time of a send, until its event is handled. The first
// round, which starts the receivers, is not timed. Starting them takes too long to
// be repeated for each b.N, so the amount of work is fixed.
func timeSweeps(b *testing.B, done *sync.WaitGroup, send func(key int)) {
	const stride = 7919 // a prime, so each key comes once in a sweep, far from the last
	var elapsed time.Duration
	for range 2 {
		runtime.GC() // so that collecting what the first round made is not timed
		done.Add(keys)
		start := time.Now()
		for i := range sweeps * keys {
			send(i % keys * stride % keys)
		}
		done.Wait()
		elapsed = time.Since(start)
	}
	b.ReportMetric(float64(elapsed)/(sweeps*keys), timeEach)
	time.Sleep(turnLength) // so that testing.Benchmark is content with one run
}

func keyedSends(b *testing.B) {
	inScope(b, func(s *task.Scope) {
		var done sync.WaitGroup
		group := machine.NewKeyed(s, func(int) machine.Spec[int, tally, int] { return tallying(sweeps, &done) })
		ctx := s.Context()
		timeSweeps(b, &done, func(key int) { must(b, group.Ref(key).Send(ctx, 1)) })
	})
}

func mappedSends(b *testing.B) {
	var (
		done, running sync.WaitGroup
		mu            sync.Mutex
		byKey         = map[int]chan int{}
	)
	timeSweeps(b, &done, func(key int) {
		mu.Lock()
		events := byKey[key]
		if events == nil {
			events = make(chan int, 16)
			byKey[key] = events
			running.Go(func() { tallyChannel(events, sweeps, &done) })
		}
		mu.Unlock()
		events <- 1
	})
	for _, events := range byKey {
		close(events)
	}
	running.Wait()
}

// timeBursts publishes b.N values, rounded up to whole bursts, and after each burst
// waits until every subscriber has handled all of it.
func timeBursts(b *testing.B, burst int, done *sync.WaitGroup, publish func(v int)) {
	b.ResetTimer()
	sent := 0
	for ; sent < b.N; sent += burst {
		done.Add(subscribers)
		for v := range burst {
			publish(v)
		}
		done.Wait()
	}
	b.StopTimer()
	b.ReportMetric(float64(b.Elapsed())/float64(sent), "ns/op")
}

func subscribed[D any](spec machine.Spec[int, D, int], topic *machine.Topic[int]) machine.Spec[int, D, int] {
	spec.Init = func(_ *D, m machine.Entry[int, int]) machine.Step[int, int] {
		return m.Keep().Run(machine.Subscribe(topic, func(v, missed int, _ bool) int {
			if missed > 0 {
				panic("a subscriber has missed a value")
			}
			return v
		}))
	}
	return spec
}

func publishes(burst int) func(*testing.B) {
	return func(b *testing.B) {
		inScope(b, func(s *task.Scope) {
			var done sync.WaitGroup
			topic := machine.NewTopic[int](burst)
			for range subscribers {
				start(b, s, subscribed(tallying(burst, &done), topic))
			}
			timeBursts(b, burst, &done, topic.Publish)
		})
	}
}

func channelPublishes(burst int) func(*testing.B) {
	return func(b *testing.B) {
		var (
			done, running sync.WaitGroup
			mu            sync.Mutex
			all           []chan int
		)
		for range subscribers {
			events := make(chan int, burst)
			all = append(all, events)
			running.Go(func() { tallyChannel(events, burst, &done) })
		}
		timeBursts(b, burst, &done, func(v int) {
			mu.Lock()
			defer mu.Unlock()
			for _, events := range all {
				events <- v
			}
		})
		for _, events := range all {
			close(events)
		}
		running.Wait()
	}
}

func idleSubscribers(b *testing.B) {
	const n = 50_000
	inScope(b, func(s *task.Scope) {
		topic := machine.NewTopic[int](16)
		group := machine.NewKeyed(s, func(int) machine.Spec[int, int, int] { return subscribed(counter(), topic) })
		footprint(b, n, func() {
			for key := range n {
				must(b, group.Ref(key).Send(s.Context(), 1))
			}
			for _, m := range group.All() {
				_, err := m.Status(s.Context()) // it has started
				must(b, err)
			}
			topic.Publish(1)
			time.Sleep(100 * time.Millisecond)
		})
		expect(b, group.Len(), n)
	})
}
