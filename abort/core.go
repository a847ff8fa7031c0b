package abort

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/support/latch"
)

// A core is the part of a Signal that ends. Timers, inputs and outer Anys point
// to it. It does not point back to its Signal, so that the garbage collector can
// find that the Signal is no longer in use (collect.go).
type core struct {
	// These are fixed before the core is shared.
	deadline   time.Time // zero is none
	expiry     *outcome  // what a Timeout ends with; nil for the other kinds
	inputs     inputs    // of an Any
	polled     []*input  // what must be asked whether it has ended (poll.go)
	overOpaque bool      // there is an opaque input beneath it

	// These three are set once each, in this order, as the signal ends.
	ending    atomic.Bool             // it, or a signal beneath it, is about to end
	outcome   atomic.Pointer[outcome] // how it ended
	published atomic.Bool             // the outcome has reached ctx

	exposed atomic.Bool // Done has been called

	// waking is held while wake looks for the outcome. When many inputs end
	// together, one of them does the search and the others find it done.
	waking sync.Mutex

	// mu guards the fields from here to listenersMu. An Any's is taken before
	// those of its inputs.
	mu      sync.Mutex
	latch   *latch.Latch
	ctx     context.Context // the latch's
	orphan  weakChan        // ctx's Done, in place of those two, once the Signal is gone
	timer   *time.Timer     // for the deadline; nil unless armed
	armed   bool            // something waits for it, so it must end without being polled
	bubbled bool            // it was armed in a synctest bubble
	unused  bool            // only its listeners, if it has any, can still observe it

	// listenersMu guards listeners. It is taken after any mu, and an input's is
	// taken before that of an Any.
	listenersMu sync.Mutex
	listeners   list.List[*core] // the Anys that have this as an input
}

// An outcome is how a signal ended.
type outcome struct {
	err          error     // context.Canceled or context.DeadlineExceeded
	cause        error     // an *Error or a *TimeoutError
	expired      time.Time // the deadline that ended it, or zero
	byController bool
}

// end gives c an outcome, unless it has one, and ends all that depends on c.
//
// Every one of those gets its outcome before any waiter is woken. A waiter might
// otherwise end another of an Any's inputs, and make that seem the first.
func (c *core) end(o *outcome) {
	c.markEnding()
	c.outcome.CompareAndSwap(nil, o)

	var w walk
	decided := []*core{c}
	for i := 0; i < len(decided); i++ {
		from := decided[i]
		for outer := from.popListener(); outer != nil; outer = from.popListener() {
			isNew := outer.decide(&w)
			if isNew {
				decided = append(decided, outer)
			}
		}
	}
	for _, c := range decided {
		c.publish()
	}
}

// markEnding sets ending on all that depends on c, and then on c. In that order,
// a goroutine that finds it set knows that there is nothing left to mark.
func (c *core) markEnding() {
	if c.ending.Load() {
		return
	}
	c.listenersMu.Lock()
	defer c.listenersMu.Unlock()
	for outer := range c.listeners.All() {
		outer.Value.markEnding()
	}
	c.ending.Store(true)
}

// decide gives an Any, one of whose inputs has ended, its outcome. It reports
// false if it had one already.
func (c *core) decide(w *walk) bool {
	if c.outcome.Load() != nil {
		return false
	}
	return c.outcome.CompareAndSwap(nil, c.inputs.firstInTime(w))
}

// addListener subscribes an Any that is still being made.
func (c *core) addListener(link *list.Element[*core]) {
	c.listenersMu.Lock()
	defer c.listenersMu.Unlock()
	c.listeners.PushBack(link)
	if c.ending.Load() {
		link.Value.ending.Store(true)
	}
}

// popListener removes and returns the oldest listener, or nil.
func (c *core) popListener() *core {
	c.listenersMu.Lock()
	defer c.listenersMu.Unlock()
	link := c.listeners.Front()
	if link == nil {
		return nil
	}
	c.listeners.Remove(link)
	return link.Value
}

// removeListener unsubscribes an Any, and reports whether that was the last.
func (c *core) removeListener(link *list.Element[*core]) (wasLast bool) {
	c.listenersMu.Lock()
	defer c.listenersMu.Unlock()
	removed := c.listeners.Remove(link)
	return removed && c.listeners.Front() == nil
}

func (c *core) hasListeners() bool {
	c.listenersMu.Lock()
	defer c.listenersMu.Unlock()
	return c.listeners.Front() != nil
}

// publish ends c's context, and lets go of its inputs.
func (c *core) publish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.published.Load() {
		return
	}
	c.releaseLocked()

	// An input can end, or a deadline be noticed, after the bubble that the
	// signal was used in. To close that bubble's channel from outside is fatal.
	isController := c.inputs == nil && c.expiry == nil
	if !isController && c.outOfReach() {
		return
	}
	if c.latch != nil {
		o := c.outcome.Load()
		c.latch.Trip(o.err, o.cause)
	} else {
		c.orphan.close()
	}
	c.published.Store(true)
}

// arm sees to it that c ends when it should, with nobody polling it. It reports
// false if there was nothing to do.
func (c *core) arm() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.armed || c.outcome.Load() != nil {
		return false
	}
	c.armed = true
	c.bubbled = clock.InBubble()

	soonest := c.expiry
	for i := range c.inputs {
		switch in := &c.inputs[i]; {
		case in.opaque:
			in.stop = context.AfterFunc(in.ctx, c.waker())
		case in.core == nil:
		case in.core.expiry == nil:
			in.core.arm()
		case soonest == nil || in.core.deadline.Before(soonest.expired):
			// The Any keeps the timer for a Timeout. One that the Timeout kept
			// would still be running after the Any had ended.
			soonest = in.core.expiry
		}
	}
	if soonest != nil {
		c.timer = time.AfterFunc(time.Until(soonest.expired), c.waker())
	}
	return true
}

// waker returns c.wake, to be called on a new goroutine.
func (c *core) waker() func() { return sched.Callback(sched.Who{Kind: "abort signal", ID: c}, c.wake) }

// wake is called when c's timer fires, or one of its input contexts has ended.
func (c *core) wake() {
	if o := c.claimOutcome(); o != nil {
		c.end(o)
	}
}

// claimOutcome gives c the outcome that is due, if there is one, and returns it.
func (c *core) claimOutcome() *outcome {
	c.waking.Lock()
	defer c.waking.Unlock()
	o := c.peek(new(walk))
	if o != nil {
		c.markEnding()
		c.outcome.CompareAndSwap(nil, o)
	}
	return o
}

// releaseLocked undoes subscribe and arm. The caller holds c.mu.
func (c *core) releaseLocked() {
	if c.timer != nil && !c.outOfReach() { // a bubble's timer goes with the bubble
		c.timer.Stop()
	}
	for i := range c.inputs {
		switch in := &c.inputs[i]; {
		case in.core != nil:
			wasLast := in.core.removeListener(&in.link)
			if wasLast {
				in.core.releaseIfUnused()
			}
		case in.stop == nil:
		case in.opaque && c.outOfReach(): // to stop that wait closes a channel of the bubble's
		default:
			in.stop()
			in.stop = nil
		}
	}
}
