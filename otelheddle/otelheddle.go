// Package otelheddle reports Heddle's machines, live and durable, and its
// supervisors and tasks to OpenTelemetry.
//
// [Instrument] is a scope option that adds spans, which follow an event from its
// sender into the handler and through any postponement, and counters of what
// happens. [RegisterGauges] adds gauges of what there is.
//
// Metrics have a bounded number of series, whatever the labels and states: see
// docs/inspect.md. Neither spans nor metrics hold the values of events or data.
package otelheddle

import (
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/task"
)

// instrumentation is the name under which spans and metrics are reported.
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
// has been dropped, or handled and answered. The callback's context carries that
// span and the sender's baggage, so the trace goes on through whatever it calls.
//
// A durable engine that is opened in the scope stores the sender's trace with
// each event. The step that handles the event, and each attempt of an activity
// that the step starts, continue that trace in whichever process runs them.
//
// A failure to create an instrument goes to [otel.Handle].
func Instrument(opts ...Option) task.Option {
	c := configure(opts)
	tracer := c.traces.Tracer(instrumentation)
	instruments := &instruments{meter: c.meters.Meter(instrumentation)}
	o := newObserver(tracer, instruments)
	if instruments.err != nil {
		otel.Handle(instruments.err)
	}
	return func(scope *owner.Config) {
		scope.Observers = append(scope.Observers, o)
	}
}
