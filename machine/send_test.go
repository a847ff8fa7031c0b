package machine_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

func TestTheCapacityCountsNeitherTheEventInHandNorPostponedOnes(t *testing.T) {
	for option, capacity := range map[int]int{1: 1, 3: 3, 0: 65536} {
		stagedOn(t, nil, func(s *stage) {
			m := s.start(mailboxOf(option))
			s.send(m, waitsFor("b", ""), waitsFor("b", ""))
			s.noted()
			release := s.hold(m)
			defer release()
			for range capacity {
				s.is(m.TrySend(cue{}), nil)
			}
			s.is(m.TrySend(cue{}), machine.ErrMailboxFull)
		})
	}
}

func TestAnUnboundedMailboxIsNeverFull(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		m := s.start(mailboxOf(machine.Unbounded), func(spec *cueSpec) { spec.OnDrop = nil })
		s.is(m.Suspend(s.ctx), nil)
		for range 70_000 {
			s.is(m.TrySend(cue{}), nil)
		}
		s.equal(s.status(m).Mailbox, 70_000)
	})
}

func TestEachEventTakenAdmitsOneBlockedSenderInOrder(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(mailboxOf(2))
		slow := func(i int) cue { return doing(fmt.Sprint(i), func(cueTurn) { time.Sleep(sec) }) }
		release := s.hold(m)
		s.send(m, slow(0), slow(1))
		var blocked []*task.Future[struct{}]
		for i := range 3 {
			blocked = append(blocked, s.begin(func() error { return m.Send(s.ctx, slow(2+i)) }))
		}
		release()
		for i, send := range blocked {
			s.ended(send, nil)
			if i+1 < len(blocked) {
				s.unfinished(blocked[i+1])
			}
			s.is(m.TrySend(plain("jumps the queue")), machine.ErrMailboxFull)
			time.Sleep(sec)
		}
		s.after(2*sec, "0@a", "1@a", "2@a", "3@a", "4@a")
	})
}

func TestASendThatItsContextEndsIsNeitherHandledNorDropped(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(mailboxOf(1))
		ctx, cancel := context.WithTimeoutCause(s.ctx, sec, errCue)
		defer cancel()
		release := s.hold(m)
		s.is(m.Send(ctx, plain("accepted")), nil)
		s.is(m.Send(ctx, plain("blocked")), context.DeadlineExceeded, errCue)
		release()
		s.is(m.Send(ctx, plain("late")), context.DeadlineExceeded, errCue)
		s.is(errOf(machine.Call(ctx, m, echo("late"))), context.DeadlineExceeded, errCue)
		s.ended(machine.Ask(ctx, m, echo("late")), context.DeadlineExceeded, errCue)
		s.is(m.Stop(s.ctx), nil)
		s.expect("accepted@a")
	})
}

func TestBlockedSendersFailAsSoonAsStoppingBegins(t *testing.T) {
	staged(t, func(s *stage) {
		for _, stop := range []func(*cueMachine){(*cueMachine).Kill, func(m *cueMachine) { go m.Stop(s.ctx) }} { //nolint:errcheck // only the senders matter
			m := s.start(mailboxOf(1), unlinked)
			release := s.hold(m)
			s.send(m, cue{})
			send, call := s.begin(func() error { return m.Send(s.ctx, plain("x")) }), s.calling(m, echo("y"))
			s.noted()
			stop(m)
			s.ended(send, machine.ErrStopped)
			s.ended(call, machine.ErrStopped)
			release()
			s.equal(len(s.noted()) <= 1, true) // the accepted event, if it is dropped
		}
	})
}

func TestInlineHandlesAnEventAndItsConsequencesBeforeSendReturns(t *testing.T) {
	stagedOn(t, machine.Inline, func(s *stage) {
		m := s.start(s.entering(nil))
		s.noted()
		s.send(m, waitsFor("b", "replayed"), cue{act: func(m cueTurn) cueStep {
			return m.Transition("b").Then(plain("injected")).StateTimeout(0, doing("zero", func(cueTurn) { time.Sleep(sec) }))
		}})
		s.note("returned")
		s.expect("replayed@a", "a>b", "injected@b", "replayed@b", "zero@b", "returned")
	})
}

func TestInlineLeavesOtherEventsToAnotherGoroutineAndNeverReenters(t *testing.T) {
	stagedOn(t, machine.Inline, func(s *stage) {
		m, began := s.start(), time.Now()
		s.send(m, doing("outer", func(m cueTurn) {
			s.note("%v", m.Self().Send(m.Context(), doing("inner", func(cueTurn) { time.Sleep(sec) })))
		}), plain("cannot overtake"))
		s.equal(time.Since(began), time.Duration(0))
		s.after(sec, "outer@a", "<nil>", "inner@a", "cannot overtake@a")
	})
}

func TestTheSendersContextCannotInterruptAnInlineHandler(t *testing.T) {
	stagedOn(t, machine.Inline, func(s *stage) {
		ctx, cancel := context.WithCancel(s.ctx)
		defer cancel()
		got, err := machine.Call(ctx, s.start(), func(r cueReply) cue {
			return doing("", func(m cueTurn) {
				cancel()
				r.Send(fmt.Sprint(task.Sleep(m.Context(), sec)))
			})
		})
		s.is(err, nil)
		s.equal(got, "<nil>")
	})
}

