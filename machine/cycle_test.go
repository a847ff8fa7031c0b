package machine_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// machineWaits are the waits that can be part of a cycle. The machine's mailbox
// is full, if it is to block a Send.
var machineWaits = map[string]func(context.Context, *cueMachine) error{
	"Call":    func(ctx context.Context, m *cueMachine) error { return errOf(machine.Call(ctx, m, echo(""))) },
	"Ask":     func(ctx context.Context, m *cueMachine) error { return errOf(machine.Ask(ctx, m, echo("")).Await(ctx)) },
	"Send":    func(ctx context.Context, m *cueMachine) error { return m.Send(ctx, cue{}) },
	"Stop":    func(ctx context.Context, m *cueMachine) error { return m.Stop(ctx) },
	"Wait":    func(ctx context.Context, m *cueMachine) error { return m.Wait(ctx) },
	"Status":  func(ctx context.Context, m *cueMachine) error { return errOf(m.Status(ctx)) },
	"State":   func(ctx context.Context, m *cueMachine) error { return errOf(m.State(ctx)) },
	"Suspend": func(ctx context.Context, m *cueMachine) error { return m.Suspend(ctx) },
	"Resume":  func(ctx context.Context, m *cueMachine) error { return m.Resume(ctx) },
	"Inspect": func(ctx context.Context, m *cueMachine) error { return m.Inspect(ctx, func(string, *int) {}) },
}

// waiting has from's handler make a wait once proceed is called.
func (s *stage) waiting(from, on *cueMachine, wait func(context.Context, *cueMachine) error) (proceed func() *task.Future[struct{}]) {
	result, settle := task.NewFuture[struct{}]()
	gate := make(chan struct{})
	s.do(from, func(m cueTurn) {
		<-gate
		if err := wait(m.Context(), on); err != nil {
			settle.Reject(err)
		}
		settle.Resolve(struct{}{})
	})
	return func() *task.Future[struct{}] {
		close(gate)
		finished(result)
		return result
	}
}

func TestTheWaitThatClosesACycleFails(t *testing.T) {
	for firstName, first := range machineWaits {
		for secondName, second := range machineWaits {
			if firstName == "Stop" && secondName == "Send" || firstName == "Send" && secondName == "Stop" {
				continue // stopping releases the sender
			}
			t.Run(firstName+"/"+secondName, func(t *testing.T) {
				stagedOn(t, nil, func(s *stage) {
					a, b := s.start(labelOf("left"), mailboxOf(1)), s.start(labelOf("right"), mailboxOf(1))
					ab, ba := s.waiting(a, b, first), s.waiting(b, a, second)
					if firstName == "Send" {
						s.send(b, cue{})
					}
					if secondName == "Send" {
						s.send(a, cue{})
					}
					s.unfinished(ab())
					err := s.endedWith(ba(), machine.ErrCallCycle)
					s.mentions(err, fmt.Sprintf(`"right" -%s-> "left" -%s-> "right"`, secondName, firstName))
				})
			})
		}
	}
}

func TestACallbackCannotWaitForItsOwnMachine(t *testing.T) {
	for name, wait := range machineWaits {
		t.Run(name, func(t *testing.T) {
			staged(t, func(s *stage) {
				m := s.start(mailboxOf(1))
				proceed, want := s.waiting(m, m, wait), machine.ErrCallCycle
				if name == "Send" {
					s.send(m, cue{})
					want = machine.ErrMailboxFull
				}
				s.ended(proceed(), want)
			})
		})
	}
}

func TestEveryCallbackIsWatchedForCycles(t *testing.T) {
	staged(t, func(s *stage) {
		probe := func(m cueEntry) cueStep {
			s.note("%v", errOf(machine.Call(m.Context(), m.Self(), echo("never"))))
			return m.Keep()
		}
		var m *cueMachine
		m = s.start(labelOf("m"), initWith(probe), s.entering(probe), func(spec *cueSpec) {
			spec.OnStop = func(_ *int, ctx context.Context, _ string, _ error) { s.note("%v", m.Wait(ctx)) }
		})
		s.is(m.Stop(s.ctx), nil)
		const cycle = `machine: call cycle: "m" -%s-> "m"`
		s.expect(fmt.Sprintf(cycle, "Call"), "a>a", fmt.Sprintf(cycle, "Call"), fmt.Sprintf(cycle, "Wait"))
	})
}

func TestACycleIsFoundThroughEveryKindOfRefAndDerivedContext(t *testing.T) {
	staged(t, func(s *stage) {
		name := machine.NewName[cue]("third")
		a, b, c := s.start(labelOf("a")), s.start(labelOf("b")), s.start(labelOf("c"), holding(name))
		ring := []cueRef{machine.Adapt(b, func(c cue) cue { return c }), name, &ownRef{to: a}}
		var hop func(i int) func(cueReply) cue
		hop = func(i int) func(cueReply) cue {
			return func(r cueReply) cue {
				return doing("", func(m cueTurn) {
					ctx, cancel := context.WithTimeout(m.Context(), time.Hour)
					defer cancel()
					r.Fail(task.Run(ctx, func(inner *task.Scope) error {
						return errOf(machine.Call(inner.Context(), ring[i], hop(i+1)))
					}))
				})
			}
		}
		s.mentions(s.endedWith(s.calling(a, hop(0)), machine.ErrCallCycle), `"c" -Call-> "a" -Call-> "b" -Call-> "c"`)
		s.equal(s.status(c).Handled, uint64(1))
	})
}

