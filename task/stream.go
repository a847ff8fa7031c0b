package task

import (
	"context"
	"iter"
	"sync"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/fifo"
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
			context.AfterFunc(s.ctx, func() { w.update(func() {}) })
			s.spawn(wrapperJob{in, func(ctx context.Context) error {
				for item := range in {
					c := w.reserve(ctx)
					if c == nil {
						return nil
					}
					s.spawn(wrapperJob{fn, func(ctx context.Context) error {
						c.val, c.err = fn(ctx, item)
						w.complete(c)
						return nil
					}})
				}
				w.update(func() { w.exhausted = true })
				return nil
			}})
			for {
				c, cut := w.take(s.ctx)
				if c == nil {
					// Cut short with ctx still live, it was a panic, which Run raises.
					if err := abort.Check(ctx); cut && err != nil {
						var zero R
						yield(zero, err)
					}
					return nil
				}
				if !yield(c.val, c.err) {
					return nil
				}
			}
		})
	}
}

// A window is a stream's items between reading and yielding.
type window[R any] struct {
	limit   int
	ordered bool

	mu        sync.Mutex // guards all below, and cell.done
	changed   sync.Cond
	cells     fifo.Queue[*cell[R]] // in the order to yield them
	held      int
	exhausted bool
}

type cell[R any] struct {
	val  R
	err  error
	done bool
}

func (w *window[R]) update(change func()) {
	w.mu.Lock()
	change()
	w.mu.Unlock()
	w.changed.Broadcast()
}

// reserve waits for room for one more item. It returns nil if ctx ends.
func (w *window[R]) reserve(ctx context.Context) *cell[R] {
	w.mu.Lock()
	defer w.mu.Unlock()
	for ctx.Err() == nil {
		if w.limit == 0 || w.held < w.limit {
			c := new(cell[R])
			w.held++
			if w.ordered {
				w.cells.Push(c)
			}
			return c
		}
		w.changed.Wait()
	}
	return nil
}

func (w *window[R]) complete(c *cell[R]) {
	w.update(func() {
		c.done = true
		if !w.ordered {
			w.cells.Push(c)
		}
	})
}

// take waits for the next result. With none to come it returns nil, and
// whether that is because ctx has ended.
func (w *window[R]) take(ctx context.Context) (c *cell[R], cut bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		switch {
		case w.exhausted && w.held == 0:
			return nil, false
		case w.cells.Len() > 0 && w.cells.At(0).done:
			w.held--
			w.changed.Broadcast()
			return w.cells.Pop(), false
		case ctx.Err() != nil:
			return nil, true
		}
		w.changed.Wait()
	}
}
