package cell

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/drive"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/machine"
)

// A typedInstance implements [instance] on the lifecycle that every machine has. It
// belongs to the goroutine that is in Advance. driver.go has the methods by which
// the lifecycle calls back.
//
// Between steps it holds just what restore would make of the stored machine.
type typedInstance[S comparable, D, E any] struct {
	cell *Cell // only for its fields that never change
	kind *TypedKind[S, D, E]
	m    drive.Runner[S, D, E]

	spec    *machine.Spec[S, D, E] // the one that m has
	tickets []call.Ticket          // of the Replies in the data

	// What the stored machine has.
	state, parents json.RawMessage
	data           json.RawMessage    // nil if it is of an older version
	postponed      int                // how many events
	unnamed        []format.TimerSlot // its state and event timeouts
	taskGens       map[string]uint64  // the engine's generation of each task, by ID
	wasFinal       bool

	// How it is out of date, until a step has stored it again.
	upgrade        *format.Machine // its timers and tasks as they should be, or nil
	levels         map[int]int     // the current one for each stored level whose state is active
	migratedEvents bool            // some postponed events are of an older version
	hasLeftStates  bool            // a timeout or task belongs to a state that is not active,
	orphans        []string        // such as the tasks with these IDs
	descends       bool            // the stored state has children

	// An Entry may be kept, and asked for its context from any goroutine.
	current atomic.Pointer[stepContext]

	progress[E]
}

// progress is what the step in hand has done so far.
type progress[E any] struct {
	step    *step
	result  *result
	hand    *origin[E] // of the event in OnEvent
	last    *origin[E] // of the event that stopped the machine
	refusal error      // for something that a durable machine cannot do

	observation observation

	// These say whether a failure can be undone: see undo.go.
	untouched   bool              // no callback has run but OnEvent, for the first event
	isUnhandled bool              // and that returned Unhandled
	consumed    []engine.Timer[E] // the timeouts that were used up to offer that event
	firstTurn   uint64

	generation   uint64           // the engine's, before the step
	timeoutNames []string         // of the named timeouts that have changed
	newPostponed []*origin[E]     // all that is needed, unless result.replayed is set
	leftovers    []engine.Item[E] // to drop, once it is stopping
}

// A stepContext is the context of the callbacks from a certain turn on.
type stepContext struct {
	ctx       context.Context
	firstTurn uint64
}

func (k *TypedKind[S, D, E]) newInstance(c *Cell) instance {
	return &typedInstance[S, D, E]{cell: c, kind: k}
}

func (in *typedInstance[S, D, E]) hierarchy() *engine.Hierarchy[S] {
	return drive.Internal(in.spec).Hierarchy
}

// needsUpgrade is true if the stored state has been given children, which the machine
// has yet to enter, or has lost an ancestor.
func (in *typedInstance[S, D, E]) needsUpgrade() bool {
	return !in.wasFinal && (in.hasLeftStates || in.descends)
}

// finishUpgrade ends the tasks of the states that are gone. The engine has the descent
// in hand, and save replaces the timers.
func (in *typedInstance[S, D, E]) finishUpgrade() {
	in.result.endedTasks = in.orphans
	in.descends, in.hasLeftStates, in.orphans = false, false, nil
}

func (in *typedInstance[S, D, E]) run(s *step, j *job) (*result, error) {
	if in.step != nil { // the last run failed
		if err := in.undo(); err != nil {
			return nil, err
		}
	}
	in.progress = progress[E]{step: s, result: &result{from: in.state}}
	if j.cause == byInit {
		if err := in.prepare(&j.event); err != nil {
			return nil, err
		}
	}
	in.generation = in.m.Engine.Generation()
	in.firstTurn = in.m.Engine.Turns()
	in.current.Store(&stepContext{in.inTraceOf(s, j), in.firstTurn})
	connect(in.tickets, s)

	defer in.endObservation(errPanicked) // which does nothing if the next lines return
	err := in.runToRest(j)
	in.endObservation(err)
	if err != nil {
		return nil, err
	}
	r := in.result
	in.progress = progress[E]{}
	return r, nil
}

// runToRest runs all the callbacks of a step, and saves what they have changed.
func (in *typedInstance[S, D, E]) runToRest(j *job) error {
	err := in.begin(j)
	for err == nil && in.m.Busy() {
		err = in.catchUp()
	}
	if err != nil {
		return err
	}
	if in.m.Stopping() {
		in.m.Stop()
		in.result.final = true
	}
	return in.save(j)
}

// prepare makes a machine that has yet to start, unless the event that asks for it
// cannot be decoded.
func (in *typedInstance[S, D, E]) prepare(first *format.Event) error {
	if _, _, err := in.kind.decodeEvent(first); err != nil {
		return err
	}
	spec, err := in.kind.spec(in.cell.key)
	if err != nil {
		return err
	}
	data, err := in.initialData(spec)
	if err != nil {
		return err
	}
	in.m.Reset(in, spec, data)
	in.setData(spec, data)
	return nil
}

