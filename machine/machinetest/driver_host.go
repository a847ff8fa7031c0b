package machinetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/drive"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// A driverHost is the host of a Driver's machine: its calls, context and scope.
type driverHost[S comparable, D, E any] struct {
	runner[S, D, E]
	t             reporter
	process       process[S, D, E]
	self, outside driverRef[S, D, E]
	ctx           context.Context
	cancel        context.CancelCauseFunc

	// These belong to the test's goroutine.
	acting      bool            // a method of the Driver is under way
	everStarted map[string]bool // by the name of a task
	dropped     []E

	// mu guards the fields below, which children in the machine's scope also use.
	mu       sync.Mutex
	calls    []engine.Origin // accepted, and perhaps still open
	children *task.Scope     // nil until it is asked for
}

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
	checkSpec(&spec)
	d := new(Driver[S, D, E])
	h := &d.host
	h.t = t
	if t == nil {
		h.t = noTest{}
	}
	h.Spec, h.Data = &spec, &spec.Data
	h.host, h.log = h, new(transcript)
	h.everStarted = make(map[string]bool)
	h.process = process[S, D, E]{Process: drive.NotLive(), runner: &h.runner, done: make(chan struct{})}
	h.self = driverRef[S, D, E]{h, fromSelf}
	h.outside = driverRef[S, D, E]{h, fromOutside}
	h.ctx, h.cancel = context.WithCancelCause(context.Background())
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
	h.callbacks = -4 * h.Engine.Postponed() // replaying those, however many, does end
}

// settle handles the timeouts that are due, and then the mailbox, until the
// machine is at rest.
func (h *driverHost[S, D, E]) settle() {
	for !h.stopped && h.exit.Load() == nil {
		it, due := h.Engine.Due(h.now)
		if due {
			h.deliver("timeout", it)
			continue
		}
		if h.nextIsFromOutside() {
			h.beginBurst()
		}
		if !h.handleMail() {
			break
		}
	}
	h.obeySignals()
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
	if err == nil && m.Call.IsCall() {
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
	left := h.Engine.Postponed() // Held goes on to the injected events
	for it := range h.Engine.Held() {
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

func (h *driverHost[S, D, E]) endTasks() {
	for _, c := range h.takeCalls() {
		c.Call.Fail(h.errStopped())
	}
	h.join(cmp.Or(h.reason, machine.ErrStopped))
}

// join cancels the machine's context, and waits for its children.
func (h *driverHost[S, D, E]) join(cause error) {
	h.cancel(cause)
	h.mu.Lock()
	children := h.children
	h.mu.Unlock()
	if children != nil {
		_ = children.Close() // its errors have come through Isolate
	}
}

// Scope is a real one. A failure there stops the machine at the Driver's next move.
func (h *driverHost[S, D, E]) Scope() *task.Scope {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.children == nil {
		h.children = task.Open(h.ctx, task.Label(h.Spec.Label), task.Isolate(h.childFailed))
		h.t.Cleanup(func() { h.join(machine.ErrStopped) })
	}
	return h.children
}

func (h *driverHost[S, D, E]) childFailed(err error) {
	if !owner.RepeatsCancellation(h.ctx, err) {
		h.process.Exit(err)
	}
}

func (h *driverHost[S, D, E]) StartTask(t engine.Task, work func(context.Context, func(E) bool)) {
	h.everStarted[t.Name] = true
	h.runner.StartTask(t, work)
}

func (h *driverHost[S, D, E]) Context(uint64) context.Context   { return h.ctx }
func (h *driverHost[S, D, E]) Self() machine.Ref[E]             { return &h.self }
func (h *driverHost[S, D, E]) Process() machine.Process         { return &h.process }
func (h *driverHost[S, D, E]) beforeEnter()                     {}
func (h *driverHost[S, D, E]) beforeEvent(*engine.Item[E])      {}
func (h *driverHost[S, D, E]) afterEvent(*engine.Item[E], bool) {}
func (h *driverHost[S, D, E]) signalled()                       {}
func (h *driverHost[S, D, E]) beforeDrop(ev E)                  { h.dropped = append(h.dropped, ev) }

// A driverRef is a Ref to a Driver's machine. The machine's own only leaves
// events in the mailbox, so any goroutine may use it.
type driverRef[S comparable, D, E any] struct {
	host *driverHost[S, D, E]
	from sender
}

func (r *driverRef[S, D, E]) String() string { return cmp.Or(r.host.Spec.Label, "machine") }

func (r *driverRef[S, D, E]) TrySend(ev E) error { return r.Send(context.Background(), ev) }

func (r *driverRef[S, D, E]) Send(ctx context.Context, ev E) error {
	return r.Deliver(ctx, ev, call.Ticket{}, false)
}

// Deliver makes a driverRef a call.Remote, which is how it learns of calls.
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
