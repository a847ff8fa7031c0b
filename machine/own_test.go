package machine_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
)

// A resource notes "close name" when it is closed, and then calls onClose.
type resource struct {
	s       *stage
	name    string
	onClose func() error
}

func (s *stage) resource(name string) *resource { return &resource{s: s, name: name} }

func (r *resource) Close() error {
	r.s.note("close %s", r.name)
	if r.onClose == nil {
		return nil
	}
	return r.onClose()
}

// closeFunc is a Closer that cannot be compared.
type closeFunc func() error

func (f closeFunc) Close() error { return f() }

// exiting notes OnExit as "exit state", or "exit state cancelled".
func (s *stage) exiting(spec *cueSpec) {
	spec.OnExit = func(_ *int, ctx context.Context, state string) {
		if ctx.Err() != nil {
			state += " cancelled"
		}
		s.note("exit %s", state)
	}
}

func TestAStateClosesWhatItOwnsNewestFirstAndNamedOnesOutlastIt(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(s.entering(nil), s.stopping)
		s.step(m, func(m cueTurn) cueStep {
			return m.Transition("b").Own(s.resource("1")).OwnNamed("n", s.resource("named")).Own(s.resource("2"))
		})
		s.step(m, func(m cueTurn) cueStep { return m.Transition("b").Own(s.resource("3")) })
		s.expect("a>a", "a>b")
		s.step(m, cueTurn.Reenter)
		s.expect("close 3", "close 2", "close 1", "b>b")

		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().Own(s.resource("4")).OwnNamed("o", s.resource("other")).Own(s.resource("5"))
		})
		s.is(m.Stop(s.ctx), nil)
		s.expect("close 5", "close other", "close 4", "close named", "stop")
	})
}

func TestANamedResourceIsClosedByItsNameOrItsSuccessor(t *testing.T) {
	for _, others := range []int{0, 20} { // with many, they are found through maps
		staged(t, func(s *stage) {
			m, second := s.start(), s.resource("2")
			for i := range others {
				s.step(m, func(m cueTurn) cueStep { return m.Keep().OwnNamed(strconv.Itoa(i), s.resource("")) })
			}
			s.step(m, func(m cueTurn) cueStep { return m.Keep().OwnNamed("n", s.resource("1")).CloseNamed("unknown") })
			s.step(m, func(m cueTurn) cueStep { return m.Keep().OwnNamed("n", second) })
			s.step(m, func(m cueTurn) cueStep { return m.Keep().OwnNamed("n", second) })
			s.expect("close 1")
			s.step(m, func(m cueTurn) cueStep { return m.Keep().CloseNamed("n").CloseNamed("n") })
			s.step(m, func(m cueTurn) cueStep { return m.Keep().OwnNamed("n", s.resource("3")).CloseNamed("n") })
			s.expect("close 2", "close 3")
		})
	}
}

func TestOwningWhatIsOwnedMovesIt(t *testing.T) {
	staged(t, func(s *stage) {
		for _, c := range []io.Closer{s.resource("c"), closeFunc(s.resource("c").Close)} {
			m := s.start()
			s.step(m, func(m cueTurn) cueStep { return m.Keep().Own(c).Own(c) })
			s.step(m, func(m cueTurn) cueStep { return m.Transition("b").Own(c) })
			s.step(m, func(m cueTurn) cueStep { return m.Reenter().Own(c) })
			s.step(m, func(m cueTurn) cueStep { return m.Transition("c").OwnNamed("old", c) })
			s.step(m, func(m cueTurn) cueStep { return m.Transition("d").OwnNamed("new", c).CloseNamed("old") })
			s.step(m, func(m cueTurn) cueStep { return m.Keep().OwnNamed("new", s.resource("next")).Own(c) })
			s.expect()
			s.step(m, func(m cueTurn) cueStep { return m.Transition("e") })
			s.expect("close c")
			s.is(m.Stop(s.ctx), nil)
			s.expect("close next")
		}
	})
}

