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
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// A harness is a Driver's surroundings: the mailbox, calls, context and scope.
type harness[S comparable, D, E any] struct {
	runner[S, D, E]
	t             reporter
	process       process[S, D, E]
	self, outside door[S, D, E]
	ctx           context.Context
	cancel        context.CancelCauseFunc

	running     bool // a method of the Driver is under way
	everStarted map[string]bool
	dropped     []E

	// mu is for children in the machine's scope, which are real goroutines.
	mu       sync.Mutex
	mailbox  []letter[E]
	calls    []engine.Origin // accepted, and perhaps still open
	refusal  error           // for sends, once the machine is stopping
	children *task.Scope
}

type letter[E any] struct {
	engine.Item[E]
	own bool // sent through Self
}

// A reporter is the part of testing.TB that a Driver uses.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

type noTest struct{}

func (noTest) Helper()                           {}
func (noTest) Cleanup(func())                    {}
func (noTest) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// newDriver returns the Driver of a machine that is yet to start.
func newDriver[S comparable, D, E any](t testing.TB, spec machine.Spec[S, D, E]) *Driver[S, D, E] {
	checkSpec(&spec)
	d := new(Driver[S, D, E])
	h := &d.h
	if h.t = t; t == nil {
		h.t = noTest{}
	}
	h.Spec, h.Data = &spec, &spec.Data
	h.around, h.log, h.everStarted = h, new(transcript), make(map[string]bool)
	h.process = process[S, D, E]{r: &h.runner, done: make(chan struct{})}
	h.self, h.outside = door[S, D, E]{h, true}, door[S, D, E]{h, false}
	h.ctx, h.cancel = context.WithCancelCause(context.Background())
	return d
}

// act calls fn and brings the machine to rest, for a method of the Driver.
func (h *harness[S, D, E]) act(method string, fn func()) {
	h.t.Helper()
	if h.running {
		panic("machinetest: Driver." + method + " from a callback of its own machine: use Self or Then")
	}
	stopped := h.stopped
	h.running = true
	defer h.rest()
	h.abandonCalls()
	h.fromOutside()
	fn()
	h.settle()
	if !stopped && errors.Is(h.reason, ErrEndless) {
		h.t.Fatalf("%v\n%s", h.reason, h.log)
	}
}

func (h *harness[S, D, E]) rest() {
	if h.running = false; h.stopped && !h.process.over() {
		close(h.process.done)
	}
}

func (h *harness[S, D, E]) fromOutside() {
	h.log.burst, h.log.limit = len(h.log.lines), manyLines
	h.callbacks = -4 * h.Engine.Postponed() // replaying those, however many, does end
}

// settle handles the timeouts that are due, and then the mailbox.
func (h *harness[S, D, E]) settle() {
	for !h.stopped {
		if reason := h.exit.Load(); reason != nil {
			h.stop(*reason)
		} else if it, due := h.Engine.Due(h.now); due {
			h.deliver("timeout", it)
		} else if l, ok := h.collect(); ok && l.own {
			h.deliver("self", l.Item)
		} else if ok {
			h.fromOutside()
			h.deliver("send", l.Item)
		} else if h.draining.Load() {
			h.stop(nil)
		} else {
			return
		}
	}
}

// post accepts an event. Only the machine's own find the mailbox full: any other
// sender would have waited.
func (h *harness[S, D, E]) post(l letter[E]) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.refusal != nil:
		return h.refusal
	case h.draining.Load():
		return h.labelled(machine.ErrStopped)
	case l.own && h.overflows(len(h.mailbox)):
		return h.labelled(machine.ErrMailboxFull)
	}
	if h.mailbox = append(h.mailbox, l); l.Call.IsCall() {
		h.calls = append(h.calls, l.Origin)
	}
	return nil
}

func (h *harness[S, D, E]) collect() (l letter[E], ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if ok = len(h.mailbox) > 0; ok {
		l, h.mailbox = h.mailbox[0], h.mailbox[1:]
	}
	return l, ok
}

