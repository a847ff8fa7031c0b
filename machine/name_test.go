package machine_test

import (
	"context"
	"testing"
	"time"

	"github.com/heddle-go/heddle/machine"
)

func TestANameWithNoHolderRefusesEverything(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		name := machine.NewName[cue]("printer")
		for _, err := range []error{
			name.Send(s.ctx, cue{}), name.TrySend(cue{}), errOf(machine.Call(s.ctx, name, echo(""))),
			errOf(machine.Ask(s.ctx, name, echo("")).Await(s.ctx)),
		} {
			s.is(err, machine.ErrNoHolder)
			s.mentions(err, "printer")
		}
		p, held := name.Holder()
		s.equal(p == nil && !held, true)
	})
}

func TestANameHasOneHolderAtATime(t *testing.T) {
	staged(t, func(s *stage) {
		name := machine.NewName[cue]("n")
		first := s.start(holding(name))
		_, err := machine.Start(s.scope, s.spec(holding(name), s.stopping, initWith(func(m cueEntry) cueStep {
			s.note("init")
			return m.Keep()
		})))
		s.is(err, machine.ErrNameTaken)
		holder, _ := name.Holder()
		s.equal(holder, machine.Process(first))
		s.send(name, goTo("b"))
		s.is(first.Stop(s.ctx), nil)

		s.start(holding(name))
		s.send(name, plain("x"))
		s.expect("to b@a", "x@a")
		s.is(s.scope.Close(), nil)
	})
}

func TestANameIsHeldFromBeforeInitUntilAfterOnStop(t *testing.T) {
	staged(t, func(s *stage) {
		name := machine.NewName[cue]("n")
		m := s.start(holding(name), initWith(func(m cueEntry) cueStep {
			s.note("%v %v", m.Self() == cueRef(name), name.TrySend(plain("mail")))
			return m.Keep().Then(plain("injected"))
		}), func(spec *cueSpec) {
			spec.OnStop = func(*int, context.Context, string, error) {
				_, held := name.Holder()
				s.note("held %v", held)
			}
		})
		s.is(m.Stop(s.ctx), nil)
		s.is(name.TrySend(cue{}), machine.ErrNoHolder)
		s.expect("true <nil>", "injected@a", "mail@a", "held true")
	})
}

func TestNameWaitReturnsTheNextHolder(t *testing.T) {
	stagedOn(t, nil, func(s *stage) {
		name := machine.NewName[cue]("n")
		var got machine.Process
		patient := s.begin(func() (err error) { got, err = name.Wait(s.ctx); return err })
		ctx, cancel := context.WithTimeoutCause(s.ctx, sec, errCue)
		defer cancel()
		s.is(errOf(name.Wait(ctx)), context.DeadlineExceeded, errCue)

		m := s.start(holding(name))
		s.ended(patient, nil)
		s.equal(got, machine.Process(m))
	})
}

func TestANameCanBeUsedInOneBubbleAfterAnother(t *testing.T) {
	name := machine.NewName[cue]("package-level")
	for range 2 {
		stagedOn(t, nil, func(s *stage) {
			m := s.start(holding(name))
			s.ended(s.calling(name, echo("")), nil)
			s.is(m.Stop(s.ctx), nil)
			ctx, cancel := context.WithTimeout(s.ctx, time.Second)
			defer cancel()
			s.is(errOf(name.Wait(ctx)), context.DeadlineExceeded)
		})
	}
}

func TestAdaptConvertsSendsAndCalls(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(unlinked)
		names := machine.Adapt(m, plain)
		s.is(names.Send(s.ctx, "sent"), nil)
		s.is(names.TrySend("tried"), nil)
		got, err := machine.Call(s.ctx, machine.Adapt(m, echo("called")), func(r cueReply) cueReply { return r })
		s.is(err, nil)
		s.equal(got, "called")

		unanswered := machine.Ask(s.ctx, names, func(cueReply) string { return "asked" })
		s.expect("sent@a", "tried@a", "called@a", "asked@a")
		m.Kill()
		s.ended(unanswered, machine.ErrStopped, machine.ErrKilled)
	})
}
