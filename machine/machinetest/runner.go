package machinetest

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/core/drive"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/support/panics"
	"github.com/heddle-go/heddle/internal/value/deep"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// maxCallbacks is how many callbacks may follow from one event. Tests lower it.
var maxCallbacks = 1 << 20

// epoch is where the clock starts, as it does in a synctest bubble.
var epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// A runner runs one machine's callbacks on the caller's goroutine. A Driver has
// one, and a search has one for each node.
type runner[S comparable, D, E any] struct {
	drive.Machine[S, D, E]
	host    host[E]
	mailbox mailbox[E]
	log     *transcript // nil if nobody will read it
	now     engine.Time

	callbacks int // since the last event from outside
	headStart int // what that count begins at
	started   bool
	stopped   bool
	reason    error
	fault     error // the first panic while stopping

	// Requests made through the Process, from any goroutine.
	exit     atomic.Pointer[error]
	draining atomic.Bool
}

// A host is what differs between a Driver and a search.
type host[E any] interface {
	drive.Host[E]
	beforeEnter()
	beforeEvent(it *engine.Item[E])
	afterEvent(it *engine.Item[E], postponed bool)
	beforeDrop(ev E)
	// signalled is called when the machine is told to stop through its Process.
	signalled()
	// endTasks cancels and joins all that the machine runs.
	endTasks()
}

func checkSpec[S comparable, D, E any](spec *machine.Spec[S, D, E]) {
	switch {
	case spec.OnEvent == nil:
		panic("machinetest: Spec.OnEvent is nil")
	case spec.Mailbox < machine.Unbounded || spec.MaxPostponed < 0 || spec.InitTimeout < 0:
		panic("machinetest: Spec.Mailbox, MaxPostponed or InitTimeout is negative")
	}
}

// catch returns the panic of fn as an error. It lets runtime.Goexit through, since
// that is how t.Fatal ends a test from inside a callback.
func catch(fn func()) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = panics.ToError[task.PanicError](v)
		}
	}()
	fn()
	return nil
}

func (r *runner[S, D, E]) state() S { return r.Engine.State() }

func (r *runner[S, D, E]) formatState(state S) string { return deep.Format(state) }

// revive makes the runner that of a machine that is running with data.
func (r *runner[S, D, E]) revive(data *D) {
	r.Data, r.callbacks, r.started, r.stopped, r.reason, r.fault = data, r.headStart, true, false, nil, nil
	if r.exit.Load() != nil || r.draining.Load() {
		r.exit.Store(nil)
		r.draining.Store(false)
	}
	r.mailbox.reset()
}

// start runs Init and what follows from it.
func (r *runner[S, D, E]) start(data *D) {
	r.revive(data)
	r.started = false
	r.Reset(r.host, r.Spec, data)
	r.run(func() {
		line := r.log.add(r.now, "start")
		out := r.Init(r.now)
		r.log.extend(line, " in ", r.Engine.State())
		r.started = !out.Stopped
		if out.Stopped && out.Reason == nil {
			out.Reason = machine.ErrStopped // as Start would return
		}
		r.applied(out)
	})
}

// deliver handles an event and what follows from it. how is for the transcript.
func (r *runner[S, D, E]) deliver(how string, it engine.Item[E]) {
	r.run(func() { r.handle(how, &it) })
}

// discard gives OnDrop what a cancelled task has emitted.
func (r *runner[S, D, E]) discard(ev E) { r.run(func() { r.drop(ev) }) }

// run calls first, and then callbacks until the machine is at rest or has stopped.
func (r *runner[S, D, E]) run(first func()) {
	err := catch(func() {
		first()
		for !r.stopped && r.exit.Load() == nil && r.Engine.Busy() {
			r.catchUp()
		}
	})
	if err != nil {
		r.Engine.EndTurn()
	} else if reason := r.exit.Load(); reason != nil {
		err = *reason
	}
	if err != nil || r.stopped {
		r.stop(err)
	}
}

// obeySignals acts on an exit signal or a request to stop, if there is one.
func (r *runner[S, D, E]) obeySignals() {
	for !r.stopped {
		switch reason := r.exit.Load(); {
		case reason != nil:
			r.stop(*reason)
		case !r.draining.Load():
			return
		case !r.handleMail():
			r.stop(nil)
		}
	}
}

