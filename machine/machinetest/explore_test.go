package machinetest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/machine/machinetest"
	"github.com/heddle-go/heddle/task"
)

// counter adds 1 or 3, modulo 10.
func counter(n *int, m turn, ev string) step {
	*n = (*n + len(ev)) % 10
	return m.Keep()
}

func below(limit int) func(string, *int) error {
	return func(_ string, n *int) error {
		if *n >= limit {
			return errBoom
		}
		return nil
	}
}

func TestAFailureComesByAShortestPathThatADriverReplays(t *testing.T) {
	m := newModel(counter, "i", "iii")
	m.Invariant = below(7)
	r := machinetest.Explore(m)
	fails(t, r, errBoom, "send i", "send iii", "send iii")
	equal(t, *machinetest.Replay(t, m.Spec(), r.Failure.Moves).Data(), 7)

	m.Invariant = below(0)
	fails(t, machinetest.Explore(m), errBoom)
}

func TestBoundsCutASearchOnlyIfThereIsMore(t *testing.T) {
	for _, c := range []struct {
		depth, maxStates, states int
		cut                      string
	}{
		{0, 0, 10, ""}, {9, 0, 10, ""}, {8, 0, 9, "Depth"}, {0, 10, 10, ""}, {0, 9, 9, "MaxStates"}, {0, 1, 1, "MaxStates"},
	} {
		m := newModel(counter, "i")
		m.Depth, m.MaxStates, m.Invariant = c.depth, c.maxStates, func(_ string, n *int) error {
			equal(t, *n < c.states, true)
			return nil
		}
		if r := machinetest.Explore(m); r.States != c.states || r.Cut != c.cut || r.Complete != (c.cut == "") || r.Failure != nil {
			t.Errorf("%+v: %v", c, r)
		}
	}
}

func TestWithinLeavesConfigurationsOutAndReachSeesOnlyTheRest(t *testing.T) {
	m := newModel(counter, "i")
	m.Within, m.Invariant = func(_ string, n *int) bool { return *n < 5 }, below(5)
	m.Reach = func(_ string, n *int) bool { return *n == 4 }
	passes(t, machinetest.Explore(m), 5)
	m.Reach = func(_ string, n *int) bool { return *n == 5 }
	fails(t, machinetest.Explore(m), machinetest.ErrUnreached)
	m.Within = func(string, *int) bool { return false }
	mentions(t, machinetest.Explore(m), "nothing was checked")
}

func TestEveryWayToFailIsFound(t *testing.T) {
	machinetest.Impatient(t)
	for name, c := range map[string]struct {
		end  func(m turn) step
		want error
	}{
		"Fail":      {func(m turn) step { return m.Fail(errBoom) }, errBoom},
		"Unhandled": {turn.Unhandled, machine.ErrUnhandled},
		"Exit":      {func(m turn) step { m.Process().Exit(errBoom); return m.Keep() }, errBoom},
		"Then":      {func(m turn) step { return m.Keep().Then("x") }, machinetest.ErrEndless},
		"Scope":     {func(m turn) step { m.Scope(); return m.Keep() }, machinetest.ErrUnexplorable},
	} {
		t.Run(name, func(t *testing.T) {
			fails(t, machinetest.Explore(newModel(func(_ *int, m turn, _ string) step {
				if m.State() == "a" {
					return m.Transition("b")
				}
				return c.end(m)
			}, "x")), c.want, "send x", "send x")
		})
	}
}

func TestAPanicAnywhereIsAFailure(t *testing.T) {
	for name, plant := range map[string]func(*model, *spec){
		"Init":      func(_ *model, s *spec) { s.Init = func(*int, entry) step { panic("boom") } },
		"OnEnter":   func(_ *model, s *spec) { s.OnEnter = func(*int, entry, string) step { panic("boom") } },
		"OnEvent":   func(_ *model, s *spec) { s.OnEvent = func(*int, turn, string) step { panic("boom") } },
		"OnStop":    func(_ *model, s *spec) { s.OnStop = func(*int, context.Context, string, error) { panic("boom") } },
		"Invariant": func(m *model, _ *spec) { m.Invariant = func(string, *int) error { panic("boom") } },
		"Emits":     func(m *model, _ *spec) { m.Emits = func(string, string) []string { panic("boom") } },
	} {
		s := newSpec(func(_ *int, m turn, _ string) step { return m.Stop() })
		s.Init = func(_ *int, m entry) step { return m.Keep().StateTask(idle) }
		m := model{Spec: func() spec { return s }, Events: []string{"x"}}
		plant(&m, &s)
		if r := machinetest.Explore(m); r.Failure == nil {
			t.Errorf("%s: %v", name, r)
		} else if p, ok := errors.AsType[*task.PanicError](r.Failure.Err); !ok || p.Value != "boom" {
			t.Errorf("%s: %v", name, r)
		}
	}
}

