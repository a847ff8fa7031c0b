package machine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/support/panics"
	"github.com/heddle-go/heddle/internal/value/describe"
	"github.com/heddle-go/heddle/task"
)

// This file writes a machine's logs. They name an event by its type only, since its
// fields may be private, and they print users' values through package describe, which
// bounds the work.

// recordTransition notes a change of state for crash reports and the inspector. hand
// is nil if it was not OnEvent that made it.
func (m *Machine[S, D, E]) recordTransition(hand *engine.Item[E]) {
	p, to, now := &m.p, m.eng.State(), clock.Now()
	p.mu.Lock()
	from := m.recent[recentStates-1]
	for i := range recentStates - 1 {
		m.recent[i] = m.recent[i+1]
	}
	m.recent[recentStates-1] = to
	p.transitions = min(p.transitions+1, recentStates-1)
	p.since = now
	if m.box != nil {
		m.box.abandoned.Reset() // those events are being replayed, and so are no longer postponed
	}
	p.mu.Unlock()
	if p.observing() != nil {
		m.announceTransition(from, to, hand)
	}
}

// history returns the last few states, the current one last. The caller holds
// the lock.
func (m *Machine[S, D, E]) history() []S { return m.recent[recentStates-1-m.p.transitions:] }

// noteFailedEvent remembers the event whose handler is failing the machine.
func (m *Machine[S, D, E]) noteFailedEvent(ev E) {
	name := describe.EventType(ev)
	m.p.mu.Lock()
	defer m.p.mu.Unlock()
	m.p.needExtras().failedEvent = name
}

// A crashReport is gathered under the lock, and logged without it, since logging runs
// the user's code.
type crashReport struct {
	reason  error
	event   string          // the type of the event whose handler failed, or ""
	handler any             // OnEvent
	states  func() []string // names the recent states
}

// newCrashReport gathers a report, which the caller must log. The caller holds the lock.
func (m *Machine[S, D, E]) newCrashReport(reason error) *crashReport {
	x, history := m.p.needExtras(), slices.Clone(m.history())
	report := &crashReport{reason: reason, event: x.failedEvent, handler: m.callbacks.OnEvent}
	report.states = func() (names []string) {
		for _, s := range history {
			names = append(names, observe.StateName(m.observedState(s)))
		}
		return names
	}
	x.reported, x.failedEvent = true, ""
	return report
}

func (r *crashReport) log(p *proc) {
	logger := p.scope.Env().Logger()
	if !logger.Enabled(context.Background(), slog.LevelError) {
		return
	}
	states := r.states()
	attrs := append(p.logAttrs(), "state", states[len(states)-1])
	if r.event != "" {
		attrs = append(attrs, "event", r.event)
	}
	if len(states) > 1 {
		attrs = append(attrs, "transitions", strings.Join(states, " -> "))
	}
	logger.Error("machine crashed", append(attrs, r.cause()...)...)
}

// cause returns the attributes that say what went wrong, and where.
func (r *crashReport) cause() []any {
	if panicked, ok := errors.AsType[*task.PanicError](r.reason); ok {
		return []any{"panic", describe.Panic(panicked.Value), "stack", string(panicked.Stack)}
	}
	attrs := []any{"reason", describe.Error(r.reason)}
	switch {
	case r.reason == panics.ErrGoexit: // this is running in one of that goroutine's deferred calls
		attrs = append(attrs, "stack", string(debug.Stack()))
	case r.event != "": // the handler has returned, so there is no stack
		f := observe.FuncOf(r.handler)
		attrs = append(attrs, "handler", fmt.Sprintf("%s %s:%d", f.Name, f.File, f.Line))
	}
	return attrs
}

func (p *proc) logDropped(n int) {
	p.scope.Env().Logger().Warn("machine dropped events", append(p.logAttrs(), "count", n)...)
}

// maxKey is the most characters of a key that a log or an error shows.
const maxKey = 200

// logAttrs returns the attributes that say which machine a log is about.
func (p *proc) logAttrs() []any {
	if holder := p.holder(); holder != nil {
		return []any{"machine", p.label, "key", describe.Value(holder.keyValue(), maxKey)}
	}
	return []any{"machine", p.label}
}
