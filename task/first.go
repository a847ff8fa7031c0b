package task

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// First runs fns together and returns the first success, once the others have
// been cancelled and have ended. If all fail it returns all their errors, in
// argument order. It panics if there are no functions.
//
// Another function may succeed before it sees the cancellation. Its result is
// dropped, so use [FirstWithCleanup] for results that must be closed.
func First[T any](ctx context.Context, fns ...func(context.Context) (T, error)) (T, error) {
	return first(ctx, "First", nil, fns)
}

// FirstWithCleanup is [First] for results that hold a resource, such as
// connections. It calls cleanup once for each success that it does not return,
// the first included if a panic keeps it from returning at all. The calls are made
// on the caller's goroutine, after every function has ended.
func FirstWithCleanup[T any](ctx context.Context, cleanup func(T), fns ...func(context.Context) (T, error)) (T, error) {
	checkFunc("FirstWithCleanup", cleanup == nil)
	return first(ctx, "FirstWithCleanup", cleanup, fns)
}

// Hedge is [First] for up to attempts calls of fn. Each starts when the one
// before has had the time after, or at once when any attempt fails.
func Hedge[T any](ctx context.Context, after time.Duration, attempts int, fn func(context.Context) (T, error)) (T, error) {
	return hedge(ctx, "Hedge", after, attempts, nil, fn)
}

// HedgeWithCleanup is [Hedge] that calls cleanup as [FirstWithCleanup] does.
func HedgeWithCleanup[T any](ctx context.Context, after time.Duration, attempts int, cleanup func(T), fn func(context.Context) (T, error)) (T, error) {
	checkFunc("HedgeWithCleanup", cleanup == nil)
	return hedge(ctx, "HedgeWithCleanup", after, attempts, cleanup, fn)
}

func first[T any](ctx context.Context, call string, cleanup func(T), fns []func(context.Context) (T, error)) (T, error) {
	if len(fns) == 0 {
		panic("task: " + call + " with no functions: an empty race never ends")
	}
	for _, fn := range fns {
		checkFunc(call, fn == nil)
	}
	r := &race[T]{fns: fns, attempts: len(fns), cleanup: cleanup}
	return r.run(ctx)
}

func hedge[T any](ctx context.Context, call string, after time.Duration, attempts int, cleanup func(T), fn func(context.Context) (T, error)) (T, error) {
	checkFunc(call, fn == nil)
	if attempts < 1 {
		panic(fmt.Sprintf("task: %s with %d attempts: an empty race never ends", call, attempts))
	}
	r := &race[T]{fns: []func(context.Context) (T, error){fn}, attempts: attempts, stagger: after, cleanup: cleanup}
	return r.run(ctx)
}

// A race is one call of First or Hedge.
type race[T any] struct {
	fns      []func(context.Context) (T, error) // one for each attempt, or one for all
	attempts int
	stagger  time.Duration // between starts; if not positive, all start at once
	cleanup  func(T)       // or nil

	// Only the caller's goroutine uses these.
	errs      []error   // an element for each attempt that has been started
	running   int       // attempts that have not been seen to fail
	nextStart time.Time // when another is due; zero if none is

	wake chan struct{} // has room for one; sent to when an attempt has ended

	mu        sync.Mutex             // guards the fields below until the scope has ended
	ended     fifo.Queue[attemptEnd] // in order, until the caller has seen them
	successes []T                    // in order, so the first is the winner
}

type attemptEnd struct {
	index  int
	failed error // nil after a success, a panic or a Goexit, any of which ends the race
}

func (r *race[T]) run(ctx context.Context) (T, error) {
	r.wake = make(chan struct{}, 1)
	defer r.cleanUpFrom(0) // after a panic, the winner is not returned either

	// The body and the tasks return nil, so the scope has no error to give. If an
	// attempt panics, Run raises that.
	_ = Run(ctx, func(s *Scope) error {
		defer s.Cancel("the race is over")
		r.conduct(s)
		return nil
	})
	var zero T
	if len(r.successes) == 0 {
		return zero, r.failure(ctx)
	}
	r.cleanUpFrom(1)
	winner := r.successes[0]
	r.successes = nil
	return winner, nil
}

