package machinetest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/value/deep"
	"github.com/heddle-go/heddle/machine"
)

// A Driver runs one machine on the test's goroutine, by a clock that moves only
// when told to. Each method returns when the machine is at rest: it has handled
// all that was injected, replayed or sent to itself.
//
// A machine that fails, by a panic too, stops as a live one would and does not
// fail the test: ask [Driver.Stopped]. Misusing the Driver does fail the test,
// as does a machine that never comes to rest. Spec.Name is not claimed, and
// Spec.On is ignored.
type Driver[S comparable, D, E any] struct{ host driverHost[S, D, E] }

// NewDriver starts the machine: it runs Init, the initial OnEnter and what they
// inject. If Init fails, the machine has stopped with the error that
// [machine.Start] would return. Outside a test t may be nil, and misuse panics.
func NewDriver[S comparable, D, E any](t testing.TB, spec machine.Spec[S, D, E]) *Driver[S, D, E] {
	d := newDriver(t, spec)
	d.host.t.Helper()
	d.host.act("NewDriver", func() { d.host.start(d.host.Data) })
	return d
}

// Send puts the events in the mailbox together, and has them handled. Those
// sent to a machine that has stopped are refused, as the transcript shows.
func (d *Driver[S, D, E]) Send(evs ...E) {
	h := &d.host
	h.t.Helper()
	h.act("Send", func() {
		for _, ev := range evs {
			err := h.post(mail[E]{Item: engine.Item[E]{Event: ev}, from: fromOutside})
			if err != nil {
				h.log.add(h.now, "refuse "+deep.Format(ev))
			}
		}
	})
}

// Advance moves the clock on. Each timeout that falls due, at the very end too,
// is handled at its own deadline.
func (d *Driver[S, D, E]) Advance(by time.Duration) {
	h := &d.host
	h.t.Helper()
	if by < 0 {
		panic(fmt.Sprintf("machinetest: Advance by a negative duration (%v)", by))
	}
	h.act("Advance", func() {
		until := h.now + min(by, engine.Never-1-h.now)
		h.settle()
		for !h.stopped && h.Engine.Deadline() <= until {
			h.now = h.Engine.Deadline()
			h.beginBurst()
			h.settle()
		}
		h.now = until
	})
}

// Emit stands in for the Work of the task of that name, or of a state task if
// the name is "". If that task has been cancelled, ev goes to OnDrop. If it was
// never started, the test fails.
func (d *Driver[S, D, E]) Emit(task string, ev E) {
	h := &d.host
	h.t.Helper()
	if !h.everStarted[task] {
		h.t.Fatalf("machinetest: Emit: the machine has started no %s; it is in state %s with tasks %q",
			taskName(task), deep.Format(d.State()), d.Tasks())
		return
	}
	h.act("Emit", func() {
		h.settle()
		switch {
		case h.stopped:
			h.log.add(h.now, "refuse "+deep.Format(ev))
		case h.taskNamed(task) != 0:
			h.deliver("emit", engine.Item[E]{Event: ev})
		default:
			h.discard(ev)
		}
	})
}

// Stop stops the machine normally, dropping what is postponed.
func (d *Driver[S, D, E]) Stop() {
	d.host.t.Helper()
	d.host.act("Stop", func() { d.host.draining.Store(true) })
}

// Exit stops the machine as an exit signal does. A nil reason does nothing.
func (d *Driver[S, D, E]) Exit(reason error) {
	d.host.t.Helper()
	d.host.act("Exit", func() { d.host.process.Exit(reason) })
}

// Ref returns a Ref to the machine, for the test's goroutine. Its Send returns
// when the machine is at rest, so Drivers can be given each other's Refs.
//
// [machine.Call] through it fails with [ErrNoReply] rather than wait for a reply
// that is yet to come. For such a call use [machine.Ask], and await the future
// after the events that bring the reply.
func (d *Driver[S, D, E]) Ref() machine.Ref[E] { return &d.host.outside }

// State returns the current state.
func (d *Driver[S, D, E]) State() S { return d.host.Engine.State() }

// Data returns the machine's own data, which the test may change.
func (d *Driver[S, D, E]) Data() *D { return d.host.Data }

// Now returns the time, which starts at midnight UTC on 1 January 2000.
func (d *Driver[S, D, E]) Now() time.Time { return d.host.Now() }

// Postponed returns the postponed events, in the order of replay.
func (d *Driver[S, D, E]) Postponed() []E {
	var evs []E
	for it := range d.host.Engine.Held() {
		evs = append(evs, it.Event)
	}
	return evs
}

// Dropped returns every event that has been dropped, with or without OnDrop.
func (d *Driver[S, D, E]) Dropped() []E { return slices.Clone(d.host.dropped) }

// Tasks returns the names of the tasks that have been started and not cancelled,
// oldest first. A state task's is "".
func (d *Driver[S, D, E]) Tasks() []string {
	var names []string
	for _, t := range d.host.snapshot().Tasks {
		names = append(names, t.Name)
	}
	return names
}

// A Timeout is one that is armed.
type Timeout[E any] struct {
	Name  string        // "" for a state or event timeout
	In    time.Duration // until it expires
	Event E
}

// Timeouts returns the armed timeouts, in the order of expiry.
func (d *Driver[S, D, E]) Timeouts() []Timeout[E] {
	var armed []Timeout[E]
	for _, t := range d.host.snapshot().Timers {
		armed = append(armed, Timeout[E]{t.Name, t.Deadline - d.host.now, t.Event})
	}
	return armed
}

// Stopped reports whether the machine has stopped, and why: nil is a normal stop.
func (d *Driver[S, D, E]) Stopped() (bool, error) { return d.host.stopped, d.host.reason }

// Transcript returns a line for each callback, task, dropped event and stop so
// far, with its time. It holds no addresses, so it suits a golden file.
func (d *Driver[S, D, E]) Transcript() string { return d.host.log.String() }