func (r *runner[S, D, E]) catchUp() {
	if from, due := r.Engine.Entering(); due {
		line := r.log.add(r.now, "enter")
		r.log.extend(line, " ", r.Engine.State())
		r.host.beforeEnter()
		out := r.Enter(r.now)
		if out.Changed {
			r.log.extend(line, " -> ", r.Engine.State())
		}
		r.applied(out)
		if r.countCallback() {
			r.reason = fmt.Errorf("%w: OnEnter goes on from %s", ErrEndless, deep.Format(from))
		}
		return
	}
	timers := r.Engine.TimerCount()
	it, _ := r.Engine.Next()
	switch {
	case it.Serial != 0:
		r.handle("replay", &it)
	case r.Engine.TimerCount() < timers:
		r.handle("timeout", &it)
	default:
		r.handle("then", &it)
	}
}

func (r *runner[S, D, E]) handle(how string, it *engine.Item[E]) {
	state, line := r.Engine.State(), noLine
	if r.log.hasRoom() {
		line = r.log.add(r.now, deep.Format(state)+": "+how+" "+deep.Format(it.Event))
	}
	r.host.beforeEvent(it)
	out := r.Handle(it, r.now)
	r.host.afterEvent(it, out.Serial != 0 || out.Dropped != nil)
	if line != noLine {
		if out.Serial != 0 {
			r.log.extend(line, ", ", "postponed")
		}
		if out.Changed {
			r.log.extend(line, " -> ", r.Engine.State())
		}
	}
	r.applied(out)
	if r.countCallback() {
		r.reason = fmt.Errorf("%w: still handling %s in state %s after %d callbacks",
			ErrEndless, deep.Format(it.Event), deep.Format(state), maxCallbacks)
	}
}

// countCallback stops a machine that has run too many in a row, and reports
// whether it did.
func (r *runner[S, D, E]) countCallback() (endless bool) {
	r.callbacks++
	if r.stopped || r.callbacks < maxCallbacks {
		return false
	}
	r.stopped = true
	return true
}

func (r *runner[S, D, E]) applied(out engine.Outcome[E]) {
	r.stopped, r.reason = out.Stopped, out.Reason
	if it := out.Dropped; it != nil {
		it.Call.Fail(r.labelled(machine.ErrTooManyPostponed))
		r.drop(it.Event)
	}
}

func (r *runner[S, D, E]) drop(ev E) {
	if r.log.hasRoom() {
		r.log.add(r.now, "drop "+deep.Format(ev))
	}
	r.host.beforeDrop(ev)
	if r.Spec.OnDrop != nil {
		r.Spec.OnDrop(r.Data, ev)
	}
}

// stop ends the machine. As in a live one, the first abnormal reason stands.
func (r *runner[S, D, E]) stop(reason error) {
	if r.reason == nil {
		r.reason = reason
	}
	note := func(err error) {
		if r.reason == nil {
			r.reason = err
		}
		if r.fault == nil {
			r.fault = err
		}
	}
	r.stopped = true
	if errors.Is(r.reason, ErrEndless) {
		r.log.abridge()
	}
	left := r.mailbox.close(r.errStopped())
	r.host.endTasks()
	for it, ok := r.Engine.Leftover(); ok; it, ok = r.Engine.Leftover() {
		note(catch(func() { r.drop(it.Event) }))
	}
	for _, m := range left {
		note(catch(func() { r.drop(m.Event) }))
	}
	if r.started && r.Spec.OnStop != nil {
		ctx, cancel := context.WithCancelCause(context.Background())
		if errors.Is(r.reason, machine.ErrKilled) {
			cancel(machine.ErrKilled)
		}
		note(catch(func() { r.Spec.OnStop(r.Data, ctx, r.Engine.State(), r.reason) }))
		cancel(machine.ErrStopped)
	}
	r.log.stop(r.now, r.reason)
}

// errStopped is what a send gets once the machine is stopping.
func (r *runner[S, D, E]) errStopped() error {
	if r.reason == nil {
		return r.labelled(machine.ErrStopped)
	}
	return r.labelled(fmt.Errorf("%w: %w", machine.ErrStopped, r.reason))
}

func (r *runner[S, D, E]) labelled(err error) error {
	if r.Spec.Label == "" {
		return err
	}
	return fmt.Errorf("%q: %w", r.Spec.Label, err)
}

// These are the parts of an engine.Host that are the same everywhere.

func (r *runner[S, D, E]) Now() time.Time { return epoch.Add(r.now) }

func (r *runner[S, D, E]) StartTask(t engine.Task, _ func(context.Context, func(E) bool)) {
	r.log.task(r.now, "start", t.Name)
}

func (r *runner[S, D, E]) CancelTask(t engine.Task) { r.log.task(r.now, "cancel", t.Name) }
