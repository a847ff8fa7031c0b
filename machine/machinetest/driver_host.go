package machinetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/core/waitgraph"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// A driverHost is the host of a Driver's machine: its calls, context and scope.
type driverHost[S comparable, D, E any] struct {
	runner[S, D, E]
	t             reporter
	process       process[S, D, E]
	self, outside driverRef[S, D, E]
	published     flag // a topic may have more for the machine

	// These belong to the test's goroutine.
	acting        bool             // a method of the Driver is under way
	everStarted   map[string]bool  // by the name of a task
	hadTask       map[S]bool       // by state
	subscriptions []*driverTask[E] // those that are running, in the order of their turns
	shutdownEnds  engine.Time      // when ShutdownTimeout passes, or Never
	dropped       []E

	// mu guards the fields below, which children in the machine's scope also use.
	mu       sync.Mutex
	calls    []engine.Origin // accepted, and perhaps still open
	children *task.Scope     // nil until it is asked for
}

// A flag is the source.Waker of a Driver's subscriptions.
type flag struct{ atomic.Bool }

func (f *flag) Wake() { f.Store(true) }

// A reporter is the part of testing.TB that a Driver uses.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// noTest is the reporter outside a test.
type noTest struct{}

func (noTest) Helper()                           {}
func (noTest) Cleanup(func())                    {}
func (noTest) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// newDriver returns the Driver of a machine that is yet to start.
func newDriver[S comparable, D, E any](t testing.TB, spec machine.Spec[S, D, E]) *Driver[S, D, E] {
	d := new(Driver[S, D, E])
	h := &d.host
	h.t = t
	if t == nil {
		h.t = noTest{}
	}
	h.setSpec(h, spec)
	h.log = new(transcript)
	h.everStarted, h.hadTask = make(map[string]bool), make(map[S]bool)
	h.shutdownEnds = engine.Never
	h.process = process[S, D, E]{notLive: newNotLive(), runner: &h.runner, done: make(chan struct{})}
	h.self = driverRef[S, D, E]{h, fromSelf}
	h.outside = driverRef[S, D, E]{h, fromOutside}
	return d
}

// act calls fn and brings the machine to rest, for a method of the Driver.
func (h *driverHost[S, D, E]) act(method string, fn func()) {
	h.t.Helper()
	wasStopped := h.stopped
	h.beginAction(method)
	defer h.endAction()
	fn()
	h.settle()
	if !wasStopped && errors.Is(h.reason, ErrEndless) {
		h.t.Fatalf("%v\n%s", h.reason, h.log)
	}
}

func (h *driverHost[S, D, E]) beginAction(method string) {
	if h.acting {
		panic("machinetest: Driver." + method + " from a callback of its own machine: use Self or Then")
	}
	h.acting = true
	h.abandonCalls()
	h.beginBurst()
}

func (h *driverHost[S, D, E]) endAction() {
	h.acting = false
	if h.stopped && !h.process.hasStopped() {
		close(h.process.done)
	}
}

// beginBurst starts the count of callbacks, and of lines, that follow from one
// event from outside.
func (h *driverHost[S, D, E]) beginBurst() {
	h.log.beginBurst(manyLines)
	h.callbacks = -4 * h.life.Engine.Postponed() // replaying those, however many, does end
}

// settle runs the machine until it is at rest.
func (h *driverHost[S, D, E]) settle() {
	h.published.Store(false)
	for !h.life.Stopping() {
		h.checkShutdownTimeout()
		handled := h.handleNext()
		if handled {
			continue
		}
		if h.life.Phase() != lifecycle.Draining {
			break
		}
		h.obeySignals()
	}
	h.obeySignals()
}

// handleNext handles a timeout that is due, or else an event from the mailbox, or
// else one from a topic. It reports whether there was any.
func (h *driverHost[S, D, E]) handleNext() bool {
	if h.life.Stopping() {
		return false
	}
	it, due := h.life.Engine.Due(h.now)
	if due {
		h.deliver("timeout", it)
		return true
	}
	if h.nextIsFromOutside() {
		h.beginBurst()
	}
	handled := h.handleMail()
	if handled {
		return true
	}
	return h.handleSubscription()
}

// checkShutdownTimeout starts ShutdownTimeout when the machine has been asked to
// stop, and ends the machine when it has passed.
func (h *driverHost[S, D, E]) checkShutdownTimeout() {
	limit := h.life.Options.ShutdownLimit()
	switch {
	case limit == 0 || h.life.TakesSends():
	case h.shutdownEnds == engine.Never:
		h.shutdownEnds = h.now + min(limit, engine.Never-h.now)
	case h.shutdownEnds <= h.now:
		h.life.ShutdownTimedOut()
	}
}

func (h *driverHost[S, D, E]) nextDeadline() engine.Time {
	return min(h.life.Engine.Deadline(), h.shutdownEnds)
}

func (h *driverHost[S, D, E]) nextIsFromOutside() bool {
	b := &h.mailbox
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.queue) > 0 && b.queue[0].from != fromSelf
}

// accept is post for an event that may be a call.
func (h *driverHost[S, D, E]) accept(m mail[E]) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.post(m)
	switch {
	case errors.Is(err, machine.ErrStopped):
		m.Call.FailUndelivered(err)
	case err == nil && m.Call.IsCall():
		h.calls = append(h.calls, m.Origin)
	}
	return err
}

