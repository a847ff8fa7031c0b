package machine_test

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

const sec = time.Second

// timeoutKinds arm a timeout of each kind that happens once.
var timeoutKinds = map[string]func(cueStep, time.Duration, cue) cueStep{
	"state": cueStep.StateTimeout,
	"event": cueStep.EventTimeout,
	"named": func(s cueStep, d time.Duration, c cue) cueStep { return s.NamedTimeout("n", d, c) },
}

func eachTimeout(t *testing.T, test func(s *stage, arm func(cueStep, time.Duration, cue) cueStep)) {
	for name, arm := range timeoutKinds {
		t.Run(name, func(t *testing.T) { staged(t, func(s *stage) { test(s, arm) }) })
	}
}

func TestATimeoutExpiresOnceAndOnTime(t *testing.T) {
	eachTimeout(t, func(s *stage, arm func(cueStep, time.Duration, cue) cueStep) {
		m := s.start()
		s.step(m, func(m cueTurn) cueStep { return arm(m.Keep(), sec, plain("due")) })
		s.after(sec - 1)
		s.after(1, "due@a")
		s.after(time.Hour)
	})
}

func TestArmingATimeoutReplacesItEarlierOrLater(t *testing.T) {
	eachTimeout(t, func(s *stage, arm func(cueStep, time.Duration, cue) cueStep) {
		m := s.start()
		for _, d := range []time.Duration{sec, 9 * sec} {
			s.step(m, func(m cueTurn) cueStep { return arm(m.Keep(), 5*sec, plain("old")) })
			s.step(m, func(m cueTurn) cueStep { return arm(m.Keep(), d, plain("new")) })
			s.after(d - 1)
			s.after(1, "new@a")
			s.after(time.Hour)
		}
	})
}

func TestATimeoutCountsFromTheEndOfItsCallback(t *testing.T) {
	eachTimeout(t, func(s *stage, arm func(cueStep, time.Duration, cue) cueStep) {
		s.step(s.start(), func(m cueTurn) cueStep {
			defer time.Sleep(5 * sec)
			return arm(m.Keep(), sec, plain("due"))
		})
		s.after(6*sec - 1)
		s.after(1, "due@a")
	})
}

func TestTheLongestTimeoutDoesNotOverflow(t *testing.T) {
	eachTimeout(t, func(s *stage, arm func(cueStep, time.Duration, cue) cueStep) {
		m := s.start()
		s.step(m, func(m cueTurn) cueStep { return arm(m.Keep(), math.MaxInt64, plain("due")) })
		s.after(24 * 365 * time.Hour)
		s.equal(s.status(m).Timers, 1)
	})
}

func TestATimeoutOfNoDurationFollowsInjectedAndReplayedEventsAndPrecedesTheMailbox(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.send(m, waitsFor("b", "replayed"))
		release := s.hold(m)
		s.send(m, cue{act: func(m cueTurn) cueStep {
			return m.Transition("b").NamedTimeout("n", 0, plain("zero")).StateTimeout(-sec, plain("negative")).
				EventTimeout(0, plain("quiet")).Then(plain("injected"))
		}}, plain("mail"))
		release()
		s.expect("replayed@a", "injected@b", "replayed@b", "zero@b", "negative@b", "mail@b")
	})
}

func TestOnlyAChangeOfStateCancelsTheStateTimeout(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		arm := func(m cueTurn) cueStep { return m.Keep().StateTimeout(sec, plain("due")) }
		s.step(m, arm)
		s.send(m, plain("other"), goTo("a"))
		s.after(sec, "other@a", "to a@a", "due@a")

		for _, cancel := range []func(cueTurn) cueStep{
			cueTurn.Reenter, goTo("b").act, func(m cueTurn) cueStep { return m.Keep().CancelStateTimeout() },
		} {
			s.step(m, arm)
			s.step(m, cancel)
			s.after(time.Hour)
		}
	})
}

func TestAStateTimeoutBelongsToTheStateThatItsStepLeadsTo(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(s.entering(func(m cueEntry) cueStep {
			if m.State() == "passing" {
				return m.Transition("c")
			}
			return m.Keep()
		}))
		s.step(m, func(m cueTurn) cueStep { return m.Transition("b").StateTimeout(sec, plain("due")) })
		s.after(sec, "a>a", "a>b", "due@b")
		s.step(m, func(m cueTurn) cueStep { return m.Transition("passing").StateTimeout(sec, plain("due")) })
		s.after(time.Hour, "b>passing", "passing>c")
	})
}

func TestAStateTimeoutArmedInInitEndsWithItsState(t *testing.T) {
	staged(t, func(s *stage) {
		arm := initWith(func(m cueEntry) cueStep { return m.Transition("b").StateTimeout(sec, plain("due")) })
		s.start(arm, s.entering(nil))
		s.after(sec, "b>b", "due@b")

		s.send(s.start(arm), goTo("c"))
		s.after(time.Hour, "to c@b")

		s.start(arm, s.entering(func(m cueEntry) cueStep { return m.Transition("c") }))
		s.after(time.Hour, "b>b", "b>c")
	})
}

