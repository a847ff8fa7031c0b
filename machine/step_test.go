package machine_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
)

func TestOnlyAChangeOfStateEntersAndReplays(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(s.entering(nil))
		s.send(m, waitsFor("b", "x"), goTo("a"), cue{"zero", func(cueTurn) cueStep { return cueStep{} }})
		s.expect("a>a", "x@a", "to a@a", "zero@a")
		s.step(m, cueTurn.Reenter)
		s.expect("a>a", "x@a")
		s.send(m, goTo("b"), goTo("c"))
		s.expect("to b@a", "a>b", "x@b", "to c@b", "b>c")
	})
}

func TestStatesCompareByValue(t *testing.T) {
	type retrying struct{ attempt int }
	stagedOn(t, nil, func(s *stage) {
		spec := machine.New(retrying{1}, 0, func(_ *int, m machine.Turn[retrying, int], n int) machine.Step[retrying, int] {
			return m.Transition(retrying{n})
		})
		spec.OnEnter = func(_ *int, m machine.Entry[retrying, int], from retrying) machine.Step[retrying, int] {
			s.note("%v>%v", from, m.State())
			return m.Keep()
		}
		m, err := machine.Start(s.scope, spec)
		s.is(errors.Join(err, m.TrySend(1), m.TrySend(2), m.TrySend(2)), nil)
		s.expect("{1}>{1}", "{1}>{2}")
	})
}

func TestAfterATransitionComeEnterInjectionsReplayAndMailbox(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(s.entering(func(m cueEntry) cueStep {
			switch m.State() {
			case "b":
				return m.Transition("c").Then(plain("b1")).Then(plain("b2"))
			case "c":
				return m.Keep().Then(plain("c1"))
			}
			return m.Keep()
		}))
		s.send(m, waitsFor("c", "p1"), waitsFor("c", "p2"))
		release := s.hold(m)
		s.noted()
		nested := cue{"h1", func(m cueTurn) cueStep { return m.Keep().Then(plain("nested")) }}
		s.send(m, cue{act: func(m cueTurn) cueStep { return m.Transition("b").Then(nested).Then(plain("h2")) }}, plain("mail"))
		release()
		s.expect("a>b", "b>c", "c1@c", "b1@c", "b2@c", "h1@c", "nested@c", "h2@c", "p1@c", "p2@c", "mail@c")
	})
}

func TestReplayIsInTheOrderLastPostponed(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.send(m, waitsFor("c", "old"))
		s.step(m, func(m cueTurn) cueStep { return m.Transition("b").Then(waitsFor("c", "new")) })
		s.step(m, goTo("c").act)
		s.expect("old@a", "new@b", "old@b", "new@c", "old@c")
	})
}

func TestAChangeOfStateDuringAReplayPutsTheNewReplayFirst(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.send(m, waitsFor("c", "1"), cue{"2", func(m cueTurn) cueStep {
			if m.State() == "a" {
				return m.Postpone()
			}
			return m.Transition("c")
		}}, waitsFor("c", "3"))
		s.noted()
		s.step(m, goTo("b").act)
		s.expect("1@b", "2@b", "1@c", "3@c")
	})
}

func TestPostponeIntoReplaysTheEventLastAndOnlyIfTheStateChanges(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		into := func(name, state string) cue {
			return cue{name, func(m cueTurn) cueStep {
				if m.State() == "b" {
					return m.Keep()
				}
				return m.PostponeInto(state)
			}}
		}
		s.send(m, into("same", "a"), into("other", "b"))
		s.expect("same@a", "other@a", "same@b", "other@b")
	})
}

func TestAnEnterCallbackMayStopTheMachine(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(s.entering(func(m cueEntry) cueStep {
			if m.State() == "b" {
				return m.Stop()
			}
			return m.Keep()
		}))
		s.send(m, waitsFor("b", "replayed"))
		s.step(m, func(m cueTurn) cueStep { return m.Transition("b").Then(plain("injected")) })
		s.ended(m, nil)
		s.expect("a>a", "replayed@a", "a>b", "drop injected", "drop replayed")
	})
}

func TestAStepIsAValue(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.step(m, func(m cueTurn) cueStep {
			base := m.Keep().Then(plain("shared"))
			chosen := base.Then(plain("chosen"))
			for range 1000 {
				base.Then(plain("spurned")).StateTimeout(sec, plain("spurned")).StateTask(emitting("spurned"))
			}
			m.Postpone()
			m.Transition("b")
			m.Fail(errCue)
			return chosen
		})
		s.do(m, func(m cueTurn) { m.Keep().Then(plain("spurned")) })
		s.step(m, func(cueTurn) cueStep { return cueStep{}.Then(plain("zero")).StateTimeout(sec, plain("due")) })
		s.after(time.Hour, "shared@a", "chosen@a", "zero@a", "due@a")
	})
}

func TestActionsApplyInTheOrderWritten(t *testing.T) {
	staged(t, func(s *stage) {
		s.step(s.start(), func(m cueTurn) cueStep {
			return m.Keep().
				NamedTimeout("x", sec, plain("x")).CancelTimeout("x").
				CancelTimeout("y").NamedTimeout("y", sec, plain("y")).
				NamedTask("z", emitting("z")).CancelTask("z")
		})
		s.after(sec, "drop z", "y@a")
	})
}