func TestAnInlinePanicFailsTheMachineAndNotTheSender(t *testing.T) {
	stagedOn(t, machine.Inline, func(s *stage) {
		boom := doing("", func(cueTurn) { panicOfTheUser() })
		m := s.start(unlinked)
		s.send(m, boom)
		s.ended(m, errCue)
		s.is(errOf(machine.Call(s.ctx, s.start(unlinked), func(cueReply) cue { return boom })), machine.ErrStopped, errCue)
	})
}

func TestTrySendAndAskNeverRunAnInlineHandler(t *testing.T) {
	stagedOn(t, machine.Inline, func(s *stage) {
		slow, began := doing("", func(cueTurn) { time.Sleep(sec) }), time.Now()
		s.is(s.start().TrySend(slow), nil)
		machine.Ask(s.ctx, s.start(), func(cueReply) cue { return slow })
		s.equal(time.Since(began), time.Duration(0))
	})
}

func TestTheDebugPlaneIsAnsweredAheadOfTheMailboxAndDuringAReplay(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(labelOf("m"))
		for _, name := range []string{"1", "2", "3"} {
			s.send(m, cue{name, func(m cueTurn) cueStep {
				if m.State() == "a" {
					return m.Postpone()
				}
				time.Sleep(sec)
				return m.Keep()
			}})
		}
		s.equal(s.status(m), machine.Status{Label: "m", State: "a", Postponed: 3, Handled: 3})
		s.step(m, goTo("b").act)
		s.send(m, plain("mail"))
		s.is(m.Suspend(s.ctx), nil)
		s.after(time.Hour, "1@a", "2@a", "3@a", "1@b")

		s.equal(s.status(m), machine.Status{Label: "m", State: "b", Suspended: true, Mailbox: 1, Handled: 5})
		state, err := m.State(s.ctx)
		s.equal(state, "b")
		s.is(errors.Join(err, m.Inspect(s.ctx, func(state string, handled *int) { s.note("%s %d", state, *handled) })), nil)

		s.is(errors.Join(m.Suspend(s.ctx), m.Resume(s.ctx)), nil) // suspensions do not nest
		s.after(2*sec, "b 5", "2@b", "3@b", "mail@b")
	})
}

func TestTheDebugPlaneNeverSeesAStateThatHasNotBeenEntered(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(s.entering(nil))
		s.step(m, func(m cueTurn) cueStep { time.Sleep(sec); return m.Transition("b") })
		s.is(m.Inspect(s.ctx, func(state string, _ *int) { s.note("saw %s", state) }), nil)
		s.expect("a>a", "a>b", "saw b")
	})
}

func TestADebugRequestThatItsContextEndsNeverTakesEffect(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		release := s.hold(m)
		for _, request := range []func(context.Context) error{
			m.Suspend, func(ctx context.Context) error { return m.Inspect(ctx, func(string, *int) { s.note("ran") }) },
		} {
			ctx, cancel := context.WithTimeoutCause(s.ctx, sec, errCue)
			s.is(request(ctx), context.DeadlineExceeded, errCue)
			cancel()
		}
		release()
		s.send(m, plain("x"))
		s.expect("x@a")
	})
}

func TestADrainingMachineAnswersButCannotBeSuspended(t *testing.T) {
	staged(t, func(s *stage) {
		m, slow := s.start(), doing("", func(cueTurn) { time.Sleep(sec) })
		s.step(m, slow.act)
		s.send(m, slow, slow)
		stop := s.begin(func() error { return m.Stop(s.ctx) })
		s.is(m.Suspend(s.ctx), machine.ErrStopped)
		s.equal(s.status(m).Suspended, false)
		time.Sleep(2 * sec)
		s.ended(stop, nil)
	})
}

func TestTheCapacityHoldsPartWayThroughABurst(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		m := s.start(mailboxOf(8))
		release := s.hold(m)
		s.send(m, doing("", func(cueTurn) { time.Sleep(sec) }), cue{}, cue{}, cue{})
		release()
		for range 5 {
			s.is(m.TrySend(cue{}), nil)
		}
		s.is(m.TrySend(cue{}), machine.ErrMailboxFull)
	})
}

func TestABusyMachineRefusesItsLatestSenderOnceItIsDraining(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		defer s.hold(m)()
		s.send(m, cue{}, cue{})
		s.begin(func() error { return m.Stop(s.ctx) })
		s.is(m.Send(s.ctx, cue{}), machine.ErrStopped)
	})
}

func TestAnExitTakesEffectBetweenAnyTwoEventsOfABurst(t *testing.T) {
	staged(t, func(s *stage) {
		kill := doing("kill", func(m cueTurn) { m.Process().Kill() })
		m := s.start(unlinked)
		release := s.hold(m)
		s.send(m, plain("1"), plain("2"), kill, plain("3"))
		release()
		s.expect("1@a", "2@a", "kill@a", "drop 3")

		s.send(s.start(unlinked), cue{act: func(m cueTurn) cueStep { return m.Keep().Then(kill).Then(plain("injected")) }})
		s.expect("kill@a", "drop injected")
	})
}
