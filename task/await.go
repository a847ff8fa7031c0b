package task

import (
	"context"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/hook/future"
)

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	if err := abort.Check(ctx); err != nil || d <= 0 {
		return err
	}
	t := time.NewTimer(d)
	defer t.Stop()
	select {
	case <-t.C:
		return nil
	case <-ctx.Done():
		return abort.Check(ctx)
	}
}

// AwaitTimeout is [Future.Await] that gives up after d with an
// [*abort.TimeoutError]. The work keeps running under its owner.
func AwaitTimeout[T any](ctx context.Context, f *Future[T], d time.Duration) (T, error) {
	if f.impl().Settled() {
		return f.impl().Result()
	}
	t := time.NewTimer(d)
	defer t.Stop()
	return f.await(ctx, t.C, max(d, 0))
}

func (f *Future[T]) await(ctx context.Context, timeout <-chan time.Time, after time.Duration) (T, error) {
	impl := f.impl()
	if impl.Settled() {
		return impl.Result()
	}
	var zero T
	release, err := impl.Block(ctx)
	if err != nil {
		return zero, err
	}
	defer release()
	select {
	case <-impl.Done():
	case <-ctx.Done():
		err = abort.Check(ctx)
	case <-timeout:
		err = &abort.TimeoutError{After: after}
	}
	if impl.Settled() {
		return impl.Result()
	}
	return zero, err
}

// AwaitRace returns the result of the first future to settle, be it an error.
// Of those settled already, the first argument wins. The others keep running
// under their owners. AwaitRace panics if there are no futures.
func AwaitRace[T any](ctx context.Context, fs ...*Future[T]) (T, error) {
	if len(fs) == 0 {
		panic("task: AwaitRace with no futures: an empty race never ends")
	}
	var winner *future.Future[T]
	err := watch(ctx, fs, len(fs), func(f *future.Future[T]) bool {
		winner = f
		return false
	})
	if err != nil {
		var zero T
		return zero, err
	}
	return winner.Result()
}

// AwaitAll returns the futures' values in argument order, or the first error
// as soon as there is one. The others keep running under their owners.
func AwaitAll[T any](ctx context.Context, fs ...*Future[T]) ([]T, error) {
	var failure error
	err := watch(ctx, fs, 1, func(f *future.Future[T]) bool {
		_, failure = f.Result()
		return failure == nil
	})
	if failure != nil {
		return nil, failure
	}
	if err != nil {
		return nil, err
	}
	values := make([]T, len(fs))
	for i, f := range fs {
		values[i], _ = f.impl().Result()
	}
	return values, nil
}

// A watcher passes one future on when it settles.
type watcher[T any] struct {
	waiter  future.Waiter
	f       *future.Future[T]
	settled chan<- *future.Future[T]
}

func (w *watcher[T]) Wake() { w.settled <- w.f }

// watch calls next with each future as it settles, until next returns false.
// It gives up at once if as many as fatal of them can never settle.
func watch[T any](ctx context.Context, fs []*Future[T], fatal int, next func(*future.Future[T]) bool) error {
	var watchers []watcher[T]
	for _, f := range fs {
		if f == nil {
			panic("task: await of a nil future")
		}
		if !f.impl().Settled() {
			watchers = append(watchers, watcher[T]{f: f.impl()})
		} else if !next(f.impl()) {
			return nil
		}
	}
	settled := make(chan *future.Future[T], len(watchers))
	releases := make([]func(), 0, len(watchers))
	defer func() {
		for i, release := range releases {
			watchers[i].f.Unsubscribe(&watchers[i].waiter)
			release()
		}
	}()
	for i := range watchers {
		w := &watchers[i]
		release, err := w.f.Block(ctx)
		releases = append(releases, release)
		if err != nil {
			if fatal--; fatal == 0 {
				return err
			}
		}
		w.waiter.Value, w.settled = w, settled
		if !w.f.Subscribe(&w.waiter) {
			w.Wake()
		}
	}
	for range watchers {
		var f *future.Future[T]
		select {
		case f = <-settled:
		case <-ctx.Done():
			if len(settled) == 0 {
				return abort.Check(ctx)
			}
			f = <-settled
		}
		if !next(f) {
			break
		}
	}
	return nil
}
