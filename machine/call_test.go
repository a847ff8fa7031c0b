package machine_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// eachCall runs test with Call, and with an awaited Ask.
func eachCall(t *testing.T, test func(s *stage, call func(context.Context, cueRef, func(cueReply) cue) (string, error))) {
	t.Run("Call", func(t *testing.T) { staged(t, func(s *stage) { test(s, machine.Call[cue, string]) }) })
	t.Run("Ask", func(t *testing.T) {
		staged(t, func(s *stage) {
			test(s, func(ctx context.Context, to cueRef, request func(cueReply) cue) (string, error) {
				return machine.Ask(ctx, to, request).Await(s.ctx)
			})
		})
	})
}

func TestTheFirstReplyWins(t *testing.T) {
	eachCall(t, func(s *stage, call func(context.Context, cueRef, func(cueReply) cue) (string, error)) {
		m := s.start()
		got, err := call(s.ctx, m, func(r cueReply) cue {
			return doing("", func(cueTurn) { r.Send("first"); r.Send("second"); r.Fail(errCue) })
		})
		s.is(err, nil)
		s.equal(got, "first")

		got, err = call(s.ctx, m, func(r cueReply) cue {
			return doing("", func(cueTurn) { r.Fail(errCue); r.Send("second"); r.Fail(errLater) })
		})
		s.equal(err, errCue)
		s.equal(got, "")
	})
}

func TestAReplyInAStepThatStopsStands(t *testing.T) {
	eachCall(t, func(s *stage, call func(context.Context, cueRef, func(cueReply) cue) (string, error)) {
		s.is(errOf(call(s.ctx, s.start(unlinked), func(r cueReply) cue {
			return cue{act: func(m cueTurn) cueStep { r.Send(""); return m.Fail(errCue) }}
		})), nil)
		s.is(errOf(call(s.ctx, s.start(), func(cueReply) cue { return cue{act: cueTurn.Stop} })), machine.ErrStopped)
	})
}

func TestAnOldReplyCannotAnswerALaterCall(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		var old []cueReply
		for i := range 50 {
			got, err := machine.Call(s.ctx, m, func(r cueReply) cue {
				return doing("", func(cueTurn) {
					for _, r := range old {
						if r.Send("stale"); r.Abandoned() {
							t.Error("an answered call counts as abandoned")
						}
					}
					old = append(old, r)
					r.Send(fmt.Sprint(i))
				})
			})
			s.is(err, nil)
			s.equal(got, fmt.Sprint(i))
		}
	})
}

func TestAnAbandonedCallIsStillDelivered(t *testing.T) {
	eachCall(t, func(s *stage, call func(context.Context, cueRef, func(cueReply) cue) (string, error)) {
		m := s.start()
		release := s.hold(m)
		ctx, cancel := context.WithTimeoutCause(s.ctx, sec, errCue)
		defer cancel()
		s.is(errOf(call(ctx, m, func(r cueReply) cue {
			s.note("%v", r.Abandoned())
			return doing("x", func(cueTurn) { r.Send("unheard"); s.note("%v", r.Abandoned()) })
		})), context.DeadlineExceeded, errCue)
		release()
		s.expect("false", "x@a", "true")
	})
}

func TestAForwardedCallStillBelongsToTheMachineThatAcceptedIt(t *testing.T) {
	staged(t, func(s *stage) {
		front, back := s.start(unlinked), s.start(unlinked)
		forward := func(state string) func(cueReply) cue {
			return func(r cueReply) cue { return doing("", func(cueTurn) { _ = back.TrySend(echoIn(state, "")(r)) }) }
		}
		s.ended(s.calling(front, forward("a")), nil)
		call := s.calling(front, forward("never"))
		back.Kill()
		s.unfinished(call)
		front.Exit(errCue)
		s.ended(call, machine.ErrStopped, errCue)
	})
}

func TestACallThroughANameIsNotPassedToTheNextHolder(t *testing.T) {
	staged(t, func(s *stage) {
		name := machine.NewName[cue]("n")
		m := s.start(holding(name))
		call := s.calling(name, echoIn("b", "x"))
		s.is(m.Stop(s.ctx), nil)
		s.send(s.start(holding(name)), goTo("b"))
		s.ended(call, machine.ErrStopped)
		s.expect("x@a", "drop x", "to b@a")
	})
}

func TestOnDropIsTooLateToReply(t *testing.T) {
	staged(t, func(s *stage) {
		var reply cueReply
		m := s.start(limitedTo(1), func(spec *cueSpec) { spec.OnDrop = func(*int, cue) { reply.Send("too late") } })
		request := func(r cueReply) cue { return cue{act: func(m cueTurn) cueStep { reply = r; return m.Postpone() }} }
		first := s.calling(m, request)
		kept := reply
		s.ended(s.calling(m, request), machine.ErrTooManyPostponed)
		reply = kept
		s.is(m.Stop(s.ctx), nil)
		s.ended(first, machine.ErrStopped)
	})
}

