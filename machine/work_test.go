package machine_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

func emitting(names ...string) machine.Work[cue] {
	return func(_ context.Context, emit func(cue) bool) {
		for _, name := range names {
			emit(plain(name))
		}
	}
}

// untilCancelled emits its name as it ends, and so has it dropped.
func (s *stage) untilCancelled(name string) machine.Work[cue] {
	return func(ctx context.Context, emit func(cue) bool) {
		<-ctx.Done()
		if emit(plain(name)) {
			s.t.Error("emit told a cancelled task to go on")
		}
	}
}

func TestWhatAFinishedTaskEmittedIsHandledInOrder(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().StateTask(emitting("1", "2", "3")).Then(doing("", func(cueTurn) { time.Sleep(sec) }))
		})
		s.after(sec, "1@a", "2@a", "3@a")
		s.equal(s.status(m).Tasks, 0)
	})
}

func TestOnlyAChangeOfStateCancelsStateTasks(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.step(m, func(m cueTurn) cueStep {
			return m.Transition("b").StateTask(s.untilCancelled("x")).StateTask(s.untilCancelled("x"))
		})
		s.send(m, goTo("b"))
		s.expect("to b@b")
		s.equal(s.status(m).Tasks, 2)
		s.step(m, func(m cueTurn) cueStep { return m.Reenter().StateTask(s.untilCancelled("y")) })
		s.expect("drop x", "drop x")
		s.send(m, goTo("c"))
		s.expect("to c@b", "drop y")
	})
}

func TestANamedTaskEndsOnlyByItsName(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.step(m, func(m cueTurn) cueStep { return m.Keep().NamedTask("n", s.untilCancelled("first")) })
		s.step(m, func(m cueTurn) cueStep { return m.Transition("b").CancelTask("other").CancelTimeout("n") })
		s.expect()
		s.step(m, func(m cueTurn) cueStep { return m.Keep().NamedTask("n", s.untilCancelled("second")) })
		s.expect("drop first")
		s.step(m, func(m cueTurn) cueStep { return m.Keep().CancelTask("n") })
		s.expect("drop second")
	})
}

func TestWhatACancelledTaskHadEmittedIsDropped(t *testing.T) {
	staged(t, func(s *stage) {
		s.step(s.start(), func(m cueTurn) cueStep {
			return m.Keep().StateTask(emitting("stale")).Then(cue{act: func(m cueTurn) cueStep {
				time.Sleep(sec) // the task has returned by now
				return m.Transition("b").Then(goTo("a")).EventTimeout(sec, plain("never"))
			}})
		})
		s.after(sec, "to a@b", "drop stale")
	})
}

func TestADroppedEventDoesNotBreakTheQuiet(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.step(m, func(m cueTurn) cueStep { return m.Keep().StateTask(s.untilCancelled("stale")) })
		s.step(m, func(m cueTurn) cueStep { return m.Transition("b").EventTimeout(sec, plain("quiet")) })
		s.after(sec, "drop stale", "quiet@b")
	})
}

func TestAnEmittedEventOncePostponedOutlivesItsTask(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().StateTask(func(_ context.Context, emit func(cue) bool) { emit(waitsFor("b", "x")) })
		})
		s.send(m, goTo("b"))
		s.expect("x@a", "to b@a", "x@b")
	})
}

func TestEmitWaitsForRoomEvenWhileSuspended(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(mailboxOf(2))
		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().StateTask(func(_ context.Context, emit func(cue) bool) {
				time.Sleep(sec)
				for i := range 3 {
					if !emit(plain(fmt.Sprint(i))) {
						t.Error("emit told a live task to stop")
					}
				}
			})
		})
		s.is(m.Suspend(s.ctx), nil)
		s.after(time.Hour)
		s.equal(s.status(m), machine.Status{State: "a", Suspended: true, Mailbox: 2, Handled: 1, Tasks: 1})
		s.is(m.Resume(s.ctx), nil)
		s.expect("0@a", "1@a", "2@a")
	})
}

