package machine_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

func panicOfTheUser() { panic(errCue) }

// eachEscape runs test with each way for a function not to return, and a check
// of the error that this must become.
func eachEscape(t *testing.T, test func(s *stage, escape func(), check func(error))) {
	t.Run("panic", func(t *testing.T) {
		staged(t, func(s *stage) {
			test(s, panicOfTheUser, func(err error) {
				s.t.Helper()
				p, ok := errors.AsType[*task.PanicError](err)
				if !ok || p.Value != errCue {
					s.t.Fatalf("the error is %v, want the panic", err)
				}
				s.mentions(string(p.Stack), "panicOfTheUser")
			})
		})
	})
	t.Run("Goexit", func(t *testing.T) {
		staged(t, func(s *stage) { test(s, runtime.Goexit, func(err error) { s.t.Helper(); s.mentions(err, "Goexit") }) })
	})
}

func TestAnEscapeFromUserCodeFailsTheMachineAndItsScope(t *testing.T) {
	sites := map[string]func(m cueTurn, escape func()) cueStep{
		"OnEvent": func(m cueTurn, escape func()) cueStep { escape(); return m.Keep() },
		"injected": func(m cueTurn, escape func()) cueStep {
			return m.Keep().Then(doing("", func(cueTurn) { escape() }))
		},
		"timeout": func(m cueTurn, escape func()) cueStep {
			return m.Keep().StateTimeout(0, doing("", func(cueTurn) { escape() }))
		},
		"OnEnter": func(m cueTurn, _ func()) cueStep { return m.Transition("bad") },
		"Work": func(m cueTurn, escape func()) cueStep {
			return m.Keep().NamedTask("n", func(context.Context, func(cue) bool) { escape() })
		},
		"child": func(m cueTurn, escape func()) cueStep {
			m.Scope().Go(func(context.Context) error { escape(); return nil })
			return m.Keep()
		},
		"Inspect": func(m cueTurn, escape func()) cueStep {
			go m.Process().(*cueMachine).Inspect(context.Background(), func(string, *int) { escape() }) //nolint:errcheck // the exit reason is checked
			return m.Keep()
		},
	}
	for name, site := range sites {
		t.Run(name, func(t *testing.T) {
			eachEscape(t, func(s *stage, escape func(), check func(error)) {
				var reasons []error
				m := s.start(labelOf("victim"), func(spec *cueSpec) {
					spec.OnStop = func(_ *int, _ context.Context, _ string, reason error) { reasons = append(reasons, reason) }
					spec.OnEnter = func(_ *int, m cueEntry, _ string) cueStep {
						if m.State() == "bad" {
							escape()
						}
						return m.Keep()
					}
				})
				call := s.calling(m, echoIn("never", "waiting"))
				s.step(m, func(m cueTurn) cueStep { return site(m, escape) })

				check(s.endedWith(call, machine.ErrStopped))
				check(m.Wait(s.ctx))
				check(s.scope.Close())
				s.equal(len(reasons), 1)
				check(reasons[0])
				s.expect("waiting@a", "drop waiting")
				s.mentions(s.logged(), "victim")
			})
		})
	}
}

func TestAnEscapeFromInitIsOnlyStartsError(t *testing.T) {
	eachEscape(t, func(s *stage, escape func(), check func(error)) {
		check(errOf(machine.Start(s.scope, s.spec(s.stopping, initWith(func(m cueEntry) cueStep { escape(); return m.Keep() })))))
		s.is(s.scope.Close(), nil)
		s.expect()
	})
}

func TestTheEventOfAnEscapedHandlerIsHandledAndTheRestAreDropped(t *testing.T) {
	eachEscape(t, func(s *stage, escape func(), check func(error)) {
		m := s.start(s.stopping)
		release := s.hold(m)
		s.send(m, plain("1"))
		call := s.calling(m, func(cueReply) cue { return doing("2", func(cueTurn) { escape() }) })
		s.send(m, plain("3"), plain("4"))
		release()
		check(s.endedWith(call, machine.ErrStopped))
		s.expect("1@a", "2@a", "drop 3", "drop 4", "stop")
	})
}

