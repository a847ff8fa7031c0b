package task

import (
	"context"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/hook/future"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	g := sched.Current()
	g.Enter()
	if err := abort.Check(ctx); err != nil {
		return err
	}
	if d <= 0 {
		g.Resume() // in a simulation, even no time lets others go first
		return nil
	}
	t := time.NewTimer(d)
	defer t.Stop()

	g.Block("sleeps", sched.Who{})
	cancelled := false
	select {
	case <-t.C:
	case <-ctx.Done():
		cancelled = true
	}
	g.Resume()
	if cancelled || g.Simulated() { // a simulation must not leave a tie to the select
		return abort.Check(ctx)
	}
	return nil
}

// AwaitTimeout is [Future.Await] that gives up after d with an
// [*abort.TimeoutError]. The work keeps running under its owner.
func AwaitTimeout[T any](ctx context.Context, f *Future[T], d time.Duration) (T, error) {
	sched.Enter()
	if f.impl().Settled() {
		return f.impl().Result()
	}
	t := time.NewTimer(d)
	defer t.Stop()
	return f.await(ctx, t.C, max(d, 0))
}

// await waits for f, for ctx, or for timeout, which may be nil and otherwise fires
// after the given time.
func (f *Future[T]) await(ctx context.Context, timeout <-chan time.Time, after time.Duration) (T, error) {
	g := sched.Current()
	g.Enter()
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

	g.Block("waits for", sched.Who{Kind: "future", ID: impl})
	observe.Waiting(impl.Mark(), observe.InAwait, func() {
		select {
		case <-impl.Done():
		case <-ctx.Done():
		case <-timeout:
		}
	})
	g.Resume()

	if impl.Settled() {
		return impl.Result()
	}
	if v, err := impl.Failure(); err != nil {
		return v, err
	}
	if err := abort.Check(ctx); err != nil {
		return zero, err
	}
	return zero, &abort.TimeoutError{After: after}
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
	settled chan<- *future.Future[T] // has room for every watcher's future
	release func()                   // from f.Block; nil until that has been called
}

// Wake implements [future.Waker].
func (w *watcher[T]) Wake() { w.settled <- w.f }

// start subscribes w to its future. It does so even if it returns an error, which
// says that the wait for that future could never end.
func (w *watcher[T]) start(ctx context.Context, settled chan<- *future.Future[T]) (err error) {
	w.release, err = w.f.Block(ctx)
	w.waiter.Value = w
	w.settled = settled
	subscribed := w.f.Subscribe(&w.waiter)
	if !subscribed {
		w.Wake()
	}
	return err
}

func (w *watcher[T]) stop() {
	if w.release != nil {
		w.f.Unsubscribe(&w.waiter)
		w.release()
	}
}

// watch calls next with each future as it settles, until next returns false.
//
// A future may refuse the wait, because it would be a deadlock. Once maxRefused of
// them have done so, watch returns that error.
func watch[T any](ctx context.Context, fs []*Future[T], maxRefused int, next func(*future.Future[T]) bool) error {
	g := sched.Current()
	g.Enter()

	var watchers []watcher[T]
	for _, f := range fs {
		if f == nil {
			panic("task: await of a nil future")
		}
		if !f.impl().Settled() {
			watchers = append(watchers, watcher[T]{f: f.impl()})
			continue
		}
		more := next(f.impl())
		if !more {
			return nil
		}
	}

	defer func() {
		for i := range watchers {
			watchers[i].stop()
		}
	}()
	settled := make(chan *future.Future[T], len(watchers))
	refused := 0
	for i := range watchers {
		if err := watchers[i].start(ctx, settled); err != nil {
			refused++
			if refused == maxRefused {
				return err
			}
		}
	}

	for range watchers {
		var f *future.Future[T]
		g.Block("waits for", sched.Who{Kind: "futures"})
		select {
		case f = <-settled:
		case <-ctx.Done():
		}
		g.Resume()
		if f == nil && len(settled) == 0 {
			return abort.Check(ctx)
		}
		if f == nil {
			f = <-settled // a result that is known wins over the cancellation
		}
		more := next(f)
		if !more {
			break
		}
	}
	return nil
}
