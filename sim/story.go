package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/heddle-go/heddle/internal/hook/observe"
)

// An entry is something that happened in a run. It is put into words only if the
// run fails.
type entry struct {
	at      time.Duration
	msg     *message
	subject *actor
	verb    string
	object  *actor // or nil

	switched bool          // it is a step, and not the usual one
	pause    time.Duration // if not 0, the entry says that the step was held up
}

// A line is an entry in words.
type line struct {
	at               time.Duration
	who, what, where string
	decided          bool // it shows a decision, and so is never left out
}

// lines puts a run into words. It leaves out the steps that only Heddle's own code
// took part in, and those that the next line makes plain.
func lines(res result) []line {
	nameAll(res.actors)
	places := make(placeCache)
	var all []line
	var last entry
	for _, e := range res.log {
		l := e.line(places)
		if !l.decided && !e.matters(l) {
			continue
		}
		if n := len(all); n > 0 && last.isImpliedBy(e) {
			l.decided = l.decided || all[n-1].decided
			all = all[:n-1]
		}
		all = append(all, l)
		last = e
	}
	sortCloses(all)
	return all
}

// sortCloses sorts each stretch of lines in which one actor closes connections. Programs
// often do that in the order of a map, as net/http does, and it changes nothing else.
func sortCloses(all []line) {
	for i := 0; i < len(all); i++ {
		first := i
		for i < len(all) && all[i].who == all[first].who && strings.HasPrefix(all[i].what, closeVerb) {
			i++
		}
		slices.SortStableFunc(all[first:i], func(a, b line) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.what, b.what)) })
		i = max(first, i-1)
	}
}

// matters reports whether e, whose line is l, tells the reader of the program anything.
func (e entry) matters(l line) bool {
	switch {
	case e.msg.kind == startMessage && e.subject.who.Kind == "machine":
		return false // it gets a goroutine for each burst of events
	case e.msg.kind == startMessage && e.subject.who.Kind == "child":
		return true
	case e.msg.kind == resumeMessage && e.object != nil && e.object.who.Kind == "scope":
		return false
	}
	return l.where != "" || e.msg.detail != nil
}

// isImpliedBy reports whether next, which follows e, says all that e does: that an
// actor has got to run, or is about to write.
func (e entry) isImpliedBy(next entry) bool {
	if e.subject != next.subject || e.at != next.at || e.pause > 0 || next.pause > 0 {
		return false
	}
	switch e.msg.kind {
	case resumeMessage, enterMessage:
		sameWait := e.verb == next.verb && e.object == next.object && e.object != nil
		return next.msg.kind != resumeMessage || sameWait || e.msg.stack == next.msg.stack
	case startMessage:
		return next.msg.kind != resumeMessage
	case yieldMessage:
		return e.verb == writeVerb && next.msg.kind == noteMessage
	}
	return false
}

func (e entry) line(places placeCache) line {
	caller, callee := places.usersCall(&e.msg.stack)
	l := line{at: e.at, who: e.subject.name, where: caller.site(), decided: e.switched || e.pause > 0 || e.msg.hold != nil}

	// A machine's steps and a task's start are shown at its function.
	isMachines := e.msg.subject.Kind != ""
	if isMachines || e.msg.kind == startMessage {
		f := observe.FuncOf(e.subject.who.Func)
		if start := (frame{function: f.Name, file: f.File, line: f.Line}); start.isUsers() {
			l.where = start.site()
		}
	}

	l.what = e.verb
	switch e.msg.kind {
	case startMessage:
		l.what = "starts"
		if e.subject.threads > 1 {
			l.what = "runs"
		}
	case enterMessage:
		l.what = "goes on"
		if callee.function != "" {
			l.what = "calls " + callee.shortName()
		}
	case resumeMessage:
		rest, isWait := strings.CutPrefix(e.verb, "waits")
		l.what = "wakes"
		if isWait {
			l.what = "stops waiting" + rest
		}
	}
	if e.object != nil {
		l.what += " " + e.object.name
	}
	if e.msg.detail != nil {
		l.what = strings.TrimSpace(l.what + e.msg.detail.text())
		_, isFault := e.msg.detail.(faultDetail)
		l.decided = l.decided || isFault
	}
	if e.pause > 0 && e.msg.kind == resumeMessage {
		l.what = fmt.Sprintf("is held up for %v as it wakes", round(e.pause))
	} else if e.pause > 0 {
		l.what = fmt.Sprintf("is held up for %v before it %s", round(e.pause), l.what)
	}
	return l
}