// begin does what the step is for. The rest of the step follows from that.
func (in *typedInstance[S, D, E]) begin(j *job) error {
	switch j.cause {
	case byInit:
		in.m.Start()
		return in.checkRefusals()
	case byResume:
		return in.resume(j.lost)
	case byForce:
		return in.force(j.delivery.State)
	case byUpgrade:
		in.result.entered = in.descends
		in.finishUpgrade()
		return nil
	}

	in.untouched = true
	ev, tickets, err := in.kind.decodeEvent(&j.event)
	if err != nil {
		return err
	}
	o := newOrigin(ev, tickets, j.event)
	if j.cause == byDrop {
		in.untouched = false
		connect(tickets, in.step)
		in.m.Drop(o.item())
		return nil
	}
	in.noteConsumed(&j.timer)
	if j.cause == byTimeout {
		// o has a fresh copy of the event that this returns.
		in.m.Engine.Expire(engineKind(&j.timer), string(j.timer.Name), in.levelOf(&j.timer))
		in.timeoutNames = nil
	}
	return in.handle(o)
}

// catchUp runs the next callback of a step.
func (in *typedInstance[S, D, E]) catchUp() error {
	// A machine that injects events for ever must not keep its host from stopping.
	if err := abort.Check(in.step); err != nil {
		return err
	}
	var next engine.Item[E]
	out, isEvent := in.m.CatchUp(&next)
	if isEvent {
		return in.handle(originOf(&next))
	}
	return in.conclude(out)
}

func (in *typedInstance[S, D, E]) resume(lost []format.Task) error {
	for _, t := range lost {
		in.forgetTask(t.ID)
		in.result.endedTasks = append(in.result.endedTasks, t.ID)
	}
	resume := in.kind.def.Resume
	if resume == nil {
		return nil
	}
	return in.conclude(in.m.Call(func(data *D, m engine.Entry[S, E]) engine.Step[S, E] {
		return engine.Step[S, E](resume(data, machine.Entry[S, E](m), taskNames(lost)))
	}))
}

func (in *typedInstance[S, D, E]) force(encoded json.RawMessage) error {
	to, err := in.kind.DecodeState(in.kind.def.Version, encoded, nil)
	if err != nil {
		return err
	}
	in.finishUpgrade()
	if in.wasFinal {
		in.wasFinal = false
		return in.conclude(in.m.Engine.Revive(to))
	}
	return in.conclude(in.m.Force(to))
}

func (in *typedInstance[S, D, E]) handle(o *origin[E]) error {
	connect(o.tickets, in.step)
	in.result.replayed = in.result.replayed || o.wasPostponed
	in.hand = o
	if o.isStored {
		defer in.step.noteReplay(o.index, in.step.countStatements())
	}
	out := in.offer(o)
	in.untouched = in.untouched && out.Unhandled
	if out.Unhandled {
		in.isUnhandled = true
		return cmp.Or(in.checkRefusals(), out.Reason) // a dead letter, where a live machine would fail
	}
	if out.Stopped {
		in.last = o
	}
	if out.Serial != 0 {
		o.wasPostponed = true
		in.newPostponed = append(in.newPostponed, o)
	} else {
		in.result.handledCalls = append(in.result.handledCalls, o.stored.Calls...)
	}
	if out.Dropped != nil {
		in.failCalls(o.tickets, machine.ErrTooManyPostponed)
	}
	if err := in.conclude(out); err != nil {
		return err
	}
	in.hand = nil
	return nil
}

// conclude finishes a callback's step, unless a durable machine cannot take it.
func (in *typedInstance[S, D, E]) conclude(out engine.Outcome[E]) error {
	if out.IfIdle {
		in.refuse("StopIfIdle: it leaves memory by itself when it is idle, and Stop would make its key final")
	}
	if err := in.checkRefusals(); err != nil {
		return err
	}
	in.result.entered = in.result.entered || out.Changed
	in.m.Conclude(out)
	return nil
}

// refuse fails the step, once its callback's step has been applied.
func (in *typedInstance[S, D, E]) refuse(whatAndWhy string) {
	in.fail(errors.New("durable: a durable machine cannot use " + whatAndWhy))
}

func (in *typedInstance[S, D, E]) fail(err error) {
	if in.refusal == nil {
		in.refusal = err
	}
}

func (in *typedInstance[S, D, E]) checkRefusals() error {
	if in.m.Engine.Owns() {
		in.m.Engine.CloseAll() // which is the refusal: see CloseResource
	}
	return in.refusal
}

func (in *typedInstance[S, D, E]) culprit() (index int, ok bool) {
	if in.hand == nil || !in.hand.isStored {
		return 0, false
	}
	return in.hand.index, true
}
