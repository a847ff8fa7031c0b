package main

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle-go/heddle/task"
	"golang.org/x/sync/errgroup"
)

const mapItems = 100_000

func init() {
	const group = "errgroup.WithContext"
	rows = append(rows,
		row{group: scopes, work: "Scope of 1,000 tiny tasks", target: 0.2, ours: fanOut(1000, 0), baseline: contender{group, groupFanOut(1000, 0)}},
		row{group: scopes, work: "Scope of 2 tiny tasks", target: 1.0, ours: fanOut(2, 0), baseline: contender{group, groupFanOut(2, 0)}},
		row{group: scopes, work: "Scope of 1,000 that sleep 1 ms", target: 1.1, ours: fanOut(1000, time.Millisecond), baseline: contender{group, groupFanOut(1000, time.Millisecond)}},
		row{group: scopes, work: "Map of 100,000 tiny items", target: 0.04, ours: mapping(taskMap), baseline: contender{"errgroup, SetLimit", mapping(groupMap)}})
}

// fanning times rounds of n jobs, and checks that all of them ran.
func fanning(b *testing.B, n int, sleep time.Duration, round func(job func()) error) {
	var ran atomic.Int64
	job := func() {
		if ran.Add(1); sleep > 0 {
			time.Sleep(sleep)
		}
	}
	for range b.N {
		must(b, round(job))
	}
	expect(b, int(ran.Load()), n*b.N)
}

func fanOut(n int, sleep time.Duration) func(*testing.B) {
	return func(b *testing.B) {
		fanning(b, n, sleep, func(job func()) error {
			fn := func(context.Context) error { job(); return nil }
			return task.Run(b.Context(), func(s *task.Scope) error {
				for range n {
					s.Go(fn)
				}
				return nil
			})
		})
	}
}

func groupFanOut(n int, sleep time.Duration) func(*testing.B) {
	return func(b *testing.B) {
		fanning(b, n, sleep, func(job func()) error {
			fn := func() error { job(); return nil }
			g, _ := errgroup.WithContext(b.Context())
			for range n {
				g.Go(fn)
			}
			return g.Wait()
		})
	}
}

// mapping times a way to increment every item, GOMAXPROCS at a time.
func mapping(apply func(ctx context.Context, in []int, limit int) ([]int, error)) func(*testing.B) {
	return func(b *testing.B) {
		in := make([]int, mapItems)
		for i := range in {
			in[i] = i
		}
		b.ResetTimer()
		for range b.N {
			out, err := apply(b.Context(), in, runtime.GOMAXPROCS(0))
			must(b, err)
			expect(b, out[mapItems-1], mapItems)
		}
	}
}

func taskMap(ctx context.Context, in []int, limit int) ([]int, error) {
	return task.Map(ctx, in, limit, func(_ context.Context, n int) (int, error) { return increment(n), nil })
}

func groupMap(ctx context.Context, in []int, limit int) ([]int, error) {
	out := make([]int, len(in))
	g, _ := errgroup.WithContext(ctx)
	g.SetLimit(limit)
	for i, n := range in {
		g.Go(func() error {
			out[i] = increment(n)
			return nil
		})
	}
	return out, g.Wait()
}
