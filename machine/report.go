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
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/value/describe"
	"github.com/heddle-go/heddle/task"
)

// moved records a change of state for crash reports and the inspector. hand is
// nil if an enter callback made it.
func (m *Machine[S, D, E]) moved(hand *engine.Item[E]) {
	p, to, now := &m.p, m.eng.State(), clock.Now()
	p.mu.Lock()
	from := m.trail[trailLen-1]
	copy(m.trail[:], m.trail[1:])
	m.trail[trailLen-1], p.since, p.moves = to, now, min(p.moves+1, trailLen-1)
	if m.box != nil {
		m.box.abandoned.Reset() // they are being replayed
	}
	p.mu.Unlock()
	if p.observing() != nil {
		m.announce(from, to, hand)
	}
}

// history returns the last few states, the current one last. The caller holds
// the lock.
func (m *Machine[S, D, E]) history() []S { return m.trail[trailLen-1-m.p.moves:] }

// blame notes the event whose handler is failing the machine.
func (m *Machine[S, D, E]) blame(ev E) {
	name := describe.EventType(ev)
	m.p.mu.Lock()
	defer m.p.mu.Unlock()
	m.p.rarely().culprit = name
}

// A crashReport is gathered under the lock, and logged without it.
type crashReport struct {
	reason  error
	event   string
	handler any
	states  func() []string // calls users' String methods
}

func (m *Machine[S, D, E]) report(reason error) *crashReport {
	r, history := m.p.rarely(), slices.Clone(m.history())
	report := &crashReport{reason, r.culprit, m.callbacks.OnEvent, func() (states []string) {
		for _, s := range history {
			states = append(states, observe.StateName(m.observedState(s)))
		}
		return states
	}}
	r.reported, r.culprit = true, ""
	return report
}

func (r *crashReport) log(p *proc) {
	logger := p.scope.Env().Logger()
	if !logger.Enabled(context.Background(), slog.LevelError) {
		return
	}
	states := r.states()
	attrs := []any{"machine", p.label, "state", states[len(states)-1]}
	if r.event != "" {
		attrs = append(attrs, "event", r.event)
	}
	if len(states) > 1 {
		attrs = append(attrs, "transitions", strings.Join(states, " -> "))
	}
	if panicked, ok := errors.AsType[*task.PanicError](r.reason); ok {
		attrs = append(attrs, "panic", describe.Panic(panicked.Value), "stack", string(panicked.Stack))
	} else if attrs = append(attrs, "reason", describe.Error(r.reason)); r.reason == owner.ErrGoexit {
		attrs = append(attrs, "stack", string(debug.Stack()))
	} else if f := observe.FuncOf(r.handler); r.event != "" { // it has returned, so there is no stack
		attrs = append(attrs, "handler", fmt.Sprintf("%s %s:%d", f.Name, f.File, f.Line))
	}
	logger.Error("machine crashed", attrs...)
}

func (p *proc) logDropped(n int) {
	p.scope.Env().Logger().Warn("machine dropped events", "machine", p.label, "count", n)
}
