package task

import (
	"runtime/debug"

	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/panics"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// A function escapes when it ends without returning: by a panic, or by
// runtime.Goexit. The error for that is a *PanicError, or panics.ErrGoexit.

// A PanicError is a panic that was recovered on another goroutine.
type PanicError struct {
	Value any    // what was given to panic
	Stack []byte // of the goroutine that panicked
}

// Error returns the value and the stack, so that a program that dies of a
// PanicError shows where it began. A value that is very large, or that holds
// itself, is cut short.
func (e *PanicError) Error() string {
	text := "panic: " + describe.Panic(e.Value)
	if len(e.Stack) == 0 {
		return text
	}
	return text + "\n\n" + string(e.Stack)
}

// Unwrap returns Value if it is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// recordError makes err the scope's result, unless it has one. If cancel is set,
// it cancels the scope with that result as the cause.
func (s *Scope) recordError(err error, cancel bool) {
	keepIfLater := s.config.AllErrors && !owner.RepeatsCancellation(s.ctx, err)
	s.mu.Lock()
	if s.err == nil {
		s.err = err
	} else if keepIfLater {
		extra := s.extras()
		extra.laterErrors = append(extra.laterErrors, err)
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
		s.recordError(err, !s.config.KeepGoing)
	}
}

// childEscaped is childFailed for a panic or Goexit.
func (s *Scope) childEscaped(err error) {
	if s.config.Report != nil {
		s.report(err)
	} else {
		s.recordEscape(err)
	}
}

// recordEscape logs a panic or Goexit, cancels the scope, and keeps err for Close
// to raise again.
func (s *Scope) recordEscape(err error) {
	s.mu.Lock()
	extra := s.extras()
	if extra.escape == nil {
		extra.escape = err
	}
	s.mu.Unlock()
	s.recordError(err, false)
	logEscape(s.branch.Env, s.config.Label, err)
	s.cancel(err)
}

// endAfterBodyEscaped cancels the scope, waits for it to end, and lets the body's
// panic go on. It is given the result of recover, which is nil for a Goexit.
func (s *Scope) endAfterBodyEscaped(recovered any) {
	err := panics.ToError[PanicError](recovered)
	sched.Enter()

	// The caller will see the panic, so it is logged only if a child that does
	// not end could keep it from doing so.
	s.mu.Lock()
	hasChildren := s.tasks > 0 || s.hasServicesLocked()
	s.mu.Unlock()
	if hasChildren && recovered != nil {
		logEscape(s.branch.Env, s.config.Label, err)
	}
	s.recordError(err, false)
	s.cancel(err)

	_ = s.end() // a child's panic has been logged, and the body's wins
	if recovered != nil {
		panic(recovered)
	}
}

func logEscape(env *owner.Env, label string, err error) {
	if p, ok := err.(*PanicError); ok {
		env.Logger().Error("task panicked", "scope", label, "panic", describe.Panic(p.Value), "stack", string(p.Stack))
	} else {
		env.Logger().Error("task called runtime.Goexit", "scope", label, "stack", string(debug.Stack()))
	}
}

// report gives err to the Isolate function.
//
// Errors go through a queue, which the first to arrive empties for everyone. So
// calls never overlap though no lock is held, and the function may itself cause
// reports. The calls are made on another goroutine, since a Goexit in one, as from
// t.Fatal, would keep this goroutine from finishing with the child.
func (s *Scope) report(err error) {
	s.mu.Lock()
	extra := s.extras()
	extra.reports.Push(err)
	first := !extra.reporting
	if first {
		extra.reporting = true
		s.tasks++ // so that the scope waits for the last call
	}
	s.mu.Unlock()
	if !first {
		return
	}

	done := make(chan struct{})
	s.startReporter(done)
	g := sched.Wait("waits for", s.reporterWho())
	<-done
	g.Resume()
}

func (s *Scope) reporterWho() sched.Who {
	return sched.Who{Kind: "Isolate function", Func: s.config.Report, ID: &s.config, Owner: s.view()}
}

// startReporter starts a goroutine that empties the queue and then closes done.
func (s *Scope) startReporter(done chan<- struct{}) {
	sched.Go(s.reporterWho(), func() {
		emptied := false
		defer func() {
			if !emptied {
				s.recordEscape(panics.ToError[PanicError](recover()))
				s.startReporter(done) // for the reports that remain
			}
		}()
		for err := s.nextReport(); err != nil; err = s.nextReport() {
			s.config.Report(err)
		}
		emptied = true
		close(done)
	})
}

// nextReport removes and returns the oldest report. If there is none, it returns
// nil and the reporter's work is over.
func (s *Scope) nextReport() error {
	sched.Enter()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.extra.reports.Len() > 0 {
		return s.extra.reports.Pop()
	}
	s.extra.reporting = false
	s.tasksEnded(1)
	return nil
}
