package owner

import (
	"context"
	"errors"
	"reflect"
	"slices"
)

// Echo reports whether err only repeats the cancellation of ctx. An error that
// wraps the cancellation does, but the parts of an errors.Join are separate
// failures, so each of them must.
func Echo(ctx context.Context, err error) bool {
	ended := ctx.Err()
	return ended != nil && repeats(err, ended, context.Cause(ctx))
}

var joinType = reflect.TypeOf(errors.Join(ErrGoexit, ErrGoexit))

func repeats(err, ended, cause error) bool {
	if !errors.Is(err, ended) && !errors.Is(err, cause) {
		return false
	}
	for e := err; e != nil && !matches(e, ended) && !matches(e, cause); e = errors.Unwrap(e) {
		if parts, ok := e.(interface{ Unwrap() []error }); ok && reflect.TypeOf(e) == joinType {
			return !slices.ContainsFunc(parts.Unwrap(), func(part error) bool { return !repeats(part, ended, cause) })
		}
	}
	return true
}

// matches is errors.Is for err alone, whatever it wraps.
func matches(err, target error) bool {
	if reflect.ValueOf(target).Comparable() && err == target {
		return true
	}
	own, ok := err.(interface{ Is(error) bool })
	return ok && own.Is(target)
}
