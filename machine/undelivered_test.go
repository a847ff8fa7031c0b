package machine_test

import (
	"context"
	"errors"
	"io/fs"
	"testing"
	"testing/synctest"

	"github.com/heddle-go/heddle/machine"
)

func (s *stage) mayBeDelivered(err error) {
	s.t.Helper()
	if errors.Is(err, machine.ErrNotDelivered) {
		s.t.Fatalf("%v matches ErrNotDelivered", err)
	}
}

// notDelivered returns the error of a call that was never delivered.
func (s *stage) notDelivered() error {
	s.t.Helper()
	m := s.start()
	s.is(m.Stop(s.ctx), nil)
	return s.endedWith(s.calling(m, echo("")), machine.ErrStopped, machine.ErrNotDelivered)
}

func TestACallIsNotDeliveredOnlyIfOnEventNeverSawIt(t *testing.T) {
	staged(t, func(s *stage) {
		m := s.start(unlinked, mailboxOf(3))
		kept, postponed := s.calling(m, ignored("")), s.calling(m, echoIn("b", ""))
		gate := make(chan struct{})
		inHand := s.calling(m, func(cueReply) cue {
			return doing("", func(cueTurn) { <-gate; panic(errCue) })
		})
		adapted := machine.Adapt(m, func(c cue) cue { return c })
		waiting := []finishing{s.calling(adapted, echo("")), s.calling(&ownRef{to: m}, echo("")), machine.Ask(s.ctx, m, echo(""))}
		blocked := s.calling(m, echo(""))
		close(gate)

		for _, seen := range []finishing{kept, postponed, inHand} {
			s.mayBeDelivered(s.endedWith(seen, machine.ErrStopped, errCue))
		}
		late := []finishing{blocked, s.calling(m, echo("")), s.calling(&ownRef{to: m}, echo("")), machine.Ask(s.ctx, m, echo(""))}
		for _, unseen := range append(waiting, late...) {
			s.ended(unseen, machine.ErrStopped, errCue, machine.ErrNotDelivered)
		}
	})
}

func TestAnotherCallsErrNotDeliveredDoesNotReachACaller(t *testing.T) {
	staged(t, func(s *stage) {
		other := s.notDelivered()
		wrapped := &fs.PathError{Op: "call", Err: errors.Join(errCue, other)}
		for _, carrier := range []error{machine.ErrNotDelivered, other, wrapped} {
			keepsTheRest := func(err error) {
				t.Helper()
				s.mayBeDelivered(err)
				s.mentions(err, carrier.Error())
				if pathErr, _ := errors.AsType[*fs.PathError](err); carrier == wrapped && (pathErr != wrapped || !errors.Is(err, errCue)) {
					t.Fatalf("%v has lost what it wrapped", err)
				}
			}
			m := s.start(unlinked)
			failing := func(r cueReply) cue { return doing("", func(cueTurn) { r.Fail(carrier) }) }
			keepsTheRest(errOf(machine.Call(s.ctx, m, failing)))
			keepsTheRest(errOf(machine.Ask(s.ctx, m, failing).Await(s.ctx)))

			ctx, cancel := context.WithCancelCause(s.ctx)
			cancelled := s.begin(func() error { return errOf(machine.Call(ctx, m, ignored(""))) })
			cancel(carrier)
			keepsTheRest(s.endedWith(cancelled, context.Canceled))
			keepsTheRest(errOf(machine.Call(ctx, m, ignored(""))))

			kept := s.calling(m, ignored(""))
			m.Exit(carrier)
			keepsTheRest(s.endedWith(kept, machine.ErrStopped))
			s.is(m.Err(), carrier)
		}
	})
}

// sendFunc is a user's Ref that does anything.
type sendFunc func(context.Context, cue) error

func (f sendFunc) Send(ctx context.Context, c cue) error { return f(ctx, c) }
func (f sendFunc) TrySend(c cue) error                   { return f(context.Background(), c) }

func TestACallThroughARefThatSendsTwiceMayHaveBeenDelivered(t *testing.T) {
	staged(t, func(s *stage) {
		target, gone := s.start(), s.start()
		s.is(gone.Stop(s.ctx), nil)
		for name, send := range map[string]sendFunc{
			"after a note to a machine that then stops": func(ctx context.Context, c cue) error {
				audit := s.start(unlinked)
				s.is(errors.Join(audit.Suspend(s.ctx), audit.Send(ctx, cue{})), nil)
				audit.Kill()
				synctest.Wait()
				return target.Send(ctx, c)
			},
			"after a refusal":  func(ctx context.Context, c cue) error { return errors.Join(gone.Send(ctx, c), target.Send(ctx, c)) },
			"before a refusal": func(ctx context.Context, c cue) error { return errors.Join(target.Send(ctx, c), gone.Send(ctx, c)) },
			"and fails with another call's error": func(_ context.Context, c cue) error {
				return errors.Join(target.TrySend(c), s.notDelivered())
			},
		} {
			err := errOf(machine.Call(s.ctx, send, ignored("")))
			if !errors.Is(err, machine.ErrStopped) || errors.Is(err, machine.ErrNotDelivered) {
				t.Errorf("sending %s gave %v", name, err)
			}
		}
	})
}