// round keeps the digits of d that a reader cares about.
func round(d time.Duration) time.Duration {
	if d >= time.Second {
		return d.Round(time.Millisecond)
	}
	if d >= time.Millisecond {
		return d.Round(time.Microsecond)
	}
	return d
}

// A long story keeps its end, and its last few decisions with the lines around them.
const (
	maxLines     = 60
	endLines     = 30
	maxDecisions = 10
)

// story returns the text of a failed run.
func story(res result) string {
	all := lines(res)
	keep := make([]bool, len(all))
	shown := 0
	for i := len(all) - 1; i >= 0; i-- {
		if len(all) <= maxLines || i >= len(all)-endLines {
			keep[i] = true
		} else if all[i].decided && shown < maxDecisions {
			shown++
			keep[max(i-1, 0)], keep[i], keep[i+1] = true, true, true
		}
	}

	var text strings.Builder
	fmt.Fprintf(&text, "%s\n\n", summary(res.decisions))
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	skipped := 0
	for i, l := range all {
		if !keep[i] {
			skipped++
			continue
		}
		if skipped > 0 {
			fmt.Fprintf(table, "\t\t(%s)\t\n", count(skipped, "more line", "more lines"))
			skipped = 0
		}
		mark := " "
		if l.decided {
			mark = "*"
		}
		fmt.Fprintf(table, "%s %v\t%s\t%s\t%s\n", mark, round(l.at), l.who, l.what, l.where)
	}
	table.Flush()

	var trimmed strings.Builder
	for row := range strings.Lines(text.String()) {
		trimmed.WriteString(strings.TrimRight(row, " \n") + "\n")
	}
	return trimmed.String() + "\n"
}

func summary(decisions []decision) string {
	var n [momentDecision + 1]int
	for _, d := range decisions {
		n[d.kind]++
	}
	return fmt.Sprintf("It takes %s, %s and %s (*):",
		count(n[switchDecision], "switch", "switches"),
		count(n[pauseDecision], "pause", "pauses"),
		count(n[faultDecision]+n[momentDecision], "fault", "faults"))
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}

// difference returns a hint that says where two runs of one seed parted, or "" if
// they did not.
func difference(first, second result) string {
	a, b := lines(first), lines(second)
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	// Once t has failed, there is no telling whether another run fails it too.
	sameEnd := signature(first.err) == signature(second.err) || first.err == errTestFailed
	if same == len(a) && same == len(b) && sameEnd {
		return ""
	}
	next := func(all []line, res result) string {
		switch {
		case same < len(all):
			l := all[same]
			return strings.TrimSpace(fmt.Sprintf("at %v, %s %s %s", round(l.at), l.who, l.what, l.where))
		case res.err == nil:
			return "the program succeeds"
		}
		return "the run fails" + errorDetail{res.err}.text()
	}
	return fmt.Sprintf(`This run does not replay, so it was not shrunk. With the same seed, after %s:
  once:  %s
  again: %s
Hint: look before that point for what the seed cannot control. That is the order of
a map, math/rand (use sim.Rand), a select with two ready cases, state kept from an
earlier run, and shared state that is touched by a bare goroutine, or straight after
a plain channel or time.Sleep has woken one.

`, count(same, "line", "lines"), next(a, first), next(b, second))
}
