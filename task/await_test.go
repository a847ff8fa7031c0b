package task_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/task"
)

func TestFutureSettlesOnce(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errOther)
	f, r := task.NewFuture[int]()
	_, err := f.Await(ctx)
	is(t, err, context.Canceled, errOther)

	equal(t, r.Resolve(1), true)
	equal(t, r.Resolve(2), false)
	equal(t, r.Reject(errBoom), false)
	<-f.Done()
	v, err := f.Await(ctx)
	equal(t, v, 1)
	equal(t, err, nil)
}

func TestAwaitsLeaveLosersRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, start := t.Context(), time.Now()
		slow := task.Detach(ctx, valueAfter(9*time.Second, "slow", nil))
		fast := task.Detach(ctx, valueAfter(2*time.Second, "fast", nil))
		bad := task.Detach(ctx, valueAfter(3*time.Second, "", errBoom))

		_, err := task.AwaitTimeout(ctx, slow, time.Second)
		if timeout, ok := errors.AsType[*abort.TimeoutError](err); !ok || timeout.After != time.Second {
			t.Errorf("AwaitTimeout: %v", err)
		}
		v, _ := task.AwaitRace(ctx, slow, bad, fast)
		equal(t, v, "fast")
		_, err = task.AwaitAll(ctx, slow, fast, bad)
		equal(t, err, errBoom)
		equal(t, time.Since(start), 3*time.Second)

		_, err = task.AwaitRace(ctx, bad, fast) // both settled: argument order
		equal(t, err, errBoom)
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err = task.AwaitAll(brief, slow, fast)
		is(t, err, context.DeadlineExceeded)
		all, _ := task.AwaitAll(ctx, slow, fast, slow)
		equal(t, fmt.Sprint(all), "[slow fast slow]")
	})
}

func TestFirstJoinsItsLosers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		lingering := func(ctx context.Context) (int, error) {
			<-ctx.Done()
			time.Sleep(time.Second)
			return 3, nil
		}
		v, err := task.First(t.Context(), valueAfter(0, 1, errBoom), valueAfter(time.Second, 2, nil), lingering)
		equal(t, v, 2)
		equal(t, err, nil)
		equal(t, time.Since(start), 2*time.Second)

		_, err = task.First(t.Context(), valueAfter(time.Second, 1, errBoom), valueAfter(0, 2, errOther))
		equal(t, err.Error(), "boom\nother")
	})
}

func TestRacerThatEscapesReachesTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := task.Open(t.Context(), quiet)
		defer s.Close()
		v := recovered(func() {
			_, _ = task.First(s.Context(), valueAfter(time.Hour, 0, nil), func(context.Context) (int, error) { panic("racer") })
		})
		if p, ok := v.(*task.PanicError); !ok || p.Value != "racer" {
			t.Errorf("recovered %v", v)
		}
		go func() {
			_, _ = task.First(s.Context(), func(context.Context) (int, error) { runtime.Goexit(); return 0, nil })
			t.Error("First returned")
		}()
		synctest.Wait()
	})
}

func TestHedgeStaggersAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var starts journal
		var n atomic.Int32
		start := time.Now()
		attempts := []func(context.Context) (int, error){
			valueAfter(time.Hour, 0, nil), valueAfter(time.Second, 1, errBoom), valueAfter(time.Second, 2, nil),
		}
		v, err := task.Hedge(t.Context(), 5*time.Second, 9, func(ctx context.Context) (int, error) {
			starts.add(time.Since(start))
			return attempts[n.Add(1)-1](ctx)
		})
		equal(t, v, 2)
		equal(t, err, nil)
		equal(t, starts.String(), "0s 5s 6s")

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		n.Store(0)
		_, err = task.Hedge(ctx, time.Minute, 9, func(ctx context.Context) (int, error) {
			n.Add(1)
			<-ctx.Done()
			return 0, errBoom
		})
		is(t, err, errBoom, context.DeadlineExceeded)
		equal(t, n.Load(), 1)
	})
}

func TestRacerMayReturnAnotherTasksGoexit(t *testing.T) {
	s := task.Open(t.Context(), quiet)
	defer s.Close()
	exited := task.Detach(s.Context(), func(context.Context) (int, error) { runtime.Goexit(); return 1, nil })
	_, want := exited.Await(t.Context())
	_, err := task.First(t.Context(), exited.Await)
	is(t, err, want)
}

func TestAwaitTimeoutInThePastIsOfNoTime(t *testing.T) {
	f, _ := task.NewFuture[int]()
	_, err := task.AwaitTimeout(t.Context(), f, -time.Second)
	equal(t, err.Error(), "timed out after 0 ms")
}

func TestAwaitWokenByItsTasksFailureReturnsThatFailure(t *testing.T) {
	failure := errors.New("failed")
	ctx, cancel := context.WithCancel(t.Context())
	awaited := make(chan struct{})
	// The future settles only after the report, which waits for Await to return.
	s := task.Open(t.Context(), task.Isolate(func(error) {
		cancel()
		<-awaited
	}))
	_, err := task.Spawn(s, func(context.Context) (int, error) { return 0, failure }).Await(ctx)
	close(awaited)
	if err != failure {
		t.Errorf("got %v, want the task's own error", err)
	}
	if err := s.Close(); err != nil {
		t.Error(err)
	}
}
