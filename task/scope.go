package task

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// ErrEnded is the error for work offered to a scope that has ended. It is also
// the cause of that scope's context, unless it failed or was cancelled earlier.
var ErrEnded = errors.New("task: scope has ended")

// A Scope owns tasks and services, and ends only when all of them have. Make
// one with [Run] or [Open]. Its methods may be called from any goroutine.
type Scope struct {
	// These are fixed by Open.
	ctx    context.Context
	cancel context.CancelCauseFunc
	config owner.Config
	branch owner.Branch // its place in the tree of scopes
	grace  *grace       // nil without the Grace option

	id atomic.Uint64 // 0 until it is first asked for

	// settling counts the tasks that have returned, and whose futures may have
	// settled, but that still have their slots. It is raised without mu, and
	// lowered with it.
	settling atomic.Int32

	// mu guards the fields below. No code of the user's runs under it. Whenever it
	// is free and a ready task is unstarted, a spare goroutine is on its way
	// (runner.go).
	mu sync.Mutex

	tasks  int // those that have not ended, whether queued, ready or running
	active int // those of them that have a slot

	ready      []owner.Job  // tasks with a slot and no goroutine yet, oldest first
	firstReady [2]owner.Job // ready's first array, so that a small scope allocates none
	batch      *batch       // more ready tasks, all older than those in ready; or nil
	readyAt    clock.Time   // about when the ready tasks got their slots

	runners     list.List[*runner]
	numRunners  int
	spareComing bool   // a goroutine has been started, and has yet to take a task
	spare       func() // s.runSpare, kept because a go statement would allocate it each time

	closing bool          // Close has been called
	ended   bool          // no work remains and none is accepted; implies closing
	wake    chan struct{} // tells Close to look again; nil until it first waits
	err     error         // the result; fixed once ended
	extra   *extras       // nil until needed
}

// extras is the state that most scopes never need. Scope.mu guards it.
type extras struct {
	// Tasks behind the limit (limit.go).
	queue        list.List[queuedTask]
	queueLen     int
	stopWatching func() bool // withdraws the call of skipQueued on cancellation; or nil

	// Services (service.go).
	services    list.List[owner.Membership] // oldest first
	numTogether int                         // those of them that stop as one group
	numStopping int                         // those that were told to stop and have not ended

	// Failures (fail.go).
	laterErrors []error           // for AllErrors
	escape      error             // the first *PanicError or panics.ErrGoexit, for Close to raise
	reports     fifo.Queue[error] // waiting for the Isolate function
	reporting   bool              // a goroutine is emptying reports, and counts in tasks

	endedChan chan struct{} // closed at the end; nil unless a second Close waits
}

// extras returns s.extra, which it makes if need be. The caller holds s.mu.
func (s *Scope) extras() *extras {
	if s.extra == nil {
		s.extra = new(extras)
	}
	return s.extra
}

// Run calls body with a new scope, and returns once body and everything
// started in the scope have ended.
//
// Its result is the first error in time, the body's or any child's, awaited or
// not. That error cancels the scope and is the cause of its context.
// Cancellation alone is no failure, but a task that returns it is one.
//
// A child's panic or runtime.Goexit cancels the scope and is logged at once.
// When the rest has ended it is raised again here, a panic as [*PanicError].
// A panic in the body itself goes on unchanged after the same wait.
func Run(ctx context.Context, body func(s *Scope) error, opts ...Option) error {
	checkFunc("Run", body == nil)
	s := Open(ctx, opts...)
	var err error
	observe.Running(observe.MarkOf(s), func() { err = s.run(body) })
	return err
}

// RunValue is [Run] for a body with a result. If the scope fails, the value is
// T's zero.
func RunValue[T any](ctx context.Context, body func(s *Scope) (T, error), opts ...Option) (T, error) {
	checkFunc("RunValue", body == nil)
	var v, zero T
	err := Run(ctx, func(s *Scope) (err error) {
		v, err = body(s)
		return err
	}, opts...)
	if err != nil {
		return zero, err
	}
	return v, nil
}

// Open returns a scope for a struct that owns work. The struct must call
// [Scope.Close]; prefer [Run], which cannot forget.
func Open(ctx context.Context, opts ...Option) *Scope {
	if ctx == nil {
		panic("task: scope with a nil context")
	}
	g := sched.Current()
	g.Enter()

	s := new(Scope)
	for _, opt := range opts {
		if opt != nil {
			opt(&s.config)
		}
	}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.ready = s.firstReady[:0]
	if s.config.Grace != nil {
		s.grace = newGrace(s.ctx, *s.config.Grace)
	}
	s.branch.Inherit(ctx)
	if g.Simulated() && s.branch.IsRoot() {
		s.config.Observers = append(s.config.Observers, g.Observer())
	}
	s.branch.Env = s.branch.Env.With(&s.config)
	s.branch.Hang(s.view())
	return s
}

// run calls body and then ends the scope, even if body panics or calls Goexit.
func (s *Scope) run(body func(*Scope) error) error {
	bodyReturned, tasksReturned := false, false
	defer func() {
		switch {
		case !bodyReturned:
			s.endAfterBodyEscaped(recover())
		case !tasksReturned:
			// A task that was lent this goroutine has called Goexit.
			escape := s.end()
			if p, ok := escape.(*PanicError); ok {
				panic(p)
			}
		}
	}()
	err := body(s)
	bodyReturned = true
	if err != nil {
		sched.Enter()
		s.recordError(err, !s.config.KeepGoing)
	}
	if s.config.Report == nil { // under Isolate, a task's Goexit must not end the caller
		s.lendGoroutine()
	}
	tasksReturned = true
	return s.Close()
}

// Context returns the context that the scope's tasks are given. It is
// cancelled with its parent, by the first error, by [Scope.Cancel], and when
// the scope ends.
func (s *Scope) Context() context.Context { return s.view() }

// Cancel cancels the scope's context, with an [*abort.Error] as the cause.
// That alone does not fail the scope.
func (s *Scope) Cancel(reason string) {
	if reason == "" {
		reason = "This operation was aborted"
	}
	sched.Enter()
	s.cancel(&abort.Error{Reason: reason})
}

// errEnded returns ErrEnded, with the scope's label if it has one.
func (s *Scope) errEnded() error {
	if s.config.Label == "" {
		return ErrEnded
	}
	return fmt.Errorf("%w: %q", ErrEnded, s.config.Label)
}

// who names the scope in a simulation.
func (s *Scope) who() sched.Who {
	return sched.Who{Kind: "scope", Label: s.config.Label, ID: s.view()}
}
