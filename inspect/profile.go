package inspect

import (
	"context"
	"runtime/pprof"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/value/describe"
	"github.com/heddle-go/heddle/task"
)

// ProfileLabels gives runtime/pprof labels to the work of a scope, and of all
// scopes below it, for CPU and goroutine profiles. A task or service has
// "heddle.scope" and "heddle.task"; OnEvent has "heddle.machine", "heddle.state"
// and "heddle.event". They are added to those in the scope's context, and are in
// the work's own, so [pprof.Do] adds to them in turn.
func ProfileLabels() task.Option {
	return func(c *owner.Config) { c.Observers = append(c.Observers, labeller{}) }
}

type labeller struct{ observe.Nop }

func label(ctx context.Context, labels ...string) context.Context {
	ctx = pprof.WithLabels(ctx, pprof.Labels(labels...))
	pprof.SetGoroutineLabels(ctx)
	return ctx
}

func (labeller) Task(ctx context.Context, scope string, fn any) (context.Context, func()) {
	return label(ctx, "heddle.scope", scope, "heddle.task", observe.FuncOf(fn).Name), func() { pprof.SetGoroutineLabels(ctx) }
}

func (labeller) Event(m observe.Subject, e observe.Event) (context.Context, func(observe.Outcome)) {
	after := e.Context
	if e.Lender != nil {
		after = e.Lender
	}
	ctx := label(e.Context, "heddle.machine", m.Label, "heddle.state", observe.StateName(e.State), "heddle.event", describe.EventType(e.Value))
	return ctx, func(observe.Outcome) { pprof.SetGoroutineLabels(after) }
}
