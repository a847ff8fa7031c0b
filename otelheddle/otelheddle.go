// Package otelheddle reports Heddle's machines, supervisors and tasks to
// OpenTelemetry.
//
// [Instrument] is a scope option that adds spans, which follow an event from its
// sender into the handler and through any postponement, and counters of what
// happens. [RegisterGauges] adds gauges of what there is.
//
// Metrics have a bounded number of series, whatever the labels and states: see
// docs/inspect.md. Neither spans nor metrics hold the values of events or data.
package otelheddle

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/value/describe"
	"github.com/heddle-go/heddle/task"
)

const instrumentation = "github.com/heddle-go/heddle/otelheddle"

// An Option configures [Instrument] or [RegisterGauges]. A nil Option does nothing.
type Option func(*config)

type config struct {
	traces trace.TracerProvider
	meters metric.MeterProvider
}

// WithTracerProvider sets where spans go. Without it, or with nil, that is the
// global provider.
func WithTracerProvider(p trace.TracerProvider) Option {
	return func(c *config) { c.traces = p }
}

// WithMeterProvider sets where metrics go. Without it, or with nil, that is the
// global provider.
func WithMeterProvider(p metric.MeterProvider) Option {
	return func(c *config) { c.meters = p }
}

func configure(opts []Option) (c config) {
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	if c.traces == nil {
		c.traces = otel.GetTracerProvider()
	}
	if c.meters == nil {
		c.meters = otel.GetMeterProvider()
	}
	return c
}

// Instrument reports on a scope and all scopes below it. Call it once and reuse
// the result, since the bound on series is kept by each result; a scope that has
// inherited one needs no other.
//
// Every call, and every other event whose sender is in a trace, gets one span: a
// child of the sender's, lasting from when OnEvent first sees the event until it
// has been handled or dropped. The callback's context carries that span and the
// sender's baggage, so the trace goes on through whatever it calls.
//
// A failure to create an instrument goes to [otel.Handle].
func Instrument(opts ...Option) task.Option {
	c := configure(opts)
	meter := c.meters.Meter(instrumentation)
	o := &observer{spans: spans{tracer: c.traces.Tracer(instrumentation), open: map[postponement]trace.Span{}}}
	var errs []error
	newCounter := func(name, unit, description string, keys ...string) counter {
		instrument, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return counter{instrument, newSeries(keys...)}
	}
	o.transitions = newCounter("heddle.machine.transitions", "{transition}", "Changes of state.", keyMachine, keyFrom, keyTo)
	o.drops = newCounter("heddle.machine.drops", "{event}", "Events that will never be handled.", keyMachine, keyEvent)
	o.stops = newCounter("heddle.machine.stops", "{machine}", "Machines that have stopped.", keyMachine, keyOutcome)
	o.restarts = newCounter("heddle.supervisor.restarts", "{restart}", "Restarts of children.", keySupervisor, keyChild)
	o.tasks = newCounter("heddle.scope.tasks.started", "{task}", "Tasks and services started.", keyScope)

	var err error
	o.events = newSeries(keyMachine, keyEvent, keyOutcome)
	o.duration, err = meter.Float64Histogram("heddle.machine.event.duration",
		metric.WithUnit("s"), metric.WithDescription("Time spent in OnEvent."),
		metric.WithExplicitBucketBoundaries(1e-6, 1e-5, 1e-4, 1e-3, 0.005, 0.025, 0.1, 0.5, 2.5, 10))
	if err := errors.Join(append(errs, err)...); err != nil {
		otel.Handle(err)
	}
	return func(c *owner.Config) { c.Observers = append(c.Observers, o) }
}

type observer struct {
	spans spans

	duration                                   metric.Float64Histogram
	events                                     *series
	transitions, drops, stops, restarts, tasks counter
}

type counter struct {
	instrument metric.Int64Counter
	series     *series
}

func (c counter) inc(ctx context.Context, v values) {
	if c.instrument != nil && c.instrument.Enabled(ctx) {
		c.instrument.Add(ctx, 1, c.series.of(v))
	}
}

func (o *observer) Task(ctx context.Context, scope string, _ any) (context.Context, func()) {
	o.tasks.inc(ctx, values{scope})
	return nil, nil
}

func (o *observer) Event(m observe.Subject, e observe.Event) (context.Context, func(observe.Outcome)) {
	ctx, start := e.Context, clock.Now()
	span := o.spans.begin(m, e)
	if span != nil {
		ctx = trace.ContextWithSpan(ctx, span)
	}
	if b := baggage.FromContext(e.Sender); b.Len() > 0 {
		ctx = baggage.ContextWithBaggage(ctx, b)
	}
	return ctx, func(out observe.Outcome) {
		if o.duration != nil && o.duration.Enabled(ctx) {
			took := (clock.Now() - start).Seconds()
			o.duration.Record(ctx, took, o.events.of(values{m.Label, describe.EventType(e.Value), outcomeOf(out)}))
		}
		if span != nil {
			o.spans.end(span, m, e, out)
		}
	}
}

func outcomeOf(out observe.Outcome) string {
	switch {
	case out.Err != nil:
		return "failed"
	case out.Refused:
		return "dropped"
	case out.Serial != 0:
		return "postponed"
	}
	return "handled"
}

func (o *observer) Transition(m observe.Subject, t observe.Transition) {
	o.transitions.inc(t.Sender, values{m.Label, observe.StateName(t.From), observe.StateName(t.To)})
}

func (o *observer) Drop(m observe.Subject, e observe.Event) {
	o.drops.inc(e.Sender, values{m.Label, describe.EventType(e.Value)})
	o.spans.drop(m, e)
}

func (o *observer) Stop(m observe.Subject, reason error, failed bool) {
	outcome := "normal"
	if failed {
		outcome = "failed"
	} else if reason != nil {
		outcome = "cancelled"
	}
	o.stops.inc(context.Background(), values{m.Label, outcome})
}

func (o *observer) Restart(supervisor, child string, _ error) {
	o.restarts.inc(context.Background(), values{supervisor, observe.Family(child)})
}
