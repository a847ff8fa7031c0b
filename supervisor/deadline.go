package supervisor

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/support/latch"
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
	st := r.needStop()
	if st.ctx == nil {
		st.ctx = st.latch.Context()
		if st.cause != nil && clock.Now() >= st.due() {
			st.expire()
		} else if r.phase == ended {
			st.release()
		}
	}
	return &stopContext{st.ctx, context.WithoutCancel(ctx), st}
}

type stopContext struct {
	context.Context
	values context.Context
	stop   *stop
}

func (c *stopContext) Deadline() (time.Time, bool) {
	if d := c.stop.deadline.Load(); d != nil {
		return d.wall, true
	}
	return time.Time{}, false
}

func (c *stopContext) Value(key any) any {
	if v := c.Context.Value(key); v != nil { // only what package context asks for
		return v
	}
	return c.values.Value(key)
}

func (c *stopContext) String() string { return "supervisor.StopContext" }

// A stop is what a run needs in order to be stopped.
type stop struct {
	cause    error // nil until it is told
	told     clock.Time
	deadline atomic.Pointer[deadline] // nil is none; it can only come closer
	stuckAt  clock.Time
	stuck    *StuckError
	subtrees int // in progress; they keep to the deadline by themselves

	latch latch.Latch
	ctx   context.Context // the latch's; made on demand
}

type deadline struct {
	at   clock.Time
	wall time.Time
}

const never clock.Time = Forever

func after(now clock.Time, d time.Duration) clock.Time {
	if d == Forever || now+d < now {
		return never
	}
	return now + d
}

func (r *run) needStop() *stop {
	if r.stop == nil {
		r.stop = new(stop)
	}
	return r.stop
}

func (st *stop) due() clock.Time {
	if d := st.deadline.Load(); d != nil {
		return d.at
	}
	return never
}

func (st *stop) expire() {
	if st.ctx != nil {
		st.latch.Trip(context.DeadlineExceeded, &abort.TimeoutError{After: max(0, st.due()-st.told)})
	}
}

func (st *stop) release() {
	if st.ctx != nil {
		st.latch.Trip(context.Canceled, nil)
	}
}

// overran reports whether r has a StopContext whose deadline has passed.
func (r *run) overran() bool {
	s := r.child.sup
	s.mu.Lock()
	defer s.mu.Unlock()
	return r.stop.ctx != nil && clock.Now() >= r.stop.due()
}

// limit returns the cap on the deadlines of stops that begin now.
func (s *Supervisor) limit(now clock.Time) clock.Time {
	return after(now, cmp.Or(s.spec.Shutdown, Forever))
}

// hostLimit returns the deadline of the child that s runs in. Locks are taken
// from the leaves of a tree towards its root.
func (s *Supervisor) hostLimit() clock.Time {
	if s.host == nil {
		return never
	}
	above := s.host.child.sup
	above.mu.Lock()
	defer above.mu.Unlock()
	if s.host.stop == nil || s.host.phase == ended {
		return never
	}
	return s.host.stop.due()
}

// tell orders r to stop, by limit at the latest. A later call can only bring
// the deadline forward.
func (r *run) tell(cause error, limit clock.Time) {
	if r.phase >= stuck {
		return
	}
	now, st := clock.Now(), r.needStop()
	if r.phase != stopping {
		r.phase, st.cause, st.told = stopping, cause, now
		r.stopTimer()
		defer r.cancel(cause) // last, so that the child finds its deadline set
	}
	at := min(after(st.told, cmp.Or(r.child.Shutdown, defaultShutdown)), limit, r.child.sup.hostLimit())
	if at >= st.due() {
		return
	}
	st.deadline.Store(&deadline{at, time.Now().Add(at - now)})
	st.stuckAt = after(max(at, st.told), grace)
	if at <= now {
		st.expire()
	}
	r.stopTimer()
	r.timer = time.AfterFunc(at-now, r.overdue)
}

// overdue runs at the deadline, and again when the grace after it is over.
func (r *run) overdue() {
	s := r.child.sup
	s.mu.Lock()
	now, st := clock.Now(), r.stop
	if r.phase != stopping || now < st.due() {
		s.mu.Unlock()
		return
	}
	st.expire()
	if st.subtrees > 0 || now < st.stuckAt {
		if st.subtrees == 0 {
			r.timer.Reset(st.stuckAt - now)
		}
		s.mu.Unlock()
		return
	}
	st.stuck = &StuckError{r.child.ID, now - st.told}
	r.phase = stuck
	r.record(st.stuck)
	r.child.set(r, r.child.due)
	s.addStrays(r.child.ID, r)
	s.mu.Unlock()

	r.log("child is stuck", st.stuck)
	s.mu.Lock()
	s.proceed()
}

// countSubtree notes the start or end of a subtree in r. A subtree is never
// itself called stuck: it would be at the very moment when it finds out which
// of its children is, and its others would then be stopped out of order.
func (r *run) countSubtree(delta int) {
	s := r.child.sup
	s.mu.Lock()
	defer s.mu.Unlock()
	st := r.needStop()
	st.subtrees += delta
	if now := clock.Now(); r.phase == stopping && now >= st.due() {
		st.stuckAt = after(now, grace)
		r.timer.Reset(0)
	}
}
