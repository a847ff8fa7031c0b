package task_test

import (
	"context"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/task"
)

// dial returns an attempt that ends after d, cancelled or not.
func dial(d time.Duration, conn string, err error) func(context.Context) (string, error) {
	return func(context.Context) (string, error) {
		time.Sleep(d)
		return conn, err
	}
}

func TestFirstCleansUpEveryOtherSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var closed journal
		conn, err := task.FirstWithCleanup(t.Context(), func(c string) { closed.add(c) },
			dial(4, "slowest", nil), dial(1, "refused", errBoom), dial(2, "fast", nil),
			dial(3, "slow", nil), valueAfter(time.Hour, "cancelled", nil))
		equal(t, conn, "fast")
		equal(t, err, nil)
		equal(t, closed.String(), "slow slowest")
	})
}

func TestHedgeCleansUpEveryOtherSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var closed []float64
		won, err := task.HedgeWithCleanup(t.Context(), 2*time.Second, 9, func(at float64) { closed = append(closed, at) },
			func(context.Context) (float64, error) {
				began := seconds()
				time.Sleep(5 * time.Second)
				return began, nil
			})
		if won != 0 || err != nil || len(closed) != 2 || closed[0] != 2 || closed[1] != 4 {
			t.Errorf("%v won, with error %v, and %v were closed", won, err, closed)
		}
	})
}

func TestARaceThatDoesNotReturnCleansUpItsWinner(t *testing.T) {
	for name, escape := range map[string]func(){"panic": func() { panic("boom") }, "Goexit": runtime.Goexit} {
		for _, where := range []string{"attempt", "cleanup"} {
			synctest.Test(t, func(t *testing.T) {
				s := task.Open(t.Context(), quiet)
				defer s.Close()
				var closed journal
				cleanup := func(c string) {
					closed.add(c)
					if where == "cleanup" && c == "second" {
						escape()
					}
				}
				last := func(context.Context) (string, error) {
					time.Sleep(4 * time.Nanosecond)
					if where == "attempt" {
						escape()
					}
					return "", errBoom
				}
				go recovered(func() {
					_, _ = task.FirstWithCleanup(s.Context(), cleanup, dial(1, "first", nil), dial(2, "second", nil), dial(3, "third", nil), last)
					closed.add("returned")
				})
				time.Sleep(time.Second)
				want := map[string]string{"attempt": "first second third", "cleanup": "second third first"}[where]
				if closed.String() != want {
					t.Errorf("with a %s in the %s: closed %q", name, where, closed.String())
				}
			})
		}
	}
}

func TestPanicValueIsPrintedWithinBounds(t *testing.T) {
	itself := map[string]any{}
	itself["a"], itself["b"] = itself, itself
	for _, value := range []any{itself, strings.Repeat("x", 1<<22), make([]int, 1<<20)} {
		var text, json journal
		for _, logger := range []task.Option{text.logger(), task.Logger(slog.New(slog.NewJSONHandler(&json, nil)))} {
			raised := recovered(func() {
				_ = task.Run(t.Context(), func(s *task.Scope) error {
					s.Go(func(context.Context) error { panic(value) })
					s.Go(untilCancelled) // which puts the error's text in its own
					return nil
				}, logger)
			})
			text.add(raised)
		}
		if n := len(text.String()) + len(json.String()); n > 1<<16 || !strings.Contains(json.String(), "task panicked") {
			t.Errorf("a %T took %d bytes", value, n)
		}
	}
}
