package supervisor

import (
	"cmp"
	"fmt"
	"time"

	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/support/clock"
)

func (s *Supervisor) enqueueExit(r *run) {
	j := s.spare
	if s.spare = nil; j == nil {
		j = new(job)
	}
	j.kind, j.child, j.exited = restarting, r.child, r
	s.enqueue(j)
}

// beginRestart applies the rules to a child that has ended by itself, or that
// failed to start during a restart.
func (s *Supervisor) beginRestart(j *job) {
	c, r := j.child, j.exited
	j.exited = nil
	if r == nil && c.due != j || r != nil && c.run != r {
		return // an earlier job has dealt with it
	}
	if closed(s.cancelled) {
		j.starts = nil
		return // the shutdown is on its way, and may well be why the child ended
	}
	now := s.now()
	if r != nil {
		c.settle()
		if c.Restart == Temporary || c.Restart == Transient && r.err == nil {
			s.considerAutoShutdown(c)
			return
		}
		if now-r.since >= s.spec.Tolerance.Within {
			c.attempt = 0
		}
	}
	if t := s.spec.Tolerance; !s.history.admit(now, t) {
		s.shutDown(fmt.Errorf("%w (over %d in %v): child %q: %w",
			ErrTooManyRestarts, t.Restarts, t.Within, c.ID, cmp.Or(c.exit, errExited)), nil)
		return
	}

	switch s.spec.Strategy {
	case OneForOne:
		j.plan(j.alone(c))
	case OneForAll:
		j.plan(s.from(nil))
	case RestForOne:
		j.plan(s.from(c))
	}
	j.stops, j.limit = j.starts, s.limit(now)
	j.delay = s.spec.Backoff.Delay(c.attempt)
	c.attempt = min(c.attempt+1, 64) // any Min has overflowed by then
}

func (s *Supervisor) considerAutoShutdown(c *child) {
	auto := s.spec.AutoShutdown
	if c.Significant && (auto == AnySignificant || auto == AllSignificant && s.significant == 0) {
		s.shutDown(nil, nil)
	}
}

// gaveUpOn begins the shutdown if starting c would put it beside a stuck run.
func (s *Supervisor) gaveUpOn(c *child) bool {
	if len(s.strays) == 0 {
		return false
	}
	err := s.stuck(c.ID)
	if err != nil {
		s.shutDown(fmt.Errorf("supervisor: cannot restart %q: %w", c.ID, err), nil)
	}
	return err != nil
}

// backOff sets j aside for its delay. Other jobs go on meanwhile.
func (s *Supervisor) backOff(j *job) {
	if s.pauses.Front() == nil {
		s.history.pause(clock.Now())
	}
	s.pauses.PushBack(&j.link)
	j.timer = time.AfterFunc(j.delay, func() {
		s.mu.Lock()
		if s.ending == nil {
			if s.pauses.Remove(&j.link); s.pauses.Front() == nil {
				s.history.resume(clock.Now())
			}
			j.kind, j.delay, j.timer = resuming, 0, nil
			s.enqueue(j)
		}
		s.proceed()
	})
}

// history holds the times of recent restarts, by a clock that stands still
// while any restart is backing off.
type history struct {
	recent   fifo.Queue[clock.Time]
	total    int
	paused   bool
	pausedAt clock.Time
	skipped  time.Duration
}

func (h *history) pause(now clock.Time) { h.paused, h.pausedAt = true, now }

func (h *history) resume(now clock.Time) {
	h.paused = false
	h.skipped += now - h.pausedAt
}

// admit records a restart, unless it is one too many.
func (h *history) admit(now clock.Time, t Tolerance) bool {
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
