package sim

import (
	"errors"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/heddle-go/heddle/internal/value/describe"
	"github.com/heddle-go/heddle/task"
)

// A failure is shrunk by running the program with fewer of its decisions, and
// keeping each run that fails in the same way. The effort is counted in runs and
// steps, not in time, so that a seed always shrinks to the same story.
const (
	shrinkRuns     = 500
	shrinkSteps    = 60_000
	improvisedRuns = 150 // of those runs, the most that findFewerSwitches takes
)

// A replayer makes the decisions in a list, wherever they still apply.
type replayer struct {
	planned map[decisionPlace]decision // never changed

	// If improvise is not nil, the replayer also switches at random, once in oneIn picks.
	improvise *rand.Rand
	oneIn     int
}

type decisionPlace struct {
	kind decisionKind
	key  uint64
}

func newReplayer(decisions []decision) *replayer {
	r := &replayer{planned: make(map[decisionPlace]decision, len(decisions))}
	for _, d := range decisions {
		r.planned[decisionPlace{d.kind, d.key}] = d
	}
	return r
}

func (r *replayer) pick(runnable []*parking, usual, last *parking) *parking {
	if r.improvise != nil && r.improvise.IntN(r.oneIn) == 0 {
		return runnable[r.improvise.IntN(len(runnable))]
	}
	d, ok := r.planned[decisionPlace{switchDecision, last.key}]
	if !ok {
		return usual
	}
	if i := slices.IndexFunc(runnable, func(p *parking) bool { return p.key == d.value }); i >= 0 {
		return runnable[i]
	}
	// That very step is not there, but its actor may be, at an earlier or a later one.
	if i := slices.IndexFunc(runnable, func(p *parking) bool { return p.thread.actor.id == d.actor }); i >= 0 {
		return runnable[i]
	}
	return usual
}

func (r *replayer) pause(p *parking) time.Duration {
	return time.Duration(r.planned[decisionPlace{pauseDecision, p.key}].value)
}

func (r *replayer) value(kind decisionKind, key uint64, _ func(*rand.Rand) uint64) uint64 {
	return r.planned[decisionPlace{kind, key}].value
}

// A shrinker is the shrinking of one failure.
type shrinker struct {
	search *search
	seed   uint64
	want   string // the signature of the failure
	best   result // the failed run with the fewest decisions so far

	runs, steps int // spent
}

// shrink returns a run that fails as found does, with as few decisions as it can find.
func (s *search) shrink(seed uint64, found result) result {
	k := &shrinker{search: s, seed: seed, want: signature(found.err), best: found}
	k.removeDecisions()
	k.findFewerSwitches()
	if len(k.best.decisions) == len(found.decisions) {
		return found
	}
	// The trials did not describe their deadlocks and leaks, so the best is run again.
	final := s.execute(newRun(s.config, seed, newReplayer(k.best.decisions)))
	if signature(final.err) != k.want {
		return found
	}
	return final
}

func (k *shrinker) exhausted() bool { return k.runs >= shrinkRuns || k.steps >= shrinkSteps }

// try makes a run, and keeps it if it is better than the best.
func (k *shrinker) try(ch chooser) (better bool) {
	config := k.search.config
	config.MaxSteps = min(config.MaxSteps, 2*k.best.steps+100) // the usual order may never end
	r := newRun(config, k.seed, ch)
	r.explain = false
	res := k.search.execute(r)
	k.runs++
	k.steps += res.steps
	if errors.Is(res.err, ErrStalled) {
		k.runs = shrinkRuns // each of those takes seconds
	}
	better = signature(res.err) == k.want && len(res.decisions) < len(k.best.decisions)
	if better {
		k.best = res
	}
	return better
}

// removeDecisions tries the run without stretches of its decisions: long stretches
// first, and in the end single ones, until none of those can go.
func (k *shrinker) removeDecisions() {
	for size := len(k.best.decisions); size > 0 && !k.exhausted(); {
		removed := false
		// From the end, since a late decision does not disturb those before it.
		for end := len(k.best.decisions); end > 0 && !k.exhausted(); end -= size {
			end = min(end, len(k.best.decisions))
			rest := slices.Delete(slices.Clone(k.best.decisions), max(end-size, 0), end)
			better := k.try(newReplayer(rest))
			removed = removed || better
		}
		if size > 1 || !removed {
			size /= 2
		}
	}
}

// findFewerSwitches keeps the pauses and faults, and tries a few switches at random
// in place of those that are left. Many may be left that depend on each other, where
// one at another point would do.
func (k *shrinker) findFewerSwitches() {
	isSwitch := func(d decision) bool { return d.kind == switchDecision }
	rng := stream(k.seed, 1)
	for range improvisedRuns {
		others := slices.DeleteFunc(slices.Clone(k.best.decisions), isSwitch)
		switches := len(k.best.decisions) - len(others)
		if switches <= 1 || k.exhausted() {
			return
		}
		ch := newReplayer(others)
		ch.improvise = rng
		ch.oneIn = max(2, k.best.steps/(1+rng.IntN(2*switches)))
		better := k.try(ch)
		if better {
			k.removeDecisions()
		}
	}
}

var address = regexp.MustCompile(`0x[0-9a-f]{6,}`)

// signature returns what two runs have in common if they fail in the same way. It
// leaves out stacks and addresses, which differ even then.
func signature(err error) string {
	if err == nil {
		return ""
	}
	if own, ok := err.(*runError); ok {
		return own.kind.Error()
	}
	text := describe.Error(err)
	if _, panicked := errors.AsType[*task.PanicError](err); panicked {
		text, _, _ = strings.Cut(text, "\n\ngoroutine ")
	}
	return "error: " + address.ReplaceAllString(text, "0x…")
}
