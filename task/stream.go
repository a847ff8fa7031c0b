package task

import (
	"context"
	"iter"
	"sync"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// Stream calls fn on the items of in, at most limit at a time (0 is no limit),
// and yields each one's result or error in the order of in. It holds at most
// limit+2 items, so a slow loop slows the reading.
//
// An item's error does not end the stream. If ctx ends first, the last thing
// yielded is that cancellation. Leaving the loop cancels the calls in progress
// and waits for them. Stream reads in on another goroutine, which it also
// waits for and cannot interrupt.
func Stream[T, R any](ctx context.Context, in iter.Seq[T], limit int, fn func(context.Context, T) (R, error)) iter.Seq2[R, error] {
	return stream(ctx, "Stream", in, limit, fn, true)
}

// StreamUnordered is [Stream] that yields results as they come.
func StreamUnordered[T, R any](ctx context.Context, in iter.Seq[T], limit int, fn func(context.Context, T) (R, error)) iter.Seq2[R, error] {
	return stream(ctx, "StreamUnordered", in, limit, fn, false)
}

func stream[T, R any](ctx context.Context, call string, in iter.Seq[T], limit int, fn func(context.Context, T) (R, error), ordered bool) iter.Seq2[R, error] {
	checkFunc(call, fn == nil || in == nil)
	checkLimit(call, limit)
	return func(yield func(R, error) bool) {
		w := &window[R]{limit: limit, ordered: ordered}
		w.changed.L = &w.mu
		// The body and the tasks return nil, so the scope has no error to give.
		_ = Run(ctx, func(s *Scope) error {
			defer s.Cancel("the stream's loop has ended")
			w.scope = s
			context.AfterFunc(s.ctx, sched.Callback(s.who(), w.wakeAll))
			s.spawn(wrapperJob{in, func(context.Context) error {
				feed(w, in, fn)
				return nil
			}})
			w.yieldAll(ctx, yield)
			return nil
		})
	}
}

// feed starts a task for each item of in, as room for it comes free in w.
func feed[T, R any](w *window[R], in iter.Seq[T], fn func(context.Context, T) (R, error)) {
	for item := range in {
		slot := w.reserve()
		if slot == nil {
			return
		}
		w.scope.spawn(wrapperJob{fn, func(ctx context.Context) error {
			slot.val, slot.err = fn(ctx, item)
			w.complete(slot)
			return nil
		}})
	}
	w.endInput()
}

// A window is a stream's items between reading and yielding.
type window[R any] struct {
	scope   *Scope
	limit   int // the most results that it holds; 0 is no limit
	ordered bool

	mu      sync.Mutex // guards the fields below, and each result's done
	changed sync.Cond  // broadcast when any of them changes, or the scope is cancelled

	// results are in the order to yield them. In an ordered stream a result joins
	// when it is reserved, and otherwise when it is done.
	results    fifo.Queue[*result[R]]
	held       int // results that have been reserved and not yet taken
	inputEnded bool
}

// A result is the outcome of one item. Its task owns val and err until done is set.
type result[R any] struct {
	val  R
	err  error
	done bool
}

// yieldAll is the stream's loop. ctx is the one that the stream was given.
func (w *window[R]) yieldAll(ctx context.Context, yield func(R, error) bool) {
	for {
		r, cancelled := w.take()
		if cancelled {
			// If ctx is still live, a panic cancelled the scope, and Run raises it.
			if err := abort.Check(ctx); err != nil {
				var zero R
				yield(zero, err)
			}
			return
		}
		if r == nil || !yield(r.val, r.err) {
			return
		}
	}
}

// reserve waits for room for one more item. It returns nil if the scope is cancelled.
func (w *window[R]) reserve() *result[R] {
	g := sched.Current()
	g.Enter()
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.scope.ctx.Err() == nil {
		if w.limit == 0 || w.held < w.limit {
			r := new(result[R])
			w.held++
			if w.ordered {
				w.results.Push(r)
			}
			return r
		}
		w.waitUnlocked(g, "waits for room in")
	}
	return nil
}

// take waits for the next result. With none to come it returns nil, and whether
// that is because the scope was cancelled.
func (w *window[R]) take() (r *result[R], cancelled bool) {
	g := sched.Current()
	g.Enter()
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		switch {
		case w.inputEnded && w.held == 0:
			return nil, false
		case w.results.Len() > 0 && w.results.At(0).done:
			w.held--
			w.changed.Broadcast()
			return w.results.Pop(), false
		case w.scope.ctx.Err() != nil:
			return nil, true
		}
		w.waitUnlocked(g, "waits for a result of")
	}
}

// waitUnlocked waits for a change. The caller holds w.mu, which is released
// during the wait.
func (w *window[R]) waitUnlocked(g sched.Goroutine, verb string) {
	g.Block(verb, sched.Who{Kind: "stream"})
	w.changed.Wait()
	if g.Simulated() {
		w.mu.Unlock()
		g.Resume()
		w.mu.Lock()
	}
}

func (w *window[R]) complete(r *result[R]) {
	sched.Enter()
	w.mu.Lock()
	r.done = true
	if !w.ordered {
		w.results.Push(r)
	}
	w.mu.Unlock()
	w.changed.Broadcast()
}

func (w *window[R]) endInput() {
	sched.Enter()
	w.mu.Lock()
	w.inputEnded = true
	w.mu.Unlock()
	w.changed.Broadcast()
}

// wakeAll tells the waiters of the cancellation. It takes the lock so that it
// cannot come between a waiter's check and its wait.
func (w *window[R]) wakeAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.changed.Broadcast()
}
