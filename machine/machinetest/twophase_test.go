package machinetest_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
)

// commit is Lamport's TwoPhase as one machine: its state is the transaction
// manager's, and an event is an action, which does nothing unless it is enabled.
type commit struct {
	rm                    []byte // working, prepared, committed or aborted, by initial
	heard                 uint8  // a bit for each resource manager, as is sentPrepared
	sentPrepared          uint8
	sentCommit, sentAbort bool
}

type action struct {
	name string
	rm   int
}

func (d *commit) handle(m machine.Turn[string, action], a action) machine.Step[string, action] {
	undecided, bit := m.State() == "init", uint8(1)<<a.rm
	switch {
	case a.name == "TMRcvPrepared" && undecided:
		d.heard |= d.sentPrepared & bit
	case a.name == "TMCommit" && undecided && d.heard == 1<<len(d.rm)-1:
		d.sentCommit = true
		return m.Transition("committed")
	case a.name == "TMAbort" && undecided:
		d.sentAbort = true
		return m.Transition("aborted")
	case a.name == "RMPrepare" && d.rm[a.rm] == 'w':
		d.rm[a.rm], d.sentPrepared = 'p', d.sentPrepared|bit
	case a.name == "RMChooseToAbort" && d.rm[a.rm] == 'w', a.name == "RMRcvAbortMsg" && d.sentAbort:
		d.rm[a.rm] = 'a'
	case a.name == "RMRcvCommitMsg" && d.sentCommit:
		d.rm[a.rm] = 'c'
	}
	return m.Keep()
}

func twoPhase(managers int) machinetest.Model[string, commit, action] {
	events := []action{{name: "TMCommit"}, {name: "TMAbort"}}
	for rm := range managers {
		for _, name := range []string{"TMRcvPrepared", "RMPrepare", "RMChooseToAbort", "RMRcvCommitMsg", "RMRcvAbortMsg"} {
			events = append(events, action{name, rm})
		}
	}
	return machinetest.Model[string, commit, action]{
		Spec: func() machine.Spec[string, commit, action] {
			return machine.New("init", commit{rm: slices.Repeat([]byte{'w'}, managers)}, (*commit).handle)
		},
		Events: events,
		Invariant: func(_ string, d *commit) error {
			if slices.Contains(d.rm, 'a') && slices.Contains(d.rm, 'c') {
				return errors.New("inconsistent")
			}
			return nil
		},
		Reach: func(_ string, d *commit) bool { return slices.Contains(d.rm, 'c') },
	}
}

func TestTwoPhaseCommitHasTheKnownNumberOfStates(t *testing.T) {
	for managers, states := range map[int]int{3: 288, 5: 8832} {
		t.Run(fmt.Sprint(managers), func(t *testing.T) { passes(t, machinetest.Explore(twoPhase(managers)), states) })
	}
}

// BenchmarkTwoPhase is one machine, so every move runs a callback.
func BenchmarkTwoPhase(b *testing.B) {
	transitions := 0
	for b.Loop() {
		transitions += machinetest.Explore(twoPhase(5)).Transitions
	}
	b.ReportMetric(float64(transitions)/b.Elapsed().Seconds(), "transitions/s")
}

// BenchmarkTwoPhaseMemory reports the live heap for each configuration, near the end.
func BenchmarkTwoPhaseMemory(b *testing.B) {
	var before, now runtime.MemStats
	for b.Loop() {
		m := twoPhase(6)
		m.Progress = func(r machinetest.Report) {
			runtime.GC()
			runtime.ReadMemStats(&now)
			b.ReportMetric(float64(now.HeapAlloc-before.HeapAlloc)/float64(r.States), "B/configuration")
		}
		runtime.GC()
		runtime.ReadMemStats(&before)
		machinetest.Explore(m)
	}
}
