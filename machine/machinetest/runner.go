package machinetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/internal/core/drive"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/value/deep"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// restless is how many callbacks may follow from one event. Tests lower it.
var restless = 1 << 20

// epoch is where the clock starts, as it does in a synctest bubble.
var epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// A runner is a machine with no mailbox. It runs callbacks until the machine is
// at rest, and stops it as the live runtime would. A Driver has one, and a search
// has one for each node.
type runner[S comparable, D, E any] struct {
	drive.Machine[S, D, E]
	around surroundings[E]
	log    *transcript // nil if nobody will read it
	now    engine.Time

	callbacks int // since the last event from outside
	headStart int // what that count begins at
	started   bool
	stopped   bool
	reason    error

	// Requests made through the Process, from any goroutine.
	exit     atomic.Pointer[error]
	draining atomic.Bool
}

// surroundings is what differs between a Driver and a search.
type surroundings[E any] interface {
	drive.Host[E]
	// Handling is called before OnEvent, and Handled if that returns.
	Handling(it *engine.Item[E])
	Handled(it *engine.Item[E], postponed bool)
	Dropping(ev E)
	// Signalled is called when the machine is told to stop through its Process.
	Signalled()
	// Closing cancels all that the machine owns, and empties its mailbox.
	Closing() []engine.Item[E]
}

func checkSpec[S comparable, D, E any](spec *machine.Spec[S, D, E]) {
	switch {
	case spec.OnEvent == nil:
		panic("machinetest: Spec.OnEvent is nil")
	case spec.Mailbox < machine.Unbounded || spec.MaxPostponed < 0 || spec.InitTimeout < 0:
		panic("machinetest: Spec.Mailbox, MaxPostponed or InitTimeout is negative")
	}
}

// catch returns the panic of fn as an error.
func catch(fn func()) (err error) {
	defer func() {
		switch v := recover().(type) {
		case nil:
		case *task.PanicError:
			err = v
		default:
			err = &task.PanicError{Value: v, Stack: debug.Stack()}
		}
	}()
	fn()
	return nil
}

// revive makes the runner that of a machine that is running with data.
func (r *runner[S, D, E]) revive(data *D) {
	r.Data, r.callbacks, r.started, r.stopped, r.reason = data, r.headStart, true, false, nil
	if r.exit.Load() != nil || r.draining.Load() {
		r.exit.Store(nil)
		r.draining.Store(false)
	}
}

// start runs Init and what follows from it.
func (r *runner[S, D, E]) start(data *D) {
	r.revive(data)
	r.started = false
	r.Reset(r.around, r.Spec, data)
	r.run(func() {
		line := r.log.add(r.now, "start")
		out := r.Init(r.now)
		r.log.extend(line, " in ", r.Engine.State())
		if r.started = !out.Stopped; out.Stopped && out.Reason == nil {
			out.Reason = machine.ErrStopped // as Start would return
		}
		r.applied(out)
	})
}

// deliver handles an event and what follows from it. how is for the transcript.
func (r *runner[S, D, E]) deliver(how string, it engine.Item[E]) {
	r.run(func() { r.handle(how, &it) })
}

// run calls first, and then callbacks until the machine is at rest or has stopped.
func (r *runner[S, D, E]) run(first func()) {
	err := catch(func() {
		for first(); !r.stopped && r.exit.Load() == nil && r.Engine.Busy(); {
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

func (r *runner[S, D, E]) catchUp() {
	if from, due := r.Engine.Entering(); due {
		line := r.log.add(r.now, "enter")
		r.log.extend(line, " ", r.Engine.State())
		out := r.Enter(r.now)
		if out.Changed {
			r.log.extend(line, " -> ", r.Engine.State())
		}
		if r.applied(out); r.tired() {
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
	state, line := r.Engine.State(), -1
	if r.log.open() {
		line = r.log.add(r.now, deep.Format(state)+": "+how+" "+deep.Format(it.Event))
	}
	r.around.Handling(it)
	out := r.Handle(it, r.now)
	r.around.Handled(it, out.Serial != 0 || out.Dropped != nil)
	if line >= 0 {
		if out.Serial != 0 {
			r.log.extend(line, ", ", "postponed")
		}
		if out.Changed {
			r.log.extend(line, " -> ", r.Engine.State())
		}
	}
	if r.applied(out); r.tired() {
		r.reason = fmt.Errorf("%w: still handling %s in state %s after %d callbacks",
			ErrEndless, deep.Format(it.Event), deep.Format(state), restless)
	}
}

// tired counts a callback, and stops a machine that has run too many in a row.
func (r *runner[S, D, E]) tired() bool {
	if r.callbacks++; r.stopped || r.callbacks < restless {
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
	if r.log.open() {
		r.log.add(r.now, "drop "+deep.Format(ev))
	}
	r.around.Dropping(ev)
	if r.Spec.OnDrop != nil {
		r.Spec.OnDrop(r.Data, ev)
	}
}

// stop ends the machine. As in a live one, the first abnormal reason stands.
func (r *runner[S, D, E]) stop(reason error) {
	note := func(err error) {
		if r.reason == nil {
			r.reason = err
		}
	}
	note(reason)
	if r.stopped = true; errors.Is(r.reason, ErrEndless) {
		r.log.abridge()
	}
	mail := r.around.Closing()
	for it, ok := r.Engine.Leftover(); ok; it, ok = r.Engine.Leftover() {
		note(catch(func() { r.drop(it.Event) }))
	}
	for _, it := range mail {
		note(catch(func() { r.drop(it.Event) }))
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

// overflows reports whether a mailbox with that many events waiting is full.
func (r *runner[S, D, E]) overflows(waiting int) bool {
	const defaultCapacity = 1 << 16
	return r.Spec.Mailbox != machine.Unbounded && waiting >= cmp.Or(r.Spec.Mailbox, defaultCapacity)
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
