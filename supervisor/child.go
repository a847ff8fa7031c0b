package supervisor

import (
	"context"
	"time"
)

// A Child is something that a supervisor starts, watches and stops.
type Child struct {
	ID string

	// Run does the child's work until ctx ends, and calls ready once it has
	// started. Returning before that is a failed start; nil is a normal exit.
	Run func(ctx context.Context, ready func()) error

	Restart     Restart
	Startup     time.Duration // the time to call ready; 0 is no limit
	Shutdown    time.Duration // the time to stop; 0 is five seconds
	Significant bool
}

// Restart says which of a child's exits lead to a restart.
type Restart int

// The kinds of Restart.
const (
	Permanent Restart = iota // every exit
	Transient                // abnormal ones
	Temporary                // none
)

type stopKey struct{}

// StopContext returns, for a child's context, one that outlives it until the
// child's shutdown deadline. For any other context it returns ctx.
func StopContext(ctx context.Context) context.Context {
	if stop, ok := ctx.Value(stopKey{}).(func() context.Context); ok {
		return stop()
	}
	return ctx
}
