package supervisor_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/support/panics"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

func TestPanicAndGoexitAreCrashes(t *testing.T) {
	inBubble(t, func(b *bench) {
		crash := make(chan func())
		c := supervisor.Func("a", func(ctx context.Context) error {
			select {
			case f := <-crash:
				f()
			case <-ctx.Done():
			}
			return nil
		})
		c.Restart = supervisor.Transient
		sup := b.start(supervisor.Spec{}, c)

		crash <- func() { panic(errBoom) }
		b.lists(sup, "a:running")
		if p, ok := sup.Children()[0].LastErr.(*task.PanicError); !ok || p.Value != errBoom || !strings.Contains(string(p.Stack), "restart_test.go") {
			b.Errorf("LastErr is %v", sup.Children()[0].LastErr)
		}
		crash <- runtime.Goexit
		b.lists(sup, "a:running")
		if got := sup.Children()[0]; got.Restarts != 2 || got.LastErr != panics.ErrGoexit {
			b.Errorf("status is %+v", got)
		}
	})
}

func panicHere()  { panic("here") }
func panicThere() { panic("there") }

func TestEachPanicHasTheStackOfItsPlace(t *testing.T) {
	inBubble(t, func(b *bench) {
		crash := make(chan func())
		sup := b.start(supervisor.Spec{Tolerance: patient}, supervisor.Func("a", func(ctx context.Context) error {
			select {
			case f := <-crash:
				f()
			case <-ctx.Done():
			}
			return nil
		}))
		for _, name := range []string{"panicHere", "panicHere", "panicThere", "panicHere"} {
			crash <- map[string]func(){"panicHere": panicHere, "panicThere": panicThere}[name]
			synctest.Wait()
			stack := sup.Children()[0].LastErr.(*task.PanicError).Stack
			if !strings.Contains(string(stack), name) {
				b.Errorf("no %s in\n%s", name, stack)
			}
			clear(stack)
		}
	})
}

func TestToleranceIsASlidingWindow(t *testing.T) {
	inBubble(t, func(b *bench) {
		exit := make(chan error)
		sup := b.start(supervisor.Spec{Label: "app"}, b.child("a", exit))
		for range 10 {
			time.Sleep(2 * second)
			exit <- errBoom
		}
		b.lists(sup, "a:running")
		exit <- errBoom
		err := sup.Wait(b.Context())
		b.is(err, supervisor.ErrTooManyRestarts, errBoom)
		b.is(b.scope.Close(), err)
		if want := `app: supervisor: too many restarts (over 3 in 5s): child "a": boom`; err.Error() != want {
			b.Errorf("error is %q", err)
		}
		b.is(sup.Add(b.Context(), b.child("b", nil)), supervisor.ErrStopped)
	})
}

func TestBackoffDoesNotCountTowardsWithin(t *testing.T) {
	inBubble(t, func(b *bench) {
		sup := b.start(supervisor.Spec{Backoff: supervisor.Backoff{Min: 10 * second, Max: 30 * second}},
			supervisor.Func("a", func(context.Context) error { b.note("a"); return errBoom }))
		b.is(sup.Wait(b.Context()), supervisor.ErrTooManyRestarts)
		b.expect("0s a, 10s a, 30s a, 1m0s a")
	})
}

func TestBackoffResetsAndHoldsNobodyUp(t *testing.T) {
	inBubble(t, func(b *bench) {
		exitA, exitB := make(chan error), make(chan error)
		sup := b.start(supervisor.Spec{Backoff: supervisor.Backoff{Min: second}, Tolerance: supervisor.Tolerance{Restarts: 9}},
			b.child("a", exitA), b.child("b", exitB))
		exitA <- errBoom
		exitA <- errBoom
		exitB <- errBoom
		b.lists(sup, "a:stopped b:stopped")
		time.Sleep(9 * second)
		exitA <- errBoom
		time.Sleep(second)
		b.expect("0s start a, 0s start b, 1s start a, 2s start b, 3s start a, 11s start a")

		exitA <- errBoom
		exitB <- errBoom
		synctest.Wait()
		b.is(sup.Terminate(b.Context(), "a"))
		b.is(sup.Restart(b.Context(), "b"))
		time.Sleep(hour)
		b.expect("11s start b")

		exitB <- errBoom
		synctest.Wait()
		b.is(sup.Stop(b.Context()))
		b.note("down")
		time.Sleep(hour)
		b.expect("1h0m11s down")
	})
}

func TestGroupBacksOffAfterStopping(t *testing.T) {
	inBubble(t, func(b *bench) {
		exitA, exitB := make(chan error), make(chan error)
		b.start(supervisor.Spec{Strategy: supervisor.RestForOne, Backoff: supervisor.Backoff{Min: 2 * second}},
			b.child("a", exitA), b.child("b", exitB), b.child("c", nil))
		b.take()
		exitB <- errBoom
		time.Sleep(second)
		exitA <- errBoom // b and c must now wait for a
		time.Sleep(hour)
		b.expect("0s stop c, 3s start a, 3s start b, 3s start c")
	})
}

