package otelheddle

import (
	"context"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/trace"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/support/clock"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// callbackBuckets suit OnEvent, which takes from a microsecond to seconds.
var callbackBuckets = []float64{1e-6, 1e-5, 1e-4, 1e-3, 0.005, 0.025, 0.1, 0.5, 2.5, 10}

// An observer turns what tasks, supervisors and live machines do into spans and
// metrics.
type observer struct {
	spans   *eventSpans
	durable *durableObserver

	eventTime                                  histogram
	transitions, drops, stops, restarts, tasks counter
}

func newObserver(tracer trace.Tracer, in *instruments) *observer {
	return &observer{
		spans:   newEventSpans(tracer),
		durable: newDurableObserver(tracer, in),

		eventTime:   in.histogram("heddle.machine.event.duration", "Time spent in OnEvent.", callbackBuckets, keyMachine, keyEvent, keyOutcome),
		transitions: in.counter("heddle.machine.transitions", "{transition}", "Changes of state.", keyMachine, keyFrom, keyTo),
		drops:       in.counter("heddle.machine.drops", "{event}", "Events that will never be handled.", keyMachine, keyEvent),
		stops:       in.counter("heddle.machine.stops", "{machine}", "Machines that have stopped.", keyMachine, keyOutcome),
		restarts:    in.counter("heddle.supervisor.restarts", "{restart}", "Restarts of children.", keySupervisor, keyChild),
		tasks:       in.counter("heddle.scope.tasks.started", "{task}", "Tasks and services started.", keyScope),
	}
}

func (o *observer) Durable() observe.DurableObserver { return o.durable }

func (o *observer) Task(ctx context.Context, scope string, _ any) (context.Context, func()) {
	o.tasks.inc(ctx, values{scope})
	return nil, nil
}

func (o *observer) Event(m observe.Subject, e observe.Event) (context.Context, func(observe.Outcome)) {
	start := clock.Now()
	ctx := e.Context
	span := o.spans.begin(m, e)
	if span != nil {
		ctx = trace.ContextWithSpan(ctx, span.Span)
	}
	if sent := baggage.FromContext(e.Sender); sent.Len() > 0 {
		ctx = baggage.ContextWithBaggage(ctx, sent)
	}
	return ctx, func(out observe.Outcome) {
		o.eventTime.record(ctx, clock.Now()-start, values{m.Label, describe.EventType(e.Value), outcomeOf(out)})
		if span != nil {
			o.spans.end(span, m, e, out)
		}
	}
}

// The values of keyOutcome for an event.
const (
	handled   = "handled"
	postponed = "postponed"
	dropped   = "dropped"
	failed    = "failed"
)

func outcomeOf(out observe.Outcome) string {
	switch {
	case out.Err != nil:
		return failed
	case out.Refused:
		return dropped
	case out.Serial != 0:
		return postponed
	}
	return handled
}

func (o *observer) Transition(m observe.Subject, t observe.Transition) {
	o.transitions.inc(t.Sender, values{m.Label, observe.StateName(t.From), observe.StateName(t.To)})
}

func (o *observer) Drop(m observe.Subject, e observe.Event) {
	o.drops.inc(e.Sender, values{m.Label, describe.EventType(e.Value)})
	o.spans.drop(m, e)
}

func (o *observer) Stop(m observe.Subject, reason error, hasFailed bool) {
	outcome := "normal"
	if hasFailed {
		outcome = failed
	} else if reason != nil {
		outcome = "cancelled"
	}
	o.stops.inc(context.Background(), values{m.Label, outcome})
}

func (o *observer) Restart(supervisor, child string, _ error) {
	o.restarts.inc(context.Background(), values{supervisor, observe.Family(child)})
}