func TestALongChainOfInjectionIsNoFailure(t *testing.T) {
	passes(t, machinetest.Explore(newModel(func(n *int, m turn, ev string) step {
		if *n++; *n < 50_000 {
			return m.Keep().Then(ev)
		}
		return m.Stop()
	}, "x")), 2)
}

func TestAnyTimeoutMayExpireNextAndTimeIsNotCompared(t *testing.T) {
	m := model{Spec: func() spec {
		s := newSpec(func(n *int, m turn, ev string) step {
			*n = *n*10 + len(ev)
			return m.Keep()
		})
		s.Init = func(_ *int, m entry) step {
			return m.Keep().StateTimeout(time.Second+rand.N(time.Second), "i").NamedTimeout("n", time.Hour, "ii").EventTimeout(time.Minute, "iii")
		}
		return s
	}}
	// Nothing, 1, 2, 12, 21, and each of those after a 3, which only comes first.
	passes(t, machinetest.Explore(m), 10)

	m.Invariant = below(321)
	r := machinetest.Explore(m)
	fails(t, r, errBoom, "expire iii (event timeout)", `expire ii (timeout "n")`, "expire i (state timeout)")
	equal(t, *machinetest.Replay(t, m.Spec(), r.Failure.Moves).Data(), 321)
}

func TestTheOrderOfArmingIsNotCompared(t *testing.T) {
	passes(t, machinetest.Explore(newModel(func(_ *int, m turn, ev string) step {
		return m.Keep().Every(ev, time.Second, ev).NamedTask(ev, idle).StateTask(idle)
	}, "x", "y")), 4)
}

func TestOnlyARunningTaskEmits(t *testing.T) {
	m := newModel(func(n *int, m turn, ev string) step {
		switch ev {
		case "start":
			return m.Transition("b").StateTask(idle).NamedTask("watch", idle)
		case "done":
			equal(t, m.State(), "b")
			return m.Transition("c")
		}
		return m.Fail(errBoom)
	}, "start")
	m.Emits = func(state, task string) []string {
		return map[string][]string{"b": {"done"}, "c": {"done"}, "cwatch": {"alarm"}}[state+task]
	}
	r := machinetest.Explore(m)
	fails(t, r, errBoom, "send start", "emit done from state task", `emit alarm from task "watch"`)
	_, err := machinetest.Replay(t, m.Spec(), r.Failure.Moves).Stopped()
	equal(t, err, errBoom)
	mentions(t, panicOf(func() { machinetest.Replay(nil, m.Spec(), r.Failure.Moves[1:]) }), "move 1 (emit done from state task) is not possible")
}

func TestTheWorldCanGetAheadOfASendToSelf(t *testing.T) {
	m := model{Events: []string{"early"}, Spec: func() spec {
		s := newSpec(func(_ *int, m turn, ev string) step {
			if ev == "ready" && m.State() == "early" {
				return m.Fail(errBoom)
			}
			return m.Transition(ev)
		})
		s.Init = func(_ *int, m entry) step {
			equal(t, m.Self().TrySend("ready"), nil)
			return m.Keep()
		}
		return s
	}}
	r := machinetest.Explore(m)
	fails(t, r, errBoom, "send early", "deliver ready from itself")
	_, err := machinetest.Replay(t, m.Spec(), r.Failure.Moves).Stopped()
	equal(t, err, errBoom)
}

// gate handles "work" only in the state "open". Any other event names the next
// state, except that there is no way out of "jammed".
func gate(_ *int, m turn, ev string) step {
	switch {
	case ev == "work" && m.State() != "open":
		return m.Postpone()
	case ev == "work" || m.State() == "jammed":
		return m.Keep()
	case ev == "stop":
		return m.Stop()
	}
	return m.Transition(ev)
}

func limited(m model, maxPostponed int) model {
	s := m.Spec()
	s.MaxPostponed = maxPostponed
	m.Spec = func() spec { return s }
	return m
}

