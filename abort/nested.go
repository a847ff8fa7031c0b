package abort

import (
	"slices"
	"time"
)

// An Any asks its inputs whether they have ended, and those may be Anys in turn.
// Two things keep a deep nest cheap:
//
//  1. One that rests on only a few contexts lists them, as its roots. While they
//     are live and its deadline is ahead, nothing in between need be asked.
//  2. A walk through a nest visits each Any once, however many paths lead to it.

const maxRoots = 8

// nested returns the core of an input that is an Any, or nil.
func (in *input) nested() *core {
	if in.signal != nil && in.signal.core.inputs != nil {
		return in.signal.core
	}
	return nil
}

// nest prepares c for having Anys among its inputs, if it has any.
func (c *core) nest() {
	for i := range c.inputs {
		if inner := c.inputs[i].nested(); inner != nil {
			inner.uses.Add(1)
			c.isNest = true
		}
	}
	if c.isNest {
		if roots, ok := c.inputs.addRoots(make([]*input, 0, 2)); ok {
			c.roots = roots
		}
	}
}

// addRoots adds those of ins that roots lacks, and reports false if that makes
// too many. A Timeout is no root, since the deadline stands for it.
func (ins inputs) addRoots(roots []*input) (_ []*input, ok bool) {
	add := func(in *input) {
		if !slices.ContainsFunc(roots, in.endsWith) {
			roots = append(roots, in)
		}
	}
	for i := range ins {
		in := &ins[i]
		switch inner := in.nested(); {
		case inner == nil:
			if in.signal == nil && in.ctx.Done() != nil || in.signal != nil && in.signal.core.expiry == nil {
				add(in)
			}
		case !inner.isNest:
			if roots, ok = inner.inputs.addRoots(roots); !ok {
				return nil, false
			}
		case inner.roots == nil:
			return nil, false
		default:
			for _, root := range inner.roots {
				add(root)
			}
		}
		if len(roots) > maxRoots {
			return nil, false
		}
	}
	return roots, true
}

func (in *input) endsWith(other *input) bool {
	if in.signal != nil || other.signal != nil {
		return in.signal == other.signal
	}
	return in.ctx.Done() == other.ctx.Done()
}

// rootsLive reports whether c's roots show that nothing beneath it has ended.
func (c *core) rootsLive() bool {
	return c.roots != nil && (c.deadline.IsZero() || time.Until(c.deadline) > 0) &&
		!slices.ContainsFunc(c.roots, (*input).rootEnded)
}

func (in *input) rootEnded() bool {
	if in.signal != nil {
		return in.signal.core.outcome.Load() != nil
	}
	return in.ctx.Err() != nil
}

// A walk remembers what it found in the Anys that it may come to again.
type walk struct{ seen map[*core]*outcome }

func (w *walk) note(c *core, o *outcome) {
	if c.isNest && c.uses.Load() > 1 {
		if w.seen == nil {
			w.seen = make(map[*core]*outcome)
		}
		w.seen[c] = o
	}
}
