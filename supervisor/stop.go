package supervisor

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/support/latch"
)

// How one run is stopped:
//
//  1. It is given a deadline, and its context is cancelled. The deadline is the
//     earliest of its own, its group's, and that of the child that its supervisor
//     runs in.
//  2. At the deadline, its StopContext ends.
//  3. If it has not returned stuckAfter later, it is stuck. The supervisor leaves
//     its goroutine behind, and goes on.

// A stopState is what a run needs in order to be stopped. Supervisor.mu guards it.
type stopState struct {
	cause  error // nil until it is told to stop
	toldAt clock.Time

	// deadline is nil if there is none, and can only come closer. It is set under
	// the lock, and a StopContext reads it without.
	deadline atomic.Pointer[deadline]

	stuckAt  clock.Time  // when it counts as stuck
	stuckErr *StuckError // set once, when it does
	subtrees int         // supervisors that are running in it

	latch latch.Latch
	ctx   context.Context // the latch's; nil until StopContext is called
}

// A deadline is one instant by two clocks.
type deadline struct {
	at   clock.Time
	wall time.Time
}

// never is later than any other instant.
const never clock.Time = Forever

// after returns now+d, or never if d is Forever or the sum overflows.
func after(now clock.Time, d time.Duration) clock.Time {
	if d == Forever || now+d < now {
		return never
	}
	return now + d
}

// stopState returns r.stop, which it makes if need be. The caller holds Supervisor.mu.
func (r *run) stopState() *stopState {
	if r.stop == nil {
		r.stop = new(stopState)
	}
	return r.stop
}

func (st *stopState) deadlineAt() clock.Time {
	if d := st.deadline.Load(); d != nil {
		return d.at
	}
	return never
}

// groupDeadline returns the cap that Spec.Shutdown puts on stops that begin now.
func (s *Supervisor) groupDeadline(now clock.Time) clock.Time {
	return after(now, cmp.Or(s.spec.Shutdown, Forever))
}

// parentDeadline returns the deadline of the child that s runs in. It takes the
// lock of the supervisor above.
func (s *Supervisor) parentDeadline() clock.Time {
	parent := s.parentRun
	if parent == nil {
		return never
	}
	above := parent.child.sup
	above.mu.Lock()
	defer above.mu.Unlock()
	if parent.stop == nil || parent.phase == ended {
		return never
	}
	return parent.stop.deadlineAt()
}

// tellToStop is step 1, with latest as the group's deadline. A second call can
// only bring the deadline forward. The caller holds Supervisor.mu.
func (r *run) tellToStop(cause error, latest clock.Time) {
	if r.phase >= stuck {
		return
	}
	now, st := clock.Now(), r.stopState()
	first := r.phase != stopping
	if first {
		r.phase = stopping
		r.stopTimer()
		st.cause = cause
		st.toldAt = now
	}
	own := after(st.toldAt, cmp.Or(r.child.Shutdown, defaultShutdown))
	at := min(own, latest, r.child.sup.parentDeadline())
	if at < st.deadlineAt() {
		r.setDeadline(at, now)
	}
	if first {
		r.cancel(cause) // last, so that the child finds its deadline set
	}
}

func (r *run) setDeadline(at, now clock.Time) {
	st := r.stop
	st.deadline.Store(&deadline{at: at, wall: time.Now().Add(at - now)})
	st.stuckAt = after(max(at, st.toldAt), stuckAfter)
	if at <= now {
		st.expireContext()
	}
	r.stopTimer()
	r.timer = sched.AfterFunc(at-now, r.child.sup.who(), r.stopTimerFired)
}

// stopTimerFired is called for step 2, and again for step 3.
func (r *run) stopTimerFired() {
	s := r.child.sup
	s.mu.Lock()
	stuckErr := r.checkDeadline()
	s.mu.Unlock()
	if stuckErr != nil {
		r.log("child is stuck", stuckErr) // first, since the advance may end the program
		s.update(func() {})
	}
}

// checkDeadline does whichever step is due. If that is step 3, it returns the
// error, and the caller must advance the jobs. The caller holds Supervisor.mu.
func (r *run) checkDeadline() *StuckError {
	now, st := clock.Now(), r.stop
	if r.phase != stopping || now < st.deadlineAt() {
		return nil
	}
	st.expireContext()
	if st.subtrees > 0 {
		return nil // countSubtree sets the timer again
	}
	if now < st.stuckAt {
		r.timer.Reset(st.stuckAt - now)
		return nil
	}
	c := r.child
	st.stuckErr = &StuckError{ID: c.ID, Waited: now - st.toldAt}
	r.phase = stuck
	r.recordOutcome(st.stuckErr)
	c.setRun(r) // to count it again, since a stuck child is not significant
	c.sup.addStuckRuns(c.ID, r)
	return st.stuckErr
}

// countSubtree notes the start or end of a supervisor in r. It takes Supervisor.mu.
//
// A run is never called stuck while a supervisor runs in it. That would happen at
// the very moment when the inner supervisor finds which of its own children is
// stuck, and its others would then be stopped out of order.
func (r *run) countSubtree(delta int) {
	s := r.child.sup
	s.mu.Lock()
	defer s.mu.Unlock()
	now, st := clock.Now(), r.stopState()
	st.subtrees += delta
	if r.phase == stopping && now >= st.deadlineAt() {
		st.stuckAt = after(now, stuckAfter)
		r.timer.Reset(0)
	}
}
