package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// A rank puts the likely causes of trouble above their consequences.
type rank int

const (
	rankPostponed rank = iota + 1
	rankLagging
	rankBacklog
	rankFull
	rankGrowing
	rankWaiting // stuck behind something else
	rankDeadLetters
	rankNotEnded
	rankCancelled
	rankRestarts
	rankStorage
	rankUnanswered
	rankStuck
)

const (
	// A child is in a restart loop after loopRestarts in a row, until it has run for
	// observe.Recovery, or been down for longer than a backoff is likely to be.
	loopRestarts = 3
	longBackoff  = 5 * time.Minute

	oldBacklog = 30 * time.Second

	// maxLocated limits how many stacks are parsed for one request.
	maxLocated = 2000
)

// diagnose finds the trouble of every item, and sorts it to the top of the tree.
func (s *snapshot) diagnose() {
	s.diagnoseStuckMachines()
	located := 0
	for _, it := range s.all {
		for _, child := range it.children {
			it.rank = max(it.rank, child.rank)
			it.troubled += child.troubled
		}
		if it.rank > 0 {
			slices.SortStableFunc(it.children, worstFirst)
		}
		s.diagnoseItem(it)
		if it.troubles == nil {
			continue
		}
		slices.SortStableFunc(it.troubles, func(a, b trouble) int { return cmp.Compare(b.rank, a.rank) })
		it.rank = max(it.rank, it.troubles[0].rank)
		it.troubled++
		if located < maxLocated && s.locate(it) {
			located++
		}
	}
}

func worstFirst(a, b *item) int { return cmp.Compare(b.rank, a.rank) }

func (it *item) addTrouble(r rank, kind, detail string) *trouble {
	it.troubles = append(it.troubles, trouble{Kind: kind, Detail: detail, rank: r})
	return &it.troubles[len(it.troubles)-1]
}

const (
	stuckCallback       = "stuck-callback"
	ignoredCancellation = "ignored-cancellation"
)

// locate says at which line of the user's it hangs, and reports whether it could.
func (s *snapshot) locate(it *item) bool {
	goroutines := s.dump.goroutinesOf(it)
	i := slices.IndexFunc(it.troubles, func(t trouble) bool { return t.Kind == stuckCallback || t.Kind == ignoredCancellation })
	if i < 0 || len(goroutines) == 0 {
		return false
	}
	if frames := goroutines[0].stack().Frames; len(frames) > 0 && frames[0].User {
		it.troubles[i].At = &frames[0].function
	}
	return true
}

// stuckFor returns how long a machine's callback has been running, if that is too long.
func (s *snapshot) stuckFor(it *item) (time.Duration, bool) {
	if it.Machine == nil || it.symptoms == nil {
		return 0, false
	}
	return it.symptoms.stalled.lasted(it.at, s.patience)
}

// cancelledFor returns how long a task, or a scope's body, has outlived its
// cancellation, if that is too long.
func (s *snapshot) cancelledFor(it *item) (time.Duration, bool) {
	switch {
	case it.symptoms == nil:
	case it.task != nil:
		since, cancelled := it.symptoms.cancelled[keyOf(it.task)]
		return condition{cancelled, since}.lasted(it.at, s.patience)
	case it.Scope != nil:
		return it.symptoms.notEnded.lasted(it.at, s.patience)
	}
	return 0, false
}

// hangs reports whether some code of the user's in it has not returned in time.
func (s *snapshot) hangs(it *item) bool {
	_, stuck := s.stuckFor(it)
	_, cancelled := s.cancelledFor(it)
	return stuck || cancelled || it.Child != nil && it.Child.Stuck
}

// diagnoseStuckMachines blames what is at the end of each chain of waits. That may
// be a machine that is not stuck itself, but has yet to answer.
func (s *snapshot) diagnoseStuckMachines() {
	known, blamed := chains{}, map[*item]bool{}
	for _, it := range s.all {
		d, stuck := s.stuckFor(it)
		if !stuck {
			continue
		}
		detail := "no callback has returned for at least " + brief(d) + ", in " + it.state.name
		if s.waitsForWorker(it) {
			it.addTrouble(rankWaiting, stuckCallback, detail+"; waits for its worker")
			continue
		}
		if len(it.waits) == 0 {
			it.addTrouble(rankStuck, stuckCallback, detail)
			continue
		}

		detail += "; " + waitText(it.waits[0].describe())
		c := known.from(it)
		if c.deadlock {
			it.addTrouble(rankStuck, stuckCallback, detail+", in a deadlock")
			continue
		}
		it.addTrouble(rankWaiting, stuckCallback, detail).distance = c.length

		if _, endIsStuck := s.stuckFor(c.end); !endIsStuck && !blamed[c.end] {
			blamed[c.end] = true
			c.end.addTrouble(rankUnanswered, "unanswered-call", "has held up "+firstLine(it.Label)+" for at least "+brief(d)+whyUnanswered(c.end))
		}
	}
}

// waitsForWorker reports whether a stuck machine is queued behind something else on its
// worker. It is if no goroutine was running it, in a dump from after it got stuck.
func (s *snapshot) waitsForWorker(it *item) bool {
	dumpTells := s.dump != nil && !s.dump.cut && s.dump.at >= it.symptoms.stalled.since
	return dumpTells && it.Machine.OnWorker && len(it.waits) == 0 && len(s.dump.goroutinesOf(it)) == 0
}

