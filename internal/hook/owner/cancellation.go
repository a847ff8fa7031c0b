package owner

import (
	"context"
	"errors"
	"reflect"
)

// RepeatsCancellation reports whether ctx has ended and err says no more than
// that. Such an error is not a new failure.
//
// An error that wraps the cancellation repeats it. The parts of an errors.Join
// are separate failures, so a join repeats it only if every part does.
func RepeatsCancellation(ctx context.Context, err error) bool {
	ended := ctx.Err()
	return ended != nil && repeats(err, ended, context.Cause(ctx))
}

// joinType is the type of what errors.Join returns, which is not exported.
var joinType = reflect.TypeOf(errors.Join(context.Canceled, context.Canceled))

func repeats(err, ended, cause error) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		if matches(err, ended) || matches(err, cause) {
			return true
		}
		multiple, ok := err.(interface{ Unwrap() []error })
		if !ok {
			continue
		}
		if reflect.TypeOf(err) != joinType {
			return errors.Is(err, ended) || errors.Is(err, cause)
		}
		for _, part := range multiple.Unwrap() {
			if !repeats(part, ended, cause) {
				return false
			}
		}
		return true
	}
	return false
}

// matches is errors.Is for err alone, whatever it wraps.
func matches(err, target error) bool {
	if reflect.ValueOf(target).Comparable() && err == target {
		return true
	}
	own, ok := err.(interface{ Is(error) bool })
	return ok && own.Is(target)
}
