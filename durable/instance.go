package durable

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/codec"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/drive"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nuid"
)

// An instance is a machine in memory. It runs steps on the engine, whose Time is
// here the time since the Unix epoch.
type instance[S comparable, D, E any] struct {
	c       *cell[S, D, E] // for what never changes
	m       drive.Machine[S, D, E]
	tickets []call.Ticket     // the Replies in the data and in timeouts
	tasks   map[uint64]string // ids by generation

	// An Entry may be kept, and asked from any goroutine for its context.
	current atomic.Pointer[span]

	// Of the step in progress.
	step    *step
	hand    *origin // of the event in OnEvent
	started []startedTask[E]
	final   bool
	reason  error
}

// A span is a step, and the turn number of its first callback.
type span struct {
	step  *step
	first uint64
}

type startedTask[E any] struct {
	id   string
	work machine.Work[E]
}

// An origin goes with an event as its Sender, which the engine keeps for it
// while it is postponed.
type origin struct {
	context.Context
	tickets []call.Ticket // the Replies in the event
	stored  format.Event  // as last postponed
	held    bool          // it is in the record, at
	index   int
}

func newOrigin(tickets []call.Ticket) *origin {
	return &origin{Context: context.Background(), tickets: tickets}
}

func (c *cell[S, D, E]) newInstance() *instance[S, D, E] { return &instance[S, D, E]{c: c} }

// run makes one step, and returns the machine to store. before has the tasks of
// the previous one.
func (in *instance[S, D, E]) run(s *step, begin func(*instance[S, D, E]) error, before []format.Task) (format.Machine, error) {
	in.step = s
	in.current.Store(&span{s, in.m.Engine.Turns()})
	connect(in.tickets, s)
	err := begin(in)
	for e := &in.m.Engine; err == nil && !in.final && e.Busy(); {
		if _, due := e.Entering(); due {
			in.applied(in.m.Enter(in.clock()))
		} else {
			it, _ := e.Next()
			err = in.handle(&it)
		}
		if err == nil {
			err = abort.Check(s) // a machine that injects for ever must not keep its host from stopping
		}
	}
	if err != nil {
		return format.Machine{}, err
	}
	return in.save(before)
}

func (in *instance[S, D, E]) clock() engine.Time { return engine.Time(in.c.now().UnixNano()) }

// create is the step of Init. It does not take place for an undecodable event.
func (in *instance[S, D, E]) create(first format.Event) error {
	if _, _, err := in.c.kind.decodeEvent(first); err != nil {
		return err
	}
	spec, err := in.spec()
	if err != nil {
		return err
	}
	// Going through JSON keeps apart keys whose Specs share a map.
	var data D
	initial, err := codec.Marshal(&spec.Data)
	if err == nil {
		err = json.Unmarshal(initial, &data)
	}
	if err != nil {
		return fmt.Errorf("durable: Spec.Data: %w", err)
	}
	in.reset(spec, &data)
	if out := in.m.Init(in.clock()); out.Stopped {
		in.final, in.reason = true, out.Reason
	}
	return nil
}

func (in *instance[S, D, E]) spec() (*machine.Spec[S, D, E], error) {
	spec := in.c.kind.Spec(in.c.key)
	if err := checkSpec(&spec); err != nil {
		return nil, fmt.Errorf("durable: %w", err)
	}
	return &spec, nil
}

func (in *instance[S, D, E]) reset(spec *machine.Spec[S, D, E], data *D) {
	codec.Graft(data, &spec.Data)
	in.m.Reset(in, spec, data)
	var none D
	spec.Data = none
}

func (in *instance[S, D, E]) receive(stored format.Event) error {
	ev, tickets, err := in.c.kind.decodeEvent(stored)
	if err != nil {
		return err
	}
	return in.handle(&engine.Item[E]{Event: ev, Origin: engine.Origin{Sender: newOrigin(tickets)}})
}

// discard is the step for what a cancelled task has emitted.
func (in *instance[S, D, E]) discard(stored format.Event) error {
	ev, tickets, err := in.c.kind.decodeEvent(stored)
	if err == nil {
		connect(tickets, in.step)
		in.drop(ev)
	}
	return err
}

func (in *instance[S, D, E]) expire(by int64) error {
	it, _ := in.m.Engine.Due(engine.Time(by))
	return in.handle(&it)
}

