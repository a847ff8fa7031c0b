package main

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
)

type (
	node   = machinetest.Node[Role, Member]
	system = machinetest.System[Role, Member, Event]
)

var errTwoLeaders = errors.New("two leaders")

func oneLeaderATerm(nodes []node) error {
	for i, a := range nodes {
		for j, b := range nodes[:i] {
			if a.State == Leader && b.State == Leader && a.Data.Term == b.Data.Term {
				return fmt.Errorf("%w in term %d: members %d and %d", errTwoLeaders, a.Data.Term, j, i)
			}
		}
	}
	return nil
}

// upTo is the cluster up to a term, with a lost message and a crash.
func upTo(term int) system {
	return system{
		Nodes:     members,
		Spec:      NewMember,
		Drops:     1,
		Crashes:   1,
		Restart:   func(_ int, old *Member) Member { return old.Recover() },
		Invariant: oneLeaderATerm,
		Within: func(nodes []node) bool {
			return !slices.ContainsFunc(nodes, func(n node) bool { return n.Data.Term > term })
		},
		Reach: func(nodes []node) bool {
			return slices.ContainsFunc(nodes, func(n node) bool { return n.State == Leader && n.Data.Term == term })
		},
	}
}

func TestAtMostOneLeaderATerm(t *testing.T) {
	r := machinetest.ExploreSystem(upTo(2))
	t.Log(r)
	if r.Failure != nil || !r.Complete {
		t.Fail()
	}
}

func TestRandomWalksGoFurther(t *testing.T) {
	s := upTo(5)
	s.Drops, s.Duplicates, s.Crashes, s.Reorder, s.Walks = 3, 3, 3, true, 30
	if r := machinetest.ExploreSystem(s); r.Failure != nil {
		t.Fatal(r)
	}
}

// votesTwice is a member that pays no heed to having voted for another.
func votesTwice(id int, peers []machine.Ref[Event]) machine.Spec[Role, Member, Event] {
	spec := NewMember(id, peers)
	spec.OnEvent = func(d *Member, m turn, ev Event) step {
		if _, asked := ev.(RequestVote); asked && d.VotedFor != id {
			d.VotedFor = nobody
		}
		return d.handle(m, ev)
	}
	return spec
}

func forgetsItsVote(_ int, old *Member) Member {
	d := old.Recover()
	d.VotedFor = nobody
	return d
}

func TestPlantedBugsAreFoundByAShortestPath(t *testing.T) {
	// Two members each time out, have a request delivered and have a vote delivered.
	// Forgetting takes a crash as well.
	for _, bug := range []struct {
		name  string
		plant func(*system)
		moves int
	}{
		{"voting twice", func(s *system) { s.Spec = votesTwice }, 6},
		{"forgetting the vote", func(s *system) { s.Restart = forgetsItsVote }, 7},
	} {
		t.Run(bug.name, func(t *testing.T) {
			s := upTo(2)
			bug.plant(&s)
			r := machinetest.ExploreSystem(s)
			t.Log(r)
			if r.Failure == nil || !errors.Is(r.Failure.Err, errTwoLeaders) || len(r.Failure.Moves) != bug.moves {
				t.Fatalf("want two leaders after %d moves", bug.moves)
			}
			if _, err := s.Replay(r.Failure.Moves); !errors.Is(err, errTwoLeaders) {
				t.Errorf("replayed with the bug: %v", err)
			}
			if _, err := upTo(2).Replay(r.Failure.Moves); err == nil || !strings.Contains(err.Error(), "not possible") {
				t.Errorf("replayed without the bug: %v", err)
			}

			s.Walks, s.Seed = 10_000, 1
			r = machinetest.ExploreSystem(s)
			t.Log(r)
			if r.Failure == nil || !errors.Is(r.Failure.Err, errTwoLeaders) || len(r.Failure.Moves) > 2*bug.moves {
				t.Errorf("want walks to find two leaders, by a short path")
			}
		})
	}
}

func TestALiveClusterReplacesEachLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		if err := run(t.Context(), &out, 20); err != nil {
			t.Fatal(err)
		}
		elected, last := 0, 0
		for line := range strings.Lines(out.String()) {
			var term, id int
			if _, err := fmt.Sscanf(line, "term %d: member %d leads", &term, &id); err != nil {
				continue
			}
			if term <= last {
				t.Errorf("a leader of term %d after one of term %d", term, last)
			}
			elected, last = elected+1, term
		}
		if elected != 20 {
			t.Errorf("%d leaders, want 20:\n%s", elected, &out)
		}
	})
}

// BenchmarkExplore searches the whole space up to term 2. Set GOMAXPROCS to
// compare cores: -cpu is applied too late for the first run of a b.Loop.
func BenchmarkExplore(b *testing.B) {
	transitions := 0
	for b.Loop() {
		s := upTo(2)
		s.Progress = func(machinetest.Report) {}
		transitions += machinetest.ExploreSystem(s).Transitions
	}
	rate := float64(transitions) / b.Elapsed().Seconds()
	b.ReportMetric(rate, "transitions/s")
	b.ReportMetric(rate/float64(runtime.GOMAXPROCS(0)), "transitions/s/core")
}

// BenchmarkMemory measures the live heap throughout that search, and reports
// it for each configuration: near the end, and at worst, which is near the start.
func BenchmarkMemory(b *testing.B) {
	live := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	var most, last float64
	for b.Loop() {
		s, before := upTo(2), live()
		s.Progress = func(r machinetest.Report) {
			last = (live() - before) / float64(r.States)
			most = max(most, last)
		}
		machinetest.ExploreSystem(s)
	}
	b.ReportMetric(last, "B/configuration")
	b.ReportMetric(most, "worst-B/configuration")
}
