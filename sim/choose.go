package sim

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/task"
)

// Left alone, a run takes the usual step each time, at once, and its Net is perfect.
// A decision is one departure from that. A run is its list of decisions, so to
// shrink a failure is to shorten the list.
type decision struct {
	kind decisionKind

	// key says where it is made, in terms that mostly hold when other decisions are
	// taken away. For a switch it is the key of the step before.
	key uint64

	value uint64 // the key of the step switched to, a duration, a fault or a moment
	actor uint64 // of the step switched to
}

type decisionKind uint8

const (
	switchDecision decisionKind = iota // another step than the usual one
	pauseDecision                      // a step is held up
	faultDecision                      // an operation on the Net goes wrong
	momentDecision                     // Sometime does not return at once
)

// A chooser makes a run's decisions.
type chooser interface {
	// pick returns the next step, one of two or more.
	pick(runnable []*parking, usual, last *parking) *parking

	// pause returns how long to hold p up, or 0.
	pause(p *parking) time.Duration

	// value returns the value of a decision that a goroutine of the program makes,
	// or 0 for none. It may call draw for a random one. Unlike the other methods,
	// it is called by any goroutine, and so must change nothing.
	value(kind decisionKind, key uint64, draw func(*rand.Rand) uint64) uint64
}

// mix hashes two numbers into one, with the finishing steps of SplitMix64.
func mix(a, b uint64) uint64 {
	x := a*0x9e3779b97f4a7c15 + b + 1
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// stream returns a generator for one purpose, so that the draws for one do not
// shift those for another.
func stream(seed, purpose uint64) *rand.Rand {
	return rand.New(rand.NewPCG(mix(seed, purpose), mix(purpose, seed)))
}

// logUniform returns a duration from most/ratio to most, as likely to be in one
// order of magnitude as in another.
func logUniform(rng *rand.Rand, most time.Duration, ratio float64) time.Duration {
	d := time.Duration(float64(most) / math.Pow(ratio, rng.Float64()))
	return min(max(d, 1), most)
}

// A strategy is a way to pick steps. Each finds bugs that the others rarely do, so
// the seed chooses among them.
type strategy uint8

const (
	// uniform takes any step, with equal chances.
	uniform strategy = iota //nolint:unused // it is drawn by number, and is the default case

	// byActor takes the actor of the highest priority, and now and then sends that
	// actor to the bottom. It finds bugs that need one actor to get far ahead. This
	// is PCT: probabilistic concurrency testing.
	byActor

	// byStep gives each step a random priority when it parks, so that one may wait
	// for a long time. This is the basis of partial order sampling.
	byStep

	// sparse takes the usual step, apart from now and then.
	sparse

	numStrategies
)

// pauseWindow is the number of steps that share one allowance of MaxPause. With an
// allowance for each step, no timeout would be long enough for a correct program.
const pauseWindow = 512

// An explorer makes the decisions of one seed.
type explorer struct {
	seed     uint64
	maxPause time.Duration
	rng      *rand.Rand

	strategy strategy
	oneIn    int    // how rarely byActor and sparse interfere
	bottom   uint64 // a priority below every actor's

	offered     int           // steps that could have been paused
	pausePoints []int         // those in this window that will be, by their place in it
	allowance   time.Duration // what is left of this window's
}

func newExplorer(c Config, seed uint64) *explorer {
	rng := stream(seed, 0)
	return &explorer{
		seed:     seed,
		maxPause: c.MaxPause,
		rng:      rng,
		strategy: strategy(rng.IntN(int(numStrategies))),
		oneIn:    4 << rng.IntN(5),
		bottom:   1 << 32,
	}
}

func (e *explorer) pick(runnable []*parking, usual, _ *parking) *parking {
	switch e.strategy {
	case byActor:
		p := e.highest(runnable, func(p *parking) *uint64 { return &p.thread.actor.priority })
		if e.rng.IntN(e.oneIn) == 0 {
			e.bottom--
			p.thread.actor.priority = e.bottom
		}
		return p
	case byStep:
		return e.highest(runnable, func(p *parking) *uint64 { return &p.priority })
	case sparse:
		if e.rng.IntN(e.oneIn) != 0 {
			return usual
		}
	}
	return runnable[e.rng.IntN(len(runnable))]
}

// highest returns the step of the highest priority, and first draws any that are unset.
func (e *explorer) highest(runnable []*parking, priority func(*parking) *uint64) *parking {
	for _, p := range runnable {
		if field := priority(p); *field == 0 {
			*field = e.rng.Uint64() | 1<<63
		}
	}
	return slices.MaxFunc(runnable, func(a, b *parking) int { return cmp.Compare(*priority(a), *priority(b)) })
}

func (e *explorer) pause(*parking) time.Duration {
	place := e.offered % pauseWindow
	e.offered++
	if place == 0 {
		e.planPauses()
	}
	if e.allowance == 0 || !slices.Contains(e.pausePoints, place) {
		return 0
	}
	d := e.allowance
	switch e.rng.IntN(3) {
	case 0:
		d = 1 + time.Duration(e.rng.Int64N(int64(d)))
	case 1:
		d = logUniform(e.rng, d, 1e4)
	}
	e.allowance -= d
	return d
}

// planPauses picks up to three steps of the next window. How long the run will be
// is not known, so in the first window they are often all near its start.
func (e *explorer) planPauses() {
	span := pauseWindow
	if e.offered <= pauseWindow {
		span = []int{16, 40, 128, pauseWindow}[e.rng.IntN(4)]
	}
	e.allowance = e.maxPause
	e.pausePoints = e.pausePoints[:0]
	for range e.rng.IntN(4) {
		e.pausePoints = append(e.pausePoints, e.rng.IntN(span))
	}
}

func (e *explorer) value(_ decisionKind, key uint64, draw func(*rand.Rand) uint64) uint64 {
	return draw(stream(e.seed, key))
}

// decide makes a decision on one of the program's goroutines, and tells the
// scheduler of it.
func (g *goroutine) decide(kind decisionKind, key uint64, draw func(*rand.Rand) uint64) uint64 {
	value := g.run.chooser.value(kind, key, draw)
	if value != 0 {
		g.post(&message{kind: decisionMessage, decision: decision{kind: kind, key: key, value: value}})
	}
	return value
}

// Rand returns a new source of random numbers, which the seed determines. Like any
// rand.Rand it is for one goroutine at a time, so call Rand in each. Outside a
// simulation it is seeded at random.
func Rand() *rand.Rand {
	sched.Enter()
	return stream(sched.Uint64(), 0)
}

// Sometime returns at a point of the run that the seed picks: between any two steps,
// and no later than within from now. It is for a task that does harm, such as to
// kill a machine or to part two hosts. If ctx ends first, it returns that error.
//
// Outside a simulation it sleeps for a random part of within.
func Sometime(ctx context.Context, within time.Duration) error {
	g := current()
	within = max(within, 0)
	if g == nil {
		return task.Sleep(ctx, time.Duration(rand.Float64()*float64(within)))
	}
	g.Enter()

	// Steps bunch together at a few instants, which a random time would never hit.
	// So a moment is a share of the time, and then a number of steps.
	const shares = 1 << 20
	var key uint64
	hideFromRace(func() { key = mix(uint64(momentDecision), g.run.moments.Add(1)) })
	moment := g.decide(momentDecision, key, func(rng *rand.Rand) uint64 {
		share := rng.Uint64N(shares) * rng.Uint64N(2)
		steps := rng.Uint64N(8 << (2 * rng.UintN(4)))
		return steps*shares + share
	})
	until := time.Now().Add(within)
	if deadline, ok := ctx.Deadline(); ok {
		until = earliest(until, deadline)
	}
	if d := within / shares * time.Duration(moment%shares); d > 0 {
		if err := task.Sleep(ctx, d); err != nil {
			return err
		}
	}
	m := here(yieldMessage, "comes to its moment", sched.Who{})
	m.hold = &hold{steps: int(moment / shares), until: until, done: ctx.Done()}
	g.park(m)
	return abort.Check(ctx)
}
