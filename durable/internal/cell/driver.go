package cell

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/source"
	"github.com/heddle-go/heddle/internal/value/describe"
	"github.com/heddle-go/heddle/task"
)

// This file makes a typedInstance a drive.Driver, which documents the methods.

// What a callback can ask for.

func (in *typedInstance[S, D, E]) Context(turn uint64) context.Context {
	if current := in.current.Load(); turn >= current.firstTurn {
		return current.ctx
	}
	return in.cell.ctx // the callback's step is over, and no send may join a later one
}

func (in *typedInstance[S, D, E]) LateContext() context.Context { return in.current.Load().ctx }
func (in *typedInstance[S, D, E]) Now() time.Time               { return in.cell.env.Now() }
func (in *typedInstance[S, D, E]) Self() engine.Ref[E]          { return in.kind.Ref(in.cell.key) }

func (in *typedInstance[S, D, E]) Scope() *task.Scope {
	panic("durable: m.Scope: a durable machine cannot have children; use StateTask or NamedTask")
}

func (in *typedInstance[S, D, E]) Process() engine.Process {
	panic("durable: m.Process: a durable machine cannot be linked or watched")
}

// The clock, whose origin is the Unix epoch.

func (in *typedInstance[S, D, E]) Clock() engine.Time { return engine.Time(in.cell.now()) }

func (in *typedInstance[S, D, E]) TimeoutChanged(name string) {
	if in.step != nil { // or else the machine is being restored
		in.timeoutNames = append(in.timeoutNames, name)
	}
}

// The mailbox, which is in storage. A caller that gives up cannot be seen from here.

func (in *typedInstance[S, D, E]) Idle() bool              { return false }
func (in *typedInstance[S, D, E]) Reclaim() (uint64, bool) { return 0, false }

// FailCalls also takes over the events that the engine holds, since its copies of
// them may be from before they were stored.
func (in *typedInstance[S, D, E]) FailCalls() {
	e, err := in.m.Engine, stoppedError(in.m.Reason())
	if in.last != nil {
		in.failCalls(in.last.tickets, err)
	}
	in.failCalls(in.kind.data.Tickets(in.m.Data), err)
	for _, t := range e.Timers(nil, e.TimerCount()) {
		in.failCalls(ticketsIn(t.Event), err)
	}
	for it, ok := e.Leftover(); ok; it, ok = e.Leftover() {
		o := originOf(&it)
		connect(o.tickets, in.step)
		in.failCalls(o.tickets, err)
		in.leftovers = append(in.leftovers, o.item())
	}
}

func (in *typedInstance[S, D, E]) failCalls(tickets []call.Ticket, err error) {
	// A call with no address was made in this process, and is failed directly.
	calls, _ := addressesOf(tickets, func(t call.Ticket) error {
		t.Fail(err)
		return nil
	})
	in.step.failCalls(calls, err)
}

func (in *typedInstance[S, D, E]) Leftover() (it engine.Item[E], ok bool) {
	if len(in.leftovers) == 0 {
		return it, false
	}
	it = in.leftovers[0]
	in.leftovers = in.leftovers[1:]
	return it, true
}

func (in *typedInstance[S, D, E]) Dropping(it engine.Item[E], lost bool) {
	if lost {
		in.cell.env.Log.Warn("durable machine dropped an event", "key", LogKey(in.cell.key), "event", describe.EventType(it.Event))
	}
}

// Tasks, which start and are cancelled only after the commit. A task's handle is its ID.

func (in *typedInstance[S, D, E]) StartTask(t engine.Task, src source.Source[E], _ uintptr) any {
	id := format.NewID()
	in.rememberTask(id, t.Gen)
	started := startedTask{stored: format.Task{ID: id, Named: t.Kind == engine.Named, Name: format.Name(t.Name), Level: t.Level}}
	switch worker := src.Worker().(type) {
	case ActivityCall:
		started.stored.Activity = in.storeActivity(worker)
	case source.Plain[E]:
		if in.kind.def.Resume == nil {
			in.fail(fmt.Errorf("durable: kind %q starts a task, but has no Resume to restart it after a crash", in.kind.def.Name))
		}
		started.work = in.kind.workTask(in.cell.env, in.cell.key, id, worker)
	default:
		in.refuse("a Source that is not an activity: it cannot be stored, or follow its key to another host")
	}
	in.result.startedTasks = append(in.result.startedTasks, started)
	return id
}

func (in *typedInstance[S, D, E]) storeActivity(a ActivityCall) format.Activity {
	input, calls, err := in.kind.encodeInput(a, in.cell.env.Calls.Export)
	if err != nil {
		in.fail(err)
	}
	return format.Activity{Name: a.ActivityName(), Input: input, Calls: calls, Trace: in.currentTrace(), Phase: format.Queued}
}

func (in *typedInstance[S, D, E]) CancelTask(t engine.Task) {
	id := t.Handle.(string)
	delete(in.taskGens, id)
	in.result.endedTasks = append(in.result.endedTasks, id)
}

func (in *typedInstance[S, D, E]) rememberTask(id string, gen uint64) {
	if in.taskGens == nil {
		in.taskGens = map[string]uint64{}
	}
	in.taskGens[id] = gen
}

func (in *typedInstance[S, D, E]) forgetTask(id string) {
	in.m.Engine.Finished(in.taskGens[id])
	delete(in.taskGens, id)
}

func (in *typedInstance[S, D, E]) Join() {}

// CloseResource refuses the step that owned c, and keeps c from leaking.
func (in *typedInstance[S, D, E]) CloseResource(c io.Closer) {
	in.refuse("Own or OwnNamed: a resource cannot be stored, or follow its key to another host")
	_ = c.Close()
}
