package inspect

import (
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// symptoms are what successive looks at one Source have had in common. They never
// change once made, so requests can share them. A nil *symptoms has none.
type symptoms struct {
	at clock.Time // of the latest look

	stalled   condition // the machine is busy, and its count of callbacks stands still
	callbacks uint64    // that count
	full      condition // its mailbox is
	mailbox   trend

	notEnded  condition // the scope is cancelled, and its owner has not come to end it
	cancelled map[taskKey]clock.Time

	// A pool's totals at two earlier looks, the older at least a second back.
	older, newer []observe.Worker
	newerAt      clock.Time
}

// A condition is something that has been true at every look since some time.
type condition struct {
	holds bool
	since clock.Time
}

func (c condition) next(holds bool, now clock.Time) condition {
	if c.holds && holds {
		return c
	}
	return condition{holds, now}
}

// lasted returns for how long c has held, and reports whether that is too long.
func (c condition) lasted(now clock.Time, patience time.Duration) (d time.Duration, tooLong bool) {
	return now - c.since, c.holds && now-c.since >= patience
}

// A trend is the condition that a mailbox has not been clearly shrinking.
type trend struct {
	condition
	first, last, peak int // lengths of the mailbox
	peakAt            clock.Time
	dipped            bool
}

const (
	minBacklog = 8 // a shorter mailbox is no trouble, whatever it does
	minGrowth  = 3
	trendGap   = 10 * time.Second // looks further apart, or a peak older, show no trend
)

func (t trend) next(length int, now, previousLook clock.Time) trend {
	shrunk := length == 0 || length < t.first || length < t.peak-t.peak/4
	if !t.holds || shrunk || now-previousLook > trendGap {
		return trend{condition: condition{length > 0, now}, first: length, last: length, peak: length}
	}
	if length > t.peak {
		t.peak, t.peakAt = length, now
	}
	t.dipped = t.dipped || length < t.last
	t.last = length
	return t
}

func (t trend) growing(now clock.Time, patience time.Duration) bool {
	// A queue that is long but keeping up goes up and down, so it has to grow by more.
	enough := minGrowth
	if t.dipped {
		enough = max(minBacklog, t.first/10)
	}
	_, long := t.lasted(now, patience)
	return long && t.last >= minBacklog && t.last-t.first >= enough && now-t.peakAt <= trendGap
}

// A taskKey is as near as a task has to an identity. Tasks that share one were
// started together, and are cancelled together.
type taskKey struct {
	code  observe.Code
	since clock.Time
	name  string
}

func keyOf(t *observe.Task) taskKey { return taskKey{observe.CodeOf(t.Func), t.Since, t.Name} }

func (it *item) tasks() []observe.Task {
	switch {
	case it.Scope != nil:
		return it.Scope.Tasks
	case it.Machine != nil:
		return it.Machine.Tasks
	case it.Service != nil:
		return []observe.Task{*it.Service}
	}
	return nil
}

// next returns the symptoms after one more look.
func (s *symptoms) next(it *item) *symptoms {
	if s == nil {
		s = &symptoms{}
	}
	next := symptoms{at: it.at, cancelled: s.nextCancelled(it)}
	switch {
	case it.Machine != nil:
		next.noteMachine(s, it.Machine)
	case it.Scope != nil:
		abandoned := it.Scope.Cause != nil && !it.Scope.Ending && len(it.Scope.Tasks) == 0
		next.notEnded = s.notEnded.next(abandoned, it.at)
	case it.Pool != nil:
		next.older, next.newer, next.newerAt = s.older, s.newer, s.newerAt
		if s.newer == nil || it.at-s.newerAt >= time.Second {
			next.older, next.newer, next.newerAt = s.newer, it.Pool.Workers, it.at
		}
	}

	anyCondition := next.stalled.holds || next.full.holds || next.mailbox.holds || next.notEnded.holds
	if !anyCondition && next.cancelled == nil && next.newer == nil {
		return nil
	}
	return new(next)
}

func (s *symptoms) noteMachine(before *symptoms, m *observe.Machine) {
	s.callbacks = m.Callbacks
	progressed := m.Callbacks != before.callbacks
	if !progressed {
		s.stalled = before.stalled
	}
	s.stalled = s.stalled.next(m.Busy, s.at)

	mayHaveEmptied := progressed && s.at-before.at > trendGap
	if !mayHaveEmptied {
		s.full = before.full
	}
	s.full = s.full.next(m.Blocked > 0 || m.Mailbox == m.Capacity, s.at)
	s.mailbox = before.mailbox.next(m.Mailbox, s.at, before.at)
}

// nextCancelled returns when each cancelled task of it was first seen to be so.
func (s *symptoms) nextCancelled(it *item) (cancelled map[taskKey]clock.Time) {
	for _, t := range it.tasks() {
		if !t.Cancelled {
			continue
		}
		if cancelled == nil {
			cancelled = map[taskKey]clock.Time{}
		}
		key := keyOf(&t)
		since, seen := s.cancelled[key]
		if !seen {
			since = it.at
		}
		cancelled[key] = since
	}
	return cancelled
}

// inDoubt reports whether looking again could settle something that had begun by
// this request's first look. Later beginnings are left to the next request, or a
// program that is merely busy would always be waited for.
func (s *symptoms) inDoubt(firstLook clock.Time, patience time.Duration) bool {
	if s == nil {
		return false
	}
	young := func(c condition) bool { return c.holds && c.since <= firstLook && s.at-c.since < patience }
	for _, since := range s.cancelled {
		if young(condition{true, since}) {
			return true
		}
	}
	mayGrow := s.mailbox.holds && s.mailbox.since <= firstLook && !s.mailbox.growing(s.at, patience)
	return young(s.stalled) || young(s.full) || young(s.notEnded) || mayGrow
}

// busyShare is the part of the last second or two that worker i spent working,
// or of its whole life if there has been no earlier look.
func (s *symptoms) busyShare(i int, w observe.Worker) float64 {
	if s != nil && i < len(s.older) && s.older[i].Age < w.Age && s.older[i].Busy <= w.Busy {
		w.Busy -= s.older[i].Busy
		w.Age -= s.older[i].Age
	}
	return min(float64(w.Busy)/float64(max(w.Age, 1)), 1)
}
