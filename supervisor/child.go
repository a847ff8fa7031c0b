package supervisor

import (
	"context"
	"fmt"
	"math"
	"time"
)

// A Child is something that a supervisor starts, watches and stops.
type Child struct {
	// ID names the child. No two children of a supervisor have the same.
	ID string

	// Run does the child's work until ctx ends, and calls ready once it has
	// started. Returning before that is a failed start. Afterwards, nil is a
	// normal exit, and an error, a panic or runtime.Goexit is a crash.
	//
	// The context has the supervisor's values, and is cancelled when it is
	// this child's turn to stop, or when Run returns. Any goroutine may call
	// ready; only the first call counts.
	Run func(ctx context.Context, ready func()) error

	Restart Restart

	// Startup is the time allowed for calling ready. A child that misses it is
	// stopped, and its start fails with an *abort.TimeoutError. Zero is no limit.
	Startup time.Duration

	// Shutdown is the time from the cancellation of the child's context to its
	// shutdown deadline. Zero is five seconds. See [StopContext] and [Forever].
	Shutdown time.Duration

	// Significant makes the child's end count towards Spec.AutoShutdown.
	Significant bool
}

// Restart says which of a child's exits lead to a restart.
type Restart int

// The kinds of Restart.
const (
	Permanent Restart = iota // every exit
	Transient                // crashes
	Temporary                // none; the child is forgotten when it ends
)

// Forever, as a child's Shutdown, gives it no deadline of its own.
const Forever time.Duration = math.MaxInt64

const (
	defaultShutdown = 5 * time.Second
	stuckAfter      = time.Second // from a child's deadline until it counts as stuck
)

// Func returns a child that is ready as soon as it is started.
func Func(id string, run func(ctx context.Context) error) Child {
	if run == nil {
		panic(fmt.Sprintf("supervisor: Func %q with a nil function", id))
	}
	return Child{ID: id, Run: func(ctx context.Context, ready func()) error {
		ready()
		return run(ctx)
	}}
}

// check panics if c cannot be run.
func (c *Child) check() {
	var problem string
	switch {
	case c.Run == nil:
		problem = "a nil Run"
	case c.Restart < Permanent || c.Restart > Temporary:
		problem = "an unknown Restart"
	case c.Startup < 0:
		problem = "a negative Startup"
	case c.Shutdown < 0:
		problem = "a negative Shutdown"
	default:
		return
	}
	panic(fmt.Sprintf("supervisor: child %q has %s", c.ID, problem))
}

// ChildStatus is a snapshot of one child.
type ChildStatus struct {
	ID       string
	Running  bool  // it has called ready and has not returned
	Restarts int   // by the strategy, failed ones included; not by Supervisor.Restart
	LastErr  error // its latest crash, failed start or failure to stop
}