func TestAReplyMadeBeforeAPanicStands(t *testing.T) {
	staged(t, func(s *stage) {
		s.ended(s.calling(s.start(), func(r cueReply) cue { return doing("", func(cueTurn) { r.Send(""); panicOfTheUser() }) }), nil)
	})
}

func TestOnStopRunsOnceEvenIfItEscapes(t *testing.T) {
	eachEscape(t, func(s *stage, escape func(), check func(error)) {
		name := machine.NewName[cue]("n")
		m := s.start(holding(name), func(spec *cueSpec) {
			spec.OnStop = func(*int, context.Context, string, error) { s.note("stop"); escape() }
		})
		check(m.Stop(s.ctx))
		s.is(name.TrySend(cue{}), machine.ErrNoHolder)
		check(s.scope.Close())
		s.expect("stop")
	})
}

func TestStoppingCarriesOnAfterAnEscapeFromOnDrop(t *testing.T) {
	eachEscape(t, func(s *stage, escape func(), check func(error)) {
		m := s.start(s.stopping, func(spec *cueSpec) {
			spec.OnDrop = func(_ *int, c cue) { s.note("drop %s", c.name); escape() }
		})
		s.send(m, waitsFor("never", "1"))
		release := s.hold(m)
		s.send(m, cue{act: cueTurn.Stop}, plain("2"), plain("3"))
		release()
		check(m.Wait(s.ctx))
		s.expect("1@a", "drop 1", "drop 2", "drop 3", "stop")
	})
}

func TestAnEscapeFromOnDropFailsARunningMachine(t *testing.T) {
	eachEscape(t, func(s *stage, escape func(), check func(error)) {
		m := s.start(func(spec *cueSpec) {
			spec.MaxPostponed = 1
			spec.OnDrop = func(_ *int, c cue) { s.note("drop %s", c.name); escape() }
		})
		s.is(errors.Join(m.TrySend(waitsFor("never", "1")), m.TrySend(waitsFor("never", "2"))), nil)
		check(m.Wait(s.ctx))
		s.expect("1@a", "2@a", "drop 2", "drop 1")
	})
}

func TestTheFirstFailureIsTheReasonAndALaterPanicIsLogged(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(func(spec *cueSpec) { spec.OnStop = func(*int, context.Context, string, error) { panic(errLater) } })
		m.Exit(errCue)
		s.equal(m.Wait(s.ctx), errCue)
		s.mentions(s.logged(), errLater.Error())
	})
}

func TestAPanicIsLoggedWhileAChildHoldsUpTheStop(t *testing.T) {
	staged(t, func(s *stage) {
		m, gate := s.start(), make(chan struct{})
		defer close(gate)
		s.do(m, func(m cueTurn) {
			m.Scope().Go(func(context.Context) error { <-gate; return nil })
			panicOfTheUser()
		})
		s.unfinished(m)
		s.mentions(s.logged(), errCue.Error())
	})
}

type panickyWriter struct{}

func (panickyWriter) Write([]byte) (int, error) { panic("the log is broken") }

func TestAPanicInTheLastLogLineLeavesNothingRunning(t *testing.T) {
	staged(t, func(s *stage) {
		err := task.Run(s.ctx, func(scope *task.Scope) error {
			m, err := machine.Start(scope, s.spec(func(spec *cueSpec) { spec.OnDrop = nil }))
			s.is(err, nil)
			s.step(m, cueTurn.Postpone)
			m.Kill()
			return nil
		}, task.Logger(slog.New(slog.NewTextHandler(panickyWriter{}, nil))))
		s.is(err, machine.ErrKilled)
	})
}

