package drive

import (
	"context"
	"io"
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/source"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// This file is for drivers that do their own starting and stopping. A Runner does
// that for them.

// A Host is the world around a Machine.
type Host[E any] interface {
	Context(turn uint64) context.Context
	Now() time.Time
	StartTask(t engine.Task, work func(ctx context.Context, emit func(E) bool))
	CancelTask(t engine.Task)
	Reclaim() (serial uint64, ok bool)
	Self() machine.Ref[E]
	Process() machine.Process
	Scope() *task.Scope
}

// A Machine is a Spec's callbacks, its data and its engine.
type Machine[S comparable, D, E any] struct {
	Spec   *machine.Spec[S, D, E]
	Data   *D
	Engine Engine[S, E]
}

// An Engine is an engine.Machine that is told the time with each step.
type Engine[S comparable, E any] struct {
	engine.Machine[S, E]
	host bareHost[E]
	from S
}

func (e *Engine[S, E]) Entering() (from S, due bool) { return e.from, e.Machine.Entering() }

func (e *Engine[S, E]) Expire(kind engine.Kind, name string) (engine.Item[E], bool) {
	return e.Machine.Expire(kind, name, 0)
}

func (e *Engine[S, E]) Begin(sender context.Context) engine.Turn[S, E] { return e.Offer(sender) }

func (e *Engine[S, E]) Start(s engine.Step[S, E], now engine.Time) engine.Outcome[E] {
	e.host.now = now
	return e.Machine.Start(s)
}

func (e *Engine[S, E]) Apply(s engine.Step[S, E], hand *engine.Item[E], now engine.Time) engine.Outcome[E] {
	e.host.now, e.from = now, e.State()
	e.Claim(s)
	var out engine.Outcome[E]
	e.Machine.Apply(s, hand, nil, &out)
	return out
}

// Reset makes m a machine of spec that has not started.
func (m *Machine[S, D, E]) Reset(host Host[E], spec *machine.Spec[S, D, E], data *D) {
	m.Spec, m.Data, m.Engine.host = spec, data, bareHost[E]{Host: host}
	m.Engine.Reset(&m.Engine.host, engine.Config[S]{State: spec.State, HasOnEnter: spec.OnEnter != nil, MaxPostponed: spec.MaxPostponed})
}

// Init runs Init, if there is one. The initial enter call is then due.
func (m *Machine[S, D, E]) Init(now engine.Time) engine.Outcome[E] {
	var step machine.Step[S, E]
	if m.Spec.Init != nil {
		step = m.Spec.Init(m.Data, machine.Entry[S, E](m.Engine.Entry()))
	}
	return m.Engine.Start(engine.Step[S, E](step), now)
}

// Enter runs the enter call that is due.
func (m *Machine[S, D, E]) Enter(now engine.Time) engine.Outcome[E] {
	entry, from := m.Engine.BeginEnter()
	step := m.Spec.OnEnter(m.Data, machine.Entry[S, E](entry), from)
	return m.Engine.Apply(engine.Step[S, E](step), nil, now)
}

// Handle gives one event to OnEvent, and applies the step.
func (m *Machine[S, D, E]) Handle(it *engine.Item[E], now engine.Time) engine.Outcome[E] {
	step := m.Spec.OnEvent(m.Data, machine.Turn[S, E](m.Engine.Offer(it.Sender)), it.Event)
	return m.Engine.Apply(engine.Step[S, E](step), it, now)
}

// bareHost is a Host as an engine.Host that has no sources and no resources.
type bareHost[E any] struct {
	Host[E]
	now engine.Time
}

func (h *bareHost[E]) Clock() engine.Time           { return h.now }
func (h *bareHost[E]) Self() engine.Ref[E]          { return h.Host.Self() }
func (h *bareHost[E]) Process() engine.Process      { return h.Host.Process() }
func (h *bareHost[E]) TimeoutChanged(string)        {}
func (h *bareHost[E]) CloseResource(io.Closer)      {}
func (h *bareHost[E]) StopIfIdle() bool             { panic("StopIfIdle needs a live machine") }
func (h *bareHost[E]) Resources() *engine.Resources { panic("Own needs a live machine") }

func (h *bareHost[E]) StartTask(t engine.Task, src source.Source[E], _ uintptr) any {
	h.Host.StartTask(t, src.Worker().Work)
	return nil
}
