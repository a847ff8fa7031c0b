package task_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/task"
)

func double(_ context.Context, n int) (int, error) { return 2 * n, nil }

// upTo yields 0 to n-1, and counts them in read.
func upTo(n int, read *atomic.Int64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range n {
			if read.Add(1); !yield(i) {
				return
			}
		}
	}
}

func numbers(n int) []int { return slices.Collect(upTo(n, new(atomic.Int64))) }

func TestMapKeepsOrderAtAnyLimit(t *testing.T) {
	for _, limit := range []int{0, 1, 2, 7, 1 << 30} {
		out, err := task.Map(t.Context(), numbers(20_000), limit, double)
		equal(t, err, nil)
		equal(t, len(out), 20_000)
		for i, v := range out {
			equal(t, v, 2*i)
		}
	}
}

func TestMapUsesEverySlotAndNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, err := task.Map(t.Context(), numbers(1001), 3, func(ctx context.Context, n int) (int, error) {
			if n == 0 {
				return 0, task.Sleep(ctx, 500*time.Second) // nothing may be stuck behind it
			}
			return 0, task.Sleep(ctx, time.Second)
		})
		equal(t, err, nil)
		equal(t, time.Since(start), 500*time.Second)
	})
}

func TestMapAndErrors(t *testing.T) {
	var calls atomic.Int64
	odd := func(_ context.Context, n int) (int, error) {
		if calls.Add(1); n == 1 {
			return -1, errBoom
		}
		return n, nil
	}
	out, err := task.Map(t.Context(), numbers(4), 1, odd, task.AllErrors())
	equal(t, fmt.Sprint(out, err, calls.Load()), "[] boom 2")
	out, err = task.Map(t.Context(), numbers(4), 1, odd, task.KeepGoing())
	equal(t, fmt.Sprint(out, err), "[0 0 2 3] boom")

	reports := 0
	isolate := task.Isolate(func(error) { reports++ })
	out, err = task.Map(t.Context(), numbers(4), 1, func(_ context.Context, n int) (int, error) { return 6 / (n % 2), nil }, isolate)
	equal(t, fmt.Sprint(out, err, reports), "[0 6 0 6] <nil> 2")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = task.Map(ctx, numbers(4), 1, func(context.Context, int) (int, error) { cancel(); return 0, nil }, isolate)
	is(t, err, context.Canceled)
}

func TestEachReadsOnlyAsSlotsComeFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var read, done atomic.Int64
		err := task.Each(t.Context(), upTo(1<<30, &read), 4, func(_ context.Context, n int) error {
			time.Sleep(time.Second)
			if ahead := read.Load(); ahead-done.Load() > 4+2 {
				t.Error("it read too far ahead")
			}
			if done.Add(1); n == 50 {
				return errBoom
			}
			return nil
		})
		equal(t, err, errBoom)
		if read.Load() > done.Load()+1 {
			t.Errorf("read %d items for %d calls", read.Load(), done.Load())
		}
	})
}

func TestStreamsYieldErrorsAndGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowFirst := func(_ context.Context, n int) (int, error) {
			if time.Sleep(time.Duration(9-n) * time.Second); n == 1 {
				return n, errBoom
			}
			return n, nil
		}
		var got journal
		for _, stream := range []iter.Seq2[int, error]{
			task.Stream(t.Context(), slices.Values(numbers(3)), 3, slowFirst),
			task.StreamUnordered(t.Context(), slices.Values(numbers(3)), 0, slowFirst),
		} {
			for v, err := range stream {
				got.add(fmt.Sprint(v, err != nil))
			}
		}
		equal(t, got.String(), "0 false 1 true 2 false 2 false 1 true 0 false")
	})
}

func TestStreamIsBoundedAndBreakJoins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var read, running atomic.Int64
		for v := range task.Stream(t.Context(), upTo(1<<30, &read), 3, func(ctx context.Context, n int) (int, error) {
			running.Add(1)
			defer running.Add(-1)
			if n > 5 {
				<-ctx.Done()
				time.Sleep(time.Second)
			}
			return n, nil
		}) {
			synctest.Wait()
			equal(t, read.Load(), int64(v+3+2))
			if v == 5 {
				break
			}
		}
		equal(t, running.Load(), 0)
	})
}

func TestStreamEndsWithCancellationOrPanic(t *testing.T) {
	s := task.Open(t.Context(), quiet)
	defer s.Close()
	v := recovered(func() {
		for range task.Stream(s.Context(), upTo(9, new(atomic.Int64)), 2, func(context.Context, int) (int, error) { panic("item") }) {
			t.Error("a panic was yielded")
		}
	})
	if p, ok := v.(*task.PanicError); !ok || p.Value != "item" {
		t.Errorf("recovered %v", v)
	}

	var last error
	for _, last = range task.Stream(s.Context(), upTo(1<<30, new(atomic.Int64)), 2, double) {
		s.Cancel("")
	}
	is(t, last, context.Canceled)
}

func TestMapAndEachKeepToBothLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := make([]int, 12)
		for _, c := range []struct{ argument, option, want int }{{0, 2, 2}, {4, 2, 2}, {3, 6, 3}, {3, 0, 3}} {
			start := time.Now()
			_, err := task.Map(t.Context(), in, c.argument, func(ctx context.Context, _ int) (int, error) {
				return 0, task.Sleep(ctx, time.Second)
			}, task.Limit(c.option))
			equal(t, err, nil)
			equal(t, task.Each(t.Context(), slices.Values(in), c.argument, func(ctx context.Context, _ int) error {
				return task.Sleep(ctx, time.Second)
			}, task.Limit(c.option)), nil)
			equal(t, time.Since(start), time.Duration(2*len(in)/c.want)*time.Second)
		}
	})
}
