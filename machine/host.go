package machine

import (
	"fmt"
	"io"
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// A live machine is a driver of package lifecycle, and its inner is the
// lifecycle.Host. This file has the Host's small methods. Those for contexts, tasks
// and stopping are in context.go, work.go and stop.go.

// lifecycle returns the machine as package lifecycle sees it. It is made on the
// stack for each use, so that an idle machine pays nothing for its pointers.
func (m *Machine[S, D, E]) lifecycle() (life lifecycle.Machine[S, D, E]) {
	m.fillLifecycle(&life)
	return life
}

// fillLifecycle is lifecycle for the paths that every step takes, where copying the
// result would show.
func (m *Machine[S, D, E]) fillLifecycle(life *lifecycle.Machine[S, D, E]) {
	life.Callbacks, life.Options, life.Data = &m.callbacks, m.options(), &m.data
	life.Engine, life.Host = &m.eng, m.inner()
	life.Mu, life.Status = &m.p.mu, &m.p.status
}

// options returns nil for most machines. It needs no lock.
func (m *Machine[S, D, E]) options() *lifecycle.Options[S, D, E] {
	if !m.p.hasOptions {
		return nil
	}
	return m.p.extras.options.(*lifecycle.Options[S, D, E])
}

func (h *inner[S, D, E]) Label() string           { return h.p.label }
func (h *inner[S, D, E]) Process() engine.Process { return h.outer() }
func (h *inner[S, D, E]) Now() time.Time          { return time.Now() }
func (h *inner[S, D, E]) Clock() clock.Time       { return clock.Now() }

// TimeoutChanged does nothing: the alarm is set once for each step.
func (h *inner[S, D, E]) TimeoutChanged(string) {}

func (h *inner[S, D, E]) Self() engine.Ref[E] {
	if h.name != nil {
		return h.name
	}
	if holder := h.p.holder(); holder != nil {
		return holder.self().(Ref[E])
	}
	return h.outer()
}

func (h *inner[S, D, E]) Resources() *engine.Resources {
	h.p.mu.Lock()
	defer h.p.mu.Unlock()
	return h.p.status.Resources()
}

// CloseResource may be called on any goroutine.
func (h *inner[S, D, E]) CloseResource(c io.Closer) {
	if err := c.Close(); err != nil {
		attrs := append(h.p.logAttrs(), "resource", fmt.Sprintf("%T", c), "error", describe.Error(err))
		h.p.scope.Env().Logger().Warn("machine could not close a resource", attrs...)
	}
}

// Dropping tells the observers of a dropped event, and counts it if it is lost.
func (h *inner[S, D, E]) Dropping(it engine.Item[E], lost bool) {
	m, p := h.outer(), &h.p
	for _, o := range p.observing() {
		o.Drop(m.subject(), m.observed(&it))
	}
	if !lost {
		return
	}
	p.mu.Lock()
	r := p.needExtras()
	r.dropped++
	count, running := r.dropped, p.status.Phase() < lifecycle.Stopping
	p.mu.Unlock()

	// Log only at powers of two, so as not to flood. The total is logged at the stop.
	if running && count&(count-1) == 0 {
		p.logDropped(count)
	}
}