// abandonCalls gives up the calls whose contexts have ended. Ask would too, but
// on a goroutine of its own, at no particular moment.
func (h *driverHost[S, D, E]) abandonCalls() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = slices.DeleteFunc(h.calls, func(c engine.Origin) bool {
		if err := abort.Check(c.Sender); err != nil {
			c.Call.Abandon(err)
		}
		return !c.Call.Open()
	})
}

func (h *driverHost[S, D, E]) takeCalls() []engine.Origin {
	h.mu.Lock()
	defer h.mu.Unlock()
	calls := h.calls
	h.calls = nil
	return calls
}

func (h *driverHost[S, D, E]) Reclaim() (serial uint64, ok bool) {
	left := h.life.Engine.Postponed() // Held goes on to the injected events
	for it := range h.life.Engine.Held() {
		if left == 0 {
			break
		}
		if it.Call.Abandoned() {
			return it.Serial, true
		}
		left--
	}
	return 0, false
}

// Idle reports whether nothing waits for the machine, and it owes no reply.
func (h *driverHost[S, D, E]) Idle() bool {
	hasPublished := slices.ContainsFunc(h.subscriptions, func(t *driverTask[E]) bool { return t.feed.Ready() })
	h.mu.Lock()
	defer h.mu.Unlock()
	owesReply := slices.ContainsFunc(h.calls, func(c engine.Origin) bool { return c.Call.Open() })
	return h.mailbox.len() == 0 && !hasPublished && !owesReply
}

func (h *driverHost[S, D, E]) FailCalls() {
	calls, err := h.takeCalls(), h.life.Refusal()
	for _, unseen := range h.mailbox.waitingCalls() {
		unseen.FailUndelivered(err)
	}
	for _, c := range calls {
		c.Call.Fail(err) // which does nothing to those that have just failed
	}
}

func (h *driverHost[S, D, E]) childScope() *task.Scope {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.children
}

// Join waits for the machine's children, which have been cancelled.
func (h *driverHost[S, D, E]) Join() {
	if children := h.childScope(); children != nil {
		_ = children.Close() // its errors have come through childFailed
	}
}

// abandonChildren ends those of a machine that is still running when its test ends.
func (h *driverHost[S, D, E]) abandonChildren() {
	h.life.Exit(machine.ErrStopped, lifecycle.ByStart) // no machine can trap that kind
	h.Join()
}

// Scope is a real one. A failure there stops the machine at the Driver's next move.
func (h *driverHost[S, D, E]) Scope() *task.Scope {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.children == nil {
		h.children = task.Open(h.life.Context(), task.Label(h.spec.Label), task.Isolate(h.childFailed))
		h.t.Cleanup(h.abandonChildren)
	}
	return h.children
}

func (h *driverHost[S, D, E]) childFailed(err error) { h.life.ChildFailed(h.life.Context(), err) }

func (h *driverHost[S, D, E]) Dropping(it engine.Item[E], lost bool) {
	h.runner.Dropping(it, lost)
	h.dropped = append(h.dropped, it.Event)
}

func (h *driverHost[S, D, E]) Context(uint64) context.Context   { return h.life.Context() }
func (h *driverHost[S, D, E]) Self() engine.Ref[E]              { return &h.self }
func (h *driverHost[S, D, E]) Process() engine.Process          { return &h.process }
func (h *driverHost[S, D, E]) BeforeCallback(S)                 {}
func (h *driverHost[S, D, E]) BeforeEvent(*engine.Item[E])      {}
func (h *driverHost[S, D, E]) AfterEvent(*engine.Item[E], bool) {}
func (h *driverHost[S, D, E]) Signalled()                       {}

// A driverRef is a Ref to a Driver's machine. The machine's own only leaves
// events in the mailbox, so any goroutine may use it.
type driverRef[S comparable, D, E any] struct {
	host *driverHost[S, D, E]
	from sender
}

func (r *driverRef[S, D, E]) String() string { return cmp.Or(r.host.spec.Label, "machine") }

func (r *driverRef[S, D, E]) TrySend(ev E) error { return r.Send(context.Background(), ev) }

func (r *driverRef[S, D, E]) Send(ctx context.Context, ev E) error {
	return r.Deliver(ctx, ev, call.Ticket{}, false)
}

// Being a call.Remote is how a driverRef learns of calls.
var _ call.Remote[int] = (*driverRef[int, int, int])(nil)

// Machine returns nil: nothing waits for a Driver's machine, so it is in no cycle.
func (r *driverRef[S, D, E]) Machine() waitgraph.Machine { return nil }

func (r *driverRef[S, D, E]) Deliver(ctx context.Context, ev E, t call.Ticket, wait bool) (err error) {
	h := r.host
	m := mail[E]{Item: engine.Item[E]{Event: ev, Origin: engine.Origin{Sender: ctx, Call: t}}, from: r.from}
	busy := r.from == fromSelf || h.acting
	switch {
	case ctx.Err() != nil:
		return abort.Check(ctx)
	case busy && wait:
		return h.labelled(machine.ErrCallCycle)
	case busy:
		return h.accept(m)
	}
	h.act("Ref", func() { err = h.accept(m) })
	if err == nil && wait {
		t.Abandon(h.labelled(ErrNoReply)) // unless it has been answered
	}
	return err
}