func TestActionsOnAStepThatStopsDoNothing(t *testing.T) {
	staged(t, func(s *stage) {
		for want, stop := range map[error]func(cueTurn) cueStep{
			nil: cueTurn.Stop, errCue: func(m cueTurn) cueStep { return m.Fail(errCue) }, machine.ErrUnhandled: cueTurn.Unhandled,
		} {
			m := s.start(unlinked)
			s.step(m, func(m cueTurn) cueStep {
				return stop(m).Then(plain("x")).StateTimeout(0, plain("y")).StateTask(emitting("z"))
			})
			s.ended(m, want)
			s.expect()
		}
	})
}

func TestUnhandledNamesTheStateAndTheEvent(t *testing.T) {
	type knock struct{}
	stagedOn(t, nil, func(s *stage) {
		m, err := machine.Start(s.scope, machine.New("locked", 0, func(_ *int, m machine.Turn[string, any], _ any) machine.Step[string, any] {
			return m.Unhandled()
		}))
		s.is(errors.Join(err, m.TrySend(knock{})), nil)
		s.mentions(s.endedWith(m, machine.ErrUnhandled), "locked", "knock")
	})
}

type senderKey struct{}

// An oddContext cannot be compared with ==.
type oddContext struct {
	context.Context
	_ []int
}

func TestSenderIsWhatSendOrCallWasGivenAndOtherwiseBackground(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		from := func(who string) context.Context { return context.WithValue(s.ctx, senderKey{}, who) }
		tell := doing("", func(m cueTurn) {
			if m.Sender() == context.Background() {
				s.note("nobody")
			} else {
				s.note("%v", m.Sender().Value(senderKey{}))
			}
		})
		ann, bob := from("ann"), oddContext{Context: from("bob")}
		s.is(m.Send(from("eve"), cue{act: func(m cueTurn) cueStep {
			if m.State() == "a" {
				return m.Postpone()
			}
			return tell.act(m).Then(tell).StateTimeout(0, tell)
		}}), nil)

		release := s.hold(m)
		s.is(errors.Join(m.Send(ann, tell), m.Send(ann, tell), m.TrySend(tell), m.Send(bob, tell), m.Send(bob, tell)), nil)
		s.begin(func() error { return errOf(machine.Call(ann, m, func(cueReply) cue { return tell })) })
		s.is(m.Send(ann, cue{act: func(m cueTurn) cueStep {
			return m.Transition("b").StateTask(func(_ context.Context, emit func(cue) bool) { emit(tell) })
		}}), nil)
		release()
		s.expect("ann", "ann", "nobody", "bob", "bob", "ann", "eve", "nobody", "nobody", "nobody")
	})
}

func TestACallbackSeesItsSurroundings(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.send(m, waitsFor("b", ""), waitsFor("b", ""))
		s.do(m, func(turn cueTurn) {
			e := turn.Entry()
			s.note("%s", fmt.Sprint(turn.Postponed(), e.Postponed(), turn.State() == e.State(), turn.Now().Equal(time.Now()),
				turn.Self() == cueRef(m), turn.Process() == machine.Process(m), turn.Scope() == e.Scope()))
		})
		s.expect("2 2 true true true true true")
	})
}

func limitedTo(n int) func(*cueSpec) { return func(spec *cueSpec) { spec.MaxPostponed = n } }

func TestBeyondMaxPostponedTheEventInHandIsDropped(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(limitedTo(2))
		s.send(m, waitsFor("b", "1"), waitsFor("b", "2"), waitsFor("b", "3"))
		s.ended(s.calling(m, echoIn("b", "4")), machine.ErrTooManyPostponed)
		s.expect("1@a", "2@a", "3@a", "drop 3", "4@a", "drop 4")

		s.send(m, cue{"5", func(m cueTurn) cueStep {
			if m.State() == "a" {
				return m.PostponeInto("b") // it waits for nothing, so it needs no room
			}
			return m.Keep()
		}})
		s.expect("5@a", "1@b", "2@b", "5@b")
	})
}

func TestAtMaxPostponedAbandonedCallsMakeRoomFirst(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(limitedTo(3))
		ctx, cancel := context.WithTimeout(s.ctx, sec)
		defer cancel()
		s.send(m, waitsFor("c", "1"))
		s.begin(func() error { return errOf(machine.Call(ctx, m, echoIn("c", "2"))) })
		time.Sleep(sec)
		s.step(m, goTo("b").act) // it is still known to be abandoned after a replay

		ctx, cancel = context.WithCancel(s.ctx)
		machine.Ask(ctx, m, echoIn("c", "3"))
		s.noted()
		cancel()
		s.after(time.Hour) // and after the machine has been idle
		s.send(m, waitsFor("c", "4"), waitsFor("c", "5"), waitsFor("c", "6"), goTo("c"))
		s.expect("4@b", "drop 2", "5@b", "drop 3", "6@b", "drop 6", "to c@b", "1@c", "4@c", "5@c")
	})
}
