package supervisor

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// errStoppedBySupervisor is the cause of a child's context, unless the supervisor
// was itself cancelled.
var errStoppedBySupervisor error = &abort.Error{Reason: "stopped by its supervisor"}

// A shutdown is the last job of a supervisor. Supervisor.mu guards it.
type shutdown struct {
	job
	reason error // why the supervisor gave up, or nil; fixed
	cause  error // the cancellation that it was sent, or nil

	failures []error // of children, as they were stopped

	// reportsStuck holds the IDs of subtrees whose error, in failures, names the
	// runs that they left behind.
	reportsStuck map[string]bool
}

// stopCause returns the cause to cancel a child with. The caller holds s.mu.
func (s *Supervisor) stopCause() error {
	if s.shutdown != nil && s.shutdown.cause != nil {
		return s.shutdown.cause
	}
	return errStoppedBySupervisor
}

// stop begins the shutdown, because of a cancellation if cause is not nil.
func (s *Supervisor) stop(cause error) {
	s.update(func() { s.beginShutdown(nil, cause) })
}

// beginShutdown replaces every job with one that stops all the children. A later
// call only passes on a deadline that the parent run has been given since. The
// caller holds s.mu.
func (s *Supervisor) beginShutdown(reason, cause error) {
	if d := s.shutdown; d != nil {
		if d.awaited != nil {
			d.awaited.tellToStop(errStoppedBySupervisor, d.stopsBy)
		}
		return
	}
	d := &shutdown{reason: reason, cause: cause}
	d.kind = shutdownJob
	d.stops = s.allChildren()
	d.stopsBy = s.groupDeadline(clock.Now())
	for _, c := range d.stops {
		c.setStarter(nil)
	}

	for _, j := range s.active {
		if r := j.awaited; r != nil && r.phase == stopping {
			d.stops = append(d.stops, r.child) // it finishes before another is told
		}
		s.abandon(j)
	}
	s.abandonAll(&s.queue)
	s.abandonAll(&s.backingOff)

	// From here on, a stuck run stays listed even if it returns, for finish to report.
	for id, runs := range s.stuckRuns {
		s.stuckRuns[id] = slices.DeleteFunc(runs, (*run).hasReturned)
	}
	s.shutdown = d
	s.active = []*job{&d.job}
}

func (s *Supervisor) abandonAll(jobs *list.List[*job]) {
	for first := jobs.Front(); first != nil; first = jobs.Front() {
		jobs.Remove(first)
		s.abandon(first.Value)
	}
}

// abandon drops a job that the shutdown replaces.
func (s *Supervisor) abandon(j *job) {
	j.stopTimer()
	if q := j.request; q != nil {
		q.leaveUrgent()
		q.answer(s.labelled(ErrStopped))
	}
}

// noteFailure keeps the error of a child that was told to stop.
func (d *shutdown) noteFailure(c *child, err error) {
	d.failures = append(d.failures, &stopError{c.ID, err})
	if _, ok := errors.AsType[*StuckError](err); ok {
		if d.reportsStuck == nil {
			d.reportsStuck = make(map[string]bool)
		}
		d.reportsStuck[c.ID] = true
	}
}

// finish ends the supervisor, when no child remains to be waited for. It runs on a
// goroutine of its own.
func (s *Supervisor) finish() {
	stuckRuns, err := s.result()
	s.err = s.labelled(err)
	started := closed(s.started)

	// The supervisor above must not start this subtree again beside those runs.
	if s.parentRun != nil && stuckRuns != nil {
		c := s.parentRun.child
		c.sup.mu.Lock()
		c.sup.addStuckRuns(c.ID, stuckRuns...)
		c.sup.mu.Unlock()
	}
	if reason := s.shutdown.reason; reason != nil && started {
		s.branch.Env.Logger().ErrorContext(s.values, "supervisor gave up",
			"supervisor", s.spec.Label, "err", describe.Error(reason))
	}
	if s.scope == nil {
		s.branch.Detach()
		close(s.done)
		return
	}
	defer s.scope.Release(&s.entry)
	defer close(s.done)
	if s.err != nil && started { // a failed start is Start's error, not the scope's
		s.failed.Store(true)
		s.scope.Fail(s.err)
	}
}

// result returns the runs that the supervisor leaves behind, and its error. It
// takes s.mu.
func (s *Supervisor) result() (stuckRuns []*run, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.shutdown
	fromRun := s.scope == nil

	errs := []error{d.reason}
	switch {
	case fromRun:
		errs = append(errs, d.failures...)
	case !closed(s.started): // Start needs an error
		errs[0] = cmp.Or(d.reason, d.cause, ErrStopped)
	}
	for _, id := range slices.Sorted(maps.Keys(s.stuckRuns)) {
		for _, r := range s.stuckRuns[id] {
			stuckRuns = append(stuckRuns, r)
			reported := fromRun && d.reportsStuck[id] || errors.Is(d.reason, r.stop.stuckErr)
			if !reported {
				errs = append(errs, r.stop.stuckErr)
			}
		}
	}
	return stuckRuns, join(errs...)
}

// join is errors.Join, but leaves a lone error as it is.
func join(errs ...error) error {
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) == 1 {
		return errs[0]
	}
	return errors.Join(errs...)
}
