package task_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/internal/hook/future"
	"github.com/heddle-go/heddle/task"
)

func TestLimitStartsTasksInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		equal(t, task.Run(t.Context(), func(s *task.Scope) error {
			s.Service(untilCancelled) // takes no slot
			for i := range 30 {
				s.Go(func(ctx context.Context) error {
					equal(t, time.Since(start), time.Duration(i/10)*time.Second)
					return task.Sleep(ctx, time.Second)
				})
			}
			equal(t, s.TryGo(nothing), false)
			equal(t, s.GoWait(t.Context(), nothing), nil)
			equal(t, time.Since(start), 3*time.Second)
			return nil
		}, task.Limit(10)), nil)
	})
}

func TestRecursiveSpawningAtLimitOne(t *testing.T) {
	ran := 0 // no lock: one at a time
	var walk func(s *task.Scope, depth int)
	walk = func(s *task.Scope, depth int) {
		s.Go(func(context.Context) error {
			if ran++; depth > 0 {
				walk(s, depth-1)
				walk(s, depth-1)
			}
			return nil
		})
	}
	equal(t, task.Run(t.Context(), func(s *task.Scope) error { walk(s, 9); return nil }, task.Limit(1)), nil)
	equal(t, ran, 1023)
}

func TestQueuedWorkIsSkippedOnCancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		never := func(context.Context) (int, error) { t.Error("a queued task ran"); return 0, nil }
		start := time.Now()
		err := task.Run(t.Context(), func(s *task.Scope) error {
			s.Go(after(time.Minute, nil))
			queued := task.Spawn(s, never)
			time.AfterFunc(time.Second, func() { s.Cancel("stop") })
			is(t, s.GoWait(t.Context(), nothing), context.Canceled)
			for _, f := range []*task.Future[int]{queued, task.Spawn(s, never)} {
				_, err := f.Await(t.Context())
				is(t, err, context.Canceled)
			}
			equal(t, time.Since(start), time.Second)
			return nil
		}, task.Limit(1))
		is(t, err, context.Canceled)
	})
}

func TestFailureNeverPassesItsSlotOn(t *testing.T) {
	for range 500 {
		var ran atomic.Bool
		gate := make(chan struct{})
		equal(t, task.Run(t.Context(), func(s *task.Scope) error {
			s.Go(func(context.Context) error { <-gate; return errBoom })
			s.Go(func(context.Context) error { ran.Store(true); return nil })
			close(gate)
			return nil
		}, task.Limit(1)), errBoom)
		equal(t, ran.Load(), false)
	}
}

func TestGoWaitGivesUpWithoutFailingTheScope(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		equal(t, task.Run(t.Context(), func(s *task.Scope) error {
			s.Go(after(time.Minute, nil))
			ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errOther)
			defer cancel()
			is(t, s.GoWait(ctx, after(0, errBoom)), context.DeadlineExceeded, errOther)
			return nil
		}, task.Limit(1)), nil)
	})
}

// A wakeFunc runs at the very moment that a future settles.
type wakeFunc func()

func (f wakeFunc) Wake() { f() }

func TestSlotIsFreeOnceItsFutureHasSettled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		equal(t, task.Run(t.Context(), func(s *task.Scope) error {
			f := task.Spawn(s, valueAfter(time.Second, 0, nil))
			(*future.Future[int])(f).Subscribe(&future.Waiter{Value: wakeFunc(func() {
				equal(t, s.TryGo(after(time.Second, nil)), true)
				equal(t, s.TryGo(nothing), false)
				s.Go(after(time.Second, nil))
			})})
			time.Sleep(1500 * time.Millisecond)
			equal(t, s.TryGo(nothing), false)
			time.Sleep(time.Second)
			equal(t, s.TryGo(nothing), false)
			equal(t, s.GoWait(t.Context(), nothing), nil)
			equal(t, time.Since(start), 3*time.Second)
			return nil
		}, task.Limit(1)), nil)
	})
}

func TestGoNeverWaitsForTheReportOfASkippedTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reports := make(chan error)
		equal(t, task.Run(t.Context(), func(s *task.Scope) error {
			s.Cancel("stop")
			s.Go(nothing)
			is(t, <-reports, context.Canceled)
			return nil
		}, task.Limit(1), task.Isolate(func(err error) { reports <- err })), nil)
	})
}

func TestSlotOfATaskThatEscapesPassesOn(t *testing.T) {
	for _, escape := range []func(){func() { panic("oops") }, runtime.Goexit} {
		synctest.Test(t, func(t *testing.T) {
			ran := false
			equal(t, task.Run(t.Context(), func(s *task.Scope) error {
				s.Go(func(context.Context) error { time.Sleep(time.Second); escape(); return nil })
				s.Go(func(context.Context) error { ran = true; return nil })
				return nil
			}, task.Limit(1), task.Isolate(func(error) {})), nil)
			equal(t, ran, true)
		})
	}
}

// A lateContext holds up whoever is about to wait for it.
type lateContext struct {
	context.Context
	meanwhile func()
}

func (c lateContext) Done() <-chan struct{} {
	c.meanwhile()
	return c.Context.Done()
}

func TestGoWaitThatGetsItsSlotAsItsContextEndsSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 40 { // select chooses at random
			s, ran := task.Open(t.Context(), task.Limit(1)), false
			s.Go(after(time.Second, nil))
			ctx, cancel := context.WithCancel(t.Context())
			late := lateContext{ctx, func() { time.Sleep(time.Minute); cancel() }}
			equal(t, s.GoWait(late, func(context.Context) error { ran = true; return nil }), nil)
			equal(t, s.Close(), nil)
			equal(t, ran, true)
		}
	})
}

func TestCancelledScopeWithALimitStartsNothing(t *testing.T) {
	is(t, task.Run(t.Context(), func(s *task.Scope) error {
		s.Cancel("stop")
		s.Go(func(context.Context) error { t.Error("a task ran"); return nil })
		return nil
	}, task.Limit(2)), context.Canceled)
}
