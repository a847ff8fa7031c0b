package main

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

func init() {
	const selecting, bare = "channels, select on a context", "bare channels"
	for _, r := range []struct {
		work                    string
		target                  float64
		shards, callers, offset int
	}{
		{"Shard call, same worker", 0.5, 1, 1, 0},
		{"Shard call, 64 callers beside 2 shards", 0.25, 2, 64, 0},
		{"Shard call, from another worker", 1.3, 1, 1, 1},
	} {
		rows = append(rows, row{
			group: workers, work: r.work, target: r.target, ours: shardCalls(r.shards, r.callers, r.offset),
			baseline: contender{selecting, channelShards(r.shards, r.callers, selectingShard, selectingCaller)},
			beside:   []contender{{bare, channelShards(r.shards, r.callers, bareShard, bareCaller)}},
		})
	}
	rows = append(rows,
		row{
			group: workers, work: "Hop, machines pinned to one worker", target: 0.5, ours: pinnedHops,
			baseline: contender{selecting, channelHops(1)}, beside: []contender{{bare, bareHops}},
		},
		row{
			group: workers, work: "Eight 20 ms computations", target: 1.05, ours: spawnedComputations,
			baseline: contender{"goroutines", goroutineComputations},
		},
		row{group: workers, work: "Lateness of a 1 ms sleeper beside 200 ms of computing", target: 3e6, metric: nsLate, ours: lateSleeper})
}

// inPool runs body beside a pool.
func inPool(b *testing.B, size int, body func(s *task.Scope, pool *worker.Pool)) {
	inScope(b, func(s *task.Scope) {
		pool, err := worker.Start(s, worker.Config{Workers: size})
		must(b, err)
		body(s, pool)
	})
}

// A bump asks a shard to count a key, and for the new count.
type bump[R any] struct {
	key   string
	reply R
}

// shardCalls makes b.N calls. Each caller is offset workers from its shard.
func shardCalls(shards, callers, offset int) func(*testing.B) {
	return func(b *testing.B) {
		totals := make([]int, shards)
		inPool(b, 2, func(s *task.Scope, pool *worker.Pool) {
			inboxes := make([]*worker.Chan[bump[task.Resolver[int]]], shards)
			for i := range inboxes {
				inboxes[i] = worker.NewChan[bump[task.Resolver[int]]]()
				defer inboxes[i].Close()
				worker.Go(s, pool.At(i), func(w *worker.Task) error {
					inbox, counts := inboxes[i], map[string]int{}
					for {
						c, err := inbox.Recv(w)
						if errors.Is(err, worker.ErrClosed) {
							totals[i] = counts["a"]
							return nil
						} else if err != nil {
							return err
						}
						counts[c.key]++
						c.reply.Resolve(counts[c.key])
					}
				})
			}
			var calling []*task.Future[int]
			for i := range callers {
				calling = append(calling, worker.Spawn(s, pool.At(i%shards+offset), func(w *worker.Task) (n int, err error) {
					inbox := inboxes[i%shards]
					for range (b.N + i) / callers {
						f, reply := task.NewFuture[int]()
						inbox.TrySend(bump[task.Resolver[int]]{"a", reply})
						if n, err = worker.Await(w.Context(), w, f); err != nil {
							break
						}
					}
					return n, err
				}))
			}
			_, err := task.AwaitAll(s.Context(), calling...)
			must(b, err)
		})
		expectSum(b, totals)
	}
}

func expectSum(b *testing.B, totals []int) {
	sum := 0
	for _, n := range totals {
		sum += n
	}
	expect(b, sum, b.N)
}

type bumps chan bump[chan int]

func channelShards(shards, callers int, shard func(context.Context, bumps) int, caller func(context.Context, bumps, int)) func(*testing.B) {
	return func(b *testing.B) {
		ctx, inboxes, totals := b.Context(), make([]bumps, shards), make([]int, shards)
		var serving, calling sync.WaitGroup
		for i := range inboxes {
			inboxes[i] = make(bumps, callers) // never full, like a Chan
			serving.Go(func() { totals[i] = shard(ctx, inboxes[i]) })
		}
		for i := range callers {
			calling.Go(func() { caller(ctx, inboxes[i%shards], (b.N+i)/callers) })
		}
		calling.Wait()
		for _, inbox := range inboxes {
			close(inbox)
		}
		serving.Wait()
		expectSum(b, totals)
	}
}

