package sim

import (
	"cmp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle-go/heddle/internal/support/goid"
)

// This file says what each goroutine was doing when a run deadlocked, leaked or
// stalled. The scheduler knows only of Heddle's own waits, so the rest comes from
// the runtime's dump of all stacks.

// A runError is a failure that the simulation found, and the program did not report.
type runError struct {
	kind       error // ErrDeadlock, or one of its kin
	summary    string
	goroutines []string // a line for each
}

func (e *runError) Unwrap() error { return e.kind }

func (e *runError) Error() string {
	const most = 20
	text := e.kind.Error()
	if e.summary != "" {
		text += ": " + e.summary
	}
	for _, line := range e.goroutines[:min(len(e.goroutines), most)] {
		text += "\n  " + line
	}
	if len(e.goroutines) > most {
		text += "\n  and " + strconv.Itoa(len(e.goroutines)-most) + " more"
	}
	return text
}

// A dumped goroutine is one in the runtime's dump.
type dumped struct {
	id     uint64
	state  string // such as "chan receive (durable)"
	frames []frame
}

// blocked reports whether only its bubble can wake g, which is what the scheduler
// waits for.
func (g dumped) blocked() bool { return strings.HasSuffix(g.state, "(durable)") }

func (g dumped) wantsMutex() bool {
	return strings.HasPrefix(g.state, "sync.Mutex") || strings.HasPrefix(g.state, "sync.RWMutex")
}

// dumpBubble returns the goroutines of a bubble, less those of synctest itself and
// the scheduler. It stops the world for a moment.
func dumpBubble(bubble uint64) []dumped {
	buf := make([]byte, 256<<10)
	for {
		n := runtime.Stack(buf, true)
		if n < len(buf) {
			buf = buf[:n]
			break
		}
		buf = make([]byte, 4*len(buf))
	}
	var all []dumped
	for text := range strings.SplitSeq(string(buf), "\n\n") {
		header, body, _ := strings.Cut(text, "\n")
		id, itsBubble := goid.ParseHeader([]byte(header))
		if itsBubble != bubble {
			continue
		}
		_, state, _ := strings.Cut(header, "[")
		state, _, _ = strings.Cut(state, ",")
		g := dumped{id: id, state: state, frames: parseFrames(body)}
		if !slices.ContainsFunc(g.frames, isScaffolding) {
			all = append(all, g)
		}
	}
	return all
}

func isScaffolding(f frame) bool {
	return f.function == "testing/synctest.Test" || strings.HasSuffix(f.function, ".testingSynctestTest") ||
		strings.HasSuffix(f.function, "/sim.(*run).schedule")
}

// parseFrames reads a stack trace, in which each call is two lines:
//
//	main.(*T).f(0x1, 0x2)
//		/src/main.go:12 +0x1d
func parseFrames(trace string) []frame {
	var frames []frame
	function := ""
	for line := range strings.Lines(trace) {
		place, isPlace := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "\t")
		if !isPlace {
			function = line[:max(strings.LastIndexByte(line, '('), 0)]
			if strings.HasPrefix(line, "created by ") {
				function = "" // only its place is of use
			}
			continue
		}
		place, _, _ = strings.Cut(place, " +0x")
		if colon := strings.LastIndexByte(place, ':'); colon >= 0 {
			number, _ := strconv.Atoi(place[colon+1:])
			frames = append(frames, frame{function: function, file: place[:colon], line: number})
		}
	}
	return frames
}

// describeFailure returns an error of the given kind that lists the run's
// goroutines. The caller holds r.mu.
func (r *run) describeFailure(kind error, summary string) error {
	err := &runError{kind: kind, summary: summary}
	if r.explain {
		err.goroutines = r.describeAll(dumpBubble(r.bubble.Load()))
	}
	return err
}

// leakError is for a bubble that has ended with goroutines in it.
func (r *run) leakError() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.describeFailure(ErrLeak, "")
}

// describeAll returns a line for each goroutine, in the order of their actors'
// appearance. The caller holds r.mu.
func (r *run) describeAll(goroutines []dumped) []string {
	nameAll(r.cast.actors)
	order := make(map[*actor]int, len(r.cast.actors))
	for i, a := range r.cast.actors {
		order[a] = i
	}
	owned := make(map[any][]*actor) // the live actors that each owner is waiting for
	for _, t := range r.cast.threads {
		if owner := t.actor.who.Owner; owner != nil {
			owned[owner] = append(owned[owner], t.actor)
		}
	}
	for owner, actors := range owned {
		slices.SortFunc(actors, func(a, b *actor) int { return cmp.Compare(order[a], order[b]) })
		owned[owner] = slices.Compact(actors)
	}

	type ranked struct {
		rank int
		text string
	}
	var all []ranked
	for _, g := range goroutines {
		line := ranked{rank: len(order), text: "a goroutine " + stateInWords(g)}
		if t := r.cast.threads[g.id]; t != nil {
			line = ranked{rank: order[t.actor], text: t.actor.name + " " + doing(t, g, owned)}
		}
		caller, _ := usersCall(g.frames)
		if caller.file == "" && r.cast.threads[g.id] == nil && len(g.frames) > 0 {
			caller = g.frames[len(g.frames)-1] // the go statement, in some library
		}
		if caller.file != "" {
			line.text += " at " + caller.site()
		}
		all = append(all, line)
	}
	slices.SortFunc(all, func(a, b ranked) int { return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.text, b.text)) })
	lines := make([]string, len(all))
	for i, line := range all {
		lines[i] = line.text
	}
	return lines
}