func TestAStopReleasesABlockedEmitAndDropsItsEvent(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(mailboxOf(1), unlinked, s.stopping)
		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().StateTask(emitting("1", "2", "3")).Then(doing("", func(m cueTurn) { <-m.Context().Done() }))
		})
		m.Kill()
		s.expect("drop 1", "drop 2", "drop 3", "stop")
	})
}

func TestATaskThatKeepsEmittingCannotProlongADrain(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(func(spec *cueSpec) { spec.OnDrop = func(*int, cue) { time.Sleep(2 * sec) } })
		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().StateTask(func(ctx context.Context, emit func(cue) bool) {
				for i := 0; i < 1000 && task.Sleep(ctx, sec) == nil; i++ {
					emit(cue{})
				}
			})
		})
		release := s.hold(m)
		stop := s.begin(func() error { return m.Stop(s.ctx) })
		time.Sleep(3 * sec)
		release()
		time.Sleep(time.Minute)
		s.ended(stop, nil)
	})
}

func TestFromChanEmitsEachValueAndTheClose(t *testing.T) {
	staged(t, func(s *stage) {
		m, ch := s.start(), make(chan int, 2)
		work := machine.FromChan(ch, func(v int, ok bool) cue { return plain(fmt.Sprint(v, ok)) })
		s.step(m, func(m cueTurn) cueStep { return m.Keep().StateTask(work) })
		ch <- 1
		s.expect("1 true@a")

		s.step(m, goTo("b").act)
		ch <- 2
		close(ch)
		s.expect() // a cancelled task takes nothing more

		s.step(m, func(m cueTurn) cueStep { return m.Keep().StateTask(work) })
		s.after(time.Hour, "2 true@b", "0 false@b")
	})
}

func TestExitOfReportsAnyStopEvenAPastOne(t *testing.T) {
	staged(t, func(s *stage) {
		watcher, failing, past, living := s.start(), s.start(unlinked), s.start(), s.start()
		s.is(past.Stop(s.ctx), nil)
		for _, p := range []machine.Process{failing, past, living} {
			s.step(watcher, func(m cueTurn) cueStep {
				return m.Keep().StateTask(machine.ExitOf(p, func(reason error) cue { return plain(fmt.Sprint(reason)) }))
			})
		}
		s.expect("<nil>@a")
		failing.Exit(errCue)
		s.expect("planned failure@a")
		s.is(watcher.Stop(s.ctx), nil)
		s.expect()
	})
}

func TestAChildsFailureFailsTheMachine(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(unlinked)
		s.do(m, func(m cueTurn) { m.Scope().Go(func(context.Context) error { return errCue }) })
		s.ended(m, errCue)

		m = s.start(unlinked)
		var child *cueMachine
		s.do(m, func(m cueTurn) { child, _ = machine.Start(m.Scope(), s.spec()) })
		child.Kill()
		s.ended(m, machine.ErrKilled)
	})
}

func TestAChildThatReturnsItsCancellationIsNoFailure(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		var child *cueMachine
		s.do(m, func(m cueTurn) {
			m.Scope().Go(func(ctx context.Context) error { return task.Sleep(ctx, time.Hour) })
			child, _ = machine.Start(m.Scope(), s.spec())
		})
		s.is(m.Stop(s.ctx), nil)
		s.ended(child, context.Canceled)
	})
}

func TestAChildRefusedByItsDrainingMachineIsNoFailure(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.do(m, func(m cueTurn) {
			m.Scope().Go(func(ctx context.Context) error {
				time.Sleep(sec)
				return m.Self().Send(ctx, plain("refused"))
			})
		})
		release := s.hold(m)
		s.send(m, plain("accepted"))
		stop := s.begin(func() error { return m.Stop(s.ctx) })
		s.after(sec)
		release()
		s.ended(stop, nil)
		s.expect("accepted@a")
	})
}

func TestAChildsFailureIsNotHiddenByANormalStop(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.do(m, func(m cueTurn) { m.Scope().Go(func(ctx context.Context) error { <-ctx.Done(); return errCue }) })
		s.is(m.Stop(s.ctx), errCue)
		s.is(s.scope.Close(), errCue)
	})
}
