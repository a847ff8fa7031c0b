package task_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/task"
)

func TestErrorJoinedToACancellationIsNotLost(t *testing.T) {
	for name, c := range map[string]struct {
		result func(ctx context.Context) error
		lost   bool
	}{
		"joined":             {func(ctx context.Context) error { return errors.Join(ctx.Err(), errBoom) }, false},
		"joined and wrapped": {func(ctx context.Context) error { return fmt.Errorf("closing: %w", errors.Join(errBoom, ctx.Err())) }, false},
		"from AllErrors": {func(ctx context.Context) error {
			return task.Run(ctx, func(s *task.Scope) error {
				s.Go(after(time.Second, errBoom))
				return ctx.Err()
			}, task.AllErrors())
		}, false},
		"only cancellations": {func(ctx context.Context) error { return errors.Join(ctx.Err(), context.Cause(ctx)) }, true},
		"explained by it":    {func(ctx context.Context) error { return fmt.Errorf("%w: %w", errBoom, ctx.Err()) }, true},
		"a race cut short": {func(ctx context.Context) error {
			_, err := task.First(ctx, func(context.Context) (int, error) { return 0, errBoom }, valueAfter(time.Hour, 0, nil))
			is(t, err, errBoom, context.Canceled)
			return err
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				work := func(ctx context.Context) error { <-ctx.Done(); return c.result(ctx) }
				err := task.Run(t.Context(), func(s *task.Scope) error { s.Service(work); return nil })
				equal(t, errors.Is(err, errBoom), !c.lost)

				err = task.Run(t.Context(), func(s *task.Scope) error {
					s.Go(work)
					return errors.Join(errOther, errOther) // a cause that is itself a join
				}, task.AllErrors())
				equal(t, errors.Is(err, errBoom), !c.lost)
			})
		})
	}
}

func TestFirstErrorIsTheCauseOfAScopeThatKeptGoing(t *testing.T) {
	s := task.Open(t.Context(), task.KeepGoing())
	s.Go(after(0, errBoom))
	equal(t, s.Close(), errBoom)
	equal(t, context.Cause(s.Context()), errBoom)

	s = task.Open(t.Context())
	equal(t, s.Close(), nil)
	equal(t, context.Cause(s.Context()), task.ErrEnded)
}

// A drain is a service that, like a machine, stops slowly unless it is cancelled.
type drain struct {
	place owner.Service
	told  chan error
}

func (d *drain) Shutdown(cause error)   { d.told <- cause }
func (d *drain) Describe() observe.Node { return observe.Node{} }

func TestCancellationReachesAServiceThatIsAlreadyStopping(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, d := task.Open(t.Context()), &drain{told: make(chan error)}
		scope := owner.Of(s.Context())
		equal(t, scope.Adopt(&d.place, d, false), nil)
		closed := make(chan error)
		go func() { closed <- s.Close() }()
		equal(t, <-d.told, nil)
		synctest.Wait()
		s.Cancel("hurry")
		is(t, <-d.told, context.Canceled)
		scope.Release(&d.place)
		equal(t, <-closed, nil)
	})
}

func TestFirstPanicIsRaisedWhateverEscapesLater(t *testing.T) {
	for _, later := range []func(){func() { panic("second") }, runtime.Goexit} {
		for range 50 { // the later task mostly runs on the owner's goroutine
			raised := make(chan any)
			go func() {
				defer func() { raised <- recover() }()
				_ = task.Run(t.Context(), func(s *task.Scope) error {
					s.Go(func(context.Context) error { panic("first") })
					<-s.Context().Done()
					s.Go(func(context.Context) error { later(); return nil })
					return nil
				}, quiet)
			}()
			if p, ok := (<-raised).(*task.PanicError); !ok || p.Value != "first" {
				t.Fatalf("the owner got %v", p)
			}
		}
	}
}

func TestGoexitInTheIsolateFunctionReachesTheOwner(t *testing.T) {
	fails := func(context.Context) error { return errBoom }
	panics := func(context.Context) error { panic("boom") }
	for name, start := range map[string]func(*task.Scope){
		"task's error":    func(s *task.Scope) { s.Go(fails) },
		"task's panic":    func(s *task.Scope) { s.Go(panics) },
		"service's error": func(s *task.Scope) { s.Service(fails) },
		"service's panic": func(s *task.Scope) { s.Service(panics) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				reports, returned, over := 0, false, make(chan struct{})
				go func() {
					defer close(over)
					_ = task.Run(t.Context(), func(s *task.Scope) error {
						start(s)
						return nil
					}, quiet, task.Isolate(func(error) { reports++; runtime.Goexit() }))
					returned = true
				}()
				<-over
				equal(t, returned, false)
				equal(t, reports, 1)
			})
		})
	}
}
