package cell

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/drive"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/value/describe"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nuid"
)

// A typedInstance implements [instance] on the engine, whose Time is here the time
// since the Unix epoch. It belongs to the goroutine that is in Advance.
//
// Between steps it holds just what restore would make of the stored machine.
type typedInstance[S comparable, D, E any] struct {
	cell *Cell // only for its fields that never change
	kind *TypedKind[S, D, E]
	m    drive.Machine[S, D, E]

	spec    *machine.Spec[S, D, E] // the user's; m has callbacks that pass on to it
	state   []byte                 // as last encoded
	tickets []call.Ticket          // of the Replies in the data

	taskIDs   map[uint64]string // by the engine's generation
	taskGens  map[string]uint64 // the inverse
	postponed int               // how many postponed events the stored machine has
	unnamed   []format.TimerSlot

	// The stored forms of an older version, until a step has replaced them.
	migratedTimers []format.Timer
	migratedEvents bool

	// An Entry may be kept, and asked for its context from any goroutine.
	current atomic.Pointer[stepContext]

	progress[E]
}

// progress is what the step in hand has done so far.
type progress[E any] struct {
	step   *step
	result *result
	hand   *origin[E] // of the event in OnEvent
	reason error      // why it has stopped

	generation   uint64       // the engine's, before the step
	timeoutNames []string     // of the named timeouts that it has armed or cancelled
	newPostponed []*origin[E] // unless result.replayed is set
}

// A stepContext is the context of the callbacks from a certain turn on.
type stepContext struct {
	ctx       context.Context
	firstTurn uint64
}

// An origin goes with an event as its Sender, which the engine keeps with the event
// for as long as that is postponed.
type origin[E any] struct {
	context.Context
	event   E             // it takes the place of the engine's copy
	tickets []call.Ticket // of the Replies in event
	stored  format.Event  // only its Origin counts, unless isStored is set

	wasPostponed bool
	isStored     bool // the stored machine has it as a postponed event,
	index        int  // at this index
}

func newOrigin[E any](ev E, tickets []call.Ticket, stored format.Event) *origin[E] {
	return &origin[E]{Context: context.Background(), event: ev, tickets: tickets, stored: stored}
}

func (o *origin[E]) item() engine.Item[E] {
	return engine.Item[E]{Event: o.event, Origin: engine.Origin{Sender: o}}
}

// originOf returns that of an event. One that was injected has none until now.
func originOf[E any](it *engine.Item[E]) *origin[E] {
	if o, ok := it.Sender.(*origin[E]); ok {
		return o
	}
	return newOrigin(it.Event, ticketsIn(it.Event), format.Event{})
}

func (k *TypedKind[S, D, E]) newInstance(c *Cell) instance {
	return &typedInstance[S, D, E]{cell: c, kind: k}
}

func (in *typedInstance[S, D, E]) run(s *step, j *job) (*result, error) {
	e := &in.m.Engine
	in.progress = progress[E]{step: s, result: &result{from: in.state}, generation: e.Generation()}
	in.current.Store(&stepContext{s, e.Turns()})
	connect(in.tickets, s)

	err := in.begin(j)
	for err == nil && !in.result.final && e.Busy() {
		err = in.proceed()
	}
	if err == nil {
		err = in.save(j)
	}
	if err != nil {
		return nil, err
	}
	r := in.result
	in.progress = progress[E]{}
	return r, nil
}

// begin runs the first callback of a step.
func (in *typedInstance[S, D, E]) begin(j *job) error {
	if j.cause == byResume {
		in.resume(j.lost)
		return nil
	}
	// This also keeps an event that cannot be decoded from creating a machine.
	ev, tickets, err := in.kind.decodeEvent(&j.event)
	if err != nil {
		return err
	}
	switch j.cause {
	case byInit:
		return in.create()
	case byDrop:
		connect(tickets, in.step)
		in.drop(ev)
		return nil
	case byTimeout:
		in.m.Engine.Due(engine.Time(j.dueBy))
	}
	return in.handle(newOrigin(ev, tickets, j.event))
}

// proceed runs the next callback of a step.
func (in *typedInstance[S, D, E]) proceed() error {
	// A machine that injects events for ever must not keep its host from stopping.
	if err := abort.Check(in.step); err != nil {
		return err
	}
	if _, due := in.m.Engine.Entering(); due {
		in.applied(in.m.Enter(in.clock()))
		return nil
	}
	it, _ := in.m.Engine.Next()
	return in.handle(originOf(&it))
}