func (in *instance[S, D, E]) resume(lost []format.Task) error {
	var names []string
	for _, t := range lost {
		in.finish(t.ID)
		names = append(names, string(t.Name))
	}
	if e, resume := &in.m.Engine, in.c.kind.Resume; resume != nil {
		next := resume(in.m.Data, machine.Entry[S, E](e.Entry()), names)
		in.applied(e.Apply(engine.Step[S, E](next), nil, in.clock()))
	}
	return nil
}

func (in *instance[S, D, E]) finish(id string) {
	for gen, other := range in.tasks {
		if other == id {
			in.m.Engine.Finished(gen)
			delete(in.tasks, gen)
		}
	}
}

func (in *instance[S, D, E]) handle(it *engine.Item[E]) (err error) {
	o, _ := it.Sender.(*origin)
	if o == nil {
		o = newOrigin(in.c.kind.finder.Tickets(&it.Event))
		it.Sender = o
	}
	connect(o.tickets, in.step)
	in.hand = o
	out := in.m.Handle(it, in.clock())
	if out.Unhandled {
		return out.Reason
	}
	in.hand = nil
	if out.Serial != 0 {
		if o.stored, o.tickets, err = in.c.kind.encodeEvent(it.Event, in.c.calls.export); err != nil {
			return err
		}
	}
	if out.Dropped != nil {
		in.refuse(o.tickets, machine.ErrTooManyPostponed)
		in.drop(it.Event)
	}
	if out.Stopped {
		in.refuse(o.tickets, stopped(out.Reason))
	}
	in.applied(out)
	return nil
}

func (in *instance[S, D, E]) refuse(tickets []call.Ticket, err error) {
	calls, _ := addresses(tickets, func(t call.Ticket) error { t.Fail(err); return nil })
	in.step.refuse(calls, err)
}

// applied carries out a stop. As in a live machine, the calls fail first.
func (in *instance[S, D, E]) applied(out engine.Outcome[E]) {
	if !out.Stopped {
		return
	}
	in.final, in.reason = true, out.Reason
	e, finder, err := &in.m.Engine, &in.c.kind.finder, stopped(out.Reason)
	in.refuse(finder.Tickets(in.m.Data), err)
	for _, t := range e.Timers(nil, e.TimerCount()) {
		in.refuse(finder.Tickets(&t.Event), err)
	}
	left := slices.Collect(e.Held())
	for _, it := range left {
		tickets := finder.Tickets(&it.Event)
		connect(tickets, in.step)
		in.refuse(tickets, err)
	}
	for _, it := range left {
		in.drop(it.Event)
	}
	if onStop := in.m.Spec.OnStop; onStop != nil {
		onStop(in.m.Data, in.step, e.State(), out.Reason)
	}
}

func (in *instance[S, D, E]) drop(ev E) {
	if onDrop := in.m.Spec.OnDrop; onDrop != nil {
		onDrop(in.m.Data, ev)
	} else {
		in.c.log.Warn("durable machine dropped an event", "key", logKey(in.c.key), "event", fmt.Sprintf("%T", ev))
	}
}

// The rest is drive.Host.

func (in *instance[S, D, E]) Context(turn uint64) context.Context {
	if s := in.current.Load(); turn >= s.first {
		return s.step
	}
	return in.c.ctx
}

func (in *instance[S, D, E]) Now() time.Time           { return in.c.now() }
func (in *instance[S, D, E]) Self() machine.Ref[E]     { return in.c.self }
func (in *instance[S, D, E]) Reclaim() (uint64, bool)  { return 0, false }
func (in *instance[S, D, E]) CancelTask(t engine.Task) { delete(in.tasks, t.Gen) }

func (in *instance[S, D, E]) StartTask(t engine.Task, work func(context.Context, func(E) bool)) {
	check(in.c.kind.Resume != nil, "kind %q starts a task, but has no Resume to restart it after a crash", in.c.kind.Name)
	if in.tasks == nil {
		in.tasks = map[uint64]string{}
	}
	in.tasks[t.Gen] = nuid.Next()
	in.started = append(in.started, startedTask[E]{in.tasks[t.Gen], work})
}

func (in *instance[S, D, E]) Scope() *task.Scope {
	panic("durable: m.Scope: a durable machine cannot have children; use StateTask or NamedTask")
}

func (in *instance[S, D, E]) Process() machine.Process {
	panic("durable: m.Process: a durable machine cannot be linked or watched")
}