// doing says what a thread is doing or waiting for.
func doing(t *thread, g dumped, owned map[any][]*actor) string {
	const most = 4
	switch {
	case t.parking != nil:
		return "is waiting for its turn"
	case t.waitVerb == "" || !g.blocked():
		return stateInWords(g)
	case t.waitObject == nil:
		return t.waitVerb
	}
	text := t.waitVerb + " " + t.waitObject.name
	var names []string
	for _, a := range owned[t.waitObject.who.ID] {
		if len(names) == most {
			names = append(names, "…")
			break
		}
		names = append(names, a.name)
	}
	if names != nil && t.waitObject.who.Kind != "machine" {
		text += " (" + strings.Join(names, ", ") + ")"
	}
	return text
}

func stateInWords(g dumped) string {
	state := strings.TrimSuffix(g.state, " (durable)")
	switch {
	case g.wantsMutex():
		return "waits for a mutex"
	case state == "running" || state == "runnable":
		return "is running"
	case state == "sleep":
		return "sleeps"
	case state == "chan receive":
		return "waits to receive from a channel"
	case state == "chan send":
		return "waits to send on a channel"
	}
	return "waits in " + state
}

// The watchdog's times are real. They decide only when to give up, so they are long
// enough for a machine that is very busy.
const (
	watchInterval = 100 * time.Millisecond

	// maxMutexWait is how long a mutex may be wanted while all else in the bubble is
	// blocked. Its holder could be outside the bubble, as with a shared logger's.
	maxMutexWait = time.Second

	maxIdleTime = 5 * time.Second  // with virtual time passing, and no step taken
	maxStepTime = 30 * time.Second // for one step
)

// A watchdog notices a run that has stopped taking steps.
//
// A wait for a mutex, or for anything outside the bubble, does not count as blocked
// to synctest. The scheduler then waits for ever, and no goroutine in the bubble can
// help it. The only way out is to leave the bubble behind.
type watchdog struct {
	run      *run
	progress uint64 // the run's, when it last changed
	checks   int    // since then
	sawMutex bool   // the last check found the run stalled on a mutex
}

// check is called every watchInterval. If it gives up on the run, it returns the result.
func (w *watchdog) check() (res result, gaveUp bool) {
	r := w.run
	if progress := r.progress.Load(); progress != w.progress {
		*w = watchdog{run: r, progress: progress}
		return result{}, false
	}
	w.checks++
	waited := time.Duration(w.checks) * watchInterval
	if waited >= maxIdleTime && r.idle.Load() {
		r.hopeless.Store(true)
	}
	due := waited%maxMutexWait == 0 || w.sawMutex
	if !due || r.bubble.Load() == 0 {
		return result{}, false
	}

	goroutines := dumpBubble(r.bubble.Load())
	couldRun := func(g dumped) bool { return !g.blocked() && !g.wantsMutex() }
	// It takes two looks, since a process that gets little CPU may be caught at a
	// mutex that is held only briefly.
	sawBefore := w.sawMutex
	w.sawMutex = slices.ContainsFunc(goroutines, dumped.wantsMutex) && !slices.ContainsFunc(goroutines, couldRun)
	switch {
	case r.progress.Load() != w.progress:
		return result{}, false
	case w.sawMutex && sawBefore:
		return r.abandon(goroutines, mutexSummary), true
	case waited >= maxStepTime:
		return r.abandon(goroutines, busySummary), true
	}
	return result{}, false
}

const (
	mutexSummary = "a mutex is held across a wait, and another goroutine wants it. " +
		"Release it before a call that may wait, or keep what it guards in a machine"
	busySummary = "a goroutine has run for 30s without a call into Heddle, or is waiting for something outside the simulation"
)

// abandon gives up on a run whose scheduler is stuck in a wait.
func (r *run) abandon(goroutines []dumped, summary string) result {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abandoned = true
	runs.Delete(r.bubble.Load())
	r.readMessages()

	res := result{err: r.err, steps: r.steps, decisions: r.decisions, log: r.log, actors: r.cast.actors}
	if res.err != nil {
		return res // it had failed already, and stalled in the cleanup
	}
	res.err = &runError{kind: ErrStalled, summary: summary, goroutines: r.describeAll(goroutines)}
	inWrite := func(p *parking) bool { return p.msg.verb == writeVerb }
	res.stalledOnWrite = summary == mutexSummary && slices.ContainsFunc(r.parked, inWrite)
	return res
}
