package otelheddle

import (
	"errors"
	"fmt"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// eventSpans makes the spans of live machines' events. It keeps the span of a
// postponed event until that comes back. Every event is in the end handled or
// dropped, so no span is left behind.
type eventSpans struct {
	tracer trace.Tracer

	mu        sync.Mutex
	postponed map[postponement]*eventSpan // guarded by mu; none of them has ended
}

// A postponement identifies an event while it is postponed.
type postponement struct {
	machine observe.Source
	serial  uint64
}

func newEventSpans(tracer trace.Tracer) *eventSpans {
	return &eventSpans{tracer: tracer, postponed: map[postponement]*eventSpan{}}
}

// isTraced reports whether e gets a span.
func isTraced(e observe.Event) bool {
	return e.Call || trace.SpanContextFromContext(e.Sender).IsValid()
}

// begin returns the span in which e is to be handled, or nil.
func (s *eventSpans) begin(m observe.Subject, e observe.Event) *eventSpan {
	if !isTraced(e) {
		return nil
	}
	if e.Serial != 0 {
		span := s.take(postponement{m.Source, e.Serial})
		if span != nil {
			span.AddEvent("replayed", trace.WithAttributes(stateAttribute(keyState, e.State)))
			return span
		}
	}
	return s.start(m, e)
}

func (s *eventSpans) start(m observe.Subject, e observe.Event) *eventSpan {
	event := printable(describe.EventType(e.Value))
	name := event
	if m.Label != "" {
		name = printable(observe.Family(m.Label)) + " " + event
	}
	_, span := s.tracer.Start(e.Sender, name, eventKind(e.Call), trace.WithAttributes(
		textAttribute(keyMachine, m.Label),
		textAttribute(keyEvent, event),
		stateAttribute(keyState, e.State),
	))
	return newEventSpan(span, e)
}

// end ends the span of an event that OnEvent has returned from, unless the event
// will be heard of again.
func (s *eventSpans) end(span *eventSpan, m observe.Subject, e observe.Event, out observe.Outcome) {
	switch {
	case out.Refused: // drop comes next
		s.keep(postponement{m.Source, e.Serial}, span)
	case out.Serial != 0:
		span.AddEvent(postponed, trace.WithAttributes(stateAttribute(keyState, e.State)))
		s.keep(postponement{m.Source, out.Serial}, span)
	default:
		span.SetAttributes(attribute.String(keyOutcome, outcomeOf(out)), stateAttribute(keyTo, out.State))
		span.handled(out.Err)
	}
}

// drop ends the span of an event that will never be handled.
func (s *eventSpans) drop(m observe.Subject, e observe.Event) {
	if !isTraced(e) {
		return
	}
	span := s.take(postponement{m.Source, e.Serial})
	if span == nil {
		span = s.start(m, e) // it was still in the mailbox
	}
	span.SetAttributes(attribute.String(keyOutcome, dropped), attribute.String(keyErrorType, dropped))
	span.SetStatus(codes.Error, "the event was dropped")
	span.End()
}

func (s *eventSpans) keep(key postponement, span *eventSpan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.postponed[key] = span
}

func (s *eventSpans) take(key postponement) *eventSpan {
	s.mu.Lock()
	defer s.mu.Unlock()
	span := s.postponed[key]
	delete(s.postponed, key)
	return span
}

// eventKind says that a call is served, and any other event consumed.
func eventKind(isCall bool) trace.SpanStartOption {
	if isCall {
		return trace.WithSpanKind(trace.SpanKindServer)
	}
	return trace.WithSpanKind(trace.SpanKindConsumer)
}

func stateAttribute(key string, state any) attribute.KeyValue {
	return textAttribute(key, observe.StateName(state))
}

// setError marks span as failed with err, unless that is nil.
func setError(span trace.Span, err error) {
	if err == nil {
		return
	}
	span.SetStatus(codes.Error, printable(describe.BriefError(err)))
	span.SetAttributes(textAttribute(keyErrorType, errorType(err)))
}

// errorType names the class of err: its Go type, beneath any text that
// fmt.Errorf has added.
func errorType(err error) string {
	for {
		name := fmt.Sprintf("%T", err)
		if name != "*fmt.wrapError" {
			return name
		}
		err = errors.Unwrap(err)
	}
}
