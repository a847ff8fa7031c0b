package machine_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// eachAbnormalStop runs test with each way to stop a machine abnormally.
func eachAbnormalStop(t *testing.T, test func(s *stage, stop func(*cueMachine), want error)) {
	for want, stop := range map[error]func(*cueMachine){
		machine.ErrKilled:    (*cueMachine).Kill,
		errLater:             func(m *cueMachine) { m.Exit(errLater) },
		errCue:               func(m *cueMachine) { _ = m.TrySend(cue{act: func(m cueTurn) cueStep { return m.Fail(errCue) }}) },
		machine.ErrUnhandled: func(m *cueMachine) { _ = m.TrySend(cue{act: cueTurn.Unhandled}) },
	} {
		t.Run(want.Error(), func(t *testing.T) { staged(t, func(s *stage) { test(s, stop, want) }) })
	}
}

func TestAnAbnormalStopIsTheScopesError(t *testing.T) {
	eachAbnormalStop(t, func(s *stage, stop func(*cueMachine), want error) {
		m, sibling := s.start(labelOf("culprit")), s.start()
		stop(m)
		s.is(m.Wait(s.scope.Context()), want)
		s.is(context.Cause(s.scope.Context()), want)
		err := s.scope.Close()
		s.is(err, want)
		s.mentions(err, "culprit")
		s.ended(sibling, context.Canceled)
	})
}

func TestAnUnlinkedStopIsLoggedAndReachesLinksButNotTheScope(t *testing.T) {
	eachAbnormalStop(t, func(s *stage, stop func(*cueMachine), want error) {
		m, linked := s.start(labelOf("loner"), unlinked), s.start(unlinked)
		machine.Link(m, linked)
		stop(m)
		s.ended(m, want)
		s.ended(linked, want)
		s.mentions(s.logged(), "loner", want.Error())
		s.is(s.scope.Context().Err(), nil)
		s.is(s.scope.Close(), nil)
	})
}

func TestAScopeThatEndsNormallyDrainsItsMachinesNewestFirst(t *testing.T) {
	staged(t, func(s *stage) {
		older := s.start(labelOf("older"), s.stopping)
		newer := s.start(labelOf("newer"), s.stopping)
		s.is(newer.Suspend(s.ctx), nil)
		s.send(newer, doing("relay", func(m cueTurn) { _, _ = machine.Call(m.Context(), older, echo("last")) }))
		s.is(s.scope.Close(), nil)
		s.expect("relay@a", "last@a", "stop newer", "stop older")
		s.ended(newer, nil)
		s.equal(s.logged(), "")
	})
}

func TestAStuckUnlinkedMachineDoesNotHoldUpTheOthersStop(t *testing.T) {
	staged(t, func(s *stage) {
		older, stuck, newer := s.start(unlinked), s.start(unlinked), s.start(unlinked)
		release := s.hold(stuck)
		closing := s.begin(s.scope.Close)
		s.ended(older, nil)
		s.ended(newer, nil)
		s.unfinished(closing)
		release()
		s.ended(closing, nil)
	})
}

func TestTheParentsExitIsNoFailureAndCrossesNoLink(t *testing.T) {
	staged(t, func(s *stage) {
		outsider := s.start()
		var m *cueMachine
		s.is(task.Run(s.ctx, func(scope *task.Scope) (err error) {
			m, err = machine.Start(scope, s.spec())
			machine.Link(m, outsider)
			s.is(m.Suspend(s.ctx), nil)
			s.send(m, plain("x"))
			scope.Cancel("going home")
			return err
		}), nil)
		s.mentions(s.endedWith(m, context.Canceled), "going home")
		s.expect("drop x")
		s.unfinished(outsider)
	})
}

func TestCancellingTheScopeCutsADrainShort(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.step(m, func(m cueTurn) cueStep { return m.Fail(task.Sleep(m.Context(), time.Hour)) })
		s.send(m, plain("x"))
		closing := s.begin(s.scope.Close)
		s.unfinished(closing)
		s.scope.Cancel("")
		s.ended(closing, nil)
		s.ended(m, context.Canceled)
		s.expect("drop x")
	})
}

