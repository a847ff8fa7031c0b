package machinetest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
)

const (
	defaultWalk = 200
	maxShrink   = 2_000_000 // moves made while shrinking
)

// A choice is a move in a form that can be looked for in other configurations.
type choice struct {
	kind       MoveKind
	node, from int
	input      uint32
}

func (s *space) choiceOf(c *config, m move) choice {
	return choice{m.kind, m.node, s.sender(c, m), m.input}
}

// A result is what came of a move.
type result uint8

const (
	moved     result = iota
	barred           // by Within
	violated         // the Invariant
	collapsed        // the step failed, so there is no configuration after it
)

// advance makes a move from c to next, and judges that. It leaves its key in x.packed.
func (x *search[S, D, E]) advance(next, c *config, m move) (result, error) {
	st := x.stepFor(c, m)
	if st.failure != 0 {
		return collapsed, x.failures[st.failure]
	}
	x.apply(next, c, m, st)
	var tuple int
	x.packed, tuple = next.pack(x.packed[:0])
	v, err := x.judge(x.packed, tuple, &x.c)
	return [...]result{inside: moved, outside: barred, broken: violated}[v], err
}

func (x *search[S, D, E]) walkAll() {
	x.cut("Walks")
	for i := 0; i < x.sys.Walks && !x.over; i++ {
		x.walk(rand.New(rand.NewPCG(x.sys.Seed, uint64(i))))
	}
}

// walk takes one random path. Each has its own taste for each kind of move, or
// every walk would spend its faults at once and let timeouts drown deliveries.
func (x *search[S, D, E]) walk(random *rand.Rand) {
	var taste [Crash + 1]int
	for kind := range taste {
		if taste[kind] = 1 << random.IntN(7); MoveKind(kind) < Drop {
			taste[kind] <<= 4
		}
	}
	var path []choice
	c, next := new(config), new(config)
	x.unpack(c, x.rootKey)
	x.menu = x.moves(x.menu[:0], c)
	for len(path) < cmp.Or(x.sys.Depth, defaultWalk) && len(x.menu) > 0 {
		total := 0
		for _, m := range x.menu {
			total += taste[m.kind]
		}
		i, pick := 0, random.IntN(total)
		for ; pick >= taste[x.menu[i].kind]; i++ {
			pick -= taste[x.menu[i].kind]
		}
		m := x.menu[i]
		x.count(1)
		how, err := x.advance(next, c, m)
		if how == barred {
			x.menu = slices.Delete(x.menu, i, i+1)
			continue
		}
		path = append(path, x.choiceOf(c, m))
		if x.report.Depth = max(x.report.Depth, len(path)); how != collapsed && x.full() == "" {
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

// A run is a path that has been followed.
type run struct {
	choices []choice
	route   route
	how     result
	err     error
}

// follow makes those of the choices that are possible, up to the first failure.
func (x *search[S, D, E]) follow(choices []choice) (r run) {
	c, next := new(config), new(config)
	r.route.end = x.rootKey
	x.unpack(c, x.rootKey)
	for _, want := range choices {
		i := x.find(c, want)
		if i < 0 {
			continue
		}
		if r.how, r.err = x.advance(next, c, x.menu[i]); r.how == barred {
			continue
		}
		r.choices = append(r.choices, x.choiceOf(c, x.menu[i]))
		r.route = route{append(r.route.hops, hop{r.route.end, uint32(i)}), slices.Clone(x.packed)}
		if r.how == collapsed {
			r.route.end = nil
		}
		if r.err != nil {
			break
		}
		c, next = next, c
	}
	return r
}

// find returns the place of a choice in the menu of c, or -1. Leaving out earlier
// moves changes messages and timeouts, so one from the same source will do.
func (x *search[S, D, E]) find(c *config, want choice) int {
	x.menu = x.moves(x.menu[:0], c)
	if i := slices.IndexFunc(x.menu, func(m move) bool { return x.choiceOf(c, m) == want }); i >= 0 || want.kind == Send {
		return i
	}
	return slices.IndexFunc(x.menu, func(m move) bool {
		got := x.choiceOf(c, m)
		got.input = want.input
		return got == want
	})
}

// shrink fails the search with what is left of a path when every stretch that the
// failure does not need, and every such pair of moves, has been left out.
func (x *search[S, D, E]) shrink(path []choice, how result, err error) {
	best, effort := x.follow(path), 0
	if best.err == nil {
		x.fail(fmt.Errorf("%w: this path failed only the first time: %w", ErrNondeterministic, err), best.route)
		return
	}
	try := func(parts ...[]choice) bool {
		if effort += len(best.choices); effort > maxShrink {
			return false
		}
		r := x.follow(slices.Concat(parts...))
		if r.err == nil || r.how != how {
			return false
		}
		best = r
		return true
	}
	for before := len(path) + 1; len(best.choices) < before; {
		before = len(best.choices)
		for n := before - 1; n > 0; n = min(n-1, max(n/2, 16)) {
			for i := 0; i+n <= len(best.choices); {
				if !try(best.choices[:i], best.choices[i+n:]) {
					i += 1 + n/16
				}
			}
		}
		for i := 0; i < len(best.choices) && effort <= maxShrink; i++ {
			for j := i + 2; j < len(best.choices); j++ {
				try(best.choices[:i], best.choices[i+1:j], best.choices[j+1:])
			}
		}
	}
	x.fail(best.err, best.route)
}