func TestAnyEventCancelsTheEventTimeout(t *testing.T) {
	for name, disturb := range map[string]func(cueStep) cueStep{
		"injected": func(s cueStep) cueStep { return s.Then(plain("noise")) },
		"timeout":  func(s cueStep) cueStep { return s.NamedTimeout("n", sec, plain("noise")) },
		"emitted":  func(s cueStep) cueStep { return s.StateTask(emitting("noise")) },
	} {
		t.Run(name, func(t *testing.T) {
			staged(t, func(s *stage) {
				s.step(s.start(), func(m cueTurn) cueStep { return disturb(m.Keep().EventTimeout(2*sec, plain("quiet"))) })
				s.after(time.Hour, "noise@a")
			})
		})
	}
	staged(t, func(s *stage) {
		m := s.start()
		s.send(m, waitsFor("b", "replayed"))
		s.step(m, func(m cueTurn) cueStep { return m.Transition("b").EventTimeout(sec, plain("quiet")) })
		s.after(time.Hour, "replayed@a", "replayed@b")
		s.step(m, func(m cueTurn) cueStep { return m.Keep().EventTimeout(sec, plain("quiet")) })
		s.send(m, plain("sent"))
		s.after(time.Hour, "sent@b")
	})
}

func TestEnterCallsAndTheDebugPlaneDoNotBreakTheQuiet(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(s.entering(nil))
		s.step(m, func(m cueTurn) cueStep { return m.Transition("b").EventTimeout(sec, plain("quiet")) })
		s.status(m)
		s.after(sec, "a>a", "a>b", "quiet@b")
	})
}

func TestANamedTimeoutEndsOnlyByItsName(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().NamedTimeout("x", sec, plain("x")).NamedTimeout("y", sec, plain("y")).NamedTimeout("", sec, plain("z"))
		})
		s.step(m, func(m cueTurn) cueStep {
			return m.Transition("b").CancelTimeout("y").CancelTimeout("never armed").CancelStateTimeout()
		})
		s.after(sec, "x@b", "z@b")
	})
}

func TestAnExpiredTimeoutTakesItsTurnByItsDeadline(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().NamedTimeout("n", 4*sec, plain("4")).StateTimeout(2*sec, plain("2"))
		})
		release := s.hold(m)
		for _, at := range []string{"1", "3", "5"} {
			time.Sleep(sec)
			s.send(m, plain(at))
			time.Sleep(sec)
		}
		release()
		s.expect("1@a", "2@a", "3@a", "4@a", "5@a")
	})
}

func TestATimeoutKeepsItsTurnBehindOneOfNoDuration(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		slow := doing("slow", func(cueTurn) { time.Sleep(3 * sec) })
		s.step(m, func(m cueTurn) cueStep { return m.Keep().NamedTimeout("n", sec, plain("1")).StateTimeout(0, slow) })
		time.Sleep(2 * sec)
		s.send(m, plain("2"))
		s.after(sec, "slow@a", "1@a", "2@a")
	})
}

func TestAnExpiredTimeoutCanBeCancelledUntilItIsHandled(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().StateTimeout(sec, plain("state")).NamedTimeout("n", sec, plain("named")).Every("e", sec, plain("tick"))
		})
		release := s.hold(m)
		s.send(m, cue{"cancel", func(m cueTurn) cueStep { return m.Transition("b").CancelTimeout("n").CancelTimeout("e") }})
		time.Sleep(2 * sec)
		release()
		s.after(time.Hour, "cancel@a")
	})
}

func TestAHandledTimeoutIsAnOrdinaryEvent(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().StateTimeout(sec, waitsFor("b", "x")).NamedTimeout("n", sec, waitsFor("never", "y"))
		})
		s.after(sec, "x@a", "y@a")
		s.step(m, func(m cueTurn) cueStep { return m.Transition("b").CancelTimeout("n") })
		s.is(m.Stop(s.ctx), nil)
		s.expect("x@b", "y@b", "drop y")
	})
}

func TestAFullMailboxDoesNotBlockATimeout(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(mailboxOf(2))
		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().StateTimeout(sec, plain("first")).NamedTimeout("n", 3*sec, plain("second"))
		})
		release := s.hold(m)
		s.send(m, plain("1"))
		time.Sleep(2 * sec)
		s.is(m.TrySend(plain("2")), nil) // the expired timeout has taken no room
		blocked := s.begin(func() error { return m.Send(s.ctx, plain("3")) })
		time.Sleep(2 * sec)
		release()
		s.ended(blocked, nil)
		s.expect("1@a", "first@a", "2@a", "second@a", "3@a")
	})
}

