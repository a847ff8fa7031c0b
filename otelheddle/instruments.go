package otelheddle

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/metric"
)

// instruments creates instruments on one meter, each with a bounded set of series.
type instruments struct {
	meter       metric.Meter
	observables []metric.Observable // the gauges so far
	err         error               // of all that could not be created
}

// A counter counts things that happen.
type counter struct {
	instrument metric.Int64Counter // nil if it could not be created
	series     *series
}

func (in *instruments) counter(name, unit, description string, keys ...string) counter {
	instrument, err := in.meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
	in.err = errors.Join(in.err, err)
	return counter{instrument, newSeries(keys...)}
}

func (c counter) inc(ctx context.Context, v values) {
	if c.instrument != nil && c.instrument.Enabled(ctx) {
		c.instrument.Add(ctx, 1, c.series.of(v))
	}
}

// A histogram records durations, in seconds.
type histogram struct {
	instrument metric.Float64Histogram // nil if it could not be created
	series     *series
}

func (in *instruments) histogram(name, description string, buckets []float64, keys ...string) histogram {
	instrument, err := in.meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
		metric.WithExplicitBucketBoundaries(buckets...))
	in.err = errors.Join(in.err, err)
	return histogram{instrument, newSeries(keys...)}
}

func (h histogram) record(ctx context.Context, d time.Duration, v values) {
	if h.instrument != nil && h.instrument.Enabled(ctx) {
		h.instrument.Record(ctx, d.Seconds(), h.series.of(v))
	}
}

// A gauge is a count that is read at each collection.
type gauge struct {
	instrument metric.Int64Observable
	series     *series
}

func (in *instruments) gauge(name, unit, description string, keys ...string) *gauge {
	instrument, err := in.meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
	in.err = errors.Join(in.err, err)
	in.observables = append(in.observables, instrument)
	return &gauge{instrument, newSeries(keys...)}
}
