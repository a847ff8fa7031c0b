package machinetest

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/value/deep"
	"github.com/heddle-go/heddle/machine"
)

// A Driver runs one machine on the test's goroutine, by a clock that moves only
// when told to. Each method returns when the machine is at rest: it has handled
// all that was injected, replayed or sent to itself, and all that has been published
// to the topics that it subscribes to.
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
	d.host.act("NewDriver", d.host.start)
	return d
}

// Send puts the events in the mailbox together, and has them handled. Those
// sent to a machine that has been told to stop are refused, as the transcript shows.
func (d *Driver[S, D, E]) Send(evs ...E) {
	h := d.current()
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
// is handled at its own deadline. So is Spec.ShutdownTimeout.
func (d *Driver[S, D, E]) Advance(by time.Duration) {
	h := &d.host
	h.t.Helper()
	if by < 0 {
		panic(fmt.Sprintf("machinetest: Advance by a negative duration (%v)", by))
	}
	h.act("Advance", func() {
		until := h.now + min(by, engine.Never-1-h.now)
		h.settle()
		for !h.stopped && h.nextDeadline() <= until {
			h.now = h.nextDeadline()
			h.beginBurst()
			h.settle()
		}
		h.now = until
	})
}

// Stop asks the machine to stop, as [machine.Machine.Stop] does. One with no
// OnShutdown stops at once, dropping what is postponed. One with an OnShutdown goes
// on with its timeouts and tasks until a step stops it, or [Driver.Advance] passes
// its ShutdownTimeout.
func (d *Driver[S, D, E]) Stop() {
	h := d.current()
	h.t.Helper()
	h.act("Stop", func() { h.life.Drain() })
}

// Exit stops the machine as an exit signal does, or as Kill does if the reason is
// [machine.ErrKilled]. A nil reason does nothing.
func (d *Driver[S, D, E]) Exit(reason error) {
	h := d.current()
	h.t.Helper()
	h.act("Exit", func() {
		if errors.Is(reason, machine.ErrKilled) {
			h.life.Exit(reason, lifecycle.ByKill)
		} else {
			h.process.Exit(reason)
		}
	})
}

// Ref returns a Ref to the machine, for the test's goroutine. Its Send returns
// when the machine is at rest, so Drivers can be given each other's Refs.
//
// [machine.Call] through it fails with [ErrNoReply] rather than wait for a reply
// that is yet to come. For such a call use [machine.Ask], and await the future
// after the events that bring the reply.
func (d *Driver[S, D, E]) Ref() machine.Ref[E] { return &d.host.outside }

// current returns the host, once the machine has handled what has been published to
// its topics. Publish cannot do that itself: it may be on any goroutine.
func (d *Driver[S, D, E]) current() *driverHost[S, D, E] {
	h := &d.host
	if h.published.Load() && !h.acting {
		h.t.Helper()
		h.act("", func() {})
	}
	return h
}

// State returns the current state. In a nested machine that is the innermost.
func (d *Driver[S, D, E]) State() S { return d.current().state() }

// Path returns the active states, the outermost first and State last.
func (d *Driver[S, D, E]) Path() []S { return d.host.path(d.State()) }

// Data returns the machine's own data, which the test may change.
func (d *Driver[S, D, E]) Data() *D { return d.current().life.Data }

// Now returns the time, which starts at midnight UTC on 1 January 2000.
func (d *Driver[S, D, E]) Now() time.Time { return d.host.Now() }

// Postponed returns the postponed events, in the order of replay.
func (d *Driver[S, D, E]) Postponed() []E {
	var evs []E
	for it := range d.current().life.Engine.Held() {
		evs = append(evs, it.Event)
	}
	return evs
}

// Dropped returns every event that has been dropped, with or without OnDrop.
func (d *Driver[S, D, E]) Dropped() []E { return slices.Clone(d.current().dropped) }

// Owned returns the resources that the machine owns, oldest first.
func (d *Driver[S, D, E]) Owned() []io.Closer {
	var closers []io.Closer
	for _, owned := range d.current().snapshot().Owned {
		closers = append(closers, owned.Closer)
	}
	return closers
}

// A Timeout is one that is armed.
type Timeout[E any] struct {
	Name  string        // "" for a state or event timeout
	In    time.Duration // until it expires
	Event E
}

// Timeouts returns the armed timeouts, in the order of expiry.
func (d *Driver[S, D, E]) Timeouts() []Timeout[E] {
	h := d.current()
	var armed []Timeout[E]
	for _, t := range h.snapshot().Timers {
		armed = append(armed, Timeout[E]{t.Name, t.Deadline - h.now, t.Event})
	}
	return armed
}

// Stopped reports whether the machine has stopped, and why: nil is a normal stop.
func (d *Driver[S, D, E]) Stopped() (bool, error) {
	h := d.current()
	return h.stopped, h.reason
}

// Transcript returns a line for each callback, task, closed resource, dropped event
// and stop so far, with its time. It holds no addresses, so it suits a golden file.
func (d *Driver[S, D, E]) Transcript() string { return d.current().log.String() }
