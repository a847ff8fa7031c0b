package task

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// ErrEnded is the error for work offered to a scope that has ended. It is also
// the cause of that scope's context, unless it failed or was cancelled earlier.
var ErrEnded = errors.New("task: scope has ended")

// A Scope owns tasks and services, and ends only when all of them have. Make
// one with [Run] or [Open]. Its methods may be called from any goroutine.
type Scope struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	config owner.Config
	branch owner.Branch
	id     atomic.Uint64 // given on demand

	mu sync.Mutex // guards all below

	tasks   int // not yet ended, wherever they are
	active  int // those of them that have a slot
	ready   []owner.Job
	first   [2]owner.Job // where ready begins
	batch   *batch       // older than ready
	stamp   clock.Time   // about when the ready tasks got their slots
	runners list.List[*runner]
	staff   int // its length

	leaving atomic.Int32 // tasks that are settling and still have slots; raised without mu

	spareComing bool
	spare       func() // s.arrive, which a go statement would allocate each time

	ending, ended bool
	wake          chan struct{} // prompts the closer to look again; made on demand
	err           error
	rare          *rare
}

// rare is the state that most scopes never need. Scope.mu guards it.
type rare struct {
	waiting list.List[waiter] // behind the limit
	queued  int               // its length
	unwatch func() bool       // stops the wait to skip them

	services list.List[owner.Membership]
	together int // services to be stopped together
	told     int // services told to stop, and not yet ended

	later     []error // for AllErrors
	escape    error   // the first *PanicError, or owner.ErrGoexit
	reports   fifo.Queue[error]
	reporting bool

	closed chan struct{} // for a second closer to wait on
}

func (s *Scope) rarely() *rare {
	if s.rare == nil {
		s.rare = new(rare)
	}
	return s.rare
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
	return Open(ctx, opts...).run(body)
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
	s := new(Scope)
	for _, opt := range opts {
		if opt != nil {
			opt(&s.config)
		}
	}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.ready = s.first[:0]
	s.branch.Inherit(ctx)
	s.branch.Env = s.branch.Env.With(&s.config)
	s.branch.Hang((*hooks)(s))
	return s
}

func (s *Scope) run(body func(*Scope) error) error {
	bodyReturned, helped := false, false
	defer func() {
		switch {
		case helped:
		case bodyReturned: // a task called Goexit on this goroutine
			if p, ok := s.end().(*PanicError); ok {
				panic(p)
			}
		default:
			v := recover()
			s.bodyEscaped(v)
			_ = s.end() // a child's panic has been logged, and the body's wins
			if v != nil {
				panic(v)
			}
		}
	}()
	if err := body(s); err != nil {
		s.record(err, !s.config.KeepGoing)
	}
	bodyReturned = true
	if s.config.Report == nil { // an isolated Goexit must not end the owner
		s.help()
	}
	helped = true
	return s.Close()
}

// Close ends the scope as [Run] does when its body returns, and returns the
// same result. It waits for the tasks, stops the newest service, and repeats
// until neither remains; until then, starting more work is legal. It does not
// cancel the tasks: call [Scope.Cancel] first for that.
//
// Later calls wait for the first and return its result. The scope's own work
// must not call Close, which would wait for it.
func (s *Scope) Close() error {
	switch escape := s.end().(type) {
	case nil:
	case *PanicError:
		panic(escape)
	default:
		runtime.Goexit()
	}
	return s.err // fixed once the scope has ended
}

// end waits for the scope to end. It returns what the first caller must raise.
func (s *Scope) end() (escape error) {
	s.mu.Lock()
	if s.ending {
		s.awaitEnded()
		return nil
	}
	s.ending = true
	for {
		if s.tasks > 0 {
			s.pause(nil)
		} else if !s.stopNewest() {
			break
		}
	}
	s.ended = true
	cause := s.err
	if cause == nil {
		cause = ErrEnded
	}
	if r := s.rare; r != nil {
		escape = r.escape
		if r.later != nil {
			s.err = errors.Join(append([]error{s.err}, r.later...)...)
		}
		if r.unwatch != nil {
			r.unwatch()
		}
		if r.closed != nil {
			defer close(r.closed)
		}
	}
	s.mu.Unlock()
	s.cancel(cause)
	s.branch.Detach()
	return escape
}

// awaitEnded is called with s.mu held, and releases it.
func (s *Scope) awaitEnded() {
	if s.ended {
		s.mu.Unlock()
		return
	}
	r := s.rarely()
	if r.closed == nil {
		r.closed = make(chan struct{})
	}
	s.mu.Unlock()
	<-r.closed
}

// pause releases s.mu until the closer is prompted or done is closed.
func (s *Scope) pause(done <-chan struct{}) {
	if s.wake == nil {
		s.wake = make(chan struct{}, 1)
	}
	s.mu.Unlock()
	select {
	case <-s.wake:
	case <-done:
	}
	s.mu.Lock()
}

// prompt makes the closer look again. The caller holds s.mu.
func (s *Scope) prompt() {
	if s.wake != nil {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}

// Context returns the context that the scope's tasks are given. It is
// cancelled with its parent, by the first error, by [Scope.Cancel], and when
// the scope ends.
func (s *Scope) Context() context.Context { return (*hooks)(s) }

// Cancel cancels the scope's context, with an [*abort.Error] as the cause.
// That alone does not fail the scope.
func (s *Scope) Cancel(reason string) {
	if reason == "" {
		reason = "This operation was aborted"
	}
	s.cancel(&abort.Error{Reason: reason})
}

func (s *Scope) errEnded() error {
	if s.config.Label == "" {
		return ErrEnded
	}
	return fmt.Errorf("%w: %q", ErrEnded, s.config.Label)
}
