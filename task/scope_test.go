package task_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/task"
)

func TestFirstErrorInTimeIsResultAndCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		err := task.Run(t.Context(), func(s *task.Scope) error {
			s.Go(after(3*time.Second, errOther))
			task.Spawn(s, valueAfter(time.Second, 0, errBoom)) // never awaited
			is(t, untilCancelled(s.Context()), context.Canceled, errBoom)
			equal(t, context.Cause(s.Context()), errBoom)
			return errOther
		})
		equal(t, err, errBoom)
		equal(t, time.Since(start), 3*time.Second)
	})
}

func TestAwaitedErrorIsRecordedBeforeTheAwaiterWakes(t *testing.T) {
	for range 2000 {
		err := task.Run(t.Context(), func(s *task.Scope) error {
			<-task.Spawn(s, valueAfter(0, 0, errBoom)).Done()
			return errOther
		}, task.KeepGoing())
		equal(t, err, errBoom)
	}
}

func TestCancellationAloneIsNoFailure(t *testing.T) {
	ran := false
	err := task.Run(t.Context(), func(s *task.Scope) error {
		s.Cancel("enough")
		s.Go(func(context.Context) error { ran = true; return nil })
		equal(t, s.TryGo(nothing), false)
		return nil
	})
	equal(t, err, nil)
	equal(t, ran, true)

	err = task.Run(t.Context(), func(s *task.Scope) error {
		s.Go(untilCancelled)
		s.Cancel("enough")
		return nil
	})
	if aborted, ok := errors.AsType[*abort.Error](err); !ok || aborted.Reason != "enough" {
		t.Errorf("a task that returns the cancellation gave %v", err)
	}
}

func TestKeepGoingAndAllErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body := func(s *task.Scope) error {
			s.Go(after(time.Second, errBoom))
			s.Go(after(2*time.Second, errOther))
			s.Go(untilCancelled)
			return nil
		}
		start := time.Now()
		equal(t, task.Run(t.Context(), body, task.KeepGoing()), errBoom)
		equal(t, time.Since(start), time.Hour)

		err := task.Run(t.Context(), body, task.AllErrors())
		is(t, err, errBoom, errOther)
		equal(t, err.Error(), "boom\nother")
	})
}

func TestIsolatedChildrenOnlyReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports []error // no lock: calls never overlap
		err := task.Run(t.Context(), func(s *task.Scope) error {
			for range 20 {
				s.Go(after(0, errBoom))
				s.Go(func(context.Context) error { panic("oops") })
				s.Go(func(context.Context) error { runtime.Goexit(); return nil })
			}
			s.Service(after(0, errBoom))
			return task.Sleep(s.Context(), time.Millisecond)
		}, task.Isolate(func(err error) {
			time.Sleep(time.Second)
			reports = append(reports, err)
		}))
		equal(t, err, nil)
		equal(t, len(reports), 61)
		equal(t, task.Run(t.Context(), func(*task.Scope) error { return errBoom }, task.Isolate(func(error) {})), errBoom)
	})
}

func TestPanicInReportReachesTheOwner(t *testing.T) {
	v := recovered(func() {
		_ = task.Run(t.Context(), func(s *task.Scope) error {
			s.Go(after(0, errBoom))
			return nil
		}, quiet, task.Isolate(func(error) { panic("report") }))
	})
	if p, ok := v.(*task.PanicError); !ok || p.Value != "report" {
		t.Errorf("recovered %v", v)
	}
}

func TestPanicIsLoggedAtOnceDespiteAHungSibling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log journal
		hung, raised := make(chan struct{}), make(chan any)
		go func() {
			raised <- recovered(func() {
				_ = task.Run(t.Context(), func(s *task.Scope) error {
					s.Go(func(context.Context) error { <-hung; return errOther })
					_, err := task.Spawn(s, func(context.Context) (int, error) { panic(errBoom) }).Await(context.Background())
					is(t, err, errBoom)
					is(t, s.Context().Err(), context.Canceled)
					return nil
				}, task.KeepGoing(), task.Label("orders"), log.logger())
			})
		}()
		synctest.Wait()
		for _, want := range []string{"orders", "boom", "scope_test.go"} {
			if !strings.Contains(log.String(), want) {
				t.Errorf("no %q in the log: %s", want, &log)
			}
		}
		close(hung)
		if p, ok := (<-raised).(*task.PanicError); !ok || p.Value != errBoom {
			t.Errorf("the owner got %v", p)
		}
	})
}

