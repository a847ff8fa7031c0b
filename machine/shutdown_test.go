package machine_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// shuttingDown notes OnShutdown as "shutdown@state", and has fn make its step.
func (s *stage) shuttingDown(fn func(m cueEntry) cueStep) func(*cueSpec) {
	return func(spec *cueSpec) {
		spec.OnShutdown = func(_ *int, m cueEntry) cueStep {
			s.note("shutdown@%s", m.State())
			return fn(m)
		}
	}
}

func TestAGracefulStopGoesOnWithTasksAndTimeoutsUntilAStepStopsIt(t *testing.T) {
	for name, request := range map[string]func(*stage, *cueMachine) error{
		"Stop":            func(s *stage, m *cueMachine) error { return m.Stop(s.ctx) },
		"the scope's end": func(s *stage, _ *cueMachine) error { return s.scope.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			staged(t, func(s *stage) {
				m := s.start(s.stopping, s.shuttingDown(func(m cueEntry) cueStep {
					return m.Transition("closing").Then(plain("injected")).StateTimeout(3*sec, cue{"last", cueTurn.Stop})
				}))
				s.step(m, func(m cueTurn) cueStep {
					return m.Keep().NamedTimeout("n", sec, plain("timeout")).NamedTask("n", func(_ context.Context, emit func(cue) bool) {
						time.Sleep(2 * sec)
						if !emit(plain("ack")) {
							s.t.Error("the emit was refused")
						}
					})
				})
				release := s.hold(m)
				s.send(m, waitsFor("closing", "postponed"), plain("accepted"))
				stopping := s.begin(func() error { return request(s, m) })
				s.is(m.Send(s.ctx, plain("refused")), machine.ErrStopped)
				release()
				s.expect("postponed@a", "accepted@a", "shutdown@a", "injected@closing", "postponed@closing")

				again := s.begin(func() error { return m.Stop(s.ctx) })
				s.after(2*sec, "timeout@closing", "ack@closing")
				s.is(errors.Join(m.Send(s.ctx, cue{}), m.TrySend(cue{})), machine.ErrStopped)
				s.is(m.Send(s.ctx, cue{}), machine.ErrStopped)
				s.unfinished(stopping)
				s.after(sec, "last@closing", "stop")
				s.ended(stopping, nil)
				s.ended(again, nil)
			})
		})
	}
}

func TestAGracefulStopRefusesWaitingSendersButNotWaitingTasks(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(mailboxOf(1), s.shuttingDown(cueEntry.Keep), unlinked)
		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().StateTask(func(_ context.Context, emit func(cue) bool) {
				time.Sleep(sec)
				emit(cue{"emitted", cueTurn.Stop})
			})
		})
		release := s.hold(m)
		s.send(m, plain("accepted"))
		sender := s.begin(func() error { return m.Send(s.ctx, plain("waiting")) })
		time.Sleep(2 * sec)
		stopping := s.begin(func() error { return m.Stop(s.ctx) })
		s.ended(sender, machine.ErrStopped)
		release()
		s.expect("accepted@a", "shutdown@a", "emitted@a")
		s.ended(stopping, nil)
	})
}

func TestShutdownTimeoutCountsFromTheRequestAndActsAsAnExit(t *testing.T) {
	for limit, want := range map[time.Duration]time.Duration{0: 5 * sec, time.Minute: time.Minute} {
		staged(t, func(s *stage) {
			edit := func(spec *cueSpec) { spec.ShutdownTimeout = limit }
			idle, stuck := s.start(edit, unlinked, s.shuttingDown(cueEntry.Keep)), s.start(edit, s.shuttingDown(cueEntry.Keep))
			time.Sleep(time.Hour)
			began := time.Now()
			s.is(idle.Stop(s.ctx), machine.ErrShutdownTimeout)
			s.equal(time.Since(began), want)
			s.expect("shutdown@a")

			s.step(stuck, func(m cueTurn) cueStep { return m.Keep().Own(s.resource("c")) })
			s.do(stuck, func(m cueTurn) { _ = task.Sleep(m.Context(), time.Hour) })
			s.send(stuck, plain("accepted"))
			s.is(s.scope.Close(), machine.ErrShutdownTimeout)
			s.equal(time.Since(began), 2*want)
			s.expect("close c", "drop accepted")
		})
	}
}

