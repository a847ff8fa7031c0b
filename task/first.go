package task

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-go/heddle/abort"
)

// First runs fns together and returns the first success, once the others have
// been cancelled and have ended. If all fail it returns all their errors, in
// argument order. It panics if there are no functions.
func First[T any](ctx context.Context, fns ...func(context.Context) (T, error)) (T, error) {
	if len(fns) == 0 {
		panic("task: First with no functions: an empty race never ends")
	}
	for _, fn := range fns {
		checkFunc("First", fn == nil)
	}
	return race(ctx, 0, len(fns), func(i int) attempt[T] { return fns[i] })
}

// Hedge is [First] for up to attempts calls of fn. Each starts when the one
// before has had the time after, or at once when any attempt fails.
func Hedge[T any](ctx context.Context, after time.Duration, attempts int, fn func(context.Context) (T, error)) (T, error) {
	checkFunc("Hedge", fn == nil)
	if attempts < 1 {
		panic(fmt.Sprintf("task: Hedge with %d attempts: an empty race never ends", attempts))
	}
	return race(ctx, after, attempts, func(int) attempt[T] { return fn })
}

type attempt[T any] func(context.Context) (T, error)

func race[T any](ctx context.Context, stagger time.Duration, n int, nth func(int) attempt[T]) (T, error) {
	type result struct {
		i        int
		val      T
		err      error
		returned bool
	}
	var (
		results = make(chan result)
		errs    []error // one for each attempt started
		winner  *result
	)
	// The body and the tasks return nil, so the scope has no error to give.
	_ = Run(ctx, func(s *Scope) error {
		defer s.Cancel("the race is over")
		over := make(chan struct{})
		defer close(over)

		var due <-chan time.Time
		running := 0
		start := func() {
			i := len(errs)
			if due = nil; i == n || stagger > 0 && i > 0 && s.ctx.Err() != nil {
				return
			}
			errs = append(errs, nil)
			running++
			fn := nth(i)
			s.spawn(wrapperJob{fn, func(ctx context.Context) error {
				r := result{i: i}
				defer func() {
					select {
					case results <- r:
					case <-over:
					}
				}()
				r.val, r.err = fn(ctx)
				r.returned = true
				return nil
			}})
			if stagger > 0 {
				due = time.After(stagger)
			}
		}
		for start(); stagger <= 0 && len(errs) < n; {
			start()
		}
		for running > 0 {
			select {
			case <-due:
				start()
			case r := <-results:
				if !r.returned {
					return nil // Run raises its panic or Goexit
				}
				if r.err == nil {
					winner = &r
					return nil
				}
				running--
				errs[r.i] = r.err
				start()
			}
		}
		return nil
	})
	if winner != nil {
		return winner.val, nil
	}
	var zero T
	cancelled := abort.Check(ctx)
	if cancelled == nil {
		return zero, errors.Join(errs...)
	}
	if !slices.ContainsFunc(errs, func(e error) bool {
		return errors.Is(e, ctx.Err()) && errors.Is(e, context.Cause(ctx))
	}) {
		errs = append(errs, cancelled)
	}
	return zero, &cutShort{errs}
}

// cutShort holds the errors of a race that was cancelled. It reads as a join but
// counts as that cancellation, since a lost attempt is no failure of its own.
type cutShort struct{ errs []error }

func (e *cutShort) Error() string   { return errors.Join(e.errs...).Error() }
func (e *cutShort) Unwrap() []error { return e.errs }
