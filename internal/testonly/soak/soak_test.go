package soak

import (
	"context"
	"flag"
	"os"
	"runtime"
	"runtime/pprof"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/sim"
	"github.com/heddle-go/heddle/task"
)

var (
	length    = flag.Duration("soak", 2*time.Second, "how long to go on")
	simulated = flag.Int("simulated", 10, "how many trees to run in a simulation")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first tree")
)

// TestSoak runs every tree under one long-lived scope, which must not grow.
func TestSoak(t *testing.T) {
	const slack = 4 << 20
	goroutines := runtime.NumGoroutine()
	parent := task.Open(t.Context())
	var warm uint64
	var total tally
	seed := *firstSeed
	for began := time.Now(); !t.Failed() && (seed < *firstSeed+40 || time.Since(began) < *length); seed++ {
		hung := time.AfterFunc(2*time.Minute, func() {
			t.Errorf("seed %d hangs", seed)
			_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 2)
			os.Exit(1)
		})
		if seed%4 == 0 { // a bubble sees a deadlock, or a goroutine left behind, at once
			synctest.Test(t, func(t *testing.T) { total.add(grow(t, t.Context(), seed)) })
		} else {
			total.add(grow(t, parent.Context(), seed))
		}
		hung.Stop()
		if seed == *firstSeed+20 {
			warm = heap()
		}
	}
	now := heap()
	t.Logf("%d trees, %+v; the heap went from %d to %d KB", seed-*firstSeed, total, warm>>10, now>>10)
	if now > warm+slack {
		t.Error("the heap is not flat")
	}
	if min(total.Handled, total.Dropped, total.Restarts, total.Keyed, total.Shutdowns, total.Published, total.Closed) == 0 {
		t.Error("the trees are too tame")
	}
	if err := parent.Close(); err != nil {
		t.Error(err)
	}
	for deadline := time.Now().Add(time.Minute); runtime.NumGoroutine() > goroutines; runtime.Gosched() {
		if time.Now().After(deadline) {
			_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 1)
			t.Fatal("goroutines are left")
		}
	}
}

// TestSimulatedTrees runs trees in orders that a real scheduler seldom takes.
func TestSimulatedTrees(t *testing.T) {
	sim.Run(t, sim.Config{Runs: *simulated, Seed: *firstSeed, MaxPause: time.Millisecond}, func(ctx context.Context, _ *sim.Net) error {
		grow(t, ctx, sim.Rand().Uint64())
		return nil
	})
}

func heap() uint64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}
