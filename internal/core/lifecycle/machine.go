package lifecycle

import (
	"context"
	"sync"

	"github.com/heddle-go/heddle/internal/core/engine"
)

// A Host is a machine's driver. Its methods are called by the machine's runner,
// with no lock held.
type Host[E any] interface {
	engine.Host[E]

	// Label returns the machine's, for errors.
	Label() string

	// Exit calls Status.Exit under the lock, and carries out the Effects.
	Exit(reason error, kind ExitKind)

	// LateContext returns the parent of the context for OnStop, and for an OnExit
	// that follows an exit from outside. No exit may cancel it.
	LateContext() context.Context

	// FailCalls fails every call that the machine has accepted and not answered.
	FailCalls()

	// Join reports whether the machine's tasks and children, which have been
	// cancelled, have ended. It may wait for them. If it reports false, the driver
	// calls Status.Joined when they have ended, and then Stop again.
	Join() (ended bool)

	// Leftover removes the oldest event from the mailbox of a machine that is stopping.
	Leftover() (it engine.Item[E], ok bool)

	// Dropping precedes OnDrop. If there is no OnDrop, the event is lost.
	Dropping(it engine.Item[E], lost bool)
}

// A Machine brings together the parts of one machine. It only points to them, so a
// driver can lay them out as it likes, and make a Machine whenever it needs one.
//
// Its methods are for the runner: the one goroutine at a time that runs callbacks.
type Machine[S comparable, D, E any] struct {
	Callbacks *Callbacks[S, D, E]
	Options   *Options[S, D, E]
	Data      *D
	Engine    *engine.Machine[S, E]
	Host      Host[E]

	Mu     *sync.Mutex // guards Status, and is never held during a callback
	Status *Status
}

// Reset makes m a machine of spec that has yet to run Init. Its Callbacks and Options
// must be spec's, and no other goroutine may be using it.
func (m *Machine[S, D, E]) Reset(spec *Spec[S, D, E]) {
	m.Status.reset(Running, true)
	m.Status.traps = spec.TrapExits
	m.Status.graceful = spec.OnShutdown != nil
	m.Engine.Reset(m.Host, engine.Config[S]{
		State:        spec.State,
		Hierarchy:    spec.Hierarchy,
		HasOnEnter:   spec.OnEnter != nil,
		MaxPostponed: spec.MaxPostponed,
	})
}

// Restore makes m, which has been Reset at some time, the started machine that s
// describes. phase is Running, Draining or ShuttingDown.
func (m *Machine[S, D, E]) Restore(s *engine.Snapshot[S, E], phase Phase) {
	m.Mu.Lock()
	m.Status.reset(phase, false)
	m.Mu.Unlock()
	m.Engine.Restore(s)
}

// Phase returns the machine's. Any goroutine may call it.
func (m *Machine[S, D, E]) Phase() Phase {
	m.Mu.Lock()
	defer m.Mu.Unlock()
	return m.Status.phase
}

// Init runs init, which may be nil. After Conclude, or a panic, the driver calls
// Status.EndInit.
//
// If the machine has been told to exit, init is not called, or its step is not
// applied. What the step owns is closed all the same, when the machine stops.
func (m *Machine[S, D, E]) Init(init EntryFunc[S, D, E]) engine.Outcome[E] {
	if init == nil {
		m.Mu.Lock()
		m.Status.starting = false // there is nothing to fail, even if an exit has come
		m.Mu.Unlock()
		return m.Engine.Start(engine.Step[S, E]{})
	}
	if m.Status.Interrupted() {
		return engine.Outcome[E]{}
	}
	step := init(m.Data, m.Engine.Entry())
	m.Engine.Claim(step)
	if m.Status.Interrupted() {
		m.Engine.EndTurn()
		return engine.Outcome[E]{}
	}
	return m.Engine.Start(step)
}

// CatchUp does the next piece of the work that precedes the mailbox, of which there
// is some while the engine is Busy. If an enter call is due, it makes it and returns
// the outcome. Otherwise it puts an event in next, for the driver to Handle.
func (m *Machine[S, D, E]) CatchUp(next *engine.Item[E]) (out engine.Outcome[E], isEvent bool) {
	if !m.Engine.Entering() {
		*next, _ = m.Engine.Next()
		return out, true
	}
	m.Enter(&out)
	return out, false
}

