package task

import (
	"fmt"
	"runtime/debug"

	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/panics"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// A PanicError is a panic that was recovered on another goroutine.
type PanicError struct {
	Value any    // what was given to panic
	Stack []byte // of the goroutine that panicked
}

// Error returns the value and the stack, so that a program that dies of a
// PanicError shows where it began.
func (e *PanicError) Error() string {
	if len(e.Stack) == 0 {
		return "panic: " + describe.Panic(e.Value)
	}
	return fmt.Sprintf("panic: %s\n\n%s", describe.Panic(e.Value), e.Stack)
}

// Unwrap returns Value if it is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// escaped returns the error for a function that did not return, given the result
// of recover.
func escaped(v any) error { return panics.ToError[PanicError](v) }

// record makes err the scope's result, unless it has one.
func (s *Scope) record(err error, cancel bool) {
	echo := s.config.AllErrors && owner.Echo(s.ctx, err)
	s.mu.Lock()
	if s.err == nil {
		s.err = err
	} else if s.config.AllErrors && !echo {
		r := s.rarely()
		r.later = append(r.later, err)
	}
	first := s.err
	s.mu.Unlock()
	if cancel {
		s.cancel(first)
	}
}

// childFailed takes the error of a child that the scope is still waiting for.
func (s *Scope) childFailed(err error) {
	if s.config.Report != nil {
		s.report(err)
	} else {
		s.record(err, !s.config.KeepGoing)
	}
}

// childEscaped is childFailed for a panic or Goexit.
func (s *Scope) childEscaped(err error) {
	if s.config.Report != nil {
		s.report(err)
	} else {
		s.raise(err)
	}
}

// raise cancels the scope and keeps err for its owner.
func (s *Scope) raise(err error) {
	s.mu.Lock()
	if r := s.rarely(); r.escape == nil {
		r.escape = err
	}
	s.mu.Unlock()
	s.record(err, false)
	logEscape(s.branch.Env, s.config.Label, err)
	s.cancel(err)
}

// bodyEscaped logs only if the owner is about to be kept waiting.
func (s *Scope) bodyEscaped(v any) {
	err := escaped(v)
	s.mu.Lock()
	busy := s.tasks > 0 || s.rare != nil && s.rare.services.Front() != nil
	s.mu.Unlock()
	if busy && v != nil {
		logEscape(s.branch.Env, s.config.Label, err)
	}
	s.record(err, false)
	s.cancel(err)
}

func logEscape(env *owner.Env, label string, err error) {
	if p, ok := err.(*PanicError); ok {
		env.Logger().Error("task panicked", "scope", label, "panic", p.Value, "stack", string(p.Stack))
	} else {
		env.Logger().Error("task called runtime.Goexit", "scope", label, "stack", string(debug.Stack()))
	}
}

// report gives err to the Isolate function. Whoever finds that idle calls it
// for everyone, so that it needs no lock and may itself cause reports. The calls
// are made on another goroutine, since a Goexit in one, as from t.Fatal, would
// keep this one from finishing with the child.
func (s *Scope) report(err error) {
	s.mu.Lock()
	r := s.rarely()
	r.reports.Push(err)
	if r.reporting {
		s.mu.Unlock()
		return
	}
	r.reporting = true
	s.tasks++
	s.mu.Unlock()
	done := make(chan struct{})
	go s.drainReports(r, done)
	<-done
}

func (s *Scope) drainReports(r *rare, done chan<- struct{}) {
	drained := false
	defer func() {
		if !drained {
			s.raise(escaped(recover()))
			go s.drainReports(r, done)
		}
	}()
	s.mu.Lock()
	for r.reports.Len() > 0 {
		err := r.reports.Pop()
		s.mu.Unlock()
		s.config.Report(err)
		s.mu.Lock()
	}
	r.reporting, drained = false, true
	s.forget(1)
	s.mu.Unlock()
	close(done)
}
