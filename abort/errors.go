package abort

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"
)

const defaultReason = "This operation was aborted"

// An Error says that something was aborted. It matches context.Canceled and
// its Cause under errors.Is.
type Error struct {
	Reason string
	Cause  error
}

// Error returns the reason.
func (e *Error) Error() string {
	if e.Reason == "" {
		return defaultReason
	}
	return e.Reason
}

// Is reports whether target is context.Canceled.
func (e *Error) Is(target error) bool { return target == context.Canceled }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Cause }

// A TimeoutError says that time ran out. It matches context.DeadlineExceeded
// and its Cause under errors.Is, but never context.Canceled. errors.As finds
// an [*Error] in it, so one check can cover both.
type TimeoutError struct {
	After time.Duration // 0 for someone else's deadline
	Cause error
}

// Error says how long was allowed, if that is known.
func (e *TimeoutError) Error() string {
	text := "timed out"
	if e.After != 0 || e.Cause == nil {
		text += " after " + strconv.FormatFloat(float64(e.After)/float64(time.Millisecond), 'f', -1, 64) + " ms"
	}
	if e.Cause != nil && e.Cause != context.DeadlineExceeded {
		text += ": " + e.Cause.Error()
	}
	return text
}

// Is looks at the cause itself, in place of an Unwrap method, which would let
// context.Canceled show through.
func (e *TimeoutError) Is(target error) bool {
	return target == context.DeadlineExceeded || target != context.Canceled && errors.Is(e.Cause, target)
}

// As finds an *Error with the same text, and whatever is in the cause.
func (e *TimeoutError) As(target any) bool {
	if aborted, ok := target.(**Error); ok {
		*aborted = &Error{Reason: e.Error(), Cause: e.Cause}
		return true
	}
	return e.Cause != nil && errors.As(e.Cause, target)
}

// Check returns nil while ctx is live. After that it returns a [*TimeoutError]
// if a deadline ended it, and otherwise an [*Error]. Either matches both
// ctx.Err() and context.Cause(ctx) under errors.Is, except that a timeout never
// matches context.Canceled.
func Check(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	cause := context.Cause(ctx)
	if err != context.Canceled && err != context.DeadlineExceeded && !errors.Is(cause, err) {
		cause = fmt.Errorf("%w: %w", err, cause) // a context that breaks the rules of Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		if typed, ok := cause.(*TimeoutError); ok {
			return typed
		}
		return &TimeoutError{Cause: cause}
	}
	if typed, ok := cause.(*Error); ok {
		return typed
	}
	return &Error{Reason: cause.Error(), Cause: cause}
}
