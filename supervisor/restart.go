package supervisor

import (
	"cmp"
	"fmt"
	"time"

	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// Everything in this file runs under Supervisor.mu.

// maxAttempt caps a child's count of attempts. Any Backoff.Min has overflowed by then.
const maxAttempt = 64

// enqueueExit makes a job of a run that has ended without being told to.
func (s *Supervisor) enqueueExit(r *run) {
	j := s.freeJob
	s.freeJob = nil
	if j == nil {
		j = new(job)
	}
	j.kind = restartJob
	j.child = r.child
	j.exited = r
	s.enqueue(j)
}

// beginRestart applies the rules to a child that has ended by itself, or that
// failed to start during a restart.
func (s *Supervisor) beginRestart(j *job) {
	c, r := j.child, j.exited
	j.exited = nil

	// An earlier job may have stopped the child, or taken over its start.
	failedToStart := r == nil
	if failedToStart && c.starter != j || !failedToStart && c.run != r {
		return
	}
	if closed(s.cancelled) {
		j.starts = nil
		return // the shutdown is on its way, and may well be why the child ended
	}

	now, tolerance := s.now(), s.spec.Tolerance
	if !failedToStart {
		c.dropEndedRun()
		if c.Restart == Temporary || c.Restart == Transient && r.err == nil {
			s.considerAutoShutdown(c)
			return
		}
		if now-r.since >= tolerance.Within {
			c.attempt = 0 // it stayed up, so its backoff starts afresh
		}
	}
	allowed := s.history.record(now, tolerance)
	if !allowed {
		reason := fmt.Errorf("%w (over %d in %v): child %q: %w",
			ErrTooManyRestarts, tolerance.Restarts, tolerance.Within, c.ID, cmp.Or(c.lastExit, errExited))
		s.beginShutdown(reason, nil)
		return
	}

	switch s.spec.Strategy {
	case OneForOne:
		j.planStarts(j.only(c))
	case OneForAll:
		j.planStarts(s.allChildren())
	case RestForOne:
		j.planStarts(s.childrenFrom(c))
	}
	j.stops = j.starts
	j.stopsBy = s.groupDeadline(now)
	j.delay = s.spec.Backoff.Delay(c.attempt)
	c.attempt = min(c.attempt+1, maxAttempt)
}

// considerAutoShutdown is called for a child that has ended and is due no restart.
func (s *Supervisor) considerAutoShutdown(c *child) {
	auto := s.spec.AutoShutdown
	enough := auto == AnySignificant || auto == AllSignificant && s.numSignificant == 0
	if c.Significant && enough {
		s.beginShutdown(nil, nil)
	}
}

// checkStuck gives up if j would start a child beside a stuck run of the same ID.
// It comes before j's first start, so that a group is restarted whole or not at all.
func (s *Supervisor) checkStuck(j *job) {
	j.checkedStuck = true
	for _, c := range j.starts {
		if c.starter != j {
			continue
		}
		if err := s.stuckError(c.ID); err != nil {
			s.beginShutdown(fmt.Errorf("supervisor: cannot restart %q: %w", c.ID, err), nil)
			return
		}
	}
}

// backOff sets j aside for its delay. Other jobs go on meanwhile.
func (s *Supervisor) backOff(j *job) {
	if s.backingOff.Front() == nil {
		s.history.pause(clock.Now())
	}
	s.backingOff.PushBack(&j.link)
	j.timer = sched.AfterFunc(j.delay, s.who(), func() {
		s.update(func() { s.endBackoff(j) })
	})
}

func (s *Supervisor) endBackoff(j *job) {
	if s.shutdown != nil {
		return // which has dropped j
	}
	s.backingOff.Remove(&j.link)
	if s.backingOff.Front() == nil {
		s.history.resume(clock.Now())
	}
	j.kind = resumedJob
	j.delay = 0
	j.timer = nil
	s.enqueue(j)
}

// history holds the times of recent restarts, by a clock that stands still while
// any restart is backing off. A long backoff could otherwise keep a child that
// never works within its Tolerance for ever.
type history struct {
	recent fifo.Queue[clock.Time] // by that clock, oldest first
	total  int                    // restarts ever

	paused   bool
	pausedAt clock.Time    // meaningful while paused
	skipped  time.Duration // the length of all pauses that are over
}

func (h *history) pause(now clock.Time) {
	h.paused = true
	h.pausedAt = now
}

func (h *history) resume(now clock.Time) {
	h.paused = false
	h.skipped += now - h.pausedAt
}

// record notes a restart, or reports false if it would be one too many.
func (h *history) record(now clock.Time, t Tolerance) bool {
	if h.paused {
		now = h.pausedAt
	}
	now -= h.skipped
	for h.recent.Len() > 0 && now-h.recent.At(0) > t.Within {
		h.recent.Pop()
	}
	if h.recent.Len() >= t.Restarts {
		return false
	}
	h.recent.Push(now)
	h.total++
	return true
}