func TestWhatAReturnedStepOwnsIsClosedWhateverTheStepDoes(t *testing.T) {
	staged(t, func(s *stage) {
		for _, begin := range []func(cueTurn) cueStep{
			cueTurn.Stop, cueTurn.Unhandled, cueTurn.StopIfIdle,
			func(m cueTurn) cueStep { return m.Fail(errCue) },
			func(m cueTurn) cueStep { return m.Keep().In("nowhere") },
		} {
			m := s.start(unlinked, s.stopping)
			s.step(m, func(m cueTurn) cueStep {
				m.Keep().Own(s.resource("never returned"))
				return begin(m).Own(s.resource("1")).OwnNamed("n", s.resource("2"))
			})
			s.expect("close 2", "close 1", "stop")
		}
	})
}

func TestWhatInitOwnsIsClosedIfItFailsOrIsGivenUpOn(t *testing.T) {
	staged(t, func(s *stage) {
		_, err := machine.Start(s.scope, s.spec(s.exiting, initWith(func(m cueEntry) cueStep { return m.Fail(errCue).Own(s.resource("1")) })))
		s.note("returned")
		s.is(err, errCue)
		s.expect("close 1", "returned")

		_, err = machine.Start(s.scope, s.spec(s.exiting, initWith(func(m cueEntry) cueStep {
			time.Sleep(time.Minute)
			return m.Keep().Own(s.resource("2"))
		})))
		s.is(err, machine.ErrInitTimeout)
		s.after(time.Minute, "close 2")
	})
}

func TestAStopClosesAConnectionBeforeItJoinsItsReader(t *testing.T) {
	staged(t, func(s *stage) {
		conn, _ := net.Pipe()
		m := s.start(s.stopping)
		s.step(m, func(m cueTurn) cueStep {
			return m.Keep().Own(conn).StateTask(func(ctx context.Context, _ func(cue) bool) {
				_, err := conn.Read(make([]byte, 1))
				s.note("%v, %v", err, ctx.Err())
			})
		})
		s.is(m.Stop(s.ctx), nil)
		s.expect("io: read/write on closed pipe, context canceled", "stop")
		s.equal(s.logged(), "")
	})
}

func TestAnExitFromOutsideSetsFreeACallbackThatIsBlockedOnAResource(t *testing.T) {
	for name, exit := range map[string]func(*stage, *cueMachine){
		"Kill":         func(_ *stage, m *cueMachine) { m.Kill() },
		"Exit":         func(_ *stage, m *cueMachine) { m.Exit(errCue) },
		"cancellation": func(s *stage, _ *cueMachine) { s.scope.Cancel(""); s.begin(s.scope.Close) },
	} {
		t.Run(name, func(t *testing.T) {
			staged(t, func(s *stage) {
				conn, _ := net.Pipe()
				gate, slow, older := make(chan struct{}), s.resource("slow"), s.resource("older")
				slow.onClose = func() error { <-gate; return nil }
				m := s.start(unlinked, s.stopping, func(spec *cueSpec) {
					spec.OnExit = func(_ *int, _ context.Context, state string) { s.note("exit %s", state) }
				})
				s.step(m, func(m cueTurn) cueStep { return m.Keep().OwnNamed("n", older).Own(slow).Own(conn) })
				s.step(m, func(m cueTurn) cueStep {
					_, _ = conn.Write([]byte("nobody reads this"))
					return m.Transition("b").Own(older).Own(s.resource("late"))
				})
				exit(s, m) // it returns, though a Close is blocked
				s.expect("close slow")
				close(gate)
				s.expect("close older", "exit a", "close late", "exit b", "stop")
			})
		})
	}
}

func TestATrappedExitLeavesResourcesOpenUntilKill(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(trapping, unlinked, s.exiting)
		s.step(m, func(m cueTurn) cueStep { return m.Keep().Own(s.resource("c")) })
		release := s.hold(m)
		m.Exit(errCue)
		s.expect()
		release()
		s.expect("exit a", "close c")

		m = s.start(trapping, unlinked, s.exiting)
		s.step(m, func(m cueTurn) cueStep { return m.Keep().Own(s.resource("c")) })
		release = s.hold(m)
		m.Exit(errCue)
		m.Kill()
		s.expect("close c")
		release()
		s.expect("exit a cancelled")
	})
}

