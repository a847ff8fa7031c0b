package machinetest_test

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
)

// wire is two machines. The first sends its letters as it starts, and the state
// of the second is what it has received.
func wire(letters string) system {
	return system{Nodes: 2, Spec: func(i int, peers []ref) spec {
		s := machine.New("", 0, func(_ *int, m turn, ev string) step { return m.Transition(m.State() + ev) })
		s.Init = func(_ *int, m entry) step {
			for _, letter := range letters[:len(letters)*(1-i)] {
				_ = peers[1].Send(m.Context(), string(letter))
			}
			return m.Keep()
		}
		return s
	}}
}

func TestTheNetworkDoesJustWhatItIsAllowed(t *testing.T) {
	for want, allow := range map[string]func(*system){
		",a,ab":            func(*system) {},
		",a,ab,b,ba":       func(s *system) { s.Reorder = true },
		",a,ab,b":          func(s *system) { s.Drops = 1 },
		",a,aa,aab,ab,abb": func(s *system) { s.Duplicates = 1 },
		",a,ab,aba,abab,b": func(s *system) { s.Crashes = 1 },
		",a,aa,aab,ab,aba,abb,b,ba,baa,bab,bb,bba": func(s *system) { s.Duplicates, s.Reorder = 1, true },
	} {
		s, got := wire("ab"), map[string]bool{}
		s.Invariant = func(nodes []node) error { got[nodes[1].State] = true; return nil }
		allow(&s)
		machinetest.ExploreSystem(s)
		equal(t, slices.Sorted(maps.Keys(got)), slices.Sorted(strings.SplitSeq(want, ",")))
	}
}

func TestFaultsAreMovesThatCanBeReplayed(t *testing.T) {
	s := wire("abc")
	s.Drops, s.Duplicates = 1, 1
	s.Invariant = func(nodes []node) error {
		if nodes[1].State == "bb" {
			return errBoom
		}
		return nil
	}
	r := machinetest.ExploreSystem(s)
	fails(t, r, errBoom, "node 1: drop a from node 0", "node 1: duplicate b from node 0",
		"node 1: deliver b from node 0", "node 1: deliver b from node 0")
	nodes, err := s.Replay(r.Failure.Moves)
	equal(t, fmt.Sprint(nodes[1].State, " ", err), "bb boom")
}

func TestACrashKeepsOnlyWhatRestartReturns(t *testing.T) {
	for want, restart := range map[string]func(int, *int) int{"a0 b1": nil, "a0 a1 b1 b2": func(_ int, old *int) int { return *old }} {
		got := map[string]bool{}
		machinetest.ExploreSystem(system{
			Nodes: 1, Crashes: 1, Restart: restart,
			Events: func(int) []string { return []string{"x"} },
			Spec: func(int, []ref) spec {
				return newSpec(func(n *int, m turn, _ string) step {
					if m.State() == "a" {
						*n++
					}
					return m.Transition("b")
				})
			},
			Invariant: func(nodes []node) error { got[fmt.Sprint(nodes[0].State, *nodes[0].Data)] = true; return nil },
		})
		equal(t, slices.Sorted(maps.Keys(got)), strings.Fields(want))
	}
}

// pair is a system whose first machine gets the events, and whose second stops at its first.
func pair(first func(m turn, second ref) step, events ...string) system {
	return system{
		Nodes:  2,
		Events: func(i int) []string { return events[:len(events)*(1-i)] },
		Spec: func(i int, peers []ref) spec {
			return newSpec(func(_ *int, m turn, _ string) step {
				if i == 1 {
					return m.Stop()
				}
				return first(m, peers[1])
			})
		},
	}
}

func TestMaxInFlightBoundsAHeartbeatAndAStoppedMachineGetsNothing(t *testing.T) {
	s := pair(func(m turn, second ref) step {
		_ = second.TrySend("beat")
		return m.Keep().Every("pulse", time.Second, "tick")
	}, "tick")
	mentions(t, machinetest.ExploreSystem(s).Cut, "in flight")
	s.MaxInFlight, s.Reach = 3, func(nodes []node) bool { return nodes[1].Stopped }
	passes(t, machinetest.ExploreSystem(s), 5) // none to three in flight, and stopped
}

func TestACallBetweenNodesFailsRatherThanHangs(t *testing.T) {
	fails(t, machinetest.ExploreSystem(pair(func(m turn, second ref) step {
		_, _ = machine.Call(m.Context(), second, func(machine.Reply[int]) string { return "call" })
		return m.Keep()
	}, "x")), machinetest.ErrUnexplorable, "node 0: send x")
}

// A rule is what a random machine does with an event: its next state, and what it
// sends to whom, if it has fuel left.
type rule struct{ next, to, send int }

const fuel = 2

// naive counts the configurations of random machines as plainly as can be.
func naive(rules [][2][2]rule, s *machinetest.System[int, int, int]) int {
	type config struct {
		state, sent                [3]int
		links                      [3][3]string
		drops, duplicates, crashes int
	}
	seen := map[config]bool{}
	var visit func(c config)
	handle := func(c config, i, ev int) {
		r := rules[i][c.state[i]][ev]
		if c.state[i] = r.next; c.sent[i] < fuel {
			link := append([]byte(c.links[i][r.to]), byte(r.send))
			if s.Reorder && r.to != i {
				slices.Sort(link)
			}
			c.links[i][r.to], c.sent[i] = string(link), c.sent[i]+1
		}
		visit(c)
	}
	visit = func(c config) {
		if seen[c] {
			return
		}
		seen[c] = true
		handle(c, 0, 0)
		for i := range rules {
			if d := c; d.crashes < s.Crashes {
				d.state[i], d.links[i][i], d.crashes = 0, "", d.crashes+1
				visit(d)
			}
			for j, link := range c.links[i] {
				for k := range len(link) {
					less, more := c, c
					less.links[i][j], more.links[i][j] = link[:k]+link[k+1:], link[:k+1]+link[k:]
					if k == 0 || s.Reorder && i != j {
						handle(less, j, int(link[k]))
					}
					if less.drops++; less.drops <= s.Drops && i != j {
						visit(less)
					}
					if more.duplicates++; more.duplicates <= s.Duplicates && i != j {
						visit(more)
					}
				}
			}
		}
	}
	visit(config{})
	return len(seen)
}