func TestAnExitCancelsTheCallbacksContextUnlessItIsTrapped(t *testing.T) {
	for want, signal := range map[error]func(*stage, *cueMachine){
		errCue:            func(_ *stage, m *cueMachine) { m.Exit(errCue) },
		machine.ErrKilled: func(_ *stage, m *cueMachine) { m.Kill() },
		context.Canceled:  func(s *stage, _ *cueMachine) { s.scope.Cancel(""); s.begin(s.scope.Close) },
		errLater: func(s *stage, m *cueMachine) {
			peer := s.start(unlinked)
			machine.Link(peer, m)
			peer.Exit(errLater)
		},
	} {
		for _, trap := range []bool{false, true} {
			t.Run(fmt.Sprintf("%v/trap=%v", want, trap), func(t *testing.T) {
				staged(t, func(s *stage) {
					m := s.start(unlinked, func(spec *cueSpec) { spec.TrapExits = trap })
					s.do(m, func(m cueTurn) { s.note("%v", errors.Is(task.Sleep(m.Context(), sec), want)) })
					s.send(m, plain("next"))
					signal(s, m)
					if trap && want != machine.ErrKilled {
						s.expect()
						s.is(m.TrySend(cue{}), machine.ErrStopped, want)
						s.after(sec, "false", "drop next")
					} else {
						s.expect("true", "drop next")
					}
					s.ended(m, want)
				})
			})
		}
	}
}

func TestKillInterruptsACallbackThatAnExitLeftAlone(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(trapping)
		s.do(m, func(m cueTurn) { <-m.Context().Done() })
		m.Exit(errCue)
		s.unfinished(m)
		m.Kill()
		s.ended(m, machine.ErrKilled, errCue)
	})
}

func TestOnlyAnAbnormalExitStopsAMachineSuspendedOrNot(t *testing.T) {
	staged(t, func(s *stage) {
		for _, edit := range []func(*cueSpec){unlinked, trapping} {
			m, peer := s.start(unlinked, edit), s.start()
			machine.Link(m, peer)
			machine.Link(m, m)
			s.is(errors.Join(m.Suspend(s.ctx), peer.Stop(s.ctx)), nil)
			m.Exit(nil)
			s.unfinished(m)
			s.is(m.Err(), nil)
			m.Exit(errCue)
			m.Exit(errLater)
			s.equal(m.Wait(s.ctx), errCue)
		}
	})
}

func TestLinksCarryAnExitBothWaysOnwardAndFromThePast(t *testing.T) {
	staged(t, func(s *stage) {
		a, b, c, d := s.start(unlinked), s.start(unlinked), s.start(unlinked), s.start(unlinked)
		machine.Link(a, b)
		machine.Link(b, c)
		machine.Link(c, d)
		b.Exit(errCue)
		late, later := s.start(unlinked), s.start(unlinked)
		s.ended(d, errCue)
		machine.Link(late, a)
		machine.Link(d, later)
		for _, m := range []*cueMachine{a, c, late, later} {
			s.ended(m, errCue)
		}
	})
}

func TestStopHandlesWhatWasAcceptedAndWaitsForNothingElse(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(s.stopping)
		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().NamedTimeout("n", time.Hour, plain("timeout")).NamedTask("n", s.untilCancelled("task"))
		})
		s.is(m.Suspend(s.ctx), nil)
		s.send(m, waitsFor("b", "replayed"), waitsFor("never", "stuck"), cue{act: func(m cueTurn) cueStep {
			s.note("%v", m.Self().TrySend(cue{}))
			return m.Transition("b").Then(plain("injected"))
		}})
		s.ended(s.begin(func() error { return m.Stop(s.ctx) }), nil)
		s.expect("replayed@a", "stuck@a", "machine: stopped", "injected@b", "replayed@b", "stuck@b", "drop stuck", "drop task", "stop")
	})
}

func TestStopsContextBoundsOnlyTheWait(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.do(m, func(m cueTurn) { s.note("%v", task.Sleep(m.Context(), time.Minute)) })
		s.send(m, plain("x"))
		ctx, cancel := context.WithTimeoutCause(s.ctx, sec, errCue)
		defer cancel()
		s.is(m.Stop(ctx), context.DeadlineExceeded, errCue)
		s.is(m.Wait(ctx), context.DeadlineExceeded, errCue)
		s.after(time.Minute, "<nil>", "x@a")
		s.is(m.Stop(ctx), nil)
	})
}

