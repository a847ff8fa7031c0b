package sim

import (
	"slices"
	"time"
)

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
		r.idleTooLong.Store(true)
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

	res := r.resultLocked()
	if res.err != nil {
		return res // it had failed already, and stalled in the cleanup
	}
	res.err = &runError{kind: ErrStalled, summary: summary, goroutines: r.describeAll(goroutines)}
	inWrite := func(p *parking) bool { return p.msg.verb == writeVerb }
	res.stalledOnWrite = summary == mutexSummary && slices.ContainsFunc(r.parked, inWrite)
	return res
}
