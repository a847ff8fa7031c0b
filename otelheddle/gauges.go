package otelheddle

import (
	"context"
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
	in := &instruments{meter: configure(opts).meters.Meter(instrumentation)}
	g := treeGauges{
		machines:  in.gauge("heddle.machine.count", "{machine}", "Machines in each state.", keyMachine, keyState),
		mailbox:   in.gauge("heddle.machine.mailbox", "{event}", "Events waiting in mailboxes.", keyMachine),
		postponed: in.gauge("heddle.machine.postponed", "{event}", "Events waiting for a change of state.", keyMachine),
		running:   in.gauge("heddle.scope.tasks.running", "{task}", "Tasks running.", keyScope),
		queued:    in.gauge("heddle.scope.tasks.queued", "{task}", "Tasks behind a limit.", keyScope),
		workers:   in.gauge("heddle.worker.queue", "{job}", "Work waiting for a worker."),
	}
	if in.err != nil {
		return nil, fmt.Errorf("otelheddle: %w", in.err)
	}
	tree := owner.Of(root.Context())
	collect := func(_ context.Context, o metric.Observer) error {
		sums := totals{}
		g.addTree(sums, tree)
		for p, n := range sums {
			o.ObserveInt64(p.gauge.instrument, n, p.attributes)
		}
		return nil
	}
	return in.meter.RegisterCallback(collect, in.observables...)
}

// treeGauges are the gauges that are read from the tree of scopes.
type treeGauges struct{ machines, mailbox, postponed, running, queued, workers *gauge }

// A point is one series of one gauge.
type point struct {
	gauge      *gauge
	attributes metric.MeasurementOption
}

// totals sums the nodes that share a series, which may be observed only once.
type totals map[point]int64

func (t totals) add(g *gauge, v values, n int) {
	t[point{g, g.series.of(v)}] += int64(n)
}

// addTree adds source, and all that is below it, to sums.
func (g treeGauges) addTree(sums totals, source observe.Source) {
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
		g.addTree(sums, child)
	}
}