func TestAFailureDuringADrainIsWhatStopReturns(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.is(m.Suspend(s.ctx), nil)
		s.send(m, cue{act: func(m cueTurn) cueStep { return m.Fail(errCue) }}, plain("x"))
		s.is(m.Stop(s.ctx), errCue)
		s.expect("drop x")
	})
}

func TestStoppingFailsCallsJoinsChildrenDropsAndThenRunsOnStop(t *testing.T) {
	staged(t, func(s *stage) {
		var kept cueReply
		m := s.start(func(spec *cueSpec) {
			spec.OnStop = func(handled *int, ctx context.Context, state string, reason error) {
				kept.Send("too late")
				s.note("stop %d %v %s %v", *handled, ctx.Err(), state, reason)
				time.Sleep(sec)
			}
		})
		s.step(m, func(m cueTurn) cueStep {
			m.Scope().Go(func(ctx context.Context) error { <-ctx.Done(); time.Sleep(sec); s.note("child"); return nil })
			return m.Transition("b").StateTask(func(ctx context.Context, _ func(cue) bool) {
				<-ctx.Done()
				time.Sleep(2 * sec)
				s.note("task")
			})
		})
		calls := []*task.Future[struct{}]{
			s.calling(m, func(r cueReply) cue { return doing("kept", func(cueTurn) { kept = r }) }),
			s.calling(m, echoIn("never", "postponed")),
		}
		s.is(m.Suspend(s.ctx), nil)
		calls = append(calls, s.calling(m, echo("queued")))
		s.noted()

		m.Exit(errCue)
		for _, call := range calls {
			s.ended(call, machine.ErrStopped, errCue)
		}
		s.equal(s.status(m).State, "b") // the debug plane lasts until it is over
		s.after(2*sec, "child", "task", "drop postponed", "drop queued", "stop 3 <nil> b planned failure")
		s.unfinished(m)
		s.is(m.Err(), nil)
		late := s.begin(func() error { return errOf(m.State(s.ctx)) })
		time.Sleep(sec)
		s.ended(m, errCue)
		s.ended(late, machine.ErrStopped)
	})
}

func TestOnStopsContextLivesUntilKill(t *testing.T) {
	staged(t, func(s *stage) {
		patient := func(spec *cueSpec) {
			spec.OnStop = func(_ *int, ctx context.Context, _ string, _ error) {
				<-ctx.Done()
				s.note("%v", context.Cause(ctx))
			}
		}
		killed := s.start(patient, unlinked)
		killed.Kill()
		s.expect("machine: killed")

		m := s.start(patient)
		s.scope.Cancel("")
		closing := s.begin(s.scope.Close)
		m.Exit(errCue)
		s.after(time.Hour)
		m.Kill()
		s.expect("machine: killed")
		s.ended(closing, nil)
	})
}

func TestOnStopRunsOnceHoweverManyWaysTheMachineIsStopped(t *testing.T) {
	for range 50 {
		staged(t, func(s *stage) {
			m := s.start(s.stopping, func(spec *cueSpec) { spec.OnDrop = nil })
			for stop := range slices.Values([]func(){
				m.Kill, m.Kill, func() { m.Exit(errCue) }, func() { _ = m.Stop(s.ctx) }, func() { _ = m.Stop(s.ctx) },
				func() { _ = m.Send(s.ctx, cue{act: cueTurn.Stop}) }, func() { s.scope.Cancel(""); _ = s.scope.Close() },
			}) {
				go stop()
			}
			s.expect("stop")
		})
	}
}

func TestAStoppedMachineRefusesEverything(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(labelOf("gone"))
		s.is(m.Stop(s.ctx), nil)
		m.Kill()
		m.Exit(errCue)
		for name, wait := range machineWaits {
			if err := wait(s.ctx, m); name == "Stop" || name == "Wait" {
				s.is(err, nil)
			} else {
				s.is(err, machine.ErrStopped)
				s.mentions(err, "gone")
			}
		}
		s.expect()
		s.is(s.scope.Close(), nil)
	})
}

func TestWithoutOnDropTheCountDroppedIsLogged(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(labelOf("lossy"), func(spec *cueSpec) { spec.OnDrop = nil })
		s.send(m, waitsFor("b", "1"), waitsFor("b", "2"), waitsFor("b", "3"))
		s.is(m.Stop(s.ctx), nil)
		s.mentions(s.logged(), "lossy", "count=3")
	})
}