func TestPanicKeepsItsStackAcrossScopes(t *testing.T) {
	var nest func(ctx context.Context, depth int) error
	nest = func(ctx context.Context, depth int) error {
		if depth == 0 {
			panic("deep")
		}
		return task.Run(ctx, func(s *task.Scope) error {
			s.Go(func(ctx context.Context) error { return nest(ctx, depth-1) })
			return nil
		}, quiet)
	}
	if p, ok := recovered(func() { _ = nest(t.Context(), 3) }).(*task.PanicError); !ok || p.Value != "deep" {
		t.Errorf("recovered %v", p)
	}
}

func TestOwnerThatEscapesStillJoins(t *testing.T) {
	exit := func(context.Context) error { runtime.Goexit(); return nil }
	for name, c := range map[string]struct {
		escape func(*task.Scope)
		want   any
	}{
		"body panics":              {func(*task.Scope) { panic("body") }, "body"},
		"body exits":               {func(*task.Scope) { runtime.Goexit() }, nil},
		"task exits":               {func(s *task.Scope) { s.Go(exit); synctest.Wait() }, nil},
		"task exits, maybe nearby": {func(s *task.Scope) { s.Go(exit) }, nil},
		"service exits":            {func(s *task.Scope) { s.Service(exit) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				joined, ended := false, make(chan any)
				go func() {
					defer func() { ended <- recover() }()
					_ = task.Run(t.Context(), func(s *task.Scope) error {
						s.Go(func(ctx context.Context) error {
							<-ctx.Done()
							time.Sleep(time.Second)
							joined = true
							return nil
						})
						synctest.Wait()
						c.escape(s)
						return nil
					}, quiet)
					t.Error("Run returned")
				}()
				equal(t, <-ended, c.want)
				equal(t, joined, true)
			})
		})
	}
}

func TestBlockedTasksNeverHoldUpOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var barrier sync.WaitGroup
		barrier.Add(1000)
		equal(t, task.Run(t.Context(), func(s *task.Scope) error {
			for range 1000 {
				s.Go(nothing)
				s.Go(func(context.Context) error { barrier.Done(); barrier.Wait(); return nil })
			}
			return nil
		}), nil)
	})
}

func TestServicesOutlastTasksAndStopNewestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		var order journal
		err := task.Run(context.WithValue(t.Context(), key{}, "v"), func(s *task.Scope) error {
			for _, name := range []string{"old", "new"} {
				s.Service(func(ctx context.Context) error {
					equal(t, ctx.Value(key{}), "v")
					err := untilCancelled(ctx)
					order.add(name)
					s.Go(func(context.Context) error { time.Sleep(time.Second); order.add(name + "'s-task"); return nil })
					return fmt.Errorf("closing: %w", err)
				})
			}
			s.Go(func(context.Context) error { time.Sleep(time.Second); order.add("task"); return nil })
			s.Cancel("")
			return nil
		})
		equal(t, err, nil)
		equal(t, order.String(), "task new new's-task old old's-task")
	})
}

func TestServiceErrorFailsTheScope(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, service := range []func(context.Context) error{
			after(time.Second, errBoom),
			func(ctx context.Context) error { <-ctx.Done(); return errBoom },
		} {
			equal(t, task.Run(t.Context(), func(s *task.Scope) error {
				s.Service(service)
				s.Go(untilCancelled)
				return nil
			}), errBoom)
		}
	})
}

func TestCloseIsIdempotentAndFinal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := task.Open(t.Context(), task.Label("pool")), time.Now()
		s.Go(after(time.Second, errBoom))
		var closers sync.WaitGroup
		for range 3 {
			closers.Go(func() {
				equal(t, s.Close(), errBoom)
				equal(t, time.Since(start), time.Second)
			})
		}
		closers.Wait()
		equal(t, s.Close(), errBoom)
		equal(t, s.TryGo(nothing), false)
		is(t, s.GoWait(t.Context(), nothing), task.ErrEnded)
		for _, late := range []func(){func() { s.Go(nothing) }, func() { s.Service(nothing) }} {
			if v := fmt.Sprint(recovered(late)); !strings.Contains(v, `ended: "pool"`) {
				t.Errorf("recovered %s", v)
			}
		}
	})
}

