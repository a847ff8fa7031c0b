package task_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/task"
)

// A drainer is a service that takes a while to stop normally, and no time when it
// is given a cause. It writes down what it is told, and when.
type drainer struct {
	name  string
	takes time.Duration
	log   *journal
	scope owner.Scope
	entry owner.Service
	timer *time.Timer
}

// seconds returns how long the bubble has been running.
func seconds() float64 { return time.Since(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).Seconds() }

func addDrainer(s *task.Scope, log *journal, name string, takes time.Duration) {
	d := &drainer{name: name, takes: takes, log: log, scope: owner.Of(s.Context())}
	if err := d.scope.Adopt(&d.entry, d, false); err != nil {
		panic(err)
	}
}

func (d *drainer) Describe() observe.Node { return observe.Node{} }

func (d *drainer) Shutdown(cause error) {
	if cause == nil {
		d.log.add(fmt.Sprintf("%s:drain@%v", d.name, seconds()))
		d.timer = time.AfterFunc(d.takes, func() { d.scope.Release(&d.entry) })
		return
	}
	d.log.add(fmt.Sprintf("%s:abort@%v", d.name, seconds()))
	if d.timer == nil || d.timer.Stop() {
		d.scope.Release(&d.entry)
	}
}

func TestGraceFollowsEveryKindOfCancellation(t *testing.T) {
	for _, how := range []string{"parent", "deadline", "Cancel", "error", "panic"} {
		t.Run(how, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				limit := time.Hour
				if how == "deadline" {
					limit = time.Second
				}
				ctx, cancel := context.WithTimeout(t.Context(), limit)
				defer cancel()
				var log journal
				s := task.Open(ctx, task.Grace(10*time.Second), quiet)
				addDrainer(s, &log, "old", 2*time.Second)
				s.Service(func(ctx context.Context) error {
					<-ctx.Done()
					log.add(fmt.Sprint("service@", seconds()))
					equal(t, context.Cause(ctx), context.Cause(s.Context()))
					return nil
				})
				addDrainer(s, &log, "new", 3*time.Second)
				s.Go(func(ctx context.Context) error {
					<-ctx.Done()
					log.add(fmt.Sprint("task@", seconds()))
					time.Sleep(time.Second)
					return nil
				})
				s.Go(func(context.Context) error {
					time.Sleep(time.Second)
					switch how {
					case "parent":
						cancel()
					case "Cancel":
						s.Cancel("")
					case "error":
						return errBoom
					case "panic":
						panic("boom")
					}
					return nil
				})
				recovered(func() { _ = s.Close() })
				equal(t, log.String(), "task@1 new:drain@2 service@5 old:drain@5")
				equal(t, seconds(), 7)
			})
		})
	}
}

func TestGraceCountsFromTheCancellation(t *testing.T) {
	for _, c := range []struct {
		grace, windDown time.Duration
		want            string
	}{
		{5 * time.Second, 2 * time.Second, "new:drain@12 new:abort@15 old:abort@15"},
		{5 * time.Second, 6 * time.Second, "new:abort@16 old:abort@16"},
		{0, 0, "new:abort@10 old:abort@10"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var log journal
			err := task.Run(t.Context(), func(s *task.Scope) error {
				addDrainer(s, &log, "old", time.Hour)
				addDrainer(s, &log, "new", time.Hour)
				time.Sleep(10 * time.Second)
				s.Cancel("")
				time.Sleep(c.windDown)
				return nil
			}, task.Grace(c.grace))
			equal(t, err, nil)
			equal(t, log.String(), c.want)
		})
	}
}

func TestGraceLetsANormalStopGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var log journal
		s := task.Open(ctx, task.Grace(5*time.Second))
		addDrainer(s, &log, "m", time.Hour)
		equal(t, s.Close(), nil)
		equal(t, log.String(), "m:drain@0 m:abort@65")
	})
}

func TestInnerScopesShareTheDeadline(t *testing.T) {
	const sec = time.Second
	for name, c := range map[string]struct {
		inner    task.Option
		cancelAt time.Duration // of the inner scope alone; the outer is cancelled at 10
		want     string
	}{
		"inherited":             {nil, time.Hour, "m:drain@10 m:abort@15"},
		"own is shorter":        {task.Grace(2 * sec), time.Hour, "m:drain@10 m:abort@12"},
		"own is longer":         {task.Grace(60 * sec), time.Hour, "m:drain@10 m:abort@15"},
		"own began earlier":     {task.Grace(60 * sec), sec, "m:drain@1 m:abort@15"},
		"own is none":           {task.Grace(0), time.Hour, "m:abort@10"},
		"outer is not yet over": {nil, sec, "m:abort@1"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var log journal
				s := task.Open(t.Context(), task.Grace(5*sec))
				s.Go(func(ctx context.Context) error {
					return task.Run(ctx, func(between *task.Scope) error {
						ctx, cancel := context.WithTimeout(between.Context(), c.cancelAt)
						defer cancel()
						inner := task.Open(ctx, c.inner)
						addDrainer(inner, &log, "m", time.Hour)
						<-inner.Context().Done() // ctx ends a moment before the contexts derived from it
						return inner.Close()
					})
				})
				time.Sleep(10 * sec)
				s.Cancel("")
				equal(t, s.Close(), nil)
				equal(t, log.String(), c.want)
			})
		})
	}
}

func TestScopeOfAServiceSharesTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log journal
		s := task.Open(t.Context(), task.Grace(5*time.Second))
		s.Service(func(ctx context.Context) error {
			inner := task.Open(ctx)
			addDrainer(inner, &log, "inner", time.Hour)
			<-ctx.Done()
			return inner.Close()
		})
		addDrainer(s, &log, "new", time.Second)
		s.Cancel("")
		equal(t, s.Close(), nil)
		equal(t, log.String(), "new:drain@0 inner:drain@1 inner:abort@5")
	})
}

func TestWorkDetachedFromAnEndedScopeHasItsOwnGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := task.Open(t.Context(), task.Grace(time.Second))
		old.Cancel("")
		time.Sleep(2 * time.Second)
		equal(t, old.Close(), nil)

		var log journal
		s := task.Open(context.WithoutCancel(old.Context()), task.Grace(5*time.Second))
		addDrainer(s, &log, "m", time.Hour)
		s.Cancel("")
		equal(t, s.Close(), nil)
		equal(t, log.String(), "m:drain@2 m:abort@7")
	})
}

func TestGraceLeavesTheResultAlone(t *testing.T) {
	err := task.Run(t.Context(), func(s *task.Scope) error {
		s.Service(func(ctx context.Context) error {
			<-ctx.Done()
			return context.Cause(ctx)
		})
		return errBoom
	}, task.Grace(time.Hour), task.AllErrors())
	if !errors.Is(err, errBoom) || err.Error() != "boom" {
		t.Errorf("got %v", err)
	}
	equal(t, recovered(func() { task.Grace(-1) }), any("task: Grace with a negative duration (-1ns)"))
}
