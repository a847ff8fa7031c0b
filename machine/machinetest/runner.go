package machinetest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/heddle-go/heddle/internal/core/drive"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/support/panics"
	"github.com/heddle-go/heddle/internal/value/deep"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// maxCallbacks is how many callbacks may follow from one event. Tests lower it.
var maxCallbacks = 1 << 20

// epoch is where the clock starts, as it does in a synctest bubble.
var epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// A runner takes one machine round the loop of package lifecycle, on the caller's
// goroutine, and writes a transcript of it. It has none of the rules itself. A
// Driver has one runner, and a search has one for each node.
type runner[S comparable, D, E any] struct {
	life    drive.Runner[S, D, E]
	spec    machine.Spec[S, D, E] // the user's, with callbacks wrapped by watchCallbacks
	host    host[S, E]
	mailbox mailbox[E]
	log     *transcript // nil if nobody will read it
	now     engine.Time

	asked     S   // the state that OnEvent was last called for
	callbacks int // since the last event from outside
	headStart int // what that count begins at

	stopped bool  // the machine has come to its end
	reason  error // why, once it has stopped
	fault   error // the first panic, which is not the reason if an exit came first
}

// A host is what differs between a Driver and a search.
type host[S comparable, E any] interface {
	drive.Driver[E]

	// BeforeCallback precedes OnEnter, OnExit and OnShutdown, and OnEvent too in a
	// nested machine.
	BeforeCallback(state S)

	// These two surround the handling of one event.
	BeforeEvent(it *engine.Item[E])
	AfterEvent(it *engine.Item[E], postponed bool)

	// IsLastEvent reports whether a task ends with the event that it is emitting.
	IsLastEvent(t engine.Task) bool

	// Signalled is called when the machine is told to stop through its Process.
	Signalled()
}

// setSpec readies r to run spec.
func (r *runner[S, D, E]) setSpec(h host[S, E], spec machine.Spec[S, D, E]) {
	if err := drive.Internal(&spec).Check(); err != nil {
		panic("machinetest: " + err.Error())
	}
	r.host, r.spec = h, spec
	r.watchCallbacks(&r.spec)
	r.reset(&r.spec.Data)
}

// watchCallbacks makes the callbacks that the lifecycle runs by itself tell the
// transcript and the host.
func (r *runner[S, D, E]) watchCallbacks(spec *machine.Spec[S, D, E]) {
	if onEnter := spec.OnEnter; onEnter != nil {
		spec.OnEnter = func(data *D, m machine.Entry[S, E], from S) machine.Step[S, E] {
			r.noteState("enter ", m.State())
			return onEnter(data, m, from)
		}
	}
	if onExit := spec.OnExit; onExit != nil {
		spec.OnExit = func(data *D, ctx context.Context, state S) {
			r.noteState("  exit ", state)
			onExit(data, ctx, state)
		}
	}
	if onShutdown := spec.OnShutdown; onShutdown != nil {
		spec.OnShutdown = func(data *D, m machine.Entry[S, E]) machine.Step[S, E] {
			r.noteState("shut down in ", m.State())
			return onShutdown(data, m)
		}
	}
	if onEvent := spec.OnEvent; spec.Hierarchy != nil {
		spec.OnEvent = func(data *D, m machine.Turn[S, E], ev E) machine.Step[S, E] {
			r.asked = m.State()
			r.host.BeforeCallback(m.State())
			return onEvent(data, m, ev)
		}
	}
}