func TestOfTwoMachinesCallingEachOtherAtOnceOnlyOneFails(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		a, b := s.start(), s.start()
		for range 500 {
			gate := make(chan struct{})
			for from, to := range map[*cueMachine]*cueMachine{a: b, b: a} {
				s.do(from, func(m cueTurn) {
					<-gate
					if errOf(machine.Call(m.Context(), to, echo(""))) != nil {
						s.note("failed")
					}
				})
			}
			close(gate)
			s.expect("failed")
		}
	})
}

func TestAPostponedCallStillWaitsOnItsMachine(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		a, b := s.start(), s.start()
		first := s.waiting(a, b, func(ctx context.Context, b *cueMachine) error {
			return errOf(machine.Call(ctx, b, echoIn("b", "")))
		})()
		s.ended(s.waiting(b, a, machineWaits["Call"])(), machine.ErrCallCycle)
		s.send(b, goTo("b"))
		s.ended(first, nil)
	})
}

func TestAHandledCallNoLongerWaitsOnItsMachine(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		a, b := s.start(), s.start()
		var kept cueReply
		first := s.waiting(a, b, func(ctx context.Context, b *cueMachine) error {
			return errOf(machine.Call(ctx, b, func(r cueReply) cue { return doing("", func(cueTurn) { kept = r }) }))
		})()
		second := s.waiting(b, a, machineWaits["Call"])()
		s.unfinished(second)
		kept.Send("from elsewhere")
		s.ended(first, nil)
		s.ended(second, nil)
	})
}

// The waiter has been answered, but may not have run since.
func TestAWaitThatHasBeenAnsweredIsNoPartOfACycle(t *testing.T) {
	for _, name := range []string{"Call", "Ask", "Send", "Status", "Inspect"} {
		t.Run(name, func(t *testing.T) {
			stagedOn(t, nil, func(s *stage) {
				a, b := s.start(), s.start(mailboxOf(1))
				for range 100 {
					callBack := doing("", func(m cueTurn) { s.note("%v", machineWaits["Call"](m.Context(), a)) })
					wait := machineWaits[name]
					release := s.hold(b)
					if name == "Call" || name == "Ask" {
						wait = func(ctx context.Context, b *cueMachine) error {
							request := func(r cueReply) cue {
								return cue{act: func(m cueTurn) cueStep { r.Send(""); return callBack.act(m) }}
							}
							if name == "Call" {
								return errOf(machine.Call(ctx, b, request))
							}
							return errOf(machine.Ask(ctx, b, request).Await(ctx))
						}
					} else {
						s.send(b, callBack)
					}
					first := s.waiting(a, b, wait)()
					release()
					s.ended(first, nil)
					s.expect("<nil>")
				}
			})
		})
	}
}

func TestACallThatWouldBeRefusedClosesNoCycle(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		a, b := s.start(), s.start()
		ab, ba := s.waiting(a, b, machineWaits["Call"]), s.waiting(b, a, machineWaits["Call"])
		first := ab()
		stop := s.begin(func() error { return a.Stop(s.ctx) })
		s.ended(ba(), machine.ErrStopped)
		s.ended(first, nil)
		s.ended(stop, nil)
	})
}

func TestAContextKeptFromAFinishedCallbackIsNoCycle(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		var kept context.Context
		s.do(m, func(m cueTurn) { kept = m.Context() })
		release := s.hold(m)
		call := s.begin(func() error { return machineWaits["Call"](kept, m) })
		release()
		s.ended(call, nil)
	})
}

func TestTasksAndChildrenMayCallTheirMachine(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		s.step(m, func(turn cueTurn) cueStep {
			turn.Scope().Go(func(ctx context.Context) error { return errOf(machine.Call(ctx, m, echo("child"))) })
			time.Sleep(time.Second)
			return turn.Keep().StateTask(func(ctx context.Context, _ func(cue) bool) {
				s.note("%v", errOf(machine.Call(ctx, m, echo("task"))))
			})
		})
		s.after(time.Second, "child@a", "task@a", "<nil>")
		s.is(s.scope.Close(), nil)
	})
}

func TestAnAskThatIsNotAwaitedIsNoCycle(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		var answer *task.Future[string]
		s.do(m, func(m cueTurn) { answer = machine.Ask(m.Context(), m.Self(), echo("self")) })
		s.ended(answer, nil)
	})
}

