package owner

import "context"

// A Grace is the time, after a cancellation, in which a scope's services still
// get a normal stop. task.Grace sets one, and everything beneath that scope
// shares it through its context.
type Grace interface {
	// Begun reports whether a scope with task.Grace, at or above this point of
	// the tree, has been cancelled.
	Begun() bool

	// Over returns a context that ends at the earliest deadline above this point:
	// that of a grace period, or of a supervisor's child. It may be called before
	// any of them is known.
	Over() context.Context
}

// GraceKey is the context key of the nearest Grace.
type GraceKey struct{}

// GraceOf returns the Grace that work started with ctx shares, or nil. The caller
// must hold no lock.
func GraceOf(ctx context.Context) Grace {
	g, _ := ctx.Value(GraceKey{}).(Grace)
	return g
}