func TestAPostponedEventThatNoPathHandlesIsFound(t *testing.T) {
	never := machinetest.ErrNeverHandled
	passes(t, machinetest.Explore(limited(newModel(gate, "work", "open", "a"), 2)), 4)
	passes(t, machinetest.Explore(limited(newModel(gate, "work", "open", "stop"), 2)), 6)
	fails(t, machinetest.Explore(limited(newModel(gate, "work", "b"), 2)), never, "send work")
	fails(t, machinetest.Explore(limited(newModel(gate, "work", "stop"), 2)), never, "send work")
	fails(t, machinetest.Explore(limited(newModel(gate, "work", "open", "jammed"), 2)), never, "send work", "send jammed")

	t.Run("with no limit to the queue", func(t *testing.T) {
		m := newModel(gate, "work", "b", "stop")
		m.Depth = 6
		fails(t, machinetest.Explore(m), never, "send work")
		m.Depth, m.MaxStates = 0, 30
		fails(t, machinetest.Explore(m), never, "send work")
	})
}

func TestABoundIsNoProofThatAnEventIsNeverHandled(t *testing.T) {
	for name, opens := range map[string]func(n *int, m turn, ev string) bool{
		"by its data":  func(n *int, _ turn, ev string) bool { *n += len(ev) % 2; return *n >= 20 },
		"by the queue": func(_ *int, m turn, _ string) bool { return m.Postponed() >= 20 },
	} {
		m := newModel(func(n *int, m turn, ev string) step {
			if m.State() == "a" && opens(n, m, ev) {
				return m.Transition("open")
			}
			return gate(n, m, ev)
		}, "work", "a")
		m.Depth = 8
		if r := machinetest.Explore(m); r.Failure != nil || r.Complete {
			t.Errorf("%s: %v", name, r)
		}
	}
}

func TestTheReportListsThePairsCovered(t *testing.T) {
	equal(t, machinetest.Explore(limited(newModel(gate, "work", "open"), 1)).Pairs, []machinetest.Pair{
		{State: "a", Event: "open", Handled: true},
		{State: "a", Event: "work", Postponed: true},
		{State: "open", Event: "open", Handled: true},
		{State: "open", Event: "work", Handled: true},
	})
}

func TestACallbackThatIsNotDeterministicIsReported(t *testing.T) {
	calls, armed := 0, false
	for name, h := range map[string]handler{
		"random":   func(n *int, m turn, _ string) step { *n = rand.N(2); return m.Keep() },
		"a global": func(n *int, m turn, _ string) step { calls++; *n = calls; return m.Keep() },
		"a map's order": func(_ *int, m turn, _ string) step {
			for to := range map[string]int{"b": 0, "c": 0} {
				return m.Transition(to)
			}
			return m.Keep()
		},
		"another callback": func(_ *int, m turn, ev string) step {
			if armed = armed || ev == "y"; armed {
				return m.Transition("b")
			}
			return m.Keep()
		},
	} {
		if r := machinetest.Explore(newModel(h, "x", "y")); r.Failure == nil || !errors.Is(r.Failure.Err, machinetest.ErrNondeterministic) {
			t.Errorf("%s: %v", name, r)
		}
	}
}

func TestBranchesShareNoMemory(t *testing.T) {
	type entry struct{ tags []int }
	type data struct {
		set   map[int]*entry
		order []int
		last  error
	}
	type event struct {
		entry *entry
		err   error
	}
	initial := data{set: map[int]*entry{}, order: make([]int, 0, 8)}
	m := machinetest.Model[int, data, event]{
		Spec: func() machine.Spec[int, data, event] {
			return machine.New(0, initial, func(d *data, m machine.Turn[int, event], ev event) machine.Step[int, event] {
				if key := ev.entry.tags[0]; d.set[key] == nil {
					ev.entry.tags[0] = -1
					d.set[key], d.order, d.last = ev.entry, append(d.order, key), fmt.Errorf("read: %w", ev.err)
				}
				return m.Keep()
			})
		},
		Invariant: func(_ int, d *data) error {
			defer clear(d.set)
			if len(d.set) != len(d.order) || slices.Contains(d.order, -1) || d.last != nil && !errors.Is(d.last, io.EOF) {
				return errBoom
			}
			return nil
		},
	}
	for i := range 4 {
		m.Events = append(m.Events, event{&entry{[]int{i}}, io.EOF})
	}
	passes(t, machinetest.Explore(m), 1+4+4*3+4*3*2+4*3*2*1)
	equal(t, len(initial.set)+m.Events[0].entry.tags[0], 0)
}

