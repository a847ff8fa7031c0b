package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/engine"
)

// Errors that the rules give rise to. Package machine exports them.
var (
	ErrStopped         = errors.New("machine: stopped")
	ErrKilled          = errors.New("machine: killed")
	ErrShutdownTimeout = errors.New("machine: shutdown timed out")
)

// A Phase is how far a machine has come in its life. It only ever grows.
type Phase uint8

const (
	Running      Phase = iota
	Draining           // asked to stop: it refuses sends, and handles what it has accepted
	ShuttingDown       // OnShutdown has been called, and it goes on until a step stops it
	Stopping           // it has an exit reason, and handles no more events
	Leaving            // its calls have failed, and it is leaving its states
	Joining            // it is waiting for its tasks and children
	Dropping           // it is giving what is left to OnDrop
	Departing          // OnStop has been called
	Stopped            // the exit reason is final
)

// A Status is the part of a machine's life that other goroutines may change: its
// phase, its exit reason and whether its contexts are cancelled. The driver guards
// it with a lock, which every method needs but Interrupted.
type Status struct {
	details *details // nil while every field of it would be zero

	// interrupted says that the callbacks' context is cancelled, or is about to be.
	interrupted atomic.Bool

	phase    Phase
	starting bool // Init has not succeeded
	traps    bool // Spec.TrapExits
	graceful bool // there is an OnShutdown
}

// details is the part of a Status that most machines never need.
type details struct {
	reason error // from Stopping on; nil for a normal stop
	failed bool  // the reason is abnormal: not a parent's cancellation
	seized bool  // an exit from outside has taken the resources, if there were any

	// Any Kill cancels the context of OnStop. That of OnExit is live even after the Kill
	// that begins a stop, so that a goodbye can be sent, but not after one that finds the
	// machine stopping already.
	killed, stopKilled bool

	ctx        context.Context // of callbacks, tasks and children; made on demand
	cancel     context.CancelCauseFunc
	cancelLate context.CancelCauseFunc // of the latest context that only Kill cancels
	resources  *engine.Resources
}

func (s *Status) needDetails() *details {
	if s.details == nil {
		s.details = new(details)
	}
	return s.details
}

// reset makes s the Status of a machine in that phase, which has had no exit.
func (s *Status) reset(phase Phase, starting bool) {
	s.details, s.phase, s.starting = nil, phase, starting
	if s.interrupted.Load() {
		s.interrupted.Store(false)
	}
}

// Phase returns the phase.
func (s *Status) Phase() Phase { return s.phase }

// Starting reports whether Init has yet to succeed. That stays so if it fails.
func (s *Status) Starting() bool { return s.starting }

// Interrupted reports whether the callbacks' context is cancelled. It needs no lock.
func (s *Status) Interrupted() bool { return s.interrupted.Load() }

// Reason returns the exit reason so far.
func (s *Status) Reason() error {
	if s.details == nil {
		return nil
	}
	return s.details.reason
}

// Failed reports whether the exit reason is abnormal. A machine that its scope's
// cancellation has stopped has a reason, and has not failed.
func (s *Status) Failed() bool { return s.details != nil && s.details.failed }

// Cause returns the exit reason, or ErrStopped for a normal stop. It is the cause of
// the machine's cancelled contexts, and the error of a start that has failed.
func (s *Status) Cause() error {
	if reason := s.Reason(); reason != nil {
		return reason
	}
	return ErrStopped
}

// TakesSends reports whether events from outside are accepted.
func (s *Status) TakesSends() bool { return s.phase == Running }

// TakesOwnEvents reports whether tasks' events are accepted, and timeouts expire.
// A machine with an OnShutdown needs them in order to finish its work.
func (s *Status) TakesOwnEvents() bool {
	return s.phase == Running || s.graceful && s.phase < Stopping
}

// HasStopWork reports whether Machine.Stop has something to do at once.
func (s *Status) HasStopWork() bool {
	return s.phase >= Stopping && s.phase != Joining && s.phase != Stopped
}

// Refusal returns the error for what a stopping machine refuses, and for its calls.
func (s *Status) Refusal(label string) error {
	if s.Reason() == nil {
		return Labelled(label, ErrStopped)
	}
	return Labelled(label, fmt.Errorf("%w: %w", ErrStopped, call.HideNotDelivered(s.Reason())))
}

// Labelled says which machine or name err is about, if that has a label.
func Labelled(label string, err error) error {
	if label == "" {
		return err
	}
	return fmt.Errorf("%q: %w", label, err)
}

// EndInit records that Init is over. It has succeeded unless the machine is
// stopping by now, whatever the cause.
func (s *Status) EndInit() { s.starting = s.starting && s.phase >= Stopping }

// Drain is a request for a normal stop, and reports whether it is the first. If
// so, the driver calls Machine.Drained once all that it has accepted is handled.
func (s *Status) Drain() (first bool) {
	if s.phase != Running {
		return false
	}
	s.phase = Draining
	return true
}

// Joined records that the tasks and children have ended, after Host.Join has said
// that they had not.
func (s *Status) Joined() { s.phase = Dropping }

// Finish makes the exit reason final, after Machine.Stop is done or for a machine
// that never ran.
func (s *Status) Finish() { s.phase = Stopped }

// Context returns the context that callbacks, tasks and children have in common. An
// exit cancels it. It is derived from parent, which is called the first time only.
func (s *Status) Context(parent func() context.Context) context.Context {
	d := s.needDetails()
	if d.ctx == nil {
		d.ctx, d.cancel = context.WithCancelCause(parent())
		if s.Interrupted() {
			d.cancel(s.Cause())
		}
	}
	return d.ctx
}

// A lateCallback is one that runs after the common context has been cancelled.
type lateCallback uint8

const (
	lateOnExit lateCallback = iota
	lateOnStop
)

// lateContext returns a context for such a callback. Only Kill cancels it.
func (s *Status) lateContext(parent context.Context, callback lateCallback) (context.Context, context.CancelCauseFunc) {
	d := s.needDetails()
	ctx, cancel := context.WithCancelCause(parent)
	d.cancelLate = cancel
	if d.stopKilled || d.killed && callback == lateOnStop {
		cancel(ErrKilled)
	}
	return ctx, cancel
}

// Resources returns the record of what the machine owns.
func (s *Status) Resources() *engine.Resources {
	d := s.needDetails()
	if d.resources == nil {
		d.resources = new(engine.Resources)
	}
	return d.resources
}
