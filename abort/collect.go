package abort

import (
	"runtime"
	"time"
	"unsafe"
	"weak"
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
//     core stops its timer and leaves its inputs.
//
// Cleanups hold the core weakly: one that nothing else holds has nothing to undo.

func (s *Signal) watch() { runtime.AddCleanup(s, signalGone, weak.Make(s.core)) }

// signalGone is step 2.
func signalGone(w weak.Pointer[core]) {
	c := w.Value()
	if c == nil {
		return
	}
	if !c.exposed.Load() {
		unobserved(w)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outcome.Load() == nil {
		ch := chanPointer(c.ctx.Done())
		c.latch, c.ctx, c.orphan = nil, nil, weakChan(weak.Make(ch))
		runtime.AddCleanup(ch, unobserved, w)
	}
}

// unobserved is step 3.
func unobserved(w weak.Pointer[core]) {
	c := w.Value()
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.release()
}

// A weakChan is a weak pointer to a channel. A channel value is a pointer to an
// object on the heap, but the language gives no way to say so.
type weakChan weak.Pointer[byte]

func chanPointer(ch <-chan struct{}) *byte { return *(**byte)(unsafe.Pointer(&ch)) }

func (w weakChan) close() {
	if p := weak.Pointer[byte](w).Value(); p != nil {
		close(*(*chan struct{})(unsafe.Pointer(&p)))
	}
}

// outOfReach reports whether c's timer and channels belong to a synctest bubble
// that the caller is outside of, as cleanups always are. The caller holds c.mu.
func (c *core) outOfReach() bool { return c.bubbled && !inBubble() }

// inBubble relies on a bubble's clock having no monotonic reading.
func inBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal would ignore the very difference
}