func (r *runner[S, D, E]) noteState(verb string, state S) {
	r.host.BeforeCallback(state)
	if r.log.hasRoom() {
		r.log.add(r.now, verb+r.formatState(state))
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

// state returns the innermost active state.
func (r *runner[S, D, E]) state() S { return r.life.Engine.State() }

// path returns a state and its ancestors, the root first.
func (r *runner[S, D, E]) path(state S) []S { return r.life.Options.Hierarchy().Path(state) }

// formatState prints a state after its ancestors.
func (r *runner[S, D, E]) formatState(state S) string {
	var names []string
	for _, s := range r.path(state) {
		names = append(names, deep.Format(s))
	}
	return strings.Join(names, "/")
}

// reset makes the machine one that is about to run Init on data.
func (r *runner[S, D, E]) reset(data *D) {
	r.life.Reset(r.host, &r.spec, data)
	r.forgetPast()
}

// restore makes the machine one that is at rest with data.
func (r *runner[S, D, E]) restore(s *engine.Snapshot[S, E], phase lifecycle.Phase, data *D) {
	r.life.Restore(s, phase)
	r.life.Data = data
	r.forgetPast()
}

func (r *runner[S, D, E]) forgetPast() {
	r.callbacks = r.headStart
	r.stopped, r.reason, r.fault = false, nil, nil
	r.mailbox.reset()
}

// start runs Init and what follows from it.
func (r *runner[S, D, E]) start() {
	r.run(func() {
		line := r.log.add(r.now, "start")
		r.life.Start()
		r.extendWithState(line, " in ")
	})
	r.obeySignals()
}

// deliver handles an event and what follows from it. how is for the transcript.
func (r *runner[S, D, E]) deliver(how string, it engine.Item[E]) {
	r.run(func() { r.handle(how, &it) })
}

// discard gives OnDrop what a cancelled task has emitted.
func (r *runner[S, D, E]) discard(ev E) {
	r.run(func() { r.life.Drop(engine.Item[E]{Event: ev}) })
}

// run calls first, and then callbacks until the machine is at rest or has stopped.
func (r *runner[S, D, E]) run(first func()) {
	r.guard(func() {
		first()
		for r.life.Busy() {
			r.catchUp()
		}
	})
	if r.life.Stopping() {
		r.finish()
	}
}

// guard calls fn, and fails the machine if a callback panics.
func (r *runner[S, D, E]) guard(fn func()) {
	err := catch(fn)
	if err == nil {
		return
	}
	if r.fault == nil {
		r.fault = err
	}
	r.life.Crashed(err)
}

// finish takes a machine that is stopping to its end.
func (r *runner[S, D, E]) finish() {
	if errors.Is(r.life.Reason(), ErrEndless) {
		r.log.abridge()
	}
	for r.life.Phase() != lifecycle.Stopped {
		r.guard(r.life.Stop) // after a panic, it carries on with the next callback
	}
	r.stopped, r.reason = true, r.life.Reason()
	if r.life.Starting() {
		r.reason = r.life.Cause() // as machine.Start would return
	}
	r.log.stop(r.now, r.reason)
}

// obeySignals acts on an exit signal or a request to stop, if there has been one.
func (r *runner[S, D, E]) obeySignals() {
	for !r.stopped {
		switch r.life.Phase() {
		case lifecycle.Running, lifecycle.ShuttingDown:
			return
		case lifecycle.Draining:
			handled := r.handleMail()
			if !handled {
				r.run(func() { r.concludeWithoutEvent(r.life.Drained) })
			}
		default:
			r.finish()
		}
	}
}

// catchUp runs one of the callbacks that precede the mailbox.
func (r *runner[S, D, E]) catchUp() {
	var it engine.Item[E]
	if r.life.Engine.Entering() {
		r.concludeWithoutEvent(func() engine.Outcome[E] {
			out, _ := r.life.CatchUp(&it)
			return out
		})
		r.callbacks++
		if r.callbacks >= maxCallbacks {
			r.giveUp(fmt.Errorf("%w: OnEnter goes on in state %s", ErrEndless, r.formatState(r.state())))
		}
		return
	}

	isTimeout := r.life.Engine.Pending() == 0
	r.life.CatchUp(&it)
	switch {
	case isTimeout:
		r.handle("timeout", &it)
	case it.Serial != 0:
		r.handle("replay", &it)
	default:
		r.handle("then", &it)
	}
}

// concludeWithoutEvent runs OnEnter or OnShutdown, whose wrapper begins its line.
func (r *runner[S, D, E]) concludeWithoutEvent(callback func() engine.Outcome[E]) {
	line := r.log.nextLine()
	out := callback()
	if out.Changed {
		r.extendWithState(line, " -> ")
	}
	r.life.Conclude(out)
}

func (r *runner[S, D, E]) handle(how string, it *engine.Item[E]) {
	state, line := r.state(), noLine
	if r.log.hasRoom() {
		line = r.log.add(r.now, r.formatState(state)+": "+how+" "+deep.Format(it.Event))
	}
	r.host.BeforeEvent(it)
	out := r.life.Handle(it)
	r.host.AfterEvent(it, out.Serial != 0 || out.Dropped != nil)
	if line != noLine {
		r.describeOutcome(line, state, out)
	}
	r.life.Conclude(out)
	r.callbacks++
	if r.callbacks >= maxCallbacks {
		r.giveUp(fmt.Errorf("%w: still handling %s in state %s after %d callbacks",
			ErrEndless, deep.Format(it.Event), r.formatState(state), maxCallbacks))
	}
}

// describeOutcome completes the line of an event that came in state leaf.
func (r *runner[S, D, E]) describeOutcome(line int, leaf S, out engine.Outcome[E]) {
	if r.spec.Hierarchy != nil && r.asked != leaf && !out.Unhandled {
		r.log.extend(line, ", answered by "+deep.Format(r.asked))
	}
	switch {
	case out.Serial != 0:
		r.log.extend(line, ", postponed")
	case out.IfIdle && !out.Stopped:
		r.log.extend(line, ", not idle")
	}
	if out.Changed {
		r.extendWithState(line, " -> ")
	}
}

func (r *runner[S, D, E]) extendWithState(line int, joint string) {
	if line != noLine {
		r.log.extend(line, joint+r.formatState(r.state()))
	}
}

func (r *runner[S, D, E]) giveUp(reason error) { r.life.Exit(reason, lifecycle.ByStep) }

// snapshot describes a machine at rest. One that has stopped has nothing.
func (r *runner[S, D, E]) snapshot() (s engine.Snapshot[S, E]) {
	if !r.stopped {
		r.life.Engine.Save(&s)
	}
	return s
}

func (r *runner[S, D, E]) labelled(err error) error { return lifecycle.Labelled(r.spec.Label, err) }

// noteTask tells of a task's start or cancellation. That a stop cancels them all
// goes without saying.
func (r *runner[S, D, E]) noteTask(verb string, t engine.Task) {
	if !r.log.hasRoom() || r.life.Stopping() {
		return
	}
	text := "  " + verb + " " + taskName(t.Name)
	if t.Kind == engine.OfState && r.spec.Hierarchy != nil {
		text += " of " + deep.Format(r.life.Engine.StateAt(t.Level))
	}
	r.log.add(r.now, text)
}

// The methods of a drive.Driver that are the same for every host.

func (r *runner[S, D, E]) Now() time.Time               { return epoch.Add(r.now) }
func (r *runner[S, D, E]) Clock() engine.Time           { return r.now }
func (r *runner[S, D, E]) LateContext() context.Context { return context.Background() }
func (r *runner[S, D, E]) TimeoutChanged(string)        {}

func (r *runner[S, D, E]) Dropping(it engine.Item[E], _ bool) {
	if r.log.hasRoom() {
		r.log.add(r.now, "drop "+deep.Format(it.Event))
	}
}

func (r *runner[S, D, E]) CloseResource(c io.Closer) {
	line := noLine
	if r.log.hasRoom() {
		line = r.log.add(r.now, "  close "+resourceName(c))
	}
	err := c.Close()
	if err != nil && line != noLine {
		r.log.extend(line, ": "+headline(err))
	}
}
