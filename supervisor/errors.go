package supervisor

import (
	"errors"
	"fmt"
	"time"
)

// Errors to test for with errors.Is.
var (
	// ErrTooManyRestarts is why a supervisor gave up at its Tolerance. The
	// error also matches the crash that was one too many.
	ErrTooManyRestarts = errors.New("supervisor: too many restarts")

	// ErrStopped answers a request to a supervisor that is stopping or has ended.
	ErrStopped = errors.New("supervisor: stopped")

	// ErrNotFound says that no child has the ID.
	ErrNotFound = errors.New("supervisor: no such child")

	// ErrRunning says that a child cannot be restarted or deleted yet.
	ErrRunning = errors.New("supervisor: child is running")

	// ErrAlreadyStarted says that a running child has the ID.
	ErrAlreadyStarted = errors.New("supervisor: child is already started")

	// ErrAlreadyPresent says that a child that is not running has the ID.
	ErrAlreadyPresent = errors.New("supervisor: child is already present")
)

var (
	errNotReady = errors.New("returned before it was ready")
	errExited   = errors.New("exited normally")
)

// A StartError says that a child did not become ready.
type StartError struct {
	ID  string
	Err error
}

// Error names the child and the reason.
func (e *StartError) Error() string {
	return fmt.Sprintf("child %q failed to start: %v", e.ID, e.Err)
}

// Unwrap returns Err.
func (e *StartError) Unwrap() error { return e.Err }

// A StuckError says that a child was still running a second after its shutdown
// deadline, or after being told to stop if that came later. Its goroutine has
// been left behind.
type StuckError struct {
	ID     string
	Waited time.Duration // since it was told to stop
}

// Error names the child and the wait.
func (e *StuckError) Error() string {
	return fmt.Sprintf("child %q is stuck: still running %v after it was told to stop", e.ID, e.Waited)
}

// A stopError is the error of a child that failed while it was being stopped. The
// type tells supervisors further up that it is a real failure, even if it also
// matches their own cancellation.
type stopError struct {
	id  string
	err error
}

func (e *stopError) Error() string {
	return fmt.Sprintf("child %q failed while stopping: %v", e.id, e.err)
}

func (e *stopError) Unwrap() error { return e.err }

// labelled adds the supervisor's label, if it has one, to err, if that is not nil.
func (s *Supervisor) labelled(err error) error {
	if err == nil || s.spec.Label == "" {
		return err
	}
	return fmt.Errorf("%s: %w", s.spec.Label, err)
}

// refusal is the answer to a request about id that cannot be met. The caller
// holds s.mu.
func (s *Supervisor) refusal(why error, id string) error {
	if stuck := s.stuckError(id); stuck != nil && why != ErrNotFound {
		return s.labelled(fmt.Errorf("%w: %w", why, stuck))
	}
	return s.labelled(fmt.Errorf("%w: %q", why, id))
}
