package supervisor

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// errTold is the cause of a child's context, unless the supervisor was itself
// cancelled.
var errTold error = &abort.Error{Reason: "stopped by its supervisor"}

// ending is the state of a supervisor that has begun to stop.
type ending struct {
	job
	reason error // why it gave up, or nil
	cause  error // the cancellation that it was sent, or nil

	failures []error         // of children, as they were stopped
	hasStuck map[string]bool // children whose failure names what they left behind
}

func (s *Supervisor) stopCause() error {
	if s.ending != nil && s.ending.cause != nil {
		return s.ending.cause
	}
	return errTold
}

func (s *Supervisor) stop(cause error) {
	s.mu.Lock()
	s.shutDown(nil, cause)
	s.proceed()
}

// shutDown replaces every job with one that stops all the children. A later
// call only passes on a deadline that the host has been given since.
func (s *Supervisor) shutDown(reason, cause error) {
	if e := s.ending; e != nil {
		if e.awaited != nil {
			e.awaited.tell(errTold, e.limit)
		}
		return
	}
	e := &ending{reason: reason, cause: cause}
	e.kind, e.stops, e.limit = shuttingDown, s.from(nil), s.limit(clock.Now())
	for _, c := range e.stops {
		c.set(c.run, nil)
	}
	for _, j := range s.active {
		if r := j.awaited; r != nil && r.phase == stopping {
			e.stops = append(e.stops, r.child) // it finishes before another is told
		}
		s.abandon(j)
	}
	for _, waiting := range []*list.List[*job]{&s.queue, &s.pauses} {
		for first := waiting.Front(); first != nil; first = waiting.Front() {
			waiting.Remove(first)
			s.abandon(first.Value)
		}
	}
	for id := range s.strays {
		s.strays[id] = slices.DeleteFunc(s.strays[id], func(r *run) bool { return r.returned.Load() })
	}
	s.ending, s.active = e, []*job{&e.job}
}

func (s *Supervisor) abandon(j *job) {
	j.stopTimer()
	if q := j.request; q != nil {
		q.dequeued()
		q.answer(s.labelled(ErrStopped))
	}
}

// note keeps the error of a child that has returned during the shutdown.
func (e *ending) note(c *child, was phase, err error) {
	if err == nil || was != stopping {
		return
	}
	e.failures = append(e.failures, &stopError{c.ID, err})
	if _, ok := errors.AsType[*StuckError](err); ok {
		if e.hasStuck == nil {
			e.hasStuck = make(map[string]bool)
		}
		e.hasStuck[c.ID] = true
	}
}

// finish ends the supervisor, when no child remains to be waited for.
func (s *Supervisor) finish() {
	s.mu.Lock()
	e, booted := s.ending, closed(s.booted)
	errs := []error{e.reason}
	if s.scope == nil {
		errs = append(errs, e.failures...)
	} else if !booted {
		errs[0] = cmp.Or(e.reason, e.cause, ErrStopped)
	}
	var left []*run
	for _, id := range slices.Sorted(maps.Keys(s.strays)) {
		for _, r := range s.strays[id] {
			left = append(left, r)
			if named := s.scope == nil && e.hasStuck[id]; !named && !errors.Is(e.reason, r.stop.stuck) {
				errs = append(errs, r.stop.stuck)
			}
		}
	}
	s.mu.Unlock()
	s.err = s.labelled(join(errs...))

	if s.host != nil && left != nil {
		above := s.host.child.sup
		above.mu.Lock()
		above.addStrays(s.host.child.ID, left...)
		above.mu.Unlock()
	}
	if e.reason != nil && booted {
		s.branch.Env.Logger().ErrorContext(s.values, "supervisor gave up", "supervisor", s.spec.Label, "err", e.reason)
	}
	if s.scope == nil {
		s.branch.Detach()
		close(s.done)
		return
	}
	defer s.scope.Release(&s.service)
	defer close(s.done)
	if s.err != nil && booted {
		s.failed.Store(true)
		s.scope.Fail(s.err)
	}
}

// join is errors.Join, but leaves a lone error as it is.
func join(errs ...error) error {
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) == 1 {
		return errs[0]
	}
	return errors.Join(errs...)
}