func TestRandomSystemsHaveAsManyStatesAsANaiveSearchFinds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bit := func(label string) int { return rapid.IntRange(0, 1).Draw(t, label) }
		rules := make([][2][2]rule, 2+bit("nodes"))
		for i := range 4 * len(rules) {
			rules[i/4][i/2%2][i%2] = rule{bit("next"), rapid.IntRange(0, len(rules)-1).Draw(t, "to"), bit("send")}
		}
		s := machinetest.System[int, int, int]{
			Nodes: len(rules), Drops: bit("drops"), Duplicates: bit("duplicates"), Crashes: bit("crashes"), Reorder: bit("reorder") == 1,
			Events:  func(i int) []int { return make([]int, max(0, 1-i)) },
			Restart: func(_ int, sent *int) int { return *sent },
			Spec: func(i int, peers []machine.Ref[int]) machine.Spec[int, int, int] {
				return machine.New(0, 0, func(sent *int, m machine.Turn[int, int], ev int) machine.Step[int, int] {
					r := rules[i][m.State()][ev]
					if *sent < fuel {
						*sent++
						_ = peers[r.to].TrySend(r.send)
					}
					return m.Transition(r.next)
				})
			},
		}
		if r, want := machinetest.ExploreSystem(s), naive(rules, &s); r.States != want || r.Failure != nil || !r.Complete {
			t.Fatalf("%v, want %d states", r, want)
		}
	})
}

// counters is n machines that each count modulo 10, and fail when their sum is limit.
func counters(n, limit int) system {
	return system{
		Nodes:  n,
		Spec:   func(int, []ref) spec { return newSpec(counter) },
		Events: func(int) []string { return []string{"i", "iii"} },
		Invariant: func(nodes []node) error {
			sum := 0
			for _, n := range nodes {
				sum += *n.Data
			}
			return below(limit)("", &sum)
		},
	}
}

func TestTheReportDoesNotDependOnTheNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	cut := counters(4, 100)
	cut.MaxStates = 2500
	for _, s := range []system{counters(4, 20), cut} {
		runtime.GOMAXPROCS(1)
		alone := machinetest.ExploreSystem(s)
		runtime.GOMAXPROCS(4)
		synctest.Test(t, func(t *testing.T) { equal(t, machinetest.ExploreSystem(s), alone) }) // which leaves no goroutine
	}
	together := machinetest.Explore(twoPhase(3))
	runtime.GOMAXPROCS(1)
	equal(t, machinetest.Explore(twoPhase(3)), together)
}

func TestALongSearchReportsProgress(t *testing.T) {
	s := counters(5, 0)
	var seen []int
	s.Invariant, s.Depth, s.Progress = nil, 8, func(r machinetest.Report) { seen = append(seen, r.Transitions) }
	if r := machinetest.ExploreSystem(s); len(seen) != 1 || seen[0] < 100_000 || seen[0] > r.Transitions {
		t.Errorf("progress at %v of %v", seen, r)
	}
}

func TestWalksFindAndShrinkADeepFailureTheSameWayForOneSeed(t *testing.T) {
	s := system{
		Nodes: 8, Walks: 100, Depth: 300, Seed: 7,
		Events: func(int) []string { return []string{"up", "noise", "more noise"} },
		Spec: func(int, []ref) spec {
			return newSpec(func(n *int, m turn, ev string) step {
				if ev != "up" {
					return m.Transition(ev)
				}
				if *n++; *n == 12 {
					return m.Fail(errBoom)
				}
				return m.Keep()
			})
		},
	}
	r := machinetest.ExploreSystem(s)
	if r.Failure == nil || r.Complete {
		t.Fatal(r)
	}
	fails(t, r, errBoom, slices.Repeat([]string{r.Failure.Moves[0].String()}, 12)...)
	equal(t, machinetest.ExploreSystem(s), r)
	if s.Seed++; machinetest.ExploreSystem(s).Transitions == r.Transitions {
		t.Error("another seed took the same walk")
	}
}

func TestTheReportDoesNotDependOnTheOrderOfSendsThatMayOvertake(t *testing.T) {
	s := wire("")
	receiver := s.Spec
	s.Reorder, s.Spec = true, func(i int, peers []ref) spec {
		sp := receiver(i, peers)
		if i == 0 {
			sp.Init = func(_ *int, m entry) step {
				for letter := range map[string]int{"a": 0, "b": 0, "c": 0, "d": 0} {
					_ = peers[1].TrySend(letter)
				}
				return m.Keep()
			}
		}
		return sp
	}
	s.Invariant = func(nodes []node) error { return below(2)("", new(len(nodes[1].State))) }
	for s.Walks = range 2 {
		want := machinetest.ExploreSystem(s).String()
		for range 10 {
			equal(t, machinetest.ExploreSystem(s).String(), want)
		}
	}
}