// abandonCalls gives up the calls whose contexts have ended. Ask would too, but
// on a goroutine of its own, at no particular moment.
func (h *harness[S, D, E]) abandonCalls() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = slices.DeleteFunc(h.calls, func(c engine.Origin) bool {
		if err := abort.Check(c.Sender); err != nil {
			c.Call.Abandon(err)
		}
		return !c.Call.Open()
	})
}

func (h *harness[S, D, E]) Reclaim() (serial uint64, ok bool) {
	postponed := h.Engine.Postponed()
	for it := range h.Engine.Held() {
		if postponed--; postponed >= 0 && it.Call.Abandoned() {
			return it.Serial, true
		}
	}
	return 0, false
}

func (h *harness[S, D, E]) Closing() (mail []engine.Item[E]) {
	refusal := h.errStopped()
	h.mu.Lock()
	h.refusal = refusal
	for _, l := range h.mailbox {
		mail = append(mail, l.Item)
	}
	calls := h.calls
	h.mailbox, h.calls = nil, nil
	h.mu.Unlock()
	for _, c := range calls {
		c.Call.Fail(h.refusal)
	}
	h.join(cmp.Or(h.reason, machine.ErrStopped))
	return mail
}

// join cancels the machine's context, and waits for its children.
func (h *harness[S, D, E]) join(cause error) {
	h.cancel(cause)
	h.mu.Lock()
	children := h.children
	h.mu.Unlock()
	if children != nil {
		_ = children.Close() // its errors have come through Isolate
	}
}

// Scope is a real one. A failure there stops the machine at the Driver's next move.
func (h *harness[S, D, E]) Scope() *task.Scope {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.children == nil {
		h.children = task.Open(h.ctx, task.Label(h.Spec.Label), task.Isolate(func(err error) {
			if !owner.Echo(h.ctx, err) {
				h.process.Exit(err)
			}
		}))
		h.t.Cleanup(func() { h.join(machine.ErrStopped) })
	}
	return h.children
}

func (h *harness[S, D, E]) StartTask(t engine.Task, work func(context.Context, func(E) bool)) {
	h.everStarted[t.Name] = true
	h.runner.StartTask(t, work)
}

func (h *harness[S, D, E]) Context(uint64) context.Context { return h.ctx }
func (h *harness[S, D, E]) Self() machine.Ref[E]           { return &h.self }
func (h *harness[S, D, E]) Process() machine.Process       { return &h.process }
func (h *harness[S, D, E]) Handling(*engine.Item[E])       {}
func (h *harness[S, D, E]) Handled(*engine.Item[E], bool)  {}
func (h *harness[S, D, E]) Signalled()                     {}
func (h *harness[S, D, E]) Dropping(ev E)                  { h.dropped = append(h.dropped, ev) }

// A door is a Ref to a Driver's machine. The machine's own only leaves events in
// the mailbox, so any goroutine may use it.
type door[S comparable, D, E any] struct {
	h   *harness[S, D, E]
	own bool
}

func (d *door[S, D, E]) String() string { return cmp.Or(d.h.Spec.Label, "machine") }

func (d *door[S, D, E]) TrySend(ev E) error { return d.Send(context.Background(), ev) }

func (d *door[S, D, E]) Send(ctx context.Context, ev E) error {
	return d.Deliver(ctx, ev, call.Ticket{}, false)
}

// Deliver makes a door a call.Remote, which is how it learns of calls.
func (d *door[S, D, E]) Deliver(ctx context.Context, ev E, t call.Ticket, wait bool) (err error) {
	h := d.h
	l := letter[E]{engine.Item[E]{Event: ev, Origin: engine.Origin{Sender: ctx, Call: t}}, d.own}
	switch busy := d.own || h.running; {
	case ctx.Err() != nil:
		return abort.Check(ctx)
	case busy && wait:
		return h.labelled(machine.ErrCallCycle)
	case busy:
		return h.post(l)
	}
	h.act("Ref", func() { err = h.post(l) })
	if err == nil && wait {
		t.Abandon(h.labelled(ErrNoReply))
	}
	return err
}