func TestSpawnRacingCloseRunsOrIsRefused(t *testing.T) {
	for range 2000 {
		s := task.Open(t.Context())
		var ran atomic.Bool
		accepted := make(chan bool)
		go func() { accepted <- s.TryGo(func(context.Context) error { ran.Store(true); return nil }) }()
		runtime.Gosched()
		equal(t, s.Close(), nil)
		equal(t, ran.Load(), <-accepted)
	}
}

func TestFinishedWorkIsNotHeldByALongLivedScope(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parent := task.Open(t.Context())
		defer parent.Close()
		defer parent.Cancel("")
		var scopes []weak.Pointer[task.Scope]
		var captured []weak.Pointer[[64]int]
		parent.Go(untilCancelled)
		for range 100 {
			_ = task.Run(parent.Context(), func(s *task.Scope) error {
				scopes = append(scopes, weak.Make(s))
				s.Go(nothing)
				s.Go(nothing) // behind the limit
				return nil
			}, task.Limit(1))
			big := new([64]int)
			captured = append(captured, weak.Make(big))
			parent.Go(func(context.Context) error { big[0]++; return nil })
		}
		synctest.Wait()
		runtime.GC()
		for i := range scopes {
			if scopes[i].Value() != nil || captured[i].Value() != nil {
				t.Fatalf("scope or task %d is still reachable", i)
			}
		}
	})
}

func TestAKeptFutureDoesNotHoldWhatItsTaskCaptured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		futures := map[string]*task.Future[int]{}
		captured := map[string]weak.Pointer[[64]int]{}
		capture := func(name string) func(context.Context) (int, error) {
			big := new([64]int)
			captured[name] = weak.Make(big)
			return func(context.Context) (int, error) { return big[0], nil }
		}
		futures["detached"] = task.Detach(t.Context(), capture("detached"))
		s := task.Open(t.Context(), task.Limit(1))
		defer s.Close()
		futures["spawned"] = task.Spawn(s, capture("spawned"))
		s.Go(untilCancelled)
		futures["skipped"] = task.Spawn(s, capture("skipped"))
		synctest.Wait()
		s.Cancel("")
		synctest.Wait()
		runtime.GC()
		for name, f := range futures {
			if <-f.Done(); captured[name].Value() != nil {
				t.Errorf("the %s task's variable is still reachable", name)
			}
		}
	})
}

func TestLoggerIsInherited(t *testing.T) {
	var log journal
	_ = task.Run(t.Context(), func(s *task.Scope) error {
		_, err := task.Detach(s.Context(), func(context.Context) (int, error) { panic("stray") }).Await(t.Context())
		if _, ok := errors.AsType[*task.PanicError](err); !ok {
			t.Errorf("the future has %v", err)
		}
		return nil
	}, log.logger())
	equal(t, strings.Contains(log.String(), "stray"), true)
}

func TestMistakesPanicByName(t *testing.T) {
	ctx, s := t.Context(), task.Open(t.Context())
	defer s.Close()
	_, resolver := task.NewFuture[int]()
	for want, mistake := range map[string]func(){
		"Run with a nil":          func() { _ = task.Run(ctx, nil) },
		"Go with a nil":           func() { s.Go(nil) },
		"Spawn with a nil":        func() { task.Spawn[int](s, nil) },
		"Isolate with a nil":      func() { task.Isolate(nil) },
		"Limit with a negative":   func() { task.Limit(-1) },
		"Map with a negative":     func() { _, _ = task.Map(ctx, nil, -1, double) },
		"Stream with a nil":       func() { task.Stream(ctx, nil, 1, double) },
		"AwaitRace with no":       func() { _, _ = task.AwaitRace[int](ctx) },
		"First with no":           func() { _, _ = task.First[int](ctx) },
		"Hedge with 0 attempts":   func() { _, _ = task.Hedge(ctx, 0, 0, valueAfter(0, 0, nil)) },
		"Reject with a nil error": func() { resolver.Reject(nil) },
	} {
		if got := fmt.Sprint(recovered(mistake)); !strings.Contains(got, want) {
			t.Errorf("recovered %q, want %q", got, want)
		}
	}
}
