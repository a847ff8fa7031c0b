package machinetest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
)

const (
	defaultWalkLength = 200
	maxShrinkMoves    = 2_000_000
)

// A choice is a move in a form that can be looked for in other configurations.
type choice struct {
	kind       MoveKind
	node, from int
	input      uint32
	variation  uint32 // the input of one of its variations, or 0
}

func (s *space) choiceOf(c *config, m move) choice {
	return choice{kind: m.kind, node: m.node, from: s.sender(c, m), input: m.input}
}

// An outcome is what came of a move.
type outcome uint8

const (
	moved           outcome = iota
	leftOut                 // by Within or MaxInFlight
	invariantFailed         // in the configuration after it
	stepFailed              // so there is no configuration after it
)

// advance makes a move from c to next, and judges next. It leaves the key of next
// in x.packed.
func (x *search[S, D, E]) advance(next, c *config, m move) (outcome, error) {
	st := x.stepFor(c, m)
	if st.failure != 0 {
		return stepFailed, x.failures[st.failure]
	}
	x.apply(next, c, m, st)
	var tupleLen int
	x.packed, tupleLen = next.pack(x.packed[:0])
	v, err := x.judge(x.packed, tupleLen, &x.c)
	return [...]outcome{inside: moved, outside: leftOut, broken: invariantFailed}[v], err
}

// variationsOf returns those of m, which is possible in c.
func (x *search[S, D, E]) variationsOf(c *config, m move) []variation {
	return x.variations(nil, c, m, x.stepFor(c, m))
}

func (x *search[S, D, E]) walkAll() {
	x.cut("Walks")
	for i := 0; i < x.sys.Walks && !x.over; i++ {
		x.walk(rand.New(rand.NewPCG(x.sys.Seed, uint64(i))))
	}
}

// weights say how likely a walk is to make each kind of move.
type weights [Kill + 1]int

// randomWeights gives each walk its own. With equal weights, every walk would
// spend its faults at once, and timeouts would crowd out deliveries.
func randomWeights(random *rand.Rand) (w weights) {
	for kind := range Crash + 1 {
		w[kind] = 1 << random.IntN(7)
		if !kind.isFault() {
			w[kind] *= 16
		}
	}
	// These end a machine, so they are as rare as faults.
	w[Shutdown], w[Kill] = w[Crash], w[Duplicate]
	return w
}

// pick returns the index of a random move of the menu.
func (w *weights) pick(random *rand.Rand, menu []move) int {
	total := 0
	for _, m := range menu {
		total += w[m.kind]
	}
	i, left := 0, random.IntN(total)
	for left >= w[menu[i].kind] {
		left -= w[menu[i].kind]
		i++
	}
	return i
}

// walk takes one random path.
func (x *search[S, D, E]) walk(random *rand.Rand) {
	weights := randomWeights(random)
	var path []choice
	c, next := new(config), new(config)
	x.unpack(c, x.rootKey)
	x.menu = x.moves(x.menu[:0], c)
	for len(path) < cmp.Or(x.sys.Depth, defaultWalkLength) && len(x.menu) > 0 {
		i := weights.pick(random, x.menu)
		m := x.menu[i]
		chosen := x.choiceOf(c, m)
		variations := x.variationsOf(c, m)
		if len(variations) > 0 && random.IntN(2) == 0 {
			m = variations[random.IntN(len(variations))].move
			chosen.variation = m.input
		}

		x.countTransitions(1)
		how, err := x.advance(next, c, m)
		if how == leftOut {
			x.menu = slices.Delete(x.menu, i, i+1)
			continue
		}
		path = append(path, chosen)
		x.report.Depth = max(x.report.Depth, len(path))
		if how != stepFailed && x.sizeBound() == "" {
			x.seen.Add(x.packed)
		}
		if err != nil {
			x.shrink(path, how, err)
			return
		}
		c, next = next, c
		x.menu = x.moves(x.menu[:0], c)
	}
}

// A trial is a path that has been followed.
type trial struct {
	choices []choice
	route   route
	how     outcome // of the last move
	err     error
}

// follow makes those of the choices that are possible, up to the first failure.
func (x *search[S, D, E]) follow(choices []choice) (t trial) {
	c, next := new(config), new(config)
	t.route.end = x.rootKey
	x.unpack(c, x.rootKey)
	for _, want := range choices {
		m, chosen, ok := x.find(c, want)
		if !ok {
			continue
		}
		t.how, t.err = x.advance(next, c, m)
		if t.how == leftOut {
			continue
		}
		t.choices = append(t.choices, chosen)
		t.route.hops = append(t.route.hops, hop{t.route.end, m})
		t.route.end = slices.Clone(x.packed)
		if t.how == stepFailed {
			t.route.end = nil
		}
		if t.err != nil {
			break
		}
		c, next = next, c
	}
	return t
}

// find returns the move in c that is closest to a choice, and its own choice.
// Leaving out earlier moves changes messages and timeouts, so one from the same
// source will do.
func (x *search[S, D, E]) find(c *config, want choice) (m move, chosen choice, ok bool) {
	x.menu = x.moves(x.menu[:0], c)
	sameSource := func(m move) bool { return m.kind == want.kind && m.node == want.node && x.sender(c, m) == want.from }
	i := slices.IndexFunc(x.menu, func(m move) bool { return sameSource(m) && m.input == want.input })
	if i < 0 && want.kind != Send {
		i = slices.IndexFunc(x.menu, sameSource)
	}
	if i < 0 {
		return m, chosen, false
	}
	m = x.menu[i]
	chosen = x.choiceOf(c, m)
	if want.variation != 0 {
		for _, v := range x.variationsOf(c, m) {
			if v.input == want.variation {
				chosen.variation = v.input
				return v.move, chosen, true
			}
		}
	}
	return m, chosen, true
}

// shrink fails the search with a path, after leaving out every stretch of it, and
// every pair of moves, that the failure does not need.
func (x *search[S, D, E]) shrink(path []choice, how outcome, err error) {
	best := x.follow(path)
	if best.err == nil {
		x.fail(fmt.Errorf("%w: this path failed only the first time: %w", ErrNondeterministic, err), best.route)
		return
	}

	// try makes best the path of these parts, if that fails in the same way.
	moves := 0
	try := func(parts ...[]choice) bool {
		moves += len(best.choices)
		if moves > maxShrinkMoves {
			return false
		}
		t := x.follow(slices.Concat(parts...))
		if t.err == nil || t.how != how {
			return false
		}
		best = t
		return true
	}

	for before := len(path) + 1; len(best.choices) < before; {
		before = len(best.choices)
		// The length of a stretch halves down to 16, and then falls by one.
		for n := before - 1; n > 0; n = min(n-1, max(n/2, 16)) {
			for i := 0; i+n <= len(best.choices); {
				shorter := try(best.choices[:i], best.choices[i+n:])
				if !shorter {
					i += 1 + n/16
				}
			}
		}
		for i := 0; i < len(best.choices) && moves <= maxShrinkMoves; i++ {
			for j := i + 2; j < len(best.choices); j++ {
				try(best.choices[:i], best.choices[i+1:j], best.choices[j+1:])
			}
		}
	}
	x.fail(best.err, best.route)
}
