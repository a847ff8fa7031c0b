package machine_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// family has two trees. Any other state, such as "z", is a root with no children.
var family = machine.NewHierarchy(map[string][]string{
	"a": {"a1", "a2"}, "a1": {"a11", "a12"}, "a2": {"a21"},
	"b": {"b1"},
})

func nested(spec *cueSpec) { spec.Hierarchy = family }

// answeredBy is a cue that only one state handles.
func answeredBy(state, name string, act func(cueTurn) cueStep) cue {
	return cue{name, func(m cueTurn) cueStep {
		if m.State() != state {
			return m.Unhandled()
		}
		return act(m)
	}}
}

// lasting gives a state a timeout, a task and a resource with that name. When the
// resource is closed it notes whether the task has been cancelled.
func (s *stage) lasting(step cueStep, name string) cueStep {
	running := make(chan context.Context, 1)
	return step.StateTimeout(time.Hour, plain("timeout "+name)).
		StateTask(func(ctx context.Context, _ func(cue) bool) { running <- ctx; <-ctx.Done() }).
		Own(closeFunc(func() error { s.note("close %s, %v", name, (<-running).Err()); return nil }))
}

func TestNewHierarchyNamesAStateThatIsMisplaced(t *testing.T) {
	for want, children := range map[string]map[string][]string{
		`"x" has two parents`:           {"a": {"x"}, "b": {"y", "x"}},
		`"x" is listed twice under "a"`: {"a": {"x", "x"}},
		`ancestors: "x"`:                {"x": {"x"}},
		`ancestors: "x", "y", "z"`:      {"root": {"fine"}, "x": {"below", "y"}, "y": {"z"}, "z": {"x"}},
	} {
		func() {
			defer func() { (&stage{t: t}).mentions(recover(), "machine: NewHierarchy", want) }()
			machine.NewHierarchy(children)
		}()
	}
}

func TestAMachineStartsInAnyStateAndDescendsToALeaf(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(nested, s.entering(nil), func(spec *cueSpec) { spec.State = "a2" })
		s.expect("a>a", "a2>a2", "a21>a21")
		s.equal(s.status(m), machine.Status{State: "a21", Path: "a/a2/a21"})

		m = s.start(nested, s.entering(nil), func(spec *cueSpec) { spec.State = "a2" }, initWith(func(m cueEntry) cueStep {
			s.note("%s %s", m.State(), m.Leaf())
			return m.Transition("a").StateTimeout(sec, plain("t"))
		}))
		s.after(sec, "a2 a21", "a>a", "a1>a1", "a11>a11", "t@a")
		leaf, err := m.State(s.ctx)
		s.is(err, nil)
		s.equal(leaf, "a11")

		s.start(nested, initWith(func(m cueEntry) cueStep { return m.Keep().StateTimeout(sec, plain("t")) }))
		s.after(sec, "t@a")
	})
}

func TestAnEventClimbsUntilAStateHandlesIt(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(nested)
		s.send(m, answeredBy("a", "x", func(m cueTurn) cueStep {
			s.note("%s %v %v %v", m.Leaf(), m.In("a1"), m.In("a11"), m.In("a2"))
			return m.Keep()
		}), plain("y"))
		s.expect("x@a11", "x@a1", "x@a", "a11 true true false", "y@a11")

		s.send(m, cue{"nobody's", cueTurn.Unhandled})
		s.mentions(s.endedWith(m, machine.ErrUnhandled), `in state "a"/"a1"/"a11"`)
		s.mentions(s.logged(), "state=a/a1/a11")
	})
}

func TestTheActionsOfAStepThatPassesAnEventUpAreKept(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(nested)
		s.step(m, func(m cueTurn) cueStep {
			if m.State() == "a" {
				return m.Keep()
			}
			return m.Unhandled().StateTimeout(sec, plain("t")).Own(s.resource(m.State()))
		})
		s.after(sec, "t@a11", "t@a1")
		s.step(m, goTo("a12").act)
		s.expect("close a11")
	})
}

