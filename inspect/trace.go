package inspect

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/value/describe"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// Trace logs what the machines and supervisors of a scope do, and those of all
// scopes below it: transitions and stops at level Info, dropped events and
// restarts at Warn, and every event at Debug. An event is named by its type, and
// logged with its sender's context. A nil logger is [slog.Default].
func Trace(logger *slog.Logger) task.Option {
	return func(c *owner.Config) { c.Observers = append(c.Observers, tracer{to: logger}) }
}

// TraceMachine is [Trace] for one machine that is already running, from its next
// event until stop is called. It does not wait for the machine, so a callback may
// call it too. It does nothing to a machine that package machinetest is running.
func TraceMachine(p machine.Process, logger *slog.Logger) (stop func()) {
	if p == nil {
		panic("inspect: TraceMachine with a nil Process")
	}
	live := observe.Locate(p)
	if live == nil {
		return func() {}
	}
	return live.Describe().Machine.Attach(tracer{to: logger})
}

type tracer struct {
	observe.Nop
	to *slog.Logger
}

// at returns the logger if it is enabled at level, and otherwise nil.
func (t tracer) at(ctx context.Context, level slog.Level) *slog.Logger {
	if l := cmp.Or(t.to, slog.Default()); l.Enabled(ctx, level) {
		return l
	}
	return nil
}

func eventAttrs(m observe.Subject, e observe.Event) []any {
	return []any{"machine", m.Label, "state", observe.StateName(e.State), "event", describe.EventType(e.Value)}
}

func (t tracer) Event(m observe.Subject, e observe.Event) (context.Context, func(observe.Outcome)) {
	l := t.at(e.Sender, slog.LevelDebug)
	if l == nil {
		return nil, nil
	}
	// Logged before the handler, so that the last line names the one that hangs.
	l.DebugContext(e.Sender, "event", append(eventAttrs(m, e), "replayed", e.Serial != 0)...)
	return nil, func(o observe.Outcome) {
		if o.Serial != 0 {
			l.DebugContext(e.Sender, "event postponed", eventAttrs(m, e)...)
		}
	}
}

func (t tracer) Transition(m observe.Subject, tr observe.Transition) {
	if l := t.at(tr.Sender, slog.LevelInfo); l != nil {
		attrs := []any{"machine", m.Label, "from", observe.StateName(tr.From), "to", observe.StateName(tr.To)}
		if !tr.ByEnter {
			attrs = append(attrs, "event", describe.EventType(tr.Event))
		}
		l.InfoContext(tr.Sender, "transition", attrs...)
	}
}

func (t tracer) Drop(m observe.Subject, e observe.Event) {
	if l := t.at(e.Sender, slog.LevelWarn); l != nil {
		l.WarnContext(e.Sender, "event dropped", eventAttrs(m, e)...)
	}
}

func (t tracer) Stop(m observe.Subject, reason error, _ bool) {
	if l := t.at(context.Background(), slog.LevelInfo); l != nil {
		attrs := []any{"machine", m.Label}
		if reason != nil {
			attrs = append(attrs, "reason", describe.Error(reason))
		}
		l.Info("machine stopped", attrs...)
	}
}

func (t tracer) Restart(supervisor, child string, err error) {
	if l := t.at(context.Background(), slog.LevelWarn); l != nil {
		attrs := []any{"supervisor", supervisor, "child", child}
		if err != nil {
			attrs = append(attrs, "reason", describe.Error(err))
		}
		l.Warn("child restarting", attrs...)
	}
}