func TestWhatCannotBeCopiedIsAFailureThatNamesTheField(t *testing.T) {
	type data struct{ done chan int }
	type event struct{ then func() }
	m := machinetest.Model[int, data, event]{Events: []event{{}}, Spec: func() machine.Spec[int, data, event] {
		return machine.New(0, data{}, func(d *data, m machine.Turn[int, event], _ event) machine.Step[int, event] {
			d.done = make(chan int)
			return m.Keep()
		})
	}}
	r := machinetest.Explore(m)
	fails(t, r, machinetest.ErrUnexplorable, "send event{then: nil}")
	mentions(t, r.Failure.Err, "Data.done, of type chan int")
	m.Events[0].then = func() {}
	mentions(t, machinetest.Explore(m), "event.then, of type func()")
}

func TestAMistakenModelPanics(t *testing.T) {
	m := newModel(counter)
	m.Depth = -1
	mentions(t, panicOf(func() { machinetest.Explore(m) }), "Depth is negative")
	mentions(t, panicOf(func() { machinetest.Explore(model{}) }), "Model.Spec is nil")
	mentions(t, panicOf(func() { machinetest.ExploreSystem(system{Spec: func(int, []ref) spec { return spec{} }}) }), "Nodes")
}

func TestSentinelErrorsWithOneTextStayApart(t *testing.T) {
	read, write := errors.New("closed"), errors.New("closed")
	for _, wrap := range []func(error) error{
		func(err error) error { return err },
		func(err error) error { return fmt.Errorf("session: %w", err) },
	} {
		m := machinetest.Model[int, error, string]{
			Events: []string{"read", "write"},
			Spec: func() machine.Spec[int, error, string] {
				return machine.New(0, error(nil), func(last *error, m machine.Turn[int, string], ev string) machine.Step[int, string] {
					*last = wrap(map[string]error{"read": read, "write": write}[ev])
					return m.Keep()
				})
			},
			Reach: func(_ int, last *error) bool { return errors.Is(*last, write) },
		}
		passes(t, machinetest.Explore(m), 3)
	}

	m := machinetest.Model[int, int, error]{
		Emits: func(int, string) []error { return []error{read, write, errors.New("closed")} },
		Spec: func() machine.Spec[int, int, error] {
			s := machine.New(0, 0, func(_ *int, m machine.Turn[int, error], err error) machine.Step[int, error] {
				if errors.Is(err, write) {
					return m.Fail(errBoom)
				}
				return m.Keep()
			})
			s.Init = func(_ *int, m machine.Entry[int, error]) machine.Step[int, error] {
				return m.Keep().StateTask(func(context.Context, func(error) bool) {})
			}
			return s
		},
	}
	fails(t, machinetest.Explore(m), errBoom, "emit closed from state task")
}

type tally struct{ failures int }

func (e *tally) Error() string { return fmt.Sprint(e.failures, " failures") }

func TestAnErrorThatChangesIsNotSharedInSilence(t *testing.T) {
	type data struct{ err error }
	r := machinetest.Explore(machinetest.Model[int, data, string]{Events: []string{"x"}, Spec: func() machine.Spec[int, data, string] {
		return machine.New(0, data{}, func(d *data, m machine.Turn[int, string], _ string) machine.Step[int, string] {
			if e, ok := errors.AsType[*tally](d.err); ok {
				e.failures++
			} else {
				d.err = fmt.Errorf("session: %w", &tally{})
			}
			return m.Keep()
		})
	}})
	fails(t, r, machinetest.ErrUnexplorable, "send x", "send x")
	mentions(t, r.Failure.Err, "Data.err")
}

func TestAStateThatChangesInPlaceIsNotSharedInSilence(t *testing.T) {
	type dialing struct{ attempts int }
	for _, increment := range []int{0, 1} {
		r := machinetest.Explore(machinetest.Model[any, int, int]{Events: []int{increment}, Spec: func() machine.Spec[any, int, int] {
			return machine.New[any](&dialing{}, 0, func(_ *int, m machine.Turn[any, int], n int) machine.Step[any, int] {
				m.State().(*dialing).attempts += n
				return m.Keep()
			})
		}})
		if increment == 0 {
			passes(t, r, 1)
		} else {
			fails(t, r, machinetest.ErrUnexplorable)
			mentions(t, r.Failure.Err, "dialing")
		}
	}
}
