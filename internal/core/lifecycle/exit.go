package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/task"
)

// An ExitKind is what makes a machine stop.
type ExitKind uint8

const (
	// The machine's own: no callback is running when they come.
	ByStep  ExitKind = iota // Stop, Fail, Unhandled, StopIfIdle, or the end of a drain
	ByPanic                 // a callback has panicked or called runtime.Goexit

	// From outside: they may come at any moment.
	ByChild  // a task, a child or a resource's Close has failed
	BySignal // Exit, a link, or ShutdownTimeout
	ByKill
	ByParent // the machine's scope is cancelled
	ByStart  // Start has given up waiting for Init
)

// isFault reports whether the machine's own code has gone wrong.
func (k ExitKind) isFault() bool { return k == ByPanic || k == ByChild }

// Effects is what a driver has to do about an exit.
type Effects struct {
	// First says that this exit is what stops the machine, so senders that are
	// waiting for room must be refused.
	First bool

	// Report says that the exit's own reason is a crash, to be logged now. Nobody
	// else may ever see it.
	Report bool

	// Seized, if it is not nil, has resources to be closed at once, to set free a
	// callback that is blocked on one. A driver that has goroutines calls CloseSeized
	// on a new one. Otherwise they are closed when the callback returns.
	Seized *engine.Resources

	cancel, cancelLate context.CancelCauseFunc
	cause              error
}

// Cancel cancels the contexts that the exit ends. Call it with no lock held.
func (e Effects) Cancel() {
	if e.cancel != nil {
		e.cancel(e.cause)
	}
	if e.cancelLate != nil {
		e.cancelLate(ErrKilled)
	}
}

// Exit makes the machine stop, if it is not stopping already. The reason is nil only
// for a normal stop ByStep.
func (s *Status) Exit(reason error, kind ExitKind) Effects {
	if s.phase == Stopped {
		return Effects{}
	}
	first := s.phase < Stopping
	abnormal := reason != nil && kind != ByParent && kind != ByStart
	counted := s.mergeReason(reason, kind, abnormal)

	var effects Effects
	if s.interruptedBy(kind) {
		effects = s.interrupt()
		effects.Seized = s.seize()
	}
	if kind == ByKill {
		s.details.killed = true
		s.details.stopKilled = !first
		effects.cancelLate = s.details.cancelLate
	}

	// A panic is always reported. Any other failure of the machine's own is reported
	// if it is the exit reason, unless Start is about to return it.
	_, panicked := reason.(*task.PanicError)
	ownFailure := abnormal && (kind == ByStep || kind.isFault())
	effects.Report = kind.isFault() && panicked || ownFailure && counted && !s.starting
	effects.First = first
	return effects
}

// mergeReason decides the exit reason, and reports whether this exit has a part in
// it. The first reason stands, with two exceptions.
func (s *Status) mergeReason(reason error, kind ExitKind, abnormal bool) bool {
	// An earlier exit was trapped, and the callback that it found may still be running.
	trapped := s.traps && s.phase == Stopping && !s.Interrupted()

	switch {
	case s.phase < Stopping:
		s.phase = Stopping
		if reason == nil {
			return true
		}
	case kind == ByKill && trapped && s.Reason() != nil:
		// Kill overrides the trapped exit, and the reason names both.
		reason = fmt.Errorf("%w, before it could exit with: %w", reason, s.Reason())
	case abnormal && !s.Failed() && !s.starting && (kind.isFault() || kind == ByStep && trapped):
		// A failure during a normal stop or a cancellation becomes the exit reason.
	default:
		return false
	}
	d := s.needDetails()
	d.reason, d.failed = reason, abnormal
	return true
}

// interruptedBy reports whether an exit of that kind cancels the callbacks' context
// and seizes the resources at once. Otherwise both last until the machine has left
// its states, so that OnExit can use them.
func (s *Status) interruptedBy(kind ExitKind) bool {
	switch kind {
	case ByStep, ByPanic:
		return false
	case ByKill, ByStart:
		return true
	}
	return !s.traps
}

// interrupt marks the callbacks' context as cancelled. The result cancels it.
func (s *Status) interrupt() Effects {
	s.interrupted.Store(true)
	if s.details == nil {
		return Effects{}
	}
	return Effects{cancel: s.details.cancel, cause: s.Cause()}
}

// seize takes the machine's resources from their owners, and returns their record,
// or nil if there were none.
func (s *Status) seize() *engine.Resources {
	d := s.needDetails()
	d.seized = true
	if d.resources == nil {
		return nil
	}
	found := d.resources.Seize()
	if !found {
		return nil
	}
	return d.resources
}

// IsEcho reports whether a child's error only repeats the machine's own stop, and so
// is no new failure. refusing says that the machine no longer takes sends, and ctx
// is its context. It may run the error's methods, so call it with no lock held.
func IsEcho(ctx context.Context, refusing bool, err error) bool {
	if _, panicked := err.(*task.PanicError); panicked {
		return false
	}
	// A child may get ErrStopped from the machine before it sees its context
	// cancelled. Both result from the stop.
	return refusing && errors.Is(err, ErrStopped) || owner.RepeatsCancellation(ctx, err)
}
