package otelheddle

import (
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// spans keeps the span of each postponed event until it comes back. Every event
// is in the end handled or dropped, so none is left behind.
type spans struct {
	tracer trace.Tracer

	mu   sync.Mutex
	open map[postponement]trace.Span // guarded by mu
}

type postponement struct {
	machine observe.Source
	serial  uint64
}

func traced(e observe.Event) bool { return e.Call || trace.SpanContextFromContext(e.Sender).IsValid() }

func stateAttribute(key string, state any) attribute.KeyValue {
	return attribute.String(key, printable(observe.StateName(state)))
}

// begin returns the span in which e is to be handled, or nil.
func (s *spans) begin(m observe.Subject, e observe.Event) trace.Span {
	if !traced(e) {
		return nil
	}
	if e.Serial != 0 {
		if span := s.take(m, e); span != nil {
			span.AddEvent("replayed", trace.WithAttributes(stateAttribute(keyState, e.State)))
			return span
		}
	}
	return s.start(m, e)
}

func (s *spans) start(m observe.Subject, e observe.Event) trace.Span {
	kind, event := trace.SpanKindConsumer, printable(describe.EventType(e.Value))
	if e.Call {
		kind = trace.SpanKindServer
	}
	name := event
	if m.Label != "" {
		name = printable(observe.Family(m.Label)) + " " + event
	}
	_, span := s.tracer.Start(e.Sender, name, trace.WithSpanKind(kind), trace.WithAttributes(
		attribute.String(keyMachine, printable(m.Label)), attribute.String(keyEvent, event), stateAttribute(keyState, e.State)))
	return span
}

func (s *spans) end(span trace.Span, m observe.Subject, e observe.Event, out observe.Outcome) {
	switch {
	case out.Refused:
		s.keep(span, postponement{m.Source, e.Serial})
	case out.Serial != 0:
		span.AddEvent("postponed", trace.WithAttributes(stateAttribute(keyState, e.State)))
		s.keep(span, postponement{m.Source, out.Serial})
	default:
		span.SetAttributes(attribute.String(keyOutcome, outcomeOf(out)), stateAttribute(keyTo, out.State))
		if out.Err != nil {
			span.SetStatus(codes.Error, printable(describe.BriefError(out.Err)))
		}
		span.End()
	}
}

// drop ends the span of an event, which has none yet if it was still in the mailbox.
func (s *spans) drop(m observe.Subject, e observe.Event) {
	if !traced(e) {
		return
	}
	span := s.take(m, e)
	if span == nil {
		span = s.start(m, e)
	}
	span.SetAttributes(attribute.String(keyOutcome, "dropped"))
	span.SetStatus(codes.Error, "the event was dropped")
	span.End()
}

func (s *spans) keep(span trace.Span, key postponement) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[key] = span
}

func (s *spans) take(m observe.Subject, e observe.Event) trace.Span {
	key := postponement{m.Source, e.Serial}
	s.mu.Lock()
	defer s.mu.Unlock()
	span := s.open[key]
	delete(s.open, key)
	return span
}
