package call

import "errors"

// ErrNotDelivered is machine.ErrNotDelivered. It promises that one particular
// call is safe to repeat, so it must not travel on inside other errors: a handler
// that was served may fail with it, having met it in a call of its own. Only
// [Ticket.FailUndelivered] adds it, and every other way to fail a call hides it.
var ErrNotDelivered = errors.New("machine: not delivered")

// An undeliveredError is the error of a call whose event was never handled.
type undeliveredError struct {
	err   error
	claim *Claim // if the call went through a user's Ref
}

func (e *undeliveredError) Error() string { return e.err.Error() }
func (e *undeliveredError) Unwrap() error { return e.err }

// Is asks the claim only when the error is examined, because the user's Ref may
// still have been sending when the call failed.
func (e *undeliveredError) Is(target error) bool {
	return target == ErrNotDelivered && (e.claim == nil || !e.claim.shared.Load())
}

// A maskedError is err in every respect but that it does not match
// ErrNotDelivered. It can have no Unwrap method, since errors.Is would follow that.
type maskedError struct{ err error }

func (e *maskedError) Error() string      { return e.err.Error() }
func (e *maskedError) As(target any) bool { return errors.As(e.err, target) }

func (e *maskedError) Is(target error) bool {
	return target != ErrNotDelivered && errors.Is(e.err, target)
}

// HideNotDelivered returns an error like err that does not match ErrNotDelivered.
// That is err itself, unless it does match.
func HideNotDelivered(err error) error {
	if mayMatchNotDelivered(err) {
		return &maskedError{err}
	}
	return err
}

// Unhide is the inverse of HideNotDelivered, for code that walks through what an
// error wraps, and hides ErrNotDelivered by itself.
func Unhide(err error) error {
	if masked, ok := err.(*maskedError); ok {
		return masked.err
	}
	return err
}

func mayMatchNotDelivered(err error) bool {
	// The Unwrap method of a nil pointer may panic. That should happen to whoever
	// examines the error, and not here, inside a machine that is stopping.
	defer func() { _ = recover() }()
	return errors.Is(err, ErrNotDelivered)
}
