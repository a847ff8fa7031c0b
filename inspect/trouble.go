package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heddle-go/heddle/internal/value/describe"
)

// The ranks of trouble put likely causes above their consequences.
const (
	rankPostponed = iota + 1
	rankFull
	rankGrowing
	rankWaiting // stuck behind another machine
	rankUnended
	rankCancelled
	rankRestarts
	rankStuck
)

const ignoredCancellation = "ignored-cancellation"

// A child is in a restart loop after loopRestarts, until it has run for loopQuiet,
// or been down for longer than a backoff is likely to be.
const (
	loopRestarts = 3
	loopQuiet    = 30 * time.Second
	loopBackoff  = 5 * time.Minute
)

// diagnose sets the troubles of an item whose children have theirs.
func (s *snapshot) diagnose(it *item) {
	switch {
	case it.Machine != nil:
		s.diagnoseMachine(it)
	case it.signs == nil:
	case it.task != nil:
		since, cancelled := it.signs.cancelled[keyOf(it.task)]
		if d, long := (spell{cancelled, since}).lasted(it.at, s.patience); long {
			it.add(rankCancelled, ignoredCancellation, "cancelled at least "+brief(d)+" ago, and still running")
		}
	case it.Scope != nil && it.troubled == 0:
		if d, long := it.signs.unended.lasted(it.at, s.patience); long {
			it.add(rankUnended, ignoredCancellation, "cancelled at least "+brief(d)+" ago, but its body has not returned, or Close has not been called")
		}
	}
	if c := it.Child; c != nil {
		if c.Stuck {
			it.add(rankCancelled, ignoredCancellation, "still running after its shutdown deadline")
		}
		if ago := it.at - c.LastRestart; c.Restarts >= loopRestarts && (ago < loopQuiet || !c.Running && ago < loopBackoff) {
			detail := fmt.Sprintf("%d restarts, the last %s ago", c.Restarts, brief(ago))
			if c.LastErr != nil {
				detail += ": " + firstLine(s.errorText(c.LastErr))
			}
			it.add(rankRestarts, "restart-loop", detail)
		}
	}
	slices.SortStableFunc(it.troubles, func(a, b trouble) int { return cmp.Compare(b.rank, a.rank) })
}

func (s *snapshot) diagnoseMachine(it *item) {
	m := it.Machine
	if d := it.at - m.PostponedSince; m.Postponed > 0 && d >= s.postponed {
		it.add(rankPostponed, "old-postponed", fmt.Sprintf("%s postponed in %s; it has held some for %s", count(m.Postponed, "event"), it.state, brief(d)))
	}
	if it.signs == nil {
		return
	}
	if d, long := it.signs.stalled.lasted(it.at, s.patience); long {
		rank, detail := rankStuck, "no callback has returned for at least "+brief(d)+", in "+it.state
		if len(m.Waits) > 0 {
			rank, detail = rankWaiting, detail+"; "+waitText(s.waitOn(m.Waits[0]))
		}
		it.add(rank, "stuck-callback", detail)
	}
	if d, long := it.signs.full.lasted(it.at, s.patience); long {
		it.add(rankFull, "full-mailbox", fmt.Sprintf("full at %d for at least %s, with %s waiting", m.Capacity, brief(d), count(m.Blocked, "sender")))
	} else if t := it.signs.mail; t.growing(it.at, s.patience) {
		it.add(rankGrowing, "growing-mailbox", fmt.Sprintf("from %d to %d events in %s", t.first, t.last, brief(it.at-t.since)))
	}
}

func (it *item) add(rank int, kind, detail string) {
	it.troubles = append(it.troubles, trouble{kind, detail, rank})
}

// errorText is "" for nil.
func (s *snapshot) errorText(err error) string {
	const maxError = 8000
	if err == nil {
		return ""
	}
	if s.payloads {
		return describe.Clip(fmt.Sprint(err), maxError)
	}
	return describe.Clip(describe.BriefError(err), maxError)
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return describe.Clip(line, maxLabel)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
