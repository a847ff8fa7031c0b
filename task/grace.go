package task

import (
	"context"
	"sync"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// A grace is the [owner.Grace] of a scope with the Grace option.
type grace struct {
	ctx    context.Context // the scope's; the period starts when it ends
	period time.Duration
	outer  owner.Grace // the one that the scope inherited, or nil

	expired      abort.Controller // aborted when the period is over
	stopWatching func() bool      // withdraws the call of start on cancellation

	mu      sync.Mutex // guards the fields below
	started bool
	closed  bool        // the scope has ended, so the period can no longer start
	timer   *time.Timer // nil until started, and for a period of 0
}

var graceWho = sched.Who{Kind: "grace period"}

func newGrace(ctx context.Context, period time.Duration) *grace {
	g := &grace{ctx: ctx, period: period, outer: owner.GraceOf(ctx)}
	g.stopWatching = context.AfterFunc(ctx, sched.Callback(graceWho, func() { g.start() }))
	return g
}

// start starts the period, if it has not started, and reports whether it has
// now. The scope must have been cancelled.
func (g *grace) start() bool {
	g.mu.Lock()
	if !g.started && !g.closed {
		g.started = true
		if g.period > 0 {
			g.timer = sched.AfterFunc(g.period, graceWho, g.expire)
		}
	}
	started := g.started
	g.mu.Unlock()

	if started && g.period == 0 {
		g.expire()
	}
	return started
}

func (g *grace) expire() { g.expired.Abort("the grace period is over") }

// Begun implements [owner.Grace].
func (g *grace) Begun() bool {
	started := false
	if g.ctx.Err() != nil {
		started = g.start() // the call that the cancellation makes on a new goroutine may be yet to come
	}
	return started || g.outer != nil && g.outer.Begun()
}

// Over implements [owner.Grace].
func (g *grace) Over() context.Context {
	if g.outer == nil {
		return g.expired.Signal()
	}
	return abort.Any(g.expired.Signal(), g.outer.Over())
}

// close is called as the scope ends. A period that has started ends with it, so
// that a scope which outlives this one is not left waiting for a stopped timer.
func (g *grace) close() {
	g.stopWatching()
	g.mu.Lock()
	g.closed = true
	started, timer := g.started, g.timer
	g.mu.Unlock()

	if timer != nil {
		timer.Stop()
	}
	if started {
		g.expire()
	}
}

// isClosed reports whether the scope has ended. Work that was detached from it
// then has nothing of it to share.
func (g *grace) isClosed() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.closed
}

// stopCause returns what to tell a service whose turn to stop has come. That is
// nil, for a normal stop, while the scope is live or within a grace period. Then
// until is a context that ends when the answer may have changed.
//
// The caller must hold no lock.
func (s *Scope) stopCause() (until context.Context, cause error) {
	cause = abort.Check(s.ctx)
	if cause == nil {
		return s.ctx, nil
	}
	if g := owner.GraceOf(s.view()); g != nil && g.Begun() {
		if over := g.Over(); over.Err() == nil {
			return over, nil
		}
	}
	return nil, cause
}