func TestASteadyStreamOfEventsDoesNotStarveATimeout(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		m := s.start(mailboxOf(4))
		s.step(m, func(m cueTurn) cueStep { return m.Keep().StateTimeout(10*sec+1, cue{act: cueTurn.Stop}) })
		began := time.Now()
		for m.Send(s.ctx, doing("", func(cueTurn) { time.Sleep(sec) })) == nil {
			if time.Since(began) > 16*sec {
				t.Fatal("the timeout has not been handled")
			}
		}
	})
}

func TestAStateTimeoutMovedByEveryEventExpiresAfterTheLast(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		for _, name := range []string{"1", "2", "3", "4", "5"} {
			s.step(m, func(m cueTurn) cueStep { return m.Keep().StateTimeout(3*sec, plain(name)) })
			s.after(2 * sec)
		}
		s.after(sec - 1)
		s.after(1, "5@a")
	})
}

func TestEveryArmsItselfAgainWhenItsHandlerReturns(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		tick := doing("tick", func(cueTurn) { time.Sleep(10 * sec) })
		s.step(m, func(m cueTurn) cueStep { return m.Keep().Every("e", sec, tick) })
		s.after(sec, "tick@a")
		s.send(m, goTo("b"))
		s.after(11*sec-1, "to b@a")
		s.after(1, "tick@b")
	})
}

func TestATickCanCancelOrReplaceItsEvery(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		cancel := cue{"cancel", func(m cueTurn) cueStep { return m.Keep().CancelTimeout("e") }}
		replace := cue{"replace", func(m cueTurn) cueStep { return m.Keep().NamedTimeout("e", 5*sec, plain("once")) }}
		s.step(m, func(m cueTurn) cueStep { return m.Keep().Every("e", sec, cancel) })
		s.after(time.Hour, "cancel@a")
		s.step(m, func(m cueTurn) cueStep { return m.Keep().Every("e", sec, replace) })
		s.after(time.Hour, "replace@a", "once@a")
	})
}

func TestTimeoutsRunOnDuringSuspend(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.step(m, func(m cueTurn) cueStep { return m.Keep().StateTimeout(2*sec, plain("due")) })
		s.is(m.Suspend(s.ctx), nil)
		s.send(m, plain("before"))
		s.after(3 * sec)
		s.send(m, plain("after"))
		s.is(m.Resume(s.ctx), nil)
		s.expect("before@a", "due@a", "after@a")
	})
}

func TestUnhandledTimeoutsVanishAtAStop(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(unlinked)
		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().StateTimeout(sec, plain("expired")).NamedTimeout("n", time.Hour, plain("armed"))
		})
		release := s.hold(m)
		time.Sleep(2 * sec)
		m.Kill()
		release()
		s.ended(m, machine.ErrKilled)
		s.after(2 * time.Hour)
	})
}

func TestADrainHandlesOnlyTheTimeoutsThatExpiredBeforeIt(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().StateTimeout(sec, plain("before")).NamedTimeout("n", 3*sec, plain("during"))
		})
		release := s.hold(m)
		time.Sleep(2 * sec)
		stop := s.begin(func() error { return m.Stop(s.ctx) })
		time.Sleep(2 * sec)
		release()
		s.ended(stop, nil)
		s.expect("before@a")
	})
}

// A backlog of renewals is handled without reading the clock, and so only in real time.
func TestATimeoutRenewedByABacklogIsNeverEarlyAndASlowHandlerDoesNotDelayIt(t *testing.T) {
	const timeout, renew, slowRenew, slowKeep, expire = time.Second, 0, 1, 2, 3
	for name, tail := range map[string][]int{
		"to the end": nil, "slowly at the end": {slowRenew}, "and then not": {slowKeep}, "slowly and then not": {slowRenew, renew, slowKeep},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var renewed, woke time.Time
			spec := machine.New(0, 0, func(_ *int, m intTurn, ev int) intStep {
				switch ev {
				case slowRenew:
					time.Sleep(20 * time.Millisecond)
				case slowKeep:
					time.Sleep(timeout)
					woke = time.Now()
					return m.Keep().NamedTimeout("later", timeout*9/10, -1)
				case expire:
					if early := timeout - time.Since(renewed); early > 0 {
						t.Errorf("the timeout is %v early", early)
					}
					return m.Stop()
				case -1:
					return m.Fail(fmt.Errorf("the timeout had not expired %v after the slow handler", time.Since(woke)))
				}
				renewed = time.Now()
				return m.Keep().StateTimeout(timeout, expire)
			})
			err := task.Run(t.Context(), func(s *task.Scope) error {
				m, err := machine.Start(s, spec)
				if err != nil {
					return err
				}
				err = m.Suspend(s.Context())
				for _, ev := range append(make([]int, 100), tail...) {
					err = errors.Join(err, m.TrySend(ev))
				}
				return errors.Join(err, m.Resume(s.Context()), m.Wait(s.Context()))
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
}