func TestAWaitThatTimedOutIsNoPartOfACycle(t *testing.T) {
	for name, wait := range machineWaits {
		t.Run(name, func(t *testing.T) {
			stagedOn(t, nil, func(s *stage) {
				a, b := s.start(), s.start(mailboxOf(1))
				ba := s.waiting(b, a, machineWaits["Status"])
				if name == "Send" {
					s.send(b, cue{})
				}
				first := s.waiting(a, b, func(ctx context.Context, b *cueMachine) error {
					ctx, cancel := context.WithTimeout(ctx, time.Second)
					defer cancel()
					defer time.Sleep(time.Minute) // the callback goes on
					return wait(ctx, b)
				})()
				time.Sleep(2 * time.Second)
				second := ba()
				time.Sleep(time.Minute)
				s.ended(first, context.DeadlineExceeded)
				s.ended(second, nil)
			})
		})
	}
}

func TestAnInlineMachineCannotCallTheCallbackThatItRunsOn(t *testing.T) {
	stagedOn(t, machine.Inline, func(s *stage) {
		a, b := s.start(), s.start()
		var got error
		s.do(a, func(m cueTurn) {
			_ = b.Send(m.Context(), doing("", func(m cueTurn) { got = machineWaits["Call"](m.Context(), a) }))
		})
		s.is(got, machine.ErrCallCycle)
	})
}

// An ownRef is a user's Ref.
type ownRef struct {
	to   cueRef
	sent int
}

func (r *ownRef) Send(ctx context.Context, c cue) error { r.sent++; return r.to.Send(ctx, c) }
func (r *ownRef) TrySend(c cue) error                   { r.sent++; return r.to.TrySend(c) }

// The refused caller may not have run by the time that the machine calls it.
func TestABlockedCallThatStopRefusesIsNoPartOfACycle(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		a := s.start()
		for range 200 {
			b, gate := s.start(mailboxOf(1)), make(chan struct{})
			s.do(b, func(m cueTurn) {
				<-gate
				ended, cancel := context.WithCancel(s.ctx)
				cancel()
				_ = b.Stop(ended) // refuses a's call, and does not wait
				s.note("%v", machineWaits["Call"](m.Context(), a))
			})
			s.send(b, cue{})
			refused := s.waiting(a, b, machineWaits["Call"])()
			close(gate)
			s.ended(refused, machine.ErrStopped)
			s.expect("<nil>")
		}
	})
}

// allocatedBy returns the bytes that fn and whatever it wakes allocate. Searching
// the same waits over and over shows there, whatever the speed of the computer.
func allocatedBy(fn func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	synctest.Wait()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// callOnward is a call whose handler passes it on through the rest of the ring,
// and from the last machine to the first.
func callOnward(ring []*cueMachine, i int) func(cueReply) cue {
	return func(r cueReply) cue {
		return doing("", func(m cueTurn) {
			r.Fail(errOf(machine.Call(m.Context(), ring[(i+1)%len(ring)], callOnward(ring, i+1))))
		})
	}
}

func TestManyWaitsTakeLinearWorkAndACycleAmongThemIsFound(t *testing.T) {
	const n, bytesEach = 1000, 8 << 10
	startMany := func(s *stage) (machines []*cueMachine) {
		for range n {
			machines = append(machines, s.start())
		}
		return machines
	}
	linear := func(s *stage, fn func()) {
		s.t.Helper()
		if each := allocatedBy(fn) / n; each > bytesEach {
			s.t.Errorf("each machine took %d bytes", each)
		}
	}
	t.Run("a chain from its head", func(t *testing.T) {
		staged(t, func(s *stage) {
			ring := startMany(s)
			linear(s, func() { s.ended(s.calling(ring[0], callOnward(ring, 0)), machine.ErrCallCycle) })
		})
	})
	t.Run("a chain from its tail", func(t *testing.T) {
		stagedOn(t, nil, func(s *stage) {
			chain := startMany(s)
			closing := s.waiting(chain[n-1], chain[0], machineWaits["Call"])
			linear(s, func() {
				for i := n - 2; i >= 0; i-- {
					s.do(chain[i], func(m cueTurn) { _ = machineWaits["Call"](m.Context(), chain[i+1]) })
				}
			})
			s.ended(closing(), machine.ErrCallCycle)
		})
	})
	t.Run("a hub", func(t *testing.T) {
		stagedOn(t, nil, func(s *stage) {
			hub, callers, asked := s.start(), startMany(s), startMany(s)
			for _, m := range asked[1:] {
				s.is(m.Suspend(s.ctx), nil)
			}
			closing := s.waiting(asked[0], callers[0], machineWaits["Call"])
			s.do(hub, func(m cueTurn) {
				var answers []*task.Future[string]
				for _, to := range asked {
					answers = append(answers, machine.Ask(m.Context(), to, echo("")))
				}
				_, _ = task.AwaitAll(m.Context(), answers...) // it ends with the test
			})
			linear(s, func() {
				for _, caller := range callers {
					s.do(caller, func(m cueTurn) { _ = machineWaits["Call"](m.Context(), hub) })
				}
			})
			s.ended(closing(), machine.ErrCallCycle)
		})
	})
}
