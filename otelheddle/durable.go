package otelheddle

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// storageBuckets suit commits and late deadlines, which take from a fraction of
// a millisecond to the length of an outage.
var storageBuckets = []float64{2.5e-4, 1e-3, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600}

// w3c writes and reads the trace that is stored with an event. It is not the
// global propagator, because what is stored must be readable by every host
// whatever its settings.
var w3c = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})

// A durableObserver turns what durable machines do into spans and metrics.
type durableObserver struct {
	tracer trace.Tracer
	meter  metric.Meter

	stepTime, commitTime, lateness histogram
	attempts, retries, deadLetters counter
	backlog                        *gauge
	backlogAge                     metric.Float64ObservableGauge
}

func newDurableObserver(tracer trace.Tracer, in *instruments) *durableObserver {
	backlogAge, err := in.meter.Float64ObservableGauge("heddle.durable.backlog.age",
		metric.WithUnit("s"), metric.WithDescription("Age of the oldest event that waits for a step."))
	in.err = errors.Join(in.err, err)
	return &durableObserver{
		tracer: tracer,
		meter:  in.meter,

		stepTime:    in.histogram("heddle.durable.event.duration", "Time spent in a durable step.", callbackBuckets, keyKind, keyEvent, keyOutcome),
		commitTime:  in.histogram("heddle.durable.commit.duration", "Time that storage took over a commit.", storageBuckets, keyKind),
		lateness:    in.histogram("heddle.durable.deadline.lateness", "Time from a deadline to its step.", storageBuckets, keyKind),
		attempts:    in.counter("heddle.durable.activity.attempts", "{attempt}", "Attempts of activities that have ended.", keyKind, keyActivity, keyOutcome),
		retries:     in.counter("heddle.durable.activity.retries", "{attempt}", "Attempts of activities after their first.", keyKind, keyActivity),
		deadLetters: in.counter("heddle.durable.dead_letters", "{event}", "Events that became dead letters.", keyKind, keyEvent),
		backlog:     in.gauge("heddle.durable.backlog", "{event}", "Events that wait for a step.", keyKind),
		backlogAge:  backlogAge,
	}
}

func (o *durableObserver) Carry(sender context.Context) observe.Carrier {
	carrier := propagation.MapCarrier{}
	w3c.Inject(sender, carrier)
	if len(carrier) == 0 {
		return nil
	}
	return carrier
}

func (o *durableObserver) Continue(ctx context.Context, carried observe.Carrier) context.Context {
	// A span that ctx already has is the host's own, and is never the parent.
	ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	return w3c.Extract(ctx, propagation.MapCarrier(carried))
}

func (o *durableObserver) Step(ctx context.Context, s observe.DurableStep) (context.Context, func(observe.DurableOutcome)) {
	start := clock.Now()
	event := describe.EventType(s.Event)
	ctx = o.Continue(ctx, s.Carried)
	var span trace.Span
	if s.Call || trace.SpanContextFromContext(ctx).IsValid() {
		ctx, span = o.tracer.Start(ctx, printable(s.Kind+" "+event), eventKind(s.Call), trace.WithAttributes(
			textAttribute(keyKind, s.Kind),
			textAttribute(keyKey, s.Key),
			textAttribute(keyEvent, event),
			stateAttribute(keyState, s.State),
		))
	}
	return ctx, func(out observe.DurableOutcome) {
		outcome := durableOutcomeOf(out)
		o.stepTime.record(ctx, clock.Now()-start, values{s.Kind, event, outcome})
		if span != nil {
			span.SetAttributes(attribute.String(keyOutcome, outcome), stateAttribute(keyTo, out.State))
			setError(span, cmp.Or(out.Err, out.ReplyErr))
			span.End()
		}
	}
}

func durableOutcomeOf(out observe.DurableOutcome) string {
	switch {
	case out.Err != nil:
		return failed
	case out.Postponed:
		return postponed
	}
	return handled
}

func (o *durableObserver) Attempt(ctx context.Context, a observe.Attempt) (context.Context, func(error)) {
	ctx = o.Continue(ctx, a.Carried)
	ctx, span := o.tracer.Start(ctx, printable(a.Kind+" "+a.Activity), trace.WithAttributes(
		textAttribute(keyKind, a.Kind),
		textAttribute(keyKey, a.Key),
		textAttribute(keyActivity, a.Activity),
		attribute.Int(keyAttempt, a.Number),
	))
	if a.Number > 1 {
		o.retries.inc(ctx, values{a.Kind, a.Activity})
	}
	return ctx, func(err error) {
		outcome := "succeeded"
		if err != nil {
			outcome = failed
		}
		o.attempts.inc(ctx, values{a.Kind, a.Activity, outcome})
		setError(span, err)
		span.End()
	}
}

func (o *durableObserver) Committed(kind string, took time.Duration) {
	o.commitTime.record(context.Background(), took, values{kind})
}

func (o *durableObserver) DeadlineFired(kind string, late time.Duration) {
	o.lateness.record(context.Background(), max(late, 0), values{kind})
}

func (o *durableObserver) DeadLetter(kind, eventType string) {
	o.deadLetters.inc(context.Background(), values{kind, eventType})
}

func (o *durableObserver) Hosting(kind string, backlog func(context.Context) (observe.Backlog, error)) (stop func()) {
	attributes := o.backlog.series.of(values{kind})
	collect := func(ctx context.Context, into metric.Observer) error {
		waiting, err := backlog(ctx)
		if err != nil {
			return err
		}
		into.ObserveInt64(o.backlog.instrument, int64(waiting.Events), attributes)
		into.ObserveFloat64(o.backlogAge, waiting.Age.Seconds(), attributes)
		return nil
	}
	registration, err := o.meter.RegisterCallback(collect, o.backlog.instrument, o.backlogAge)
	if err != nil {
		otel.Handle(err)
		return func() {}
	}
	return func() {
		if err := registration.Unregister(); err != nil {
			otel.Handle(err)
		}
	}
}