func (in *typedInstance[S, D, E]) clock() engine.Time { return engine.Time(in.cell.now()) }

func (in *typedInstance[S, D, E]) create() error {
	spec, err := in.kind.spec(in.cell.key)
	if err != nil {
		return err
	}
	data, err := in.initialData(spec)
	if err != nil {
		return err
	}
	in.reset(spec, data)
	in.result.from, _, err = encode(in.kind.state, &spec.State, nil)
	if err != nil {
		return err
	}
	if out := in.m.Init(in.clock()); out.Stopped {
		in.result.final, in.reason = true, out.Reason
	}
	return nil
}

// reset gives the engine callbacks that run those of spec, and note what they return.
func (in *typedInstance[S, D, E]) reset(spec *machine.Spec[S, D, E], data *D) {
	noting := &machine.Spec[S, D, E]{State: spec.State, MaxPostponed: spec.MaxPostponed}
	noting.OnEvent = func(data *D, m machine.Turn[S, E], ev E) machine.Step[S, E] {
		return in.note(in.spec.OnEvent(data, m, ev))
	}
	if spec.Init != nil {
		noting.Init = func(data *D, m machine.Entry[S, E]) machine.Step[S, E] { return in.note(in.spec.Init(data, m)) }
	}
	if spec.OnEnter != nil {
		noting.OnEnter = func(data *D, m machine.Entry[S, E], from S) machine.Step[S, E] {
			return in.note(in.spec.OnEnter(data, m, from))
		}
	}
	in.m.Reset(in, noting, data)
	in.setData(spec, data)
}

func (in *typedInstance[S, D, E]) note(s machine.Step[S, E]) machine.Step[S, E] {
	in.timeoutNames = engine.Step[S, E](s).TimeoutNames(in.timeoutNames)
	return s
}

func (in *typedInstance[S, D, E]) resume(lost []format.Task) {
	for _, t := range lost {
		in.forgetTask(t.ID)
		in.result.endedTasks = append(in.result.endedTasks, t.ID)
	}
	if e, resume := &in.m.Engine, in.kind.def.Resume; resume != nil {
		next := in.note(resume(in.m.Data, machine.Entry[S, E](e.Entry()), taskNames(lost)))
		in.applied(e.Apply(engine.Step[S, E](next), nil, in.clock()))
	}
}

func (in *typedInstance[S, D, E]) handle(o *origin[E]) error {
	connect(o.tickets, in.step)
	in.result.replayed = in.result.replayed || o.wasPostponed
	in.hand = o
	it := o.item()
	out := in.observed(o, func() engine.Outcome[E] { return in.m.Handle(&it, in.clock()) })
	if out.Unhandled {
		return out.Reason
	}
	in.hand = nil
	if out.Serial != 0 {
		o.wasPostponed = true
		in.newPostponed = append(in.newPostponed, o)
	} else {
		in.result.handledCalls = append(in.result.handledCalls, o.stored.Calls...)
	}
	if out.Dropped != nil {
		in.failCalls(o.tickets, machine.ErrTooManyPostponed)
		in.drop(o.event)
	}
	if out.Stopped {
		in.failCalls(o.tickets, stoppedError(out.Reason))
	}
	in.applied(out)
	return nil
}

// observed calls handle, between the calls of the observer if there is one.
func (in *typedInstance[S, D, E]) observed(o *origin[E], handle func() engine.Outcome[E]) (out engine.Outcome[E]) {
	observer := in.cell.env.Observer
	if observer == nil {
		return handle()
	}
	current := in.current.Load()
	parent := current.ctx // an injected event stays in the trace of the one before it
	if o.stored.Trace != nil {
		parent = in.step
	}
	ctx, end := observer.Step(parent, observe.DurableStep{
		Kind: in.kind.def.Name, Key: in.cell.key, State: in.m.Engine.State(),
		Event: o.event, Call: len(o.stored.Calls) > 0, Carried: o.stored.Trace,
	})
	in.current.Store(&stepContext{ctx, current.firstTurn})
	outcome := observe.DurableOutcome{Err: fmt.Errorf("durable: the callback panicked")}
	defer func() { end(outcome) }()
	out = handle()
	outcome = observe.DurableOutcome{State: in.m.Engine.State(), Postponed: out.Serial != 0, Err: out.Reason, ReplyErr: in.step.takeReplyError()}
	return out
}

