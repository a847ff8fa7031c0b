package abort

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/support/latch"
)

// A core is the part of a Signal that timers and inputs point to. It does not
// point back, so that the Signal can become unreachable (collect.go).
type core struct {
	deadline time.Time    // zero is none
	expiry   *outcome     // of a Timeout
	inputs   inputs       // of an Any
	roots    []*input     // of a nest, if they are few (nested.go)
	isNest   bool         // an input is itself an Any
	uses     atomic.Int32 // as the input of a nest
	waking   sync.Mutex   // lets one of many inputs that end together decide for all

	outcome   atomic.Pointer[outcome]
	published atomic.Bool // the outcome has reached the context
	exposed   atomic.Bool // Done has been called

	mu        sync.Mutex // guards all below; taken before an input's
	latch     *latch.Latch
	ctx       context.Context  // the latch's
	orphan    weakChan         // its Done, in place of those two, once the Signal is gone
	listeners list.List[*core] // each is an Any with this as an input
	timer     *time.Timer
	armed     bool
	bubbled   bool // it was armed in a synctest bubble
}

// An outcome is how a signal ended.
type outcome struct {
	err     error
	cause   error     // an *Error or a *TimeoutError
	expired time.Time // the deadline that ended it, or zero
	pushed  bool      // it is a Controller's, which takes it to every Any before returning
}

func (c *core) open(values context.Context) context.Context {
	c.latch = new(latch.Latch)
	c.ctx = c.latch.Context(values)
	return c.ctx
}

// peek returns the outcome that c has, or is due to have, or nil.
func (c *core) peek(w *walk) *outcome {
	if o := c.outcome.Load(); o != nil {
		return o
	}
	if c.expiry != nil && time.Until(c.deadline) <= 0 {
		return c.expiry
	}
	if !c.isNest {
		return c.inputs.first(w)
	}
	o, seen := w.seen[c]
	if !seen && !c.rootsLive() {
		o = c.inputs.first(w)
		w.note(c, o)
	}
	return o
}

// end gives c an outcome, unless it has one. Every signal that depends on c is
// decided before anybody is woken, who might otherwise end another of its inputs
// and make that seem the first.
func (c *core) end(o *outcome) {
	c.outcome.CompareAndSwap(nil, o)
	decided := []*core{c}
	for i := 0; i < len(decided); i++ {
		from := decided[i]
		for l := from.popListener(); l != nil; l = from.popListener() {
			if l.outcome.Load() == nil && l.outcome.CompareAndSwap(nil, l.inputs.first(new(walk))) {
				decided = append(decided, l)
			}
		}
	}
	for _, c := range decided {
		c.publish()
	}
}

func (c *core) popListener() *core {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.listeners.Front()
	if e == nil {
		return nil
	}
	c.listeners.Remove(e)
	return e.Value
}

// publish ends c's context, and lets go of its inputs.
func (c *core) publish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.published.Load() {
		return
	}
	c.release()
	// An input can end, or a deadline be noticed, after the bubble that the
	// signal was used in. To close that bubble's channel from outside is fatal.
	if (c.inputs != nil || c.expiry != nil) && c.outOfReach() {
		return
	}
	if o := c.outcome.Load(); c.latch != nil {
		c.latch.Trip(o.err, o.cause)
	} else {
		c.orphan.close()
	}
	c.published.Store(true)
}

// arm sees to it that the signal ends when it should, with nobody polling it.
func (s *Signal) arm() {
	c := s.core
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.armed || c.outcome.Load() != nil {
		return
	}
	c.armed, c.bubbled = true, inBubble()
	soonest := c.expiry
	for i := range c.inputs {
		switch in := &c.inputs[i]; {
		case in.opaque:
			in.stop = context.AfterFunc(in.ctx, c.wake)
		case in.signal == nil:
		case in.signal.core.expiry == nil:
			in.signal.arm()
		case soonest == nil || in.signal.core.deadline.Before(soonest.expired):
			soonest = in.signal.core.expiry // with a timer of its own, it would outlast the Any
		}
	}
	if soonest != nil {
		c.timer = time.AfterFunc(time.Until(soonest.expired), c.wake)
	}
	if c.expiry != nil {
		s.watch()
	}
}

func (c *core) wake() {
	if o := c.decide(); o != nil {
		c.end(o)
	}
}

func (c *core) decide() *outcome {
	c.waking.Lock()
	defer c.waking.Unlock()
	o := c.peek(new(walk))
	c.outcome.CompareAndSwap(nil, o)
	return o
}

// release undoes subscribe and arm. The caller holds c.mu.
func (c *core) release() {
	if c.timer != nil && !c.outOfReach() { // a bubble's timer goes with the bubble
		c.timer.Stop()
	}
	for i := range c.inputs {
		if in := &c.inputs[i]; in.signal != nil {
			from := in.signal.core
			from.mu.Lock()
			from.listeners.Remove(&in.link)
			from.mu.Unlock()
		} else if in.stop != nil && (!in.opaque || !c.outOfReach()) {
			in.stop()
			in.stop = nil
		}
	}
}