func selectingShard(ctx context.Context, inbox bumps) int {
	counts := map[string]int{}
	for {
		select {
		case c, ok := <-inbox:
			if !ok {
				return counts["a"]
			}
			counts[c.key]++
			c.reply <- counts[c.key]
		case <-ctx.Done():
			return 0
		}
	}
}

func selectingCaller(ctx context.Context, inbox bumps, calls int) {
	for range calls {
		reply := make(chan int, 1)
		select {
		case inbox <- bump[chan int]{"a", reply}:
		case <-ctx.Done():
		}
		select {
		case <-reply:
		case <-ctx.Done():
		}
	}
}

func bareShard(_ context.Context, inbox bumps) int {
	counts := map[string]int{}
	for c := range inbox {
		counts[c.key]++
		c.reply <- counts[c.key]
	}
	return counts["a"]
}

func bareCaller(_ context.Context, inbox bumps, calls int) {
	for range calls {
		reply := make(chan int, 1)
		inbox <- bump[chan int]{"a", reply}
		<-reply
	}
}

func pinnedHops(b *testing.B) {
	inPool(b, 2, func(_ *task.Scope, pool *worker.Pool) { ring(2, pool.At(0), 1)(b) })
}

func bareHops(b *testing.B) {
	ping, pong := make(chan int), make(chan int)
	relay := func(in <-chan int, out chan<- int) {
		defer close(out)
		for left := range in {
			if left == 1 {
				return
			}
			out <- left - 1
		}
	}
	var wg sync.WaitGroup
	wg.Go(func() { relay(ping, pong) })
	wg.Go(func() { relay(pong, ping) })
	ping <- b.N
	wg.Wait()
}

// crunch does a fixed amount of work. A loop that watched the clock would get
// through its 20 ms while waiting for a core.
func crunch(rounds int) {
	x := uint64(1)
	for range rounds {
		x = x*6364136223846793005 + x>>7
	}
	runtime.KeepAlive(x)
}

// roundsPerMillisecond is measured once, so that all contenders do the same work.
var roundsPerMillisecond = sync.OnceValue(func() int {
	const rounds = 1 << 20
	var times []time.Duration
	for range 9 {
		start := time.Now()
		crunch(rounds)
		times = append(times, time.Since(start))
	}
	return int(rounds * time.Millisecond / slices.Min(times))
})

func spawnedComputations(b *testing.B) {
	rounds := 20 * roundsPerMillisecond()
	inPool(b, 0, func(s *task.Scope, pool *worker.Pool) {
		b.ResetTimer()
		worker.Go(s, pool.At(0), func(w *worker.Task) error {
			for range b.N {
				var all [8]*task.Future[int]
				for i := range all {
					all[i] = worker.Spawn(s, w.Here(), func(*worker.Task) (int, error) {
						crunch(rounds)
						return 0, nil
					})
				}
				for _, f := range all {
					if _, err := worker.Await(w.Context(), w, f); err != nil {
						return err
					}
				}
			}
			return nil
		})
	})
}

func goroutineComputations(b *testing.B) {
	rounds := 20 * roundsPerMillisecond()
	b.ResetTimer()
	for range b.N {
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() { crunch(rounds) })
		}
		wg.Wait()
	}
}

const nsLate = "ns-late"

// lateSleeper reports the latest of the wakes that one computation overlaps.
func lateSleeper(b *testing.B) {
	rounds := 200 * roundsPerMillisecond()
	var worst time.Duration
	inPool(b, 1, func(s *task.Scope, pool *worker.Pool) {
		worker.Go(s, pool.Unpinned(), func(w *worker.Task) error {
			computed, done := task.NewFuture[int]()
			worker.Go(s, pool.At(0), func(*worker.Task) error {
				crunch(rounds)
				done.Resolve(0)
				return nil
			})
			for {
				start := time.Now()
				if err := w.Sleep(time.Millisecond); err != nil {
					return err
				}
				worst = max(worst, time.Since(start)-time.Millisecond)
				select {
				case <-computed.Done():
					return nil
				default:
				}
			}
		})
	})
	b.ReportMetric(float64(worst), nsLate)
}