func (in *typedInstance[S, D, E]) culprit() (index int, ok bool) {
	if in.hand == nil || !in.hand.isStored {
		return 0, false
	}
	return in.hand.index, true
}

func (in *typedInstance[S, D, E]) failCalls(tickets []call.Ticket, err error) {
	// A call with no address was made in this process, and is failed directly.
	calls, _ := addressesOf(tickets, func(t call.Ticket) error {
		t.Fail(err)
		return nil
	})
	in.step.failCalls(calls, err)
}

// applied notes a change of state, and carries out a stop.
func (in *typedInstance[S, D, E]) applied(out engine.Outcome[E]) {
	in.result.entered = in.result.entered || out.Changed
	if !out.Stopped {
		return
	}
	in.result.final, in.reason = true, out.Reason
	e, err := &in.m.Engine, stoppedError(out.Reason)
	in.failCalls(in.kind.data.Tickets(in.m.Data), err)
	for _, t := range e.Timers(nil, e.TimerCount()) {
		in.failCalls(ticketsIn(t.Event), err)
	}
	left := slices.Collect(e.Held())
	for _, it := range left {
		tickets := originOf(&it).tickets
		connect(tickets, in.step)
		in.failCalls(tickets, err)
	}
	for _, it := range left {
		in.drop(originOf(&it).event)
	}
	if onStop := in.spec.OnStop; onStop != nil {
		onStop(in.m.Data, in.current.Load().ctx, e.State(), out.Reason)
	}
}

func (in *typedInstance[S, D, E]) drop(ev E) {
	if onDrop := in.spec.OnDrop; onDrop != nil {
		onDrop(in.m.Data, ev)
	} else {
		in.cell.env.Log.Warn("durable machine dropped an event", "key", LogKey(in.cell.key), "event", describe.EventType(ev))
	}
}

func (in *typedInstance[S, D, E]) rememberTask(gen uint64, id string) {
	if in.taskIDs == nil {
		in.taskIDs = map[uint64]string{}
		in.taskGens = map[string]uint64{}
	}
	in.taskIDs[gen] = id
	in.taskGens[id] = gen
}

func (in *typedInstance[S, D, E]) forgetTask(id string) {
	gen := in.taskGens[id]
	in.m.Engine.Finished(gen)
	delete(in.taskIDs, gen)
	delete(in.taskGens, id)
}

// The rest is drive.Host.

func (in *typedInstance[S, D, E]) Context(turn uint64) context.Context {
	if current := in.current.Load(); turn >= current.firstTurn {
		return current.ctx
	}
	return in.cell.ctx
}

func (in *typedInstance[S, D, E]) Now() time.Time          { return in.cell.env.Now() }
func (in *typedInstance[S, D, E]) Self() machine.Ref[E]    { return in.kind.Ref(in.cell.key) }
func (in *typedInstance[S, D, E]) Reclaim() (uint64, bool) { return 0, false }

func (in *typedInstance[S, D, E]) StartTask(t engine.Task, work func(context.Context, func(E) bool)) {
	if in.kind.def.Resume == nil {
		panic(fmt.Sprintf("durable: kind %q starts a task, but has no Resume to restart it after a crash", in.kind.def.Name))
	}
	id := nuid.Next()
	in.rememberTask(t.Gen, id)
	in.result.startedTasks = append(in.result.startedTasks, startedTask{
		stored: format.Task{ID: id, Named: t.Kind == engine.Named, Name: format.Name(t.Name)},
		work:   in.kind.workTask(in.cell.env, in.cell.key, id, work),
	})
}

func (in *typedInstance[S, D, E]) CancelTask(t engine.Task) {
	id := in.taskIDs[t.Gen]
	in.forgetTask(id)
	in.result.endedTasks = append(in.result.endedTasks, id)
}

func (in *typedInstance[S, D, E]) Scope() *task.Scope {
	panic("durable: m.Scope: a durable machine cannot have children; use StateTask or NamedTask")
}

func (in *typedInstance[S, D, E]) Process() machine.Process {
	panic("durable: m.Process: a durable machine cannot be linked or watched")
}