func whyUnanswered(it *item) string {
	switch m := it.Machine; {
	case m == nil:
		return ""
	case m.Suspended:
		return "; it is suspended"
	case m.Busy:
		return "; it is busy in " + it.state.name + ", with " + count(m.Mailbox, "event") + " waiting"
	}
	return "; it is at rest in " + it.state.name + ", with " + count(it.Machine.Calls, "call") + " open"
}

// diagnoseItem adds the other troubles of an item whose children have theirs.
func (s *snapshot) diagnoseItem(it *item) {
	d, outlivesCancellation := s.cancelledFor(it)
	switch {
	case it.Machine != nil:
		s.diagnoseQueues(it)
	case it.fleet != nil:
		diagnoseFleet(it)
	case outlivesCancellation && it.task != nil:
		it.addTrouble(rankCancelled, ignoredCancellation, "cancelled at least "+brief(d)+" ago, and still running")
	case outlivesCancellation && it.troubled == 0: // or else that trouble is why
		it.addTrouble(rankNotEnded, ignoredCancellation,
			"cancelled at least "+brief(d)+" ago, but its body has not returned, or Close has not been called")
	}
	if it.task != nil && it.task.Subscription != nil {
		diagnoseSubscription(it, it.task.Subscription)
	}
	if it.Child != nil {
		s.diagnoseChild(it, it.Child)
	}
}

func (s *snapshot) diagnoseQueues(it *item) {
	m := it.Machine
	held := it.at - m.PostponedSince
	if m.Postponed > 0 && held >= s.postponed {
		it.addTrouble(rankPostponed, "old-postponed",
			fmt.Sprintf("%s postponed in %s; it has held some for %s", count(m.Postponed, "event"), it.state.name, brief(held)))
	}
	if it.symptoms == nil {
		return
	}
	fullFor, staysFull := it.symptoms.full.lasted(it.at, s.patience)
	switch t := it.symptoms.mailbox; {
	case staysFull:
		it.addTrouble(rankFull, "full-mailbox",
			fmt.Sprintf("full at %d for at least %s, with %s waiting", m.Capacity, brief(fullFor), count(m.Blocked, "sender")))
	case t.growing(it.at, s.patience):
		it.addTrouble(rankGrowing, "growing-mailbox", fmt.Sprintf("from %d to %d events in %s", t.first, t.last, brief(it.at-t.since)))
	}
}

func diagnoseSubscription(it *item, sub *observe.Subscription) {
	if sub.Lag > uint64(sub.Buffer) {
		it.addTrouble(rankLagging, "lagging-subscriber",
			fmt.Sprintf("%d values behind a topic that keeps %d, so it is losing them", sub.Lag, sub.Buffer))
	}
}

func (s *snapshot) diagnoseChild(it *item, c *observe.Child) {
	if c.Stuck {
		it.addTrouble(rankCancelled, ignoredCancellation, "still running after its shutdown deadline")
	}
	ago := it.at - c.LastRestart
	recovered := c.Running && ago >= observe.Recovery
	if c.RestartsInARow < loopRestarts || recovered || ago >= longBackoff {
		return
	}
	detail := fmt.Sprintf("%d restarts, the last %s ago", c.RestartsInARow, brief(ago))
	cause := s.errorText(c.LastErr)
	if cause != "" {
		detail += ": " + firstLine(cause)
	}
	it.addTrouble(rankRestarts, "restart-loop", detail).cause = errorFamily(cause)
}

func diagnoseFleet(it *item) {
	f := it.fleet
	if f.failing {
		it.addTrouble(rankStorage, "storage-error", firstLine(describe.Error(f.err))).cause = it.Label
	}
	if f.deadLetters > 0 {
		detail := count(f.deadLetters, "dead letter")
		if f.deadLetters == maxDeadLettersCounted {
			detail = "at least " + detail
		}
		it.addTrouble(rankDeadLetters, "dead-letters", detail+"; the oldest: "+firstLine(f.oldestError)).cause = it.Label
	}
	if f.backlog > 0 && f.backlogAge >= oldBacklog {
		detail := count(f.backlog, "event") + " waiting, the oldest for " + brief(f.backlogAge)
		if len(f.hosts) == 0 {
			detail += "; nothing hosts this kind"
		}
		it.addTrouble(rankBacklog, "old-backlog", detail).cause = it.Label
	}
}

// errorFamily is equal for errors that differ only in identifiers, or in the stack
// of a panic.
func errorFamily(text string) string {
	message, _, _ := strings.Cut(text, "\n\n")
	words := strings.Fields(describe.Clip(message, 5*maxLabel))
	for i, word := range words {
		// A status such as 403 or 503 is no identifier: it says what went wrong.
		if len(strings.Trim(word, ":,;()")) != 3 {
			words[i] = observe.Family(word)
		}
	}
	return strings.Join(words, " ")
}

// errorText is "" for nil.
func (c config) errorText(err error) string {
	const maxError = 8000
	switch {
	case err == nil:
		return ""
	case c.payloads:
		return describe.Value(struct{ error }{err}, maxError) // the wrapper hides a Format method
	}
	return describe.Clip(describe.Error(err), maxError)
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
