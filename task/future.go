package task

import (
	"context"

	"github.com/heddle-go/heddle/internal/hook/future"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/panics"
)

// A Future is a value or an error that will be known later. Any number of
// goroutines may wait for it, any number of times.
type Future[T any] future.Future[T]

func (f *Future[T]) impl() *future.Future[T] { return (*future.Future[T])(f) }

// Await waits for the result. One that is known already is returned even if
// ctx has ended. Giving up the wait does not cancel the work.
func (f *Future[T]) Await(ctx context.Context) (T, error) {
	return f.await(ctx, nil, 0)
}

// Done returns a channel that is closed when the result is known.
func (f *Future[T]) Done() <-chan struct{} { return f.impl().Done() }

// A Resolver settles the future that [NewFuture] made with it.
type Resolver[T any] struct{ f *future.Future[T] }

// NewFuture returns a future, and the means to settle it from any goroutine.
func NewFuture[T any]() (*Future[T], Resolver[T]) {
	f := new(future.Future[T])
	return (*Future[T])(f), Resolver[T]{f}
}

// Resolve settles the future with v. It reports false if it was settled already.
func (r Resolver[T]) Resolve(v T) bool {
	sched.Enter()
	return r.f.Settle(v, nil)
}

// Reject settles the future with err, which must not be nil. It reports false
// if it was settled already.
func (r Resolver[T]) Reject(err error) bool {
	if err == nil {
		panic("task: Reject with a nil error")
	}
	sched.Enter()
	var zero T
	return r.f.Settle(zero, err)
}

// valueJob is a task and its future, in one allocation.
type valueJob[T any] struct {
	result future.Future[T]
	fn     func(context.Context) (T, error) // dropped at the end, since the future may be kept
	code   observe.Code                     // names the task, even after fn is dropped
	val    T                                // fn's result, from Run until Settle
}

func newValueJob[T any](fn func(context.Context) (T, error)) *valueJob[T] {
	return &valueJob[T]{fn: fn, code: observe.CodeOf(fn)}
}

func (j *valueJob[T]) Run(ctx context.Context) (err error) {
	j.val, err = j.fn(ctx)
	if err != nil {
		j.result.NoteFailure(j.val, err)
	}
	return err
}

func (j *valueJob[T]) Settle(err error) {
	j.fn = nil
	j.result.Settle(j.val, err)
}

func (j *valueJob[T]) Func() any { return j.code }

func (j *valueJob[T]) FutureID() any { return &j.result }

// Spawn is [Scope.Go] for a function with a result. Its error fails the scope
// whether or not anyone awaits the future. If the task panics, or is skipped,
// the future rejects.
func Spawn[T any](s *Scope, fn func(ctx context.Context) (T, error)) *Future[T] {
	checkFunc("Spawn", fn == nil)
	j := newValueJob(fn)
	s.spawn(j)
	return (*Future[T])(&j.result)
}

// Detach runs fn with ctx on a goroutine that no scope owns or waits for. A
// panic is logged, and rejects the future with a [*PanicError]. To outlive the
// cancellation of ctx as well, pass it through [context.WithoutCancel].
func Detach[T any](ctx context.Context, fn func(ctx context.Context) (T, error)) *Future[T] {
	checkFunc("Detach", fn == nil)
	j := newValueJob(fn)
	sched.Enter()
	sched.Go(sched.Who{Kind: "detached task", Func: fn, ID: j.FutureID()}, func() {
		returned := false
		defer func() {
			if !returned {
				err := panics.ToError[PanicError](recover())
				sched.Enter()
				logEscape(owner.EnvOf(ctx), "", err)
				j.Settle(err)
			}
		}()
		err := j.Run(ctx)
		returned = true
		sched.Enter()
		j.Settle(err)
	})
	return (*Future[T])(&j.result)
}
