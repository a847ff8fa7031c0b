// Package drive runs a machine.Spec on the engine, on the caller's goroutine,
// for drivers that bring their own mailbox and clock.
//
// Nothing here recovers a panic. After one, the engine and the data are
// suspect: restore both, or treat the machine as stopped.
package drive

import (
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// A Host is everything that a callback's Entry can ask for.
type Host[E any] interface {
	engine.Host[E]
	Self() machine.Ref[E]
	Process() machine.Process
	Scope() *task.Scope
}

// A Machine is a Spec's callbacks, its data and its engine.
type Machine[S comparable, D, E any] struct {
	Spec   *machine.Spec[S, D, E]
	Data   *D
	Engine engine.Machine[S, E]
}

// Reset makes m a machine of spec that has not started.
func (m *Machine[S, D, E]) Reset(host Host[E], spec *machine.Spec[S, D, E], data *D) {
	m.Spec, m.Data = spec, data
	m.Engine.Reset(host, spec.State, spec.OnEnter != nil, spec.MaxPostponed)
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
	from, _ := m.Engine.Entering()
	step := m.Spec.OnEnter(m.Data, machine.Entry[S, E](m.Engine.Entry()), from)
	return m.Engine.Entered(engine.Step[S, E](step), now)
}

// Handle gives one event to OnEvent, and applies the step.
func (m *Machine[S, D, E]) Handle(it *engine.Item[E], now engine.Time) engine.Outcome[E] {
	step := m.Spec.OnEvent(m.Data, machine.Turn[S, E](m.Engine.Begin(it.Sender)), it.Event)
	return m.Engine.Apply(engine.Step[S, E](step), it, now)
}