func TestAFullMailboxRejectsAskAndHoldsUpCall(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(mailboxOf(1))
		release := s.hold(m)
		first := machine.Ask(s.ctx, m, echo("1"))
		s.ended(machine.Ask(s.ctx, m, echo("2")), machine.ErrMailboxFull)
		third := s.calling(m, echo("3"))
		s.unfinished(third)
		release()
		s.ended(first, nil)
		s.ended(third, nil)
		s.expect("1@a", "3@a")
	})
}

func TestGivingUpOnAnAsksFutureDoesNotAbandonIt(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start()
		answer := machine.Ask(s.ctx, m, echoIn("b", "x"))
		s.is(errOf(task.AwaitTimeout(s.ctx, answer, sec)), context.DeadlineExceeded)
		s.send(m, goTo("b"))
		s.ended(answer, nil)
	})
}

func TestThroughAUsersRefACallHasAMachineAndAnAskHasNone(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(unlinked)
		ref := &ownRef{to: m}
		ctx, cancel := context.WithCancelCause(s.ctx)
		call, ask := s.calling(ref, ignored("call")), machine.Ask(ctx, ref, ignored("ask"))
		s.expect("call@a", "ask@a")
		m.Exit(errCue)
		s.ended(call, machine.ErrStopped, errCue)
		s.unfinished(ask)
		cancel(errLater)
		s.ended(ask, context.Canceled, errLater)
	})
}

// A failover sends to its spare what the machine that it embeds refuses.
type failover struct {
	*cueMachine
	spare cueRef
}

func (f failover) Send(ctx context.Context, c cue) error {
	if f.cueMachine.Send(ctx, c) == nil {
		return nil
	}
	return f.spare.Send(ctx, c)
}

func TestACallGoesThroughARefThatEmbedsAMachineAndBelongsToTheOneThatAccepts(t *testing.T) {
	staged(t, func(s *stage) {
		first, spare := s.start(), s.start(unlinked)
		s.is(first.Stop(s.ctx), nil)
		call := s.calling(failover{first, spare}, ignored("x"))
		s.unfinished(call)
		spare.Exit(errCue)
		s.ended(call, machine.ErrStopped, errCue)
	})
}

func TestASendersContextDoesNotHandItsCallOn(t *testing.T) {
	staged(t, func(s *stage) {
		m, other := s.start(), s.start(unlinked)
		call := s.calling(&ownRef{to: m}, func(cueReply) cue {
			return doing("", func(m cueTurn) { _ = other.Send(m.Sender(), cue{}) })
		})
		other.Kill()
		s.unfinished(call)
	})
}

func TestNewReplySettlesAFutureAndBelongsToNoMachine(t *testing.T) {
	staged(t, func(s *stage) {
		reply, answer := machine.NewReply[string]()
		m := s.start()
		s.send(m, echoIn("never", "")(reply))
		s.is(m.Stop(s.ctx), nil)
		time.Sleep(time.Hour)
		s.unfinished(answer)
		reply.Send("at last")
		reply.Fail(errCue)
		got, err := answer.Await(s.ctx)
		s.is(err, nil)
		s.equal(got, "at last")
	})
}

func TestTheZeroReplyDoesNothing(t *testing.T) {
	var r cueReply
	r.Send("x")
	r.Fail(errCue)
	if r.Abandoned() {
		t.Error("the zero Reply is abandoned")
	}
}

// ownContext is not built on the standard contexts.
type ownContext struct {
	context.Context
	done chan struct{}
}

func (c *ownContext) Done() <-chan struct{} { return c.done }

func (c *ownContext) Err() error {
	select {
	case <-c.done:
		return context.Canceled
	default:
		return nil
	}
}

// A long run of calls with one context waits in a way of its own, and never in a bubble.
func TestALongRunOfCallsStillReturnsAtTheReplyOrTheCancellation(t *testing.T) {
	kinds := []func() (context.Context, func()){
		func() (context.Context, func()) { return context.WithCancel(context.Background()) },
		func() (context.Context, func()) {
			c := &ownContext{context.Background(), make(chan struct{})}
			return c, func() { close(c.done) }
		},
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := task.Run(t.Context(), func(s *task.Scope) error {
		m, err := machine.Start(s, machine.New("", 0, func(_ *int, m cueTurn, c cue) cueStep { return c.act(m) }))
		if err != nil {
			return err
		}
		for round := range 8 {
			ctx, cancel := kinds[round%2]()
			for i := range 150 {
				if got, err := machine.Call(ctx, m, echo(strconv.Itoa(i))); err != nil || got != strconv.Itoa(i) {
					t.Errorf("call %d gave %q, %v", i, got, err)
				}
			}
			var want error
			last := func(r cueReply) { r.Send("") }
			switch round / 2 {
			case 0:
				want, last = context.Canceled, func(cueReply) { cancel() }
			case 1:
				last = func(r cueReply) { r.Send(""); cancel() }
			case 2:
				cancel() // between two calls, which must not disturb the next
				ctx = context.Background()
			case 3:
				ctx, last = t.Context(), func(r cueReply) { cancel(); runtime.Gosched(); r.Send("") }
			}
			returned := make(chan struct{})
			_, err := machine.Call(ctx, m, func(r cueReply) cue {
				return doing("", func(cueTurn) { last(r); <-returned })
			})
			close(returned)
			if !errors.Is(err, want) {
				t.Errorf("round %d gave %v, want %v", round, err, want)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
