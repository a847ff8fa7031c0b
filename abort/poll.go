package abort

import (
	"slices"
	"time"
)

// An Any's Err must reflect the end of an input at once, and the inputs may be
// Anys in turn. To ask all of them would make a chain quadratic, so an Any first
// checks three cheap things, which between them cover every end beneath it:
//
//  1. A Controller marks everything that depends on it before it aborts.
//  2. The Any's deadline is the earliest beneath it.
//  3. Other contexts do not tell in time, so they are polled. Each Any lists the
//     distinct ones beneath it. Where an inner Any's list is long, that Any is
//     listed in its place, so that no list is copied again and again.
//
// Only if one of these says so does it walk its inputs to find the reason.

// maxCopied is the longest list of polled inputs that an outer Any copies.
const maxCopied = 8

// listPolled sets c.polled and c.overOpaque.
func (c *core) listPolled() {
	for i := range c.inputs {
		in := &c.inputs[i]
		if in.opaque || in.core != nil && in.core.overOpaque {
			c.overOpaque = true
		}
		switch {
		case in.opaque || in.standard != nil:
			c.addPolled(in)
		case in.core == nil:
		case len(in.core.polled) > maxCopied:
			c.addPolled(in)
		default:
			for _, inner := range in.core.polled {
				c.addPolled(inner)
			}
		}
	}
}

func (c *core) addPolled(in *input) {
	// A list that is too long to be copied gains little from having no repeats.
	if len(c.polled) > maxCopied || !slices.ContainsFunc(c.polled, in.endsWith) {
		c.polled = append(c.polled, in)
	}
}

func (in *input) endsWith(other *input) bool {
	if in.core != nil || other.core != nil {
		return in.core == other.core
	}
	return in.ctx.Done() == other.ctx.Done()
}

// A walk is one look through nested Anys. It remembers what it finds, so that it
// visits each once, however many paths lead there.
type walk struct {
	// quick leaves out inner Anys with long lists, if all beneath them will report
	// their ends within a moment.
	quick bool

	suspect  map[*core]bool     // results of mayHaveEnded
	outcomes map[*core]*outcome // results of peek
	found    []*core            // those with an outcome that they have yet to take, inmost first
}

// poll ends c if it is due to end, and returns its outcome, or nil.
func (c *core) poll(w *walk) *outcome {
	o := c.peek(w)
	if o == nil {
		return nil
	}
	if !c.published.Load() {
		w.endFound()
		c.end(o)
	}
	return c.outcome.Load()
}

// peek returns the outcome that c has, or is due to have, or nil.
func (c *core) peek(w *walk) *outcome {
	if o := c.outcome.Load(); o != nil {
		return o
	}
	if o, seen := w.outcomes[c]; seen {
		return o
	}
	if !c.mayHaveEnded(w) {
		return nil
	}
	if c.expiry != nil {
		return c.expiry
	}
	o := c.inputs.firstInTime(w)
	if w.outcomes == nil {
		w.outcomes = make(map[*core]*outcome)
	}
	w.outcomes[c] = o
	if o != nil {
		w.found = append(w.found, c)
	}
	return o
}

// mayHaveEnded makes the three checks.
func (c *core) mayHaveEnded(w *walk) bool {
	if c.ending.Load() && c.expiry == nil {
		return true
	}
	if !c.deadline.IsZero() && time.Until(c.deadline) <= 0 {
		return true
	}
	for _, in := range c.polled {
		if in.mayHaveEnded(w) {
			return true
		}
	}
	return false
}

func (in *input) mayHaveEnded(w *walk) bool {
	if in.core == nil {
		return in.ctx.Err() != nil
	}
	if w.quick && !in.core.overOpaque {
		return false
	}
	suspect, seen := w.suspect[in.core]
	if !seen {
		suspect = in.core.mayHaveEnded(w)
		if w.suspect == nil {
			w.suspect = make(map[*core]bool)
		}
		w.suspect[in.core] = suspect
	}
	return suspect
}

// endFound gives the Anys that w found their outcomes, so that no later walk has
// to find them again.
func (w *walk) endFound() {
	for _, c := range w.found {
		if c.outcome.Load() == nil {
			c.end(w.outcomes[c])
		}
	}
}
