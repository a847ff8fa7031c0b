package abort

import (
	"runtime"
	"unsafe"
	"weak"

	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// How a Timeout or an Any goes away without a cancel function:
//
//  1. Its timer or its inputs hold the core, which holds the standard context.
//     That holds each derived context or AfterFunc that is still waiting, and
//     those hold the Signal. So the Signal is reachable while they need it.
//  2. Once the Signal is unreachable, all that can remain is its Done channel.
//     The core drops the context, and keeps a weak pointer to the channel, which
//     it will close by itself.
//  3. Once the channel is unreachable too, or if it was never handed out, the
//     core is unused.
//  4. Once an unused core is no Any's input, it stops its timer and leaves its
//     own inputs. That may bring those to this step, so a whole chain goes in
//     the same cycle of the collector.
//
// Cleanups hold the core weakly: one that nothing else holds has nothing to undo.
//
// No document promises what steps 1 and 2 assume about Go. The tests
// in assumptions_test.go fail if a release changes it.

// releaseWhenUnused sets the steps above in motion.
func (s *Signal) releaseWhenUnused() {
	// In a simulation, the collector's timing must not decide which timers fire.
	if !sched.Current().Simulated() {
		runtime.AddCleanup(s, signalGone, weak.Make(s.core))
	}
}

// signalGone is step 2.
func signalGone(w weak.Pointer[core]) {
	c := w.Value()
	if c == nil {
		return
	}
	if !c.exposed.Load() {
		markUnused(w)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outcome.Load() != nil {
		return
	}
	done := chanPointer(c.ctx.Done())
	c.orphan = weakChan(weak.Make(done))
	c.latch, c.ctx = nil, nil
	runtime.AddCleanup(done, markUnused, w)
}

// markUnused is step 3.
func markUnused(w weak.Pointer[core]) {
	c := w.Value()
	if c == nil {
		return
	}
	c.mu.Lock()
	c.unused = true
	c.mu.Unlock()
	c.releaseIfUnused()
}

// releaseIfUnused is step 4.
func (c *core) releaseIfUnused() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unused && !c.hasListeners() {
		c.releaseLocked()
	}
}

// A weakChan is a weak pointer to a channel. A channel value is a pointer to an
// object on the heap, but the language gives no way to say so.
type weakChan weak.Pointer[byte]

func chanPointer(ch <-chan struct{}) *byte { return *(**byte)(unsafe.Pointer(&ch)) }

// close closes the channel, unless it has been collected.
func (w weakChan) close() {
	if p := weak.Pointer[byte](w).Value(); p != nil {
		close(*(*chan struct{})(unsafe.Pointer(&p)))
	}
}

// outOfReach reports whether c's timer and channels belong to a synctest bubble
// that the caller is outside of, as cleanups always are. The caller holds c.mu.
func (c *core) outOfReach() bool { return c.bubbled && !clock.InBubble() }
