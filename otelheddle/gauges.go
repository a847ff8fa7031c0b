package otelheddle

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/metric"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/task"
)

// RegisterGauges reports what lies below root at each collection, until the
// result is unregistered: machines by state, their mailboxes and postponed
// events, running and queued tasks, and workers' queues. It reads the tree as
// the inspector does, so it needs no [Instrument], costs nothing per event, and
// never waits on a callback.
func RegisterGauges(root *task.Scope, opts ...Option) (metric.Registration, error) {
	if root == nil {
		panic("otelheddle: RegisterGauges with a nil scope")
	}
	meter := configure(opts).meters.Meter(instrumentation)
	var all []metric.Observable
	var errs []error
	newGauge := func(name, unit, description string, keys ...string) *gauge {
		instrument, err := meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
		all, errs = append(all, instrument), append(errs, err)
		return &gauge{instrument, newSeries(keys...)}
	}
	g := gauges{
		machines:  newGauge("heddle.machine.count", "{machine}", "Machines in each state.", keyMachine, keyState),
		mailbox:   newGauge("heddle.machine.mailbox", "{event}", "Events waiting in mailboxes.", keyMachine),
		postponed: newGauge("heddle.machine.postponed", "{event}", "Events waiting for a change of state.", keyMachine),
		running:   newGauge("heddle.scope.tasks.running", "{task}", "Tasks running.", keyScope),
		queued:    newGauge("heddle.scope.tasks.queued", "{task}", "Tasks behind a limit.", keyScope),
		workers:   newGauge("heddle.worker.queue", "{job}", "Work waiting for a worker."),
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("otelheddle: %w", err)
	}
	source := owner.Of(root.Context())
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		sums := totals{}
		g.add(sums, source)
		for p, n := range sums {
			o.ObserveInt64(p.instrument, n, p.attributes)
		}
		return nil
	}, all...)
}

type gauge struct {
	instrument metric.Int64Observable
	series     *series
}

type gauges struct{ machines, mailbox, postponed, running, queued, workers *gauge }

type point struct {
	*gauge
	attributes metric.MeasurementOption
}

type totals map[point]int64

func (t totals) add(g *gauge, v values, n int) { t[point{g, g.series.of(v)}] += int64(n) }

func (g gauges) add(sums totals, source observe.Source) {
	n := source.Describe()
	switch {
	case n.Machine != nil:
		sums.add(g.machines, values{n.Label, observe.StateName(n.Machine.State)}, 1)
		sums.add(g.mailbox, values{n.Label}, n.Machine.Mailbox)
		sums.add(g.postponed, values{n.Label}, n.Machine.Postponed)
	case n.Scope != nil:
		sums.add(g.running, values{n.Label}, len(n.Scope.Tasks))
		sums.add(g.queued, values{n.Label}, n.Scope.Queued)
	case n.Pool != nil:
		for _, w := range n.Pool.Workers {
			sums.add(g.workers, values{}, w.Queue)
		}
	}
	for _, child := range n.Children {
		g.add(sums, child)
	}
}