func TestDelay(t *testing.T) {
	capped, free := supervisor.Backoff{Min: second, Max: 5 * second}, supervisor.Backoff{Min: second}
	for _, c := range []struct {
		backoff supervisor.Backoff
		attempt int
		want    time.Duration
	}{
		{capped, -1, second}, {capped, 0, second}, {capped, 2, 4 * second}, {capped, 3, 5 * second}, {capped, 1 << 30, 5 * second},
		{free, 10, 1024 * second}, {free, 34, supervisor.Forever}, {supervisor.Backoff{}, 3, 0},
		{supervisor.Backoff{Min: hour, Max: second}, 0, second},
	} {
		if got := c.backoff.Delay(c.attempt); got != c.want {
			t.Errorf("%+v.Delay(%d) = %v, want %v", c.backoff, c.attempt, got, c.want)
		}
	}
	capped.Jitter = 0.25
	seen := map[time.Duration]bool{}
	for range 100 {
		d := capped.Delay(2)
		if seen[d] = true; d < 3*second || d > 4*second {
			t.Fatalf("jittered delay is %v", d)
		}
	}
	if len(seen) < 50 {
		t.Errorf("only %d different delays", len(seen))
	}
}

func TestFailedStartUndoesTheOthers(t *testing.T) {
	for name, c := range map[string]struct {
		run  func(context.Context, func()) error
		want error
		when string
	}{
		"error":   {func(context.Context, func()) error { return errBoom }, errBoom, "0s"},
		"panic":   {func(context.Context, func()) error { panic(errBoom) }, errBoom, "0s"},
		"nil":     {func(context.Context, func()) error { return nil }, nil, "0s"},
		"timeout": {func(ctx context.Context, ready func()) error { <-ctx.Done(); ready(); return nil }, context.DeadlineExceeded, "1s"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(b *bench) {
				_, err := supervisor.Start(b.scope, supervisor.Spec{Children: []supervisor.Child{
					b.child("a", nil), b.child("b", nil), {ID: "c", Run: c.run, Startup: second}, b.child("d", nil)}})
				e, ok := err.(*supervisor.StartError)
				if !ok || e.ID != "c" || e.Err == nil || c.want != nil && !errors.Is(err, c.want) {
					b.Errorf("error is %v", err)
				}
				b.expect(fmt.Sprintf("0s start a, 0s start b, %[1]s stop b, %[1]s stop a", c.when))
				b.is(b.scope.Close())
			})
		})
	}
}

func TestStartNeedsALiveScope(t *testing.T) {
	inBubble(t, func(b *bench) {
		spec := supervisor.Spec{Children: []supervisor.Child{b.child("a", nil),
			{ID: "slow", Run: func(ctx context.Context, _ func()) error { return idle(ctx) }}}}
		time.AfterFunc(second, func() { b.scope.Cancel("enough") })
		for range 2 {
			_, err := supervisor.Start(b.scope, spec)
			b.is(err, context.Canceled, context.Cause(b.scope.Context()))
		}
		b.expect("0s start a, 1s stop a")
		b.is(b.scope.Close())
		_, err := supervisor.Start(b.scope, spec)
		b.is(err, task.ErrEnded)
	})
}

func TestRunDoesNotRestartWhatItsContextEnded(t *testing.T) {
	for range 100 {
		inBubble(t, func(b *bench) {
			outer := abort.Timeout(second)
			b.is(supervisor.Run(outer, supervisor.Spec{Children: []supervisor.Child{
				supervisor.Func("a", func(context.Context) error { return idle(outer) })}}))
		})
	}
}

func TestSubtreeEscalates(t *testing.T) {
	inBubble(t, func(b *bench) {
		exit := make(chan error)
		sup := b.start(supervisor.Spec{}, supervisor.Supervised("sub", supervisor.Spec{
			Tolerance: supervisor.Tolerance{Within: second},
			Children:  []supervisor.Child{b.child("a", nil), b.child("b", exit)},
		}), b.child("c", nil))
		exit <- errBoom
		b.expect("0s start a, 0s start b, 0s start c, 0s stop a, 0s start a, 0s start b")
		b.is(sup.Children()[0].LastErr, supervisor.ErrTooManyRestarts, errBoom)
		b.is(sup.Stop(b.Context()))
		b.expect("0s stop c, 0s stop b, 0s stop a")
	})
}

func TestMistakes(t *testing.T) {
	ok := supervisor.Func("a", idle)
	with := func(c ...supervisor.Child) supervisor.Spec { return supervisor.Spec{Children: c} }
	for want, spec := range map[string]supervisor.Spec{
		"nil Run":              with(supervisor.Child{ID: "a"}),
		"unknown Restart":      with(supervisor.Child{Run: ok.Run, Restart: 3}),
		"negative Startup":     with(supervisor.Child{Run: ok.Run, Startup: -1}),
		"negative Shutdown":    {Shutdown: -1},
		"unknown Strategy":     {Strategy: 3},
		"unknown AutoShutdown": {AutoShutdown: -1},
		"negative Tolerance":   {Tolerance: supervisor.Tolerance{Restarts: -1}},
		"negative Backoff":     {Backoff: supervisor.Backoff{Min: -1}},
		"Jitter":               {Backoff: supervisor.Backoff{Jitter: 2}},
	} {
		func() {
			defer func() {
				if msg := fmt.Sprint(recover()); !strings.Contains(msg, want) {
					t.Errorf("panic is %q, want %q", msg, want)
				}
			}()
			_ = supervisor.Run(abort.Timeout(0), spec)
		}()
	}
	if err := supervisor.Run(t.Context(), with(ok, ok)); !errors.Is(err, supervisor.ErrAlreadyPresent) {
		t.Errorf("a repeated ID gives %v", err)
	}
}
