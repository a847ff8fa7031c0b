package inspect

import (
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// signs are what successive looks at one Source have had in common. They never
// change once made, and a nil *signs has none.
type signs struct {
	at clock.Time // of the latest look

	stalled   spell // busy, with no callback finishing
	callbacks uint64
	full      spell
	mail      trend
	unended   spell // a cancelled scope whose owner has not come to end it
	cancelled map[taskKey]clock.Time

	// A pool's totals at two earlier looks, the older at least a second back.
	older, newer []observe.Worker
	newerAt      clock.Time
}

// A spell is a condition that has held at every look since some time.
type spell struct {
	on    bool
	since clock.Time
}

func (s spell) next(on bool, now clock.Time) spell {
	if s.on && on {
		return s
	}
	return spell{on, now}
}

// lasted reports for how long it has held, and whether that is too long.
func (s spell) lasted(now clock.Time, patience time.Duration) (time.Duration, bool) {
	return now - s.since, s.on && now-s.since >= patience
}

// A trend is a spell in which a mailbox has not been clearly shrinking.
type trend struct {
	spell
	first, last, peak int
	dipped            bool
	rose              clock.Time // when it reached its peak
}

const (
	minBacklog = 8 // a shorter mailbox is no trouble, whatever it does
	minGrowth  = 3
	trendGap   = 10 * time.Second // looks further apart, or a peak older, show no trend
)

func (t trend) next(n int, now, previous clock.Time) trend {
	if !t.on || n == 0 || n < t.first || n < t.peak-t.peak/4 || now-previous > trendGap {
		return trend{spell: spell{n > 0, now}, first: n, last: n, peak: n}
	}
	if n > t.peak {
		t.peak, t.rose = n, now
	}
	t.dipped, t.last = t.dipped || n < t.last, n
	return t
}

// growing allows for the jitter of a queue that is long but keeping up.
func (t trend) growing(now clock.Time, patience time.Duration) bool {
	_, long := t.lasted(now, patience)
	growth := t.last - t.first
	return long && t.last >= minBacklog && growth >= minGrowth && now-t.rose <= trendGap &&
		(!t.dipped || growth >= max(minBacklog, t.first/10))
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

// next returns the signs after one more look.
func (s *signs) next(it *item) *signs {
	if s == nil {
		s = &signs{}
	}
	now := it.at
	n := signs{at: now}
	switch {
	case it.Machine != nil:
		m := it.Machine
		if n.callbacks = m.Callbacks; m.Callbacks == s.callbacks {
			n.stalled = s.stalled
		}
		n.stalled = n.stalled.next(m.Busy, now)
		if m.Callbacks == s.callbacks || now-s.at <= trendGap { // or it may have emptied meanwhile
			n.full = s.full
		}
		n.full = n.full.next(m.Blocked > 0 || m.Mailbox == m.Capacity, now)
		n.mail = s.mail.next(m.Mailbox, now, s.at)
	case it.Scope != nil:
		n.unended = s.unended.next(it.Scope.Cause != nil && !it.Scope.Ending && len(it.Scope.Tasks) == 0, now)
	case it.Pool != nil:
		n.older, n.newer, n.newerAt = s.older, s.newer, s.newerAt
		if n.newer == nil || now-n.newerAt >= time.Second {
			n.older, n.newer, n.newerAt = n.newer, it.Pool.Workers, now
		}
	}
	for _, t := range it.tasks() {
		if !t.Cancelled {
			continue
		}
		if n.cancelled == nil {
			n.cancelled = map[taskKey]clock.Time{}
		}
		key := keyOf(&t)
		since, seen := s.cancelled[key]
		if !seen {
			since = now
		}
		n.cancelled[key] = since
	}
	if !n.stalled.on && !n.full.on && !n.mail.on && !n.unended.on && n.cancelled == nil && n.newer == nil {
		return nil
	}
	return new(n)
}

// inDoubt reports whether looking again could settle something that had begun
// by this request's first look. Later beginnings are left to the
// next request, or a program that is merely busy would always be waited for.
func (s *signs) inDoubt(first clock.Time, patience time.Duration) bool {
	if s == nil {
		return false
	}
	young := func(p spell) bool { return p.on && p.since <= first && s.at-p.since < patience }
	for _, since := range s.cancelled {
		if young(spell{true, since}) {
			return true
		}
	}
	return young(s.stalled) || young(s.full) || young(s.unended) ||
		s.mail.on && s.mail.since <= first && !s.mail.growing(s.at, patience)
}

// busyShare is the part of the last second or two that worker i spent working,
// or of its whole life if there has been no earlier look.
func (s *signs) busyShare(i int, w observe.Worker) float64 {
	if s != nil && i < len(s.older) && s.older[i].Age < w.Age && s.older[i].Busy <= w.Busy {
		w.Busy, w.Age = w.Busy-s.older[i].Busy, w.Age-s.older[i].Age
	}
	return min(float64(w.Busy)/float64(max(w.Age, 1)), 1)
}
