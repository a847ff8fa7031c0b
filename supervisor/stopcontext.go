package supervisor

import (
	"context"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// StopContext returns the context for a child's cleanup. Given the child's
// context, or one derived from it, it returns one with the same values that
// outlives it: until the child's shutdown deadline, when its error is
// context.DeadlineExceeded, or until the child returns. It reports that
// deadline from the moment that the child is told to stop.
//
// Any other context is returned as it is.
func StopContext(ctx context.Context) context.Context {
	r := runOf(ctx)
	if r == nil {
		return ctx
	}
	s := r.child.sup
	s.mu.Lock()
	defer s.mu.Unlock()
	st := r.stopState()
	if st.ctx == nil {
		st.ctx = st.latch.Context()
		switch {
		case st.cause != nil && clock.Now() >= st.deadlineAt():
			st.expireContext()
		case r.phase == ended:
			st.cancelContext()
		}
	}
	return &stopContext{Context: st.ctx, values: context.WithoutCancel(ctx), stop: st}
}

// A stopContext has the end of a run's stopState, and the values of another context.
type stopContext struct {
	context.Context
	values context.Context
	stop   *stopState
}

func (c *stopContext) Deadline() (time.Time, bool) {
	if d := c.stop.deadline.Load(); d != nil {
		return d.wall, true
	}
	return time.Time{}, false
}

func (c *stopContext) Value(key any) any {
	// The embedded context has one value: itself, for package context to find.
	if v := c.Context.Value(key); v != nil {
		return v
	}
	return c.values.Value(key)
}

func (c *stopContext) String() string { return "supervisor.StopContext" }

// expireContext ends the StopContext, if there is one, because its deadline has
// come. The caller holds Supervisor.mu.
func (st *stopState) expireContext() {
	if st.ctx != nil {
		allowed := max(0, st.deadlineAt()-st.toldAt)
		st.latch.Trip(context.DeadlineExceeded, &abort.TimeoutError{After: allowed})
	}
}

// cancelContext ends the StopContext, if there is one, because the child has
// returned. The caller holds Supervisor.mu.
func (st *stopState) cancelContext() {
	if st.ctx != nil {
		st.latch.Trip(context.Canceled, nil)
	}
}

// missedDeadline reports whether r, which has been told to stop, has a StopContext
// whose deadline has passed. It takes Supervisor.mu.
func (r *run) missedDeadline() bool {
	s := r.child.sup
	s.mu.Lock()
	defer s.mu.Unlock()
	return r.stop.ctx != nil && clock.Now() >= r.stop.deadlineAt()
}

// A childGrace is the [owner.Grace] of the scopes that a child opens. It is the
// supervisor's own, cut short by the child's shutdown deadline, since a grace
// period that went on past that would get the child called stuck.
type childGrace struct{ run *run }

func (g childGrace) outer() owner.Grace { return owner.GraceOf(g.run.child.sup.values) }

func (g childGrace) Begun() bool {
	outer := g.outer()
	return outer != nil && outer.Begun()
}

func (g childGrace) Over() context.Context {
	own := StopContext(g.run)
	if outer := g.outer(); outer != nil {
		return abort.Any(own, outer.Over())
	}
	return own
}
