package abort

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/latch"
)

// A Controller aborts one [Signal]. Its methods may be called from any
// goroutine. The zero Controller is ready to use, and must not be copied.
type Controller struct {
	once   sync.Once
	signal *Signal
}

// NewController returns a controller whose signal is not aborted.
func NewController() *Controller { return new(Controller) }

// Signal returns the controller's signal, the same one every time.
func (c *Controller) Signal() *Signal {
	c.once.Do(func() { c.signal = newSignal(new(core)) })
	return c.signal
}

// Abort aborts the signal, and everything derived from it. An empty reason is
// "This operation was aborted". Once the signal is aborted, Abort does nothing.
func (c *Controller) Abort(reason string) { c.abort(reason, nil) }

// AbortCause is [Controller.Abort] with an error, whose text is the reason and
// which the signal's cause matches under errors.Is. A nil cause is no reason.
func (c *Controller) AbortCause(cause error) {
	var reason string
	if cause != nil {
		reason = cause.Error()
	}
	c.abort(reason, cause)
}

func (c *Controller) abort(reason string, cause error) {
	sched.Enter()
	typed := &Error{Reason: cmp.Or(reason, defaultReason), Cause: cause}
	c.Signal().core.end(&outcome{err: context.Canceled, cause: typed, byController: true})
}

// A Signal is a context.Context that says why it ended. Once it is aborted,
// context.Cause returns an [*Error] or a [*TimeoutError], for it and for the
// contexts derived from it. Only [Controller], [Timeout] and [Any] make one.
type Signal struct {
	core   *core
	ctx    context.Context // the standard context that core ends; it has no values
	values *values         // never nil
}

func newSignal(c *core) *Signal {
	c.latch = new(latch.Latch)
	c.ctx = c.latch.Context()
	return &Signal{core: c, ctx: c.ctx, values: &noValues}
}

// Timeout returns a signal that aborts after d, at once if d is not positive,
// with a [*TimeoutError] as its cause.
//
// There is nothing to cancel. The signal has no timer until something waits for
// it, and the garbage collector takes that away when the signal, its Done
// channel and the contexts derived from it are no longer in use.
func Timeout(d time.Duration) *Signal {
	deadline := time.Now().Add(d)
	expiry := &outcome{err: context.DeadlineExceeded, cause: &TimeoutError{After: max(d, 0)}, expired: deadline}
	return newSignal(&core{deadline: deadline, expiry: expiry})
}

// Aborted reports whether the signal has been aborted.
func (s *Signal) Aborted() bool { return s.Err() != nil }

// Reason returns why the signal was aborted, or "" if it has not been.
func (s *Signal) Reason() string {
	if o := s.poll(); o != nil {
		return o.cause.Error()
	}
	return ""
}

// Err returns nil until the signal is aborted. After that it returns exactly
// context.DeadlineExceeded if time ran out, and otherwise context.Canceled.
// [Check] returns the typed error.
func (s *Signal) Err() error {
	if o := s.poll(); o != nil {
		return o.err
	}
	return nil
}

// poll returns the signal's outcome, or nil if it has not been aborted.
func (s *Signal) poll() *outcome {
	o := s.core.poll(new(walk))
	runtime.KeepAlive(s) // or its cleanup could release the core during the poll
	return o
}

// Done returns a channel that is closed when the signal is aborted.
func (s *Signal) Done() <-chan struct{} {
	done := s.ctx.Done()
	if c := s.core; !c.exposed.Load() {
		armed := c.arm()
		if armed && c.expiry != nil {
			s.releaseWhenUnused() // until now, a Timeout had nothing to release
		}
		s.poll()
		c.exposed.Store(true)
		runtime.KeepAlive(s) // its cleanup must find exposed set
	}
	return done
}

// Deadline returns the time at which the signal will abort by itself, if any.
func (s *Signal) Deadline() (deadline time.Time, ok bool) {
	return s.core.deadline, !s.core.deadline.IsZero()
}

// Value returns the value for key in the first of [Any]'s inputs that has one.
// Other signals have no values.
func (s *Signal) Value(key any) any {
	switch key {
	case signalKey{}:
		return s
	case latch.StandardKey:
		return s.ctx.Value(key)
	}
	return s.values.find(key)
}

// String describes the signal, with its reason if it has one.
func (s *Signal) String() string {
	if reason := s.Reason(); reason != "" {
		return "abort.Signal(" + reason + ")"
	}
	return "abort.Signal"
}
