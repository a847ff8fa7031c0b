// Package panics turns a recovered panic into an error, for every package that
// runs a user's code.
//
// The error is a *task.PanicError. Package task calls this package too, so the
// type cannot be imported here, and callers name it:
//
//	err := panics.ToError[task.PanicError](recover())
package panics

import (
	"errors"
	"runtime/debug"
)

// ErrGoexit stands for a call of runtime.Goexit where an error is needed.
var ErrGoexit = errors.New("runtime.Goexit was called")

// fields is the shape of task.PanicError.
type fields = struct {
	Value any
	Stack []byte
}

// errorPointer says that *P is an error.
type errorPointer[P any] interface {
	*P
	error
}

// ToError returns the error for a function that did not return, given the result
// of recover. Call it in the deferred function, where the stack still shows the
// panic.
//
// A nil result means that the function called runtime.Goexit, and gives
// [ErrGoexit]. A value that is a *P already is returned unchanged, so a panic
// that crosses several scopes keeps its first stack.
func ToError[P ~fields, E errorPointer[P]](recovered any) error {
	return ToErrorWithStack[P, E](recovered, debug.Stack)
}

// ToErrorWithStack is [ToError] for a caller that has a cheaper way than
// debug.Stack to get the stack. It calls stack only if it needs one.
func ToErrorWithStack[P ~fields, E errorPointer[P]](recovered any, stack func() []byte) error {
	if recovered == nil {
		return ErrGoexit
	}
	if err, ok := recovered.(E); ok && err != nil {
		return err
	}
	err := P(fields{Value: recovered, Stack: stack()})
	return E(&err)
}
