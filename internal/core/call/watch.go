package call

import (
	"context"
	"runtime"

	"github.com/heddle-go/heddle/internal/support/clock"
)

// A caller must wake when its call closes or its context ends. A select on both is a
// fifth of the cost of a call, and registering with the context costs more than that.
// But a loop makes all its calls with one context, and keeps getting the same Record
// from the pool. So a Record that has seen one context many times in a row registers
// with it once, to have a token put on its wake channel, and from then on its callers
// wait on that channel alone.

// watchAfter is how many calls in a row it takes, which pays for a wasted registration.
const watchAfter = 64

// A watch is a Record's view of its callers' contexts. It belongs to the caller.
type watch struct {
	done  <-chan struct{} // of the latest caller's context
	calls int             // that have waited with it in a row, up to watchAfter
	stop  func()          // ends the registration, or is nil if there is none
}

// isForAnother reports whether a context whose Done is not done may send a token.
func (w *watch) isForAnother(done <-chan struct{}) bool { return w.stop != nil && w.done != done }

// count notes a wait with ctx, whose Done is done, and reports whether the end of ctx
// will put a token on r.wake.
func (w *watch) count(ctx context.Context, done <-chan struct{}, r *Record) (watched bool) {
	if w.done != done {
		w.done, w.calls = done, 0
	}
	if done != nil && w.calls < watchAfter {
		w.calls++
		if w.calls == watchAfter {
			w.stop = r.register(ctx)
		}
	}
	return w.stop != nil
}

func (w *watch) reset() {
	if w.stop != nil {
		w.stop()
	}
	*w = watch{}
}

// register has the end of ctx put a token on r.wake, until stop is called or r is
// collected. It returns nil if that could outlast what its caller expects.
func (r *Record) register(ctx context.Context) (stop func()) {
	if clock.InBubble() {
		return nil // ctx may be cancelled from outside, where the channel must not be used
	}
	// Nothing that ctx holds may lead to r, or the pool could never let go of it.
	wake, registered := r.wake, make(chan runtime.Cleanup, 1)
	probe := &goroutineProbe{Context: ctx}
	unregister := context.AfterFunc(probe, func() {
		signal(wake)
		cleanup := <-registered
		cleanup.Stop() // it holds ctx, whose values may lead to r
	})
	if probe.needed {
		return nil
	}
	cleanup := runtime.AddCleanup(r, func(unregister func() bool) { unregister() }, unregister)
	registered <- cleanup
	return func() {
		unregister()
		cleanup.Stop()
	}
}

// A goroutineProbe finds out whether context.AfterFunc would need a goroutine to watch a
// context, as it does for one that is not built on the standard ones. That goroutine would
// outlive the call. AfterFunc turns to the method below first, which registers nothing.
type goroutineProbe struct {
	context.Context
	needed bool
}

func (p *goroutineProbe) AfterFunc(func()) (stop func() bool) {
	p.needed = true
	return func() bool { return false }
}

// signal makes sure that there is a token on wake.
func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