func TestAStepThatCannotBeAppliedFailsTheMachine(t *testing.T) {
	staged(t, func(s *stage) {
		var kept cueStep
		m := s.start(unlinked)
		s.do(m, func(m cueTurn) { kept = m.Keep().Then(plain("stale")) })
		s.step(m, func(cueTurn) cueStep { return kept })
		s.mentions(m.Wait(s.ctx), "kept from an earlier callback")

		m = s.start(unlinked, s.entering(func(m cueEntry) cueStep {
			if m.State() == "b" {
				return kept
			}
			return m.Keep()
		}))
		s.step(m, func(m cueTurn) cueStep { kept = m.Postpone(); return m.Transition("b") })
		s.mentions(m.Wait(s.ctx), "needs an event in hand")

		loose, err := machine.Start(s.scope, machine.New(any([]int{}), 0, func(_ *int, m machine.Turn[any, int], _ int) machine.Step[any, int] {
			return m.Transition([]int{})
		}))
		s.is(errors.Join(err, loose.TrySend(0)), nil)
		s.mentions(loose.Wait(s.ctx), "uncomparable")
	})
}

func TestAProgrammersMistakePanicsAtTheCallAndIsNamed(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		m := s.start()
		var step cueStep
		var turn cueTurn
		start := func(edit func(*cueSpec)) func() { return func() { s.start(edit) } }
		withInit := s.spec(initWith(cueEntry.Keep))
		for want, mistakes := range map[string][]func(){
			"Scope":           {func() { _, _ = machine.Start(nil, s.spec()) }},
			"OnEvent":         {start(func(spec *cueSpec) { spec.OnEvent = nil })},
			"Mailbox":         {start(mailboxOf(-2))},
			"MaxPostponed":    {start(func(spec *cueSpec) { spec.MaxPostponed = -1 })},
			"InitTimeout":     {start(func(spec *cueSpec) { spec.InitTimeout = -1 })},
			"ShutdownTimeout": {start(func(spec *cueSpec) { spec.ShutdownTimeout = -1 })},
			"New":             {func() { machine.New[string, int, cue]("", 0, nil) }},
			"StartWith": {
				func() { _, _, _ = machine.StartWith[string, int, cue, int](s.scope, s.spec(), nil) },
				func() {
					_, _, _ = machine.StartWith(s.scope, withInit, func(*int, cueEntry) (cueStep, int) { return step, 0 })
				},
			},
			"Supervised": {func() { machine.Supervised[string, int, cue]("id", nil) }},
			"Call": {
				func() { _, _ = machine.Call(s.ctx, nil, echo("")) },
				func() { _, _ = machine.Call[cue, int](s.ctx, m, nil) },
			},
			"Ask":        {func() { machine.Ask(s.ctx, nil, echo("")) }, func() { machine.Ask[cue, int](s.ctx, m, nil) }},
			"Adapt":      {func() { machine.Adapt(nil, plain) }, func() { machine.Adapt[int, cue](m, nil) }},
			"Link":       {func() { machine.Link(m, nil) }, func() { machine.Link(nil, m) }},
			"Inspect":    {func() { _ = m.Inspect(s.ctx, nil) }},
			"FromChan":   {func() { machine.FromChan[int, cue](nil, nil) }},
			"ExitOf":     {func() { machine.ExitOf[cue](m, nil) }, func() { machine.ExitOf(nil, func(error) int { return 0 }) }},
			"StateTask":  {func() { step.StateTask(nil) }},
			"NamedTask":  {func() { step.NamedTask("n", nil) }},
			"Run":        {func() { step.Run(machine.Source[cue]{}) }, func() { step.RunNamed("n", machine.Source[cue]{}) }},
			"Own":        {func() { step.Own(nil) }, func() { step.OwnNamed("n", nil) }},
			"Every":      {func() { step.Every("n", 0, cue{}) }, func() { step.Every("n", -1, cue{}) }},
			"Fail":       {func() { turn.Fail(nil) }},
			"Reply.Fail": {func() { cueReply{}.Fail(nil) }},
		} {
			for mistake := range slices.Values(mistakes) {
				func() {
					defer func() {
						if got := fmt.Sprint(recover()); !strings.HasPrefix(got, "machine: ") || !strings.Contains(got, want) {
							t.Errorf("%s: the panic is %q", want, got)
						}
					}()
					mistake()
				}()
			}
		}
		s.is(s.scope.Close(), nil)
	})
}