func TestATransitionLeavesAndEntersOnlyWhatDiffers(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(nested, s.entering(nil), s.exiting)
		s.noted()
		s.step(m, waitsFor("a21", "").act)
		for _, active := range []string{"a", "a1", "a11"} {
			s.step(m, goTo(active).act)
		}
		s.expect()
		s.equal(s.status(m).Handled, uint64(4)) // nothing was replayed

		s.step(m, goTo("a2").act)
		s.expect("exit a11", "exit a1", "a11>a2", "a11>a21")
		s.equal(s.status(m).Postponed, 0)
		s.step(m, answeredBy("a", "", cueTurn.Reenter).act)
		s.expect("exit a21", "exit a2", "exit a", "a>a", "a21>a1", "a21>a11")
		s.step(m, goTo("z").act)
		s.step(m, cueTurn.Reenter)
		s.step(m, goTo("b1").act)
		s.expect("exit a11", "exit a1", "exit a", "a11>z", "exit z", "z>z", "exit z", "z>b", "z>b1")
	})
}

func TestAnEnterCallRedirectsTheDescent(t *testing.T) {
	staged(t, func(s *stage) {
		redirects := map[string]string{"a": "a2"}
		m := s.start(nested, s.exiting, s.entering(func(m cueEntry) cueStep {
			if to, ok := redirects[m.State()]; ok {
				s.note("not %s", m.Leaf())
				return m.Transition(to)
			}
			return m.Keep()
		}))
		s.expect("a>a", "not a11", "a2>a2", "a21>a21")
		s.step(m, goTo("z").act)
		s.noted()

		// What was given to a state that is never entered ends, with no OnExit.
		s.step(m, func(m cueTurn) cueStep { return s.lasting(m.Transition("a12"), "a12") })
		s.expect("exit z", "z>a", "not a12", "close a12, context canceled", "z>a2", "z>a21")
		s.equal(s.status(m).Timers, 0)

		redirects = map[string]string{"b": "a", "a11": "a12"}
		s.step(m, goTo("b").act)
		s.expect("exit a21", "exit a2", "exit a", "a21>b", "not b1", "exit b", "a21>a", "a21>a1", "a21>a11", "not a11", "exit a11", "a11>a12")
	})
}

func TestEachActiveStateHasItsOwnTimeoutTasksAndResources(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(nested, s.exiting, s.stopping, s.entering(func(m cueEntry) cueStep { return s.lasting(m.Keep(), m.State()) }))
		s.noted()
		s.equal(s.status(m), machine.Status{State: "a11", Path: "a/a1/a11", Timers: 3, Tasks: 3})
		time.Sleep(time.Minute)
		s.step(m, goTo("a2").act)
		s.expect("exit a11", "close a11, context canceled", "exit a1", "close a1, context canceled", "a11>a2", "a11>a21")
		s.step(m, func(m cueTurn) cueStep { return m.Keep().In("a2").CancelStateTimeout() })
		s.after(time.Hour, "timeout a@a", "timeout a21@a21")

		s.step(m, func(m cueTurn) cueStep { return m.Keep().OwnNamed("n", s.resource("named")) })
		s.is(m.Stop(s.ctx), nil)
		s.expect("exit a21", "close a21, context canceled", "exit a2", "close a2, context canceled",
			"exit a", "close named", "close a, context canceled", "stop")
	})
}

func TestActionsBelongToTheStateNamedOrAskedOrGivenByIn(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(nested)
		timeout := func(step cueStep, seconds int) cueStep {
			return step.StateTimeout(time.Duration(seconds)*sec, plain("t"))
		}
		s.step(m, answeredBy("a1", "", func(m cueTurn) cueStep { return timeout(m.Keep(), 1) }).act)
		s.step(m, func(m cueTurn) cueStep { return timeout(m.Transition("a"), 2) })
		s.after(2*sec, "t@a1", "t@a")
		s.step(m, func(m cueTurn) cueStep {
			return timeout(timeout(timeout(m.Transition("a2"), 1).In("a21"), 2).In("a"), 3)
		})
		s.after(3*sec, "t@a2", "t@a21", "t@a")

		// A resource moves up to a parent, and so outlasts its state.
		c := s.resource("c")
		s.step(m, func(m cueTurn) cueStep { return m.Keep().Own(c) })
		s.step(m, func(m cueTurn) cueStep { return m.Transition("a1").In("a").Own(c) })
		s.step(m, goTo("a2").act)
		s.expect()
		s.step(m, goTo("b").act)
		s.expect("close c")
	})
}