func TestOnExitHasALiveContextUntilAKillFindsTheMachineStopping(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(unlinked, func(spec *cueSpec) {
			spec.Hierarchy = machine.NewHierarchy(map[string][]string{"parent": {"a"}})
			spec.OnExit = func(_ *int, ctx context.Context, state string) {
				s.note("exit %s: %v", state, context.Cause(ctx))
				<-ctx.Done()
			}
		})
		m.Kill()
		s.expect("exit a: <nil>")
		m.Kill()
		s.expect("exit parent: machine: killed")
		s.ended(m, machine.ErrKilled)
	})
}

func TestAnErrorFromCloseIsLoggedAndIsNoFailure(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(labelOf("owner"))
		s.step(m, func(m cueTurn) cueStep { return m.Keep().Own(closeFunc(func() error { return errCue })) })
		s.is(m.Stop(s.ctx), nil)
		s.mentions(s.logged(), "owner", "closeFunc", errCue.Error())
	})
}

func TestAnEscapeFromCloseFailsTheMachineAndTheRestAreClosed(t *testing.T) {
	for name, end := range map[string]func(*stage, *cueMachine){
		"transition":   func(s *stage, m *cueMachine) { s.step(m, goTo("b").act) },
		"stop":         func(s *stage, m *cueMachine) { s.step(m, cueTurn.Stop) },
		"cancellation": func(s *stage, m *cueMachine) { s.hold(m); s.scope.Cancel(""); s.begin(s.scope.Close) },
	} {
		t.Run(name, func(t *testing.T) {
			eachEscape(t, func(s *stage, escape func(), check func(error)) {
				m, bad := s.start(unlinked, s.stopping), s.resource("bad")
				bad.onClose = func() error { escape(); return nil }
				s.step(m, func(m cueTurn) cueStep { return m.Keep().Own(s.resource("1")).Own(bad).Own(s.resource("2")) })
				end(s, m)
				check(m.Wait(s.ctx))
				s.expect("close 2", "close bad", "close 1", "stop")
			})
		})
	}
}

func TestEachResourceIsClosedOnceWhenKillRacesWithSteps(t *testing.T) {
	for range 50 {
		staged(t, func(s *stage) {
			m, kept := s.start(unlinked, func(spec *cueSpec) { spec.OnDrop = func(*int, cue) {} }), s.resource("kept")
			made := 0
			s.step(m, func(m cueTurn) cueStep { return m.Keep().Own(kept) })
			for i := range 20 {
				if i == 10 {
					go m.Kill()
				}
				_ = m.TrySend(cue{act: func(m cueTurn) cueStep { // it is refused after the Kill
					made += 2
					return m.Reenter().Own(kept).Own(s.resource(fmt.Sprint(made))).OwnNamed("n", s.resource(fmt.Sprint(made+1)))
				}})
			}
			s.is(m.Wait(s.ctx), machine.ErrKilled)
			closes, distinct := s.noted(), map[string]bool{}
			for _, c := range closes {
				distinct[c] = true
			}
			s.equal([2]int{len(closes), len(distinct)}, [2]int{made + 1, made + 1})
		})
	}
}

func TestAStopThatWaitsFiveSecondsForATaskLogsIt(t *testing.T) {
	staged(t, func(s *stage) {
		m, gate := s.start(labelOf("patient")), make(chan struct{})
		s.step(m, func(m cueTurn) cueStep {
			m.Scope().Go(func(context.Context) error { <-gate; return nil })
			return m.Keep().StateTask(func(context.Context, func(cue) bool) { <-gate }).
				NamedTask("deaf", machine.FromChan(s.alwaysReady(), func(struct{}, bool) cue { <-gate; return cue{} }))
		})
		s.step(m, goTo("b").act)
		s.equal(s.status(m), machine.Status{Label: "patient", State: "b", Handled: 2, Tasks: 1, Ending: 1})

		m.Kill()
		time.Sleep(5*sec - 1)
		s.equal(s.status(m).Ending, 2)
		s.equal(s.logged(), "")
		time.Sleep(time.Nanosecond)
		s.mentions(s.logged(), "patient", "task=deaf started=", "own_test.go:", "defined=")
		close(gate)
		s.ended(m, machine.ErrKilled)
	})
}

func (*stage) alwaysReady() <-chan struct{} {
	ch := make(chan struct{})
	close(ch)
	return ch
}
