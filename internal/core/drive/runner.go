// Package drive runs a machine.Spec on the caller's goroutine, for machinetest and
// durable. It puts together the parts that package lifecycle needs, so that a
// [Driver] has only to bring its mailbox, its clock and its tasks.
package drive

import (
	"context"
	"io"
	"sync"
	"time"
	"unsafe"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/hook/source"
	"github.com/heddle-go/heddle/machine"
)

// A Driver is the world around a Runner. Where a method has no comment here,
// engine.Host or lifecycle.Host has it.
type Driver[E any] interface {
	// What a callback can ask for. Context should return Runner.Context, unless the
	// driver has a context of its own for each step.
	engine.Surroundings[E]
	LateContext() context.Context

	// The clock.
	Clock() engine.Time
	TimeoutChanged(name string)

	// The mailbox. Idle reports whether it is empty, and no call unanswered.
	Idle() bool
	Reclaim() (serial uint64, ok bool)
	FailCalls()
	Leftover() (it engine.Item[E], ok bool)
	Dropping(it engine.Item[E], lost bool)

	// Tasks and resources. Join returns when the tasks and children have ended.
	StartTask(t engine.Task, src source.Source[E], site uintptr) (handle any)
	CancelTask(t engine.Task)
	CloseResource(c io.Closer)
	Join()
}

// A Runner is one machine. Its driver calls the methods of lifecycle.Machine, whose
// package comment has the loop. Data may be replaced between callbacks.
//
// A Runner points into itself, so it must not be copied. The methods that it adds
// may be called from any goroutine, unless they say otherwise.
type Runner[S comparable, D, E any] struct {
	lifecycle.Machine[S, D, E]

	spec      *lifecycle.Spec[S, D, E]
	callbacks lifecycle.Callbacks[S, D, E]
	engine    engine.Machine[S, E]
	host      host[S, D, E]

	mu     sync.Mutex
	status lifecycle.Status // guarded by mu
}

// Internal returns spec as package lifecycle sees it. It is not a copy.
func Internal[S comparable, D, E any](spec *machine.Spec[S, D, E]) *lifecycle.Spec[S, D, E] {
	return (*lifecycle.Spec[S, D, E])(unsafe.Pointer(spec))
}

// NotLive is for a driver's own machine.Process to embed. It has the unexported
// methods that such a type needs, and they say that the machine is not live.
func NotLive() machine.Process { return &neverStarted }

var neverStarted machine.Machine[int, int, int]

// Reset makes r a machine of spec that has yet to Start, or to be restored. No other
// goroutine may be using r.
func (r *Runner[S, D, E]) Reset(d Driver[E], spec *machine.Spec[S, D, E], data *D) {
	r.host = host[S, D, E]{d, r}
	r.Machine = lifecycle.Machine[S, D, E]{
		Callbacks: &r.callbacks, Data: data, Engine: &r.engine, Host: &r.host,
		Mu: &r.mu, Status: &r.status,
	}
	r.SetSpec(spec)
	r.Machine.Reset(r.spec)
}

// SetSpec gives r the callbacks of another Spec, which differs from the one it was
// Reset with only in what they close over. It is for the runner.
func (r *Runner[S, D, E]) SetSpec(spec *machine.Spec[S, D, E]) {
	r.spec = Internal(spec)
	r.callbacks, r.Options = r.spec.Callbacks(), r.spec.Options()
}

// Start runs Init and concludes its step. It is for the runner. If it panics, or
// leaves the machine stopping, the start has failed with Cause.
func (r *Runner[S, D, E]) Start() {
	r.Conclude(r.Init(r.spec.Init))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status.EndInit()
}

// Busy reports whether CatchUp is to be called next. It is for the runner.
func (r *Runner[S, D, E]) Busy() bool { return r.engine.Busy() && !r.Stopping() }

// Stop takes a machine that is stopping to its end. It is for the runner. After a
// panic, it can be called again.
func (r *Runner[S, D, E]) Stop() {
	r.Machine.Stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status.Finish()
}

// Drain asks for a normal stop, and reports whether that is the first request. If so,
// the driver calls Drained once it has no event left that it had accepted. If limit
// is not 0, it also calls ShutdownTimedOut that much later.
func (r *Runner[S, D, E]) Drain() (limit time.Duration, first bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.Options.ShutdownLimit(), r.status.Drain()
}

// ShutdownTimedOut ends a shutdown that has taken too long.
func (r *Runner[S, D, E]) ShutdownTimedOut() {
	r.Exit(lifecycle.ErrShutdownTimeout, lifecycle.BySignal)
}

// Exit makes the machine stop. The runner finds it Stopping after its callback.
func (r *Runner[S, D, E]) Exit(reason error, kind lifecycle.ExitKind) {
	r.mu.Lock()
	effects := r.status.Exit(reason, kind)
	r.mu.Unlock()
	effects.Cancel()
}

// ChildFailed is for the errors of the machine's scope, which is opened with ctx.
func (r *Runner[S, D, E]) ChildFailed(ctx context.Context, err error) {
	if !lifecycle.IsEcho(ctx, !r.TakesSends(), err) {
		r.Exit(err, lifecycle.ByChild)
	}
}

// Context returns the context of callbacks and children, which an exit cancels.
func (r *Runner[S, D, E]) Context() context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status.Context(context.Background)
}

// Stopping reports whether the machine is to handle no more events. It stays true.
func (r *Runner[S, D, E]) Stopping() bool { return r.Phase() >= lifecycle.Stopping }

// These are the methods of lifecycle.Status, with its lock.

func (r *Runner[S, D, E]) Starting() bool       { return read(r, (*lifecycle.Status).Starting) }
func (r *Runner[S, D, E]) TakesSends() bool     { return read(r, (*lifecycle.Status).TakesSends) }
func (r *Runner[S, D, E]) TakesOwnEvents() bool { return read(r, (*lifecycle.Status).TakesOwnEvents) }
func (r *Runner[S, D, E]) Reason() error        { return read(r, (*lifecycle.Status).Reason) }
func (r *Runner[S, D, E]) Cause() error         { return read(r, (*lifecycle.Status).Cause) }

func (r *Runner[S, D, E]) Refusal() error {
	return read(r, func(s *lifecycle.Status) error { return s.Refusal(r.spec.Label) })
}

func read[S comparable, D, E, T any](r *Runner[S, D, E], get func(*lifecycle.Status) T) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return get(&r.status)
}

// host is a Driver with the rest of a lifecycle.Host.
type host[S comparable, D, E any] struct {
	Driver[E]
	r *Runner[S, D, E]
}

func (h *host[S, D, E]) Label() string                              { return h.r.spec.Label }
func (h *host[S, D, E]) Exit(reason error, kind lifecycle.ExitKind) { h.r.Exit(reason, kind) }
func (h *host[S, D, E]) Resources() *engine.Resources {
	return read(h.r, (*lifecycle.Status).Resources)
}

// StopIfIdle leaves the stopping to Conclude. Nothing can be sent in between, except
// by a child's goroutine, whose event is then dropped.
func (h *host[S, D, E]) StopIfIdle() bool { return h.Idle() }

func (h *host[S, D, E]) Join() bool {
	h.Driver.Join()
	return true
}
