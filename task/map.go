package task

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/cursor"
)

// Map calls fn on every item, at most limit at a time (0 is no limit) and
// starting them in order, and returns the results in the order of in. Each
// call counts as a task of a scope with these options. If they hold a [Limit]
// too, the lower applies.
//
// On an error the results are nil, except with [KeepGoing], where they hold
// those of the items that succeeded. Cancellation that leaves an item
// unstarted is an error.
func Map[T, R any](ctx context.Context, in []T, limit int, fn func(context.Context, T) (R, error), opts ...Option) ([]R, error) {
	checkFunc("Map", fn == nil)
	checkLimit("Map", limit)
	m := &mapping[T, R]{in: in, out: make([]R, len(in)), fn: fn}
	countLanes := func(c *owner.Config) {
		m.lanes = len(in)
		if limit := stricter(limit, c.Limit); limit > 0 {
			m.lanes = min(m.lanes, limit)
		}
		c.Limit = 0 // the number of lanes is the limit
	}
	s := Open(ctx, append(slices.Clip(opts), countLanes)...)
	m.scope = s
	err := s.run(func(s *Scope) error {
		if err := abort.Check(ctx); err != nil && len(in) > 0 {
			return err
		}
		for range m.lanes {
			s.spawn(m)
		}
		return nil
	})
	if err != nil && !s.config.KeepGoing {
		return nil, err
	}
	return m.out, err
}

// A mapping is one call of Map. It is also the job of each of its lanes: a task
// that takes the next item until there are none. A task for each item would cost
// several times as much.
type mapping[T, R any] struct {
	scope *Scope
	in    []T
	out   []R // an element belongs to the lane that took its index
	fn    func(context.Context, T) (R, error)
	lanes int
	items cursor.Cursor
}

func (m *mapping[T, R]) Run(ctx context.Context) error {
	s := m.scope
	for t := new(cursor.Taker); ; {
		i := t.Take(&m.items)
		if i >= len(m.in) {
			return nil
		}
		// A lane's first item runs even in a cancelled scope, as a task would.
		if i >= m.lanes && s.ctx.Err() != nil {
			s.recordError(abort.Check(s.ctx), false) // even with Isolate, since out is incomplete
			return nil
		}
		r, err := m.fn(ctx, m.in[i])
		sched.Enter()
		if err != nil {
			s.childFailed(err)
		} else {
			m.out[i] = r
		}
	}
}

// Settle replaces a lane that was lost to a panic or Goexit.
func (m *mapping[T, R]) Settle(err error) {
	if err != nil {
		m.scope.spawn(m)
	}
}

func (m *mapping[T, R]) Func() any { return m.fn }

// Each is [Map] without results, for input of any length: it reads in, on the
// calling goroutine, only as slots come free, and stops reading once cancelled.
func Each[T any](ctx context.Context, in iter.Seq[T], limit int, fn func(context.Context, T) error, opts ...Option) error {
	checkFunc("Each", fn == nil || in == nil)
	checkLimit("Each", limit)
	applyLimit := func(c *owner.Config) { c.Limit = stricter(limit, c.Limit) }
	return Run(ctx, func(s *Scope) error {
		for item := range in {
			if err := s.spawnWait(s.ctx, &itemJob[T]{fn, item}); err != nil {
				return err
			}
		}
		return nil
	}, append(slices.Clip(opts), applyLimit)...)
}

// An itemJob is the task of one of Each's items.
type itemJob[T any] struct {
	fn   func(context.Context, T) error
	item T
}

func (j *itemJob[T]) Run(ctx context.Context) error { return j.fn(ctx, j.item) }
func (j *itemJob[T]) Settle(error)                  {}
func (j *itemJob[T]) Func() any                     { return j.fn }

// stricter returns the lower of two limits, of which 0 is none.
func stricter(a, b int) int { return cmp.Or(min(a, b), a, b) }
