package machine_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

func TestInitRunsBeforeStartReturnsAndItsEventsPrecedeTheMailbox(t *testing.T) {
	staged(t, func(s *stage) {
		ran := false
		m := s.start(initWith(func(m cueEntry) cueStep {
			time.Sleep(sec)
			ran = true
			return m.Transition("b").Then(plain("1")).Then(plain("2"))
		}), s.entering(func(m cueEntry) cueStep { return m.Keep().Then(plain("enter")) }))
		s.equal(ran, true)
		s.send(m, plain("mail"))
		s.expect("b>b", "enter@b", "1@b", "2@b", "mail@b")
	})
}

func TestStartDoesNotWaitForTheInitialEnterCall(t *testing.T) {
	staged(t, func(s *stage) {
		began := time.Now()
		s.start(s.entering(func(m cueEntry) cueStep { time.Sleep(sec); return m.Keep() }))
		s.equal(time.Since(began), time.Duration(0))
	})
}

func TestStartWithHandsAValueBack(t *testing.T) {
	staged(t, func(s *stage) {
		m, port, err := machine.StartWith(s.scope, s.spec(), func(data *int, m cueEntry) (cueStep, int) {
			*data = 7
			return m.Keep(), 8080
		})
		s.is(err, nil)
		s.equal(port, 8080)
		s.is(m.Inspect(s.ctx, func(_ string, data *int) { s.note("%d", *data) }), nil)
		s.expect("7")

		m, port, err = machine.StartWith(s.scope, s.spec(), func(_ *int, m cueEntry) (cueStep, int) { return m.Fail(errCue), 1 })
		s.is(err, errCue)
		s.equal(m == nil && port == 0, true)
	})
}

func TestAFailedInitIsStartsErrorAndLeavesNothingBehind(t *testing.T) {
	for want, end := range map[error]func(cueEntry) cueStep{
		errCue:             func(m cueEntry) cueStep { return m.Fail(errCue) },
		machine.ErrStopped: cueEntry.Stop,
		machine.ErrKilled:  func(m cueEntry) cueStep { m.Process().Kill(); return m.Keep() },
	} {
		t.Run(want.Error(), func(t *testing.T) {
			staged(t, func(s *stage) {
				name := machine.NewName[cue]("n")
				m, err := machine.Start(s.scope, s.spec(labelOf("doomed"), holding(name), s.stopping, s.entering(nil),
					initWith(func(m cueEntry) cueStep {
						m.Scope().Go(func(ctx context.Context) error { <-ctx.Done(); s.note("child"); return nil })
						_ = m.Self().TrySend(plain("early"))
						return end(m)
					})))
				s.note("returned")
				s.is(err, want)
				s.mentions(err, "doomed")
				s.equal(m == nil, true)
				s.is(name.TrySend(cue{}), machine.ErrNoHolder)
				s.expect("child", "drop early", "returned")
				s.is(s.scope.Close(), nil)
			})
		})
	}
}

func TestStartReturnsAtInitsTimeoutAndTheScopeWaitsForInit(t *testing.T) {
	for limit, want := range map[time.Duration]time.Duration{0: 5 * sec, sec: sec} {
		staged(t, func(s *stage) {
			name, began := machine.NewName[cue]("n"), time.Now()
			_, err := machine.Start(s.scope, s.spec(holding(name), trapping, s.stopping, s.entering(nil),
				func(spec *cueSpec) { spec.InitTimeout = limit },
				initWith(func(m cueEntry) cueStep {
					<-m.Context().Done()
					s.note("%v", errors.Is(context.Cause(m.Context()), machine.ErrInitTimeout))
					time.Sleep(time.Minute)
					return m.Keep().Then(plain("too late")).StateTask(emitting("too late"))
				})))
			s.is(err, machine.ErrInitTimeout)
			s.equal(time.Since(began), want)

			successor := s.start(holding(name))
			s.after(time.Minute/2, "true")
			s.is(s.scope.Close(), nil)
			s.equal(time.Since(began), want+time.Minute)
			s.ended(successor, nil)
			s.expect()
		})
	}
}

func TestAnInitThatEndsLateDoesNotTakeItsSuccessorsName(t *testing.T) {
	staged(t, func(s *stage) {
		name := machine.NewName[cue]("n")
		_, err := machine.Start(s.scope, s.spec(holding(name), initWith(func(cueEntry) cueStep {
			time.Sleep(time.Minute)
			panic("late")
		})))
		s.is(err, machine.ErrInitTimeout)
		s.start(holding(name))
		time.Sleep(time.Hour)
		s.ended(s.calling(name, echo("")), nil)
		s.is(s.scope.Close(), nil)
	})
}

func TestCancellingTheScopeInterruptsStart(t *testing.T) {
	staged(t, func(s *stage) {
		spec := s.spec(s.stopping, initWith(func(m cueEntry) cueStep {
			s.note("init")
			<-m.Context().Done()
			return m.Keep()
		}))
		start := s.begin(func() error { return errOf(machine.Start(s.scope, spec)) })
		s.unfinished(start)
		s.scope.Cancel("enough")
		s.mentions(s.endedWith(start, context.Canceled), "enough")
		s.is(errOf(machine.Start(s.scope, spec)), context.Canceled)

		s.is(s.scope.Close(), nil)
		s.is(errOf(machine.Start(s.scope, spec)), task.ErrEnded)
		s.expect("init")
	})
}

func TestAMachineInheritsValuesButNotCancellation(t *testing.T) {
	staged(t, func(s *stage) {
		ctx, cancel := context.WithTimeout(context.WithValue(s.ctx, senderKey{}, "value"), sec)
		defer cancel()
		s.is(task.Run(ctx, func(scope *task.Scope) error {
			m, err := machine.Start(scope, s.spec())
			scope.Go(func(ctx context.Context) error {
				<-ctx.Done() // a task that is winding down can still use it
				return errOf(machine.Call(s.ctx, m, func(r cueReply) cue {
					return doing("", func(m cueTurn) {
						_, limited := m.Context().Deadline()
						s.note("%v %v %v", m.Context().Value(senderKey{}), m.Context().Err(), limited)
						r.Send("")
					})
				}))
			})
			return err
		}), nil)
		s.expect("value <nil> false")
	})
}
