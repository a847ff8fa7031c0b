// Package future is the representation of task.Future, with the hooks that
// machines and workers need. Convert with (*future.Future[T])(f).
package future

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/observe"
)

// A Future is a result that is settled once. The zero Future is unsettled.
type Future[T any] struct {
	// settled is set once, under mu and after val and err. Whoever sees it set may
	// read those two without the lock.
	settled atomic.Bool

	mu      sync.Mutex       // guards waiters and done
	waiters list.List[Waker] // empty once settled
	done    chan struct{}    // nil until Done is called; closed once settled

	guard *guarded // or nil; fixed before the future is shared
	err   error
	val   T
}

// A Waker is told that a future has settled. Wake runs with the future's
// lock held: it must not block, nor call anything but Settled and Result.
type Waker interface{ Wake() }

// A Waiter is one subscription. It can be reused once Unsubscribe has
// returned or Wake has been called.
type Waiter = list.Element[Waker]

// A Guard is consulted before a wait blocks. It returns an error if the wait
// could never end, and otherwise a function to call after it, or nil.
type Guard func(ctx context.Context) (release func(), err error)

// guarded is what only the future of a call needs.
type guarded struct {
	check    Guard
	answerer observe.Mark // of the machine, or nil
}

// SetAnswerer says which machine is to settle f. It must follow SetGuard.
func (f *Future[T]) SetAnswerer(machine observe.Mark) { f.guard.answerer = machine }

// Mark returns what a goroutine that waits for f is waiting on: the machine that is
// to answer, or else f itself.
func (f *Future[T]) Mark() observe.Mark {
	if f.guard != nil && f.guard.answerer != nil {
		return f.guard.answerer
	}
	return observe.MarkOf(f)
}

// SetGuard installs g. It must be called before f is shared.
func (f *Future[T]) SetGuard(g Guard) { f.guard = &guarded{check: g} }

// Block announces that ctx is about to wait for f. Unless it returns an
// error, the caller must call release when the wait is over.
func (f *Future[T]) Block(ctx context.Context) (release func(), err error) {
	if f.guard != nil {
		release, err = f.guard.check(ctx)
	}
	if release == nil {
		release = nothing
	}
	return release, err
}

// nothing is a named function because a literal in a generic method is allocated.
func nothing() {}

// Settle gives f its result, and reports false if it had one already.
func (f *Future[T]) Settle(v T, err error) bool {
	f.mu.Lock()
	if f.settled.Load() {
		f.mu.Unlock()
		return false
	}
	f.val, f.err = v, err
	f.settled.Store(true)
	if f.done != nil {
		close(f.done)
	}
	for w := f.waiters.Front(); w != nil; w = f.waiters.Front() {
		f.waiters.Remove(w)
		w.Value.Wake()
	}
	f.mu.Unlock()
	return true
}

// NoteFailure gives f its result ahead of Settle, and wakes nobody. A task's failure
// cancels its scope before its future settles, and a waiter whom that wakes should
// get the task's own error.
func (f *Future[T]) NoteFailure(v T, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.val, f.err = v, err
}

// Failure returns the result if that is known to be an error, settled or not.
func (f *Future[T]) Failure() (T, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.val, f.err
}

// Settled reports whether f has its result.
func (f *Future[T]) Settled() bool { return f.settled.Load() }

// Result returns the result of a settled future.
func (f *Future[T]) Result() (T, error) { return f.val, f.err }

// Done returns a channel that is closed once f has settled.
func (f *Future[T]) Done() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.done == nil {
		f.done = make(chan struct{})
		if f.settled.Load() {
			close(f.done)
		}
	}
	return f.done
}

// Subscribe arranges for w to be woken, or reports false if f has settled.
func (f *Future[T]) Subscribe(w *Waiter) bool {
	f.mu.Lock()
	open := !f.settled.Load()
	if open {
		f.waiters.PushBack(w)
	}
	f.mu.Unlock()
	return open
}

// Unsubscribe withdraws w, and reports false if it has been woken already.
func (f *Future[T]) Unsubscribe(w *Waiter) bool {
	f.mu.Lock()
	removed := f.waiters.Remove(w)
	f.mu.Unlock()
	return removed
}