// Enter makes the enter call that is due, and fills in out, which must be zero. It
// reports whether the step has changed nothing at all.
func (m *Machine[S, D, E]) Enter(out *engine.Outcome[E]) (kept bool) {
	entry, from := m.Engine.BeginEnter()
	step := m.Callbacks.onEnter(m.Data, entry, from)
	kept = m.Engine.Kept(step)
	if !kept {
		m.Apply(step, nil, out)
	}
	return kept
}

// Handle gives one event to OnEvent, and applies the step.
//
// A driver's hot path may take these three steps itself, so as to try the engine's
// short ways before the last.
func (m *Machine[S, D, E]) Handle(it *engine.Item[E]) (out engine.Outcome[E]) {
	step := m.Callbacks.OnEvent(m.Data, m.Engine.Offer(it.Sender), it.Event)
	step = engine.AskParents(m.Engine, step, m.Callbacks.OnEvent, m.Data, &it.Event)
	m.Apply(step, it, &out)
	return out
}

// Drained is for a machine that has handled all that it accepted before it was
// asked to stop. That calls OnShutdown, or else stops it.
func (m *Machine[S, D, E]) Drained() engine.Outcome[E] {
	if m.Options.ShutdownLimit() == 0 {
		return engine.Outcome[E]{Stopped: true}
	}
	advanced := m.advance(Draining, ShuttingDown)
	if !advanced { // an exit has come first
		return engine.Outcome[E]{}
	}
	return m.Call(m.Options.onShutdown)
}

// Call runs fn as a callback of a machine at rest, and applies its step.
func (m *Machine[S, D, E]) Call(fn EntryFunc[S, D, E]) (out engine.Outcome[E]) {
	step := fn(m.Data, m.Engine.Entry())
	m.Apply(step, nil, &out)
	return out
}

// Force changes the state of a machine at rest, as a step would. If to is active,
// it is left and entered again.
func (m *Machine[S, D, E]) Force(to S) engine.Outcome[E] {
	if !m.hasOnExit() {
		return m.Engine.Force(to, nil)
	}
	return m.Engine.Force(to, m.runOnExit)
}

// Apply applies the step that a callback has returned, and fills in out, which must
// be zero. hand is the event in hand, or nil.
func (m *Machine[S, D, E]) Apply(step engine.Step[S, E], hand *engine.Item[E], out *engine.Outcome[E]) {
	m.Engine.Claim(step)
	if m.Status.Interrupted() {
		m.Engine.CloseSeized() // they come before any that this step closes
	}
	if m.hasOnExit() {
		m.Engine.Apply(step, hand, m.runOnExit, out)
	} else {
		m.Engine.Apply(step, hand, nil, out)
	}
}

// Conclude does what is left of a step: it stops the machine, or drops the event
// that could not stay postponed.
func (m *Machine[S, D, E]) Conclude(out engine.Outcome[E]) {
	if out.Stopped {
		m.Host.Exit(out.Reason, ByStep)
	}
	if it := out.Dropped; it != nil {
		it.Call.Fail(Labelled(m.Host.Label(), engine.ErrTooManyPostponed))
		m.Drop(*it)
	}
}

// Crashed stops the machine because a callback did not return. err is its panic.
func (m *Machine[S, D, E]) Crashed(err error) {
	m.Engine.EndTurn()
	m.Host.Exit(err, ByPanic)
}

// Drop disposes of an event that will never be handled.
func (m *Machine[S, D, E]) Drop(it engine.Item[E]) {
	onDrop := m.Callbacks.onDrop
	m.Host.Dropping(it, onDrop == nil)
	if onDrop != nil {
		onDrop(m.Data, it.Event)
	}
}

// advance moves the machine on from one phase to the next, and reports false if it
// was not in the first.
func (m *Machine[S, D, E]) advance(from, to Phase) bool {
	m.Mu.Lock()
	defer m.Mu.Unlock()
	if m.Status.phase != from {
		return false
	}
	m.Status.phase = to
	return true
}