// cleanUpFrom cleans up the successes from index keep on, and removes them. If
// cleanup panics, it still sees to the others.
func (r *race[T]) cleanUpFrom(keep int) {
	if r.cleanup == nil {
		return
	}
	for _, v := range slices.Backward(r.successes[keep:]) {
		defer r.cleanup(v)
	}
	r.successes = r.successes[:keep]
}

// conduct starts the attempts, and returns when the race is decided.
func (r *race[T]) conduct(s *Scope) {
	r.startNext(s)
	for r.stagger <= 0 && len(r.errs) < r.attempts {
		r.startNext(s)
	}
	for r.running > 0 {
		end, ok := r.nextEnd()
		switch {
		case ok && end.failed == nil:
			return
		case ok:
			r.running--
			r.errs[end.index] = end.failed
			r.startNext(s)
		case !r.nextStart.IsZero() && time.Until(r.nextStart) <= 0:
			r.startNext(s)
		default:
			r.wait(s)
		}
	}
}

// startNext starts another attempt, if there is to be one.
func (r *race[T]) startNext(s *Scope) {
	r.nextStart = time.Time{}
	index := len(r.errs)
	delayed := r.stagger > 0 && index > 0
	if index == r.attempts || delayed && s.ctx.Err() != nil {
		return
	}
	r.errs = append(r.errs, nil)
	r.running++
	if r.stagger > 0 {
		r.nextStart = time.Now().Add(r.stagger)
	}
	fn := r.fns[index%len(r.fns)]
	s.spawn(wrapperJob{fn, func(ctx context.Context) error {
		var (
			v        T
			err      error
			returned bool
		)
		defer func() { r.finish(index, v, err, returned) }()
		v, err = fn(ctx)
		returned = true
		return nil
	}})
}

// finish takes the outcome of an attempt, on that attempt's goroutine.
func (r *race[T]) finish(index int, v T, err error, returned bool) {
	sched.Enter()
	r.mu.Lock()
	defer r.mu.Unlock()
	if returned && err == nil {
		r.successes = append(r.successes, v)
	}
	r.ended.Push(attemptEnd{index, err})
	select {
	case r.wake <- struct{}{}:
	default: // the caller has been woken already
	}
}

// nextEnd removes and returns the oldest end that the caller has yet to see.
func (r *race[T]) nextEnd() (end attemptEnd, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.wake) > 0 {
		<-r.wake // this look covers all that it stood for
	}
	if r.ended.Len() == 0 {
		return attemptEnd{}, false
	}
	return r.ended.Pop(), true
}

// wait waits until an attempt ends or another is due.
func (r *race[T]) wait(s *Scope) {
	var due <-chan time.Time
	if !r.nextStart.IsZero() {
		timer := time.NewTimer(time.Until(r.nextStart))
		defer timer.Stop()
		due = timer.C
	}
	g := sched.Wait("waits for a winner in", s.who())
	select {
	case <-r.wake:
	case <-due:
	}
	g.Resume()
}

// failure returns the error of a race in which every attempt failed.
func (r *race[T]) failure(ctx context.Context) error {
	cancellation := abort.Check(ctx)
	if cancellation == nil {
		return errors.Join(r.errs...)
	}
	isCancellation := func(err error) bool {
		return errors.Is(err, ctx.Err()) && errors.Is(err, context.Cause(ctx))
	}
	errs := r.errs
	if !slices.ContainsFunc(errs, isCancellation) {
		errs = append(errs, cancellation)
	}
	return &cancelledRace{errs}
}

// A cancelledRace holds the errors of a race that was cancelled. It prints as
// errors.Join does. Unlike a join, it counts as only repeating the cancellation,
// since an attempt that lost is no failure of its own.
type cancelledRace struct{ errs []error }

func (e *cancelledRace) Error() string   { return errors.Join(e.errs...).Error() }
func (e *cancelledRace) Unwrap() []error { return e.errs }
