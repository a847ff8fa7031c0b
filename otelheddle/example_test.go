package otelheddle_test

import (
	"context"
	"fmt"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/otelheddle"
	"github.com/heddle-go/heddle/task"
)

type Next struct{ Reply machine.Reply[int] }

func counterSpec() machine.Spec[string, int, Next] {
	spec := machine.New("counting", 0, func(n *int, m machine.Turn[string, Next], ev Next) machine.Step[string, Next] {
		*n++
		ev.Reply.Send(*n)
		return m.Keep()
	})
	spec.Label = "counter"
	return spec
}

func ExampleInstrument() {
	recorder := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	ctx, request := provider.Tracer("shop").Start(context.Background(), "checkout")
	defer request.End()

	instrument := otelheddle.Instrument(otelheddle.WithTracerProvider(provider))
	err := task.Run(context.Background(), func(s *task.Scope) error {
		counter, err := machine.Start(s, counterSpec())
		if err != nil {
			return err
		}
		_, err = machine.Call(ctx, counter, func(r machine.Reply[int]) Next { return Next{r} })
		return err
	}, instrument)

	span := recorder.Ended()[0]
	fmt.Println(span.Name(), span.Parent().Equal(request.SpanContext()), err)
	// Output: counter otelheddle_test.Next true <nil>
}

func ExampleRegisterGauges() {
	reader := sdkmetric.NewManualReader()
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))

	var collected metricdata.ResourceMetrics
	err := task.Run(context.Background(), func(s *task.Scope) error {
		gauges, err := otelheddle.RegisterGauges(s, otelheddle.WithMeterProvider(provider))
		if err != nil {
			return err
		}
		defer func() { _ = gauges.Unregister() }()
		for range 3 {
			if _, err := machine.Start(s, counterSpec()); err != nil {
				return err
			}
		}
		return reader.Collect(s.Context(), &collected)
	})

	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name == "heddle.machine.count" {
			fmt.Println(m.Name, m.Data.(metricdata.Sum[int64]).DataPoints[0].Value, err)
		}
	}
	// Output: heddle.machine.count 3 <nil>
}
