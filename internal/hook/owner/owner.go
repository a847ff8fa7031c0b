// Package owner is the side of a task scope that only Heddle's own packages
// see: how machines, supervisors and pools become its services, and how a
// task runs somewhere other than on a goroutine of the scope's.
package owner

import (
	"context"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/observe"
	released "github.com/heddle-go/heddle/internal/owner"
)

// Config is what a task.Option sets.
type Config = released.Config

// Scope is a task scope. It is also that scope's context.
type Scope interface {
	context.Context
	observe.Source

	// Env returns what the scope's work inherits.
	Env() *Env

	// ID returns a number that no other scope has, and never 0.
	ID() uint64

	// Adopt makes s the scope's newest service, or returns task.ErrEnded.
	// If together is set, it is stopped at the same time as all others that
	// have it set.
	Adopt(s *Service, m Member, together bool) error

	// Fail records a service's error as that of any child.
	Fail(err error)

	// Release ends the scope's wait for s. Call it once, last of all.
	Release(s *Service)

	// Place adds a task that runs elsewhere. Like Go, it panics once the
	// scope has ended. The scope later calls either p.Launch or p.Settle.
	Place(p Placed)

	// Execute runs a launched task on the calling goroutine, records how it
	// ended, settles it and frees its slot. It recovers a panic, and
	// completes all of that during a Goexit, which it cannot stop.
	Execute(p Placed)
}

// Of returns the Scope whose Context method returned ctx.
func Of(ctx context.Context) Scope { return ctx.(Scope) }

// A Member is what a scope sees of a service.
type Member interface {
	observe.Source

	// Shutdown tells it to stop, without waiting. It may come when the member
	// has just ended by itself.
	//
	// A nil cause asks for a normal stop: the scope is ending normally, or has
	// been cancelled and is within a grace period. Otherwise the cause is the
	// scope's cancellation, and the member is to stop now. A call with a cause
	// may follow one without.
	Shutdown(cause error)
}

// A Service is a Member's place in its scope. Only the scope touches it.
type Service = list.Element[Membership]

// Membership is the content of a Service.
type Membership struct {
	Member   Member
	Together bool // it stops at the same time as all others that have this set
	Stopping bool // the scope has told it to stop, and is waiting for it
}

// A Job is a task.
type Job interface {
	Run(ctx context.Context) error

	// Settle is called once, after the scope has recorded err: what Run
	// returned, a *task.PanicError, panics.ErrGoexit, or why the task was skipped.
	Settle(err error)

	// Func returns the user's function or its observe.Code, to name the task by.
	Func() any
}

// A JobWithFuture is a task that has a result. The inspector and a simulation use its
// future's identity to say which task an Await is waiting for.
type JobWithFuture interface {
	FutureID() any // a pointer to the future
}

// Placed is a task that finds its own goroutine.
type Placed interface {
	Job

	// Launch arranges for Scope.Execute to be called. It must not block.
	Launch()
}
