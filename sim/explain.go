package sim

import (
	"cmp"
	"runtime"
	"slices"
	"strconv"
	"strings"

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
	nameAll(r.actors.all)
	order := make(map[*actor]int, len(r.actors.all))
	for i, a := range r.actors.all {
		order[a] = i
	}
	owned := make(map[any][]*actor) // the live actors that each owner is waiting for
	for _, t := range r.actors.threads {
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
		t := r.actors.threads[g.id]
		line := ranked{rank: len(order), text: "a goroutine " + stateInWords(g)}
		if t != nil {
			line = ranked{rank: order[t.actor], text: t.actor.name + " " + doing(t, g, owned)}
		}
		caller, _ := usersCall(g.frames)
		if caller.file == "" && t == nil && len(g.frames) > 0 {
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
	case t.actor.who.Kind == "worker" && strings.HasPrefix(g.state, "coroutine"):
		return "is held by a task that has not given it up"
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