func TestOnlyANormalStopFromOutsideCallsOnShutdown(t *testing.T) {
	staged(t, func(s *stage) {
		graceful := s.shuttingDown(cueEntry.Keep)
		s.step(s.start(graceful), cueTurn.Stop)
		s.start(graceful, unlinked).Exit(errCue)
		cancelled := s.start(graceful)
		s.scope.Cancel("")
		s.is(s.scope.Close(), nil)
		s.ended(cancelled, context.Canceled)
		s.expect()
	})
}

func TestCancellingTheScopeCutsAGracefulStopShort(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(s.shuttingDown(cueEntry.Keep))
		closing := s.begin(s.scope.Close)
		s.expect("shutdown@a")
		s.scope.Cancel("")
		s.ended(closing, nil)
		s.ended(m, context.Canceled)
	})
}

func TestStopIfIdleStopsOnlyAMachineWithNothingToDo(t *testing.T) {
	try := func(m cueTurn) cueStep { return m.StopIfIdle().Then(plain("kept")) }
	var owed cueReply
	for name, occupy := range map[string]func(*stage, *cueMachine){
		"an event waits": func(s *stage, m *cueMachine) {
			s.step(m, func(m cueTurn) cueStep { _ = m.Self().TrySend(cue{}); return try(m) })
		},
		"an event is injected": func(s *stage, m *cueMachine) {
			s.step(m, func(m cueTurn) cueStep { return m.Keep().Then(cue{act: try}).Then(cue{}) })
		},
		"an event is postponed": func(s *stage, m *cueMachine) {
			s.step(m, waitsFor("b", "").act)
			s.step(m, try)
		},
		"a timeout is overdue": func(s *stage, m *cueMachine) {
			slowTry := cue{act: func(m cueTurn) cueStep { time.Sleep(2 * sec); return try(m) }}
			s.step(m, func(m cueTurn) cueStep { return m.Keep().NamedTimeout("n", sec, cue{}).Then(slowTry) })
			time.Sleep(2 * sec)
		},
		"a call is unanswered": func(s *stage, m *cueMachine) {
			s.calling(m, func(r cueReply) cue { owed = r; return cue{} })
			s.step(m, try)
		},
		"the call in hand is unanswered": func(s *stage, m *cueMachine) {
			s.calling(m, func(r cueReply) cue { owed = r; return cue{act: try} })
		},
	} {
		t.Run(name, func(t *testing.T) {
			staged(t, func(s *stage) {
				m := s.start(s.stopping)
				owed = cueReply{}
				occupy(s, m)
				s.expect("kept@a")

				owed.Send("")
				s.step(m, func(m cueTurn) cueStep {
					return m.Transition("b").StateTimeout(time.Hour, cue{}).StateTask(func(ctx context.Context, _ func(cue) bool) { <-ctx.Done() })
				})
				s.ended(s.calling(m, func(r cueReply) cue {
					return cue{act: func(m cueTurn) cueStep { r.Send(""); return try(m) }}
				}), nil)
				s.expect("stop")
				s.ended(m, nil)
			})
		})
	}
}

func TestASendThatRacesWithStopIfIdleIsHandledOrRefused(t *testing.T) {
	for range 100 {
		staged(t, func(s *stage) {
			m, sent := s.start(), make(chan error)
			go func() { sent <- m.Send(s.ctx, plain("x")) }()
			_ = m.TrySend(cue{act: cueTurn.StopIfIdle}) // nothing else stops the machine
			if err := <-sent; err != nil {
				s.is(err, machine.ErrStopped)
				s.expect()
			} else {
				s.expect("x@a")
			}
		})
	}
}