func TestInWithAStateThatWillNotBeActiveIsAPanicBeforeAnyEffect(t *testing.T) {
	staged(t, func(s *stage) {
		for state, begin := range map[string]func(cueTurn) cueStep{
			"a1":  goTo("a2").act,
			"a2":  cueTurn.Keep,
			"a":   goTo("z").act,
			"a12": cueTurn.Unhandled,
		} {
			m := s.start(nested, unlinked, s.exiting)
			s.step(m, func(m cueTurn) cueStep { return begin(m).In(state) })
			s.mentions(m.Wait(s.ctx), "panic", fmt.Sprintf("Step.In(%q)", state), "not active")
			s.expect("exit a11", "exit a1", "exit a")
		}
	})
}

func TestOnExitCanStillUseTheStatesTasksAndResources(t *testing.T) {
	for name, leave := range map[string]func(cueTurn) cueStep{
		"Transition": goTo("b").act,
		"Stop":       cueTurn.Stop,
		"Fail":       func(m cueTurn) cueStep { return m.Fail(errCue) },
		"panic":      func(cueTurn) cueStep { panic(errCue) },
	} {
		t.Run(name, func(t *testing.T) {
			staged(t, func(s *stage) {
				var taskContext context.Context
				m := s.start(unlinked, func(spec *cueSpec) {
					spec.OnExit = func(_ *int, ctx context.Context, state string) {
						s.note("exit %s %v %v", state, task.Sleep(ctx, sec), taskContext.Err())
					}
				})
				s.step(m, func(m cueTurn) cueStep {
					return m.Keep().Own(s.resource("c")).StateTask(func(ctx context.Context, _ func(cue) bool) { taskContext = ctx; <-ctx.Done() })
				})
				s.step(m, func(m cueTurn) cueStep { return leave(m).StateTimeout(sec, cue{}) })
				s.after(sec, "exit a <nil> <nil>", "close c")
				if name == "Transition" { // the new state's timeout counts from the end of OnExit
					s.equal(s.status(m).Timers, 1)
				}
			})
		})
	}
}

func TestAfterAnExitFromOutsideOnExitHasALiveContextAndNoResources(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(nested, s.exiting, s.stopping)
		s.step(m, func(m cueTurn) cueStep { return m.Keep().Own(s.resource("inner")).In("a").Own(s.resource("outer")) })
		m.Exit(errCue)
		s.expect("close outer", "close inner", "exit a11", "exit a1", "exit a", "stop")
	})
}

func TestAnExitSetsFreeAnOnExitThatHoldsUpANormalStop(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(func(spec *cueSpec) {
			spec.OnExit = func(_ *int, ctx context.Context, _ string) { <-ctx.Done() }
		})
		closing := s.begin(s.scope.Close)
		s.unfinished(m)
		s.scope.Cancel("")
		s.ended(closing, nil)
	})
}

func TestAfterAnEscapeFromOnExitEachStateIsStillLeftOnce(t *testing.T) {
	for _, leave := range []func(cueTurn) cueStep{goTo("b").act, cueTurn.Stop} {
		eachEscape(t, func(s *stage, escape func(), check func(error)) {
			m := s.start(nested, s.stopping, func(spec *cueSpec) {
				spec.OnExit = func(_ *int, _ context.Context, state string) { s.note("exit %s", state); escape() }
			})
			s.step(m, func(m cueTurn) cueStep { return m.Keep().Own(s.resource("old")) })
			s.step(m, leave)
			check(m.Wait(s.ctx))
			s.expect("exit a11", "close old", "exit a1", "exit a", "stop")
		})
	}
}

func TestNestingAllocatesNothing(t *testing.T) {
	const climb, cross = 1, 2
	hierarchy := machine.NewHierarchy(map[int][]int{1: {2}, 2: {3}, 4: {5}, 5: {6}})
	staged(t, func(s *stage) {
		handled := make(chan struct{}, 1)
		spec := machine.New(1, 0, func(_ *int, m intTurn, ev int) intStep {
			if m.State() != 1 && m.State() != 4 {
				return m.Unhandled()
			}
			handled <- struct{}{}
			if ev == climb {
				return m.Keep()
			}
			return m.Transition(5 - m.State())
		})
		spec.Hierarchy = hierarchy
		spec.OnEnter = func(_ *int, m machine.Entry[int, int], _ int) intStep { return m.Keep().StateTimeout(time.Hour, 0) }
		m := startOn(s, spec)
		for _, ev := range []int{climb, cross} {
			op := func() { _ = m.Send(s.ctx, ev); <-handled }
			for range 100 {
				op()
				synctest.Wait()
			}
			s.equal(testing.AllocsPerRun(1000, op), 0.0)
		}
	})
}
