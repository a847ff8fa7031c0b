package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/heddle-go/heddle/otelheddle"
	"github.com/heddle-go/heddle/task"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// telemetry logs spans and serves metrics, so that there is nothing to install. A real
// service would give the two providers OTLP exporters instead.
type telemetry struct {
	traces *sdktrace.TracerProvider
	reader *sdkmetric.ManualReader
}

// newTelemetry also returns the option for the scope that the engine is opened in.
func newTelemetry() (telemetry, task.Option) {
	t := telemetry{
		traces: sdktrace.NewTracerProvider(sdktrace.WithSyncer(spanLogger{})),
		reader: sdkmetric.NewManualReader(),
	}
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(t.reader))
	return t, otelheddle.Instrument(otelheddle.WithTracerProvider(t.traces), otelheddle.WithMeterProvider(meters))
}

// wrap adds GET /metrics to h, and gives each of h's requests a span. Heddle carries its
// trace on to the order's step, and to each attempt at the payment provider.
func (t telemetry) wrap(h http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", endpoint(http.StatusOK, t.metrics))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
		ctx, span := t.traces.Tracer("orders").Start(ctx, r.Method+" "+r.URL.Path)
		defer span.End()
		h.ServeHTTP(w, r.WithContext(ctx))
	})
	return mux
}

// metrics returns the value of each series, or for a histogram its mean.
func (t telemetry) metrics(ctx context.Context, _ *http.Request) (map[string]float64, error) {
	var collected metricdata.ResourceMetrics
	if err := t.reader.Collect(ctx, &collected); err != nil {
		return nil, err
	}
	values := map[string]float64{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			addSeries(values, m)
		}
	}
	return values, nil
}

func addSeries(values map[string]float64, m metricdata.Metrics) {
	name := func(attributes attribute.Set) string {
		return fmt.Sprintf("%s{%s}", m.Name, attributes.Encoded(attribute.DefaultEncoder()))
	}
	switch data := m.Data.(type) {
	case metricdata.Sum[int64]:
		for _, point := range data.DataPoints {
			values[name(point.Attributes)] = float64(point.Value)
		}
	case metricdata.Gauge[float64]:
		for _, point := range data.DataPoints {
			values[name(point.Attributes)] = point.Value
		}
	case metricdata.Histogram[float64]:
		for _, point := range data.DataPoints {
			values[name(point.Attributes)] = point.Sum / float64(point.Count)
		}
	}
}

// A spanLogger is an exporter that logs a line for each span.
type spanLogger struct{}

func (spanLogger) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	for _, span := range spans {
		slog.Info("span", "trace", span.SpanContext().TraceID(), "name", span.Name(),
			"took", span.EndTime().Sub(span.StartTime()), "error", span.Status().Description)
	}
	return nil
}

func (spanLogger) Shutdown(context.Context) error { return nil }
