package otelheddle

import (
	"sync"

	"go.opentelemetry.io/otel/trace"

	"github.com/heddle-go/heddle/internal/hook/observe"
)

// An eventSpan is the span of one event of a live machine. That of a call ends only
// once the event is handled and the call is closed, in whichever order, so that a
// reply which fails in a later step still shows on it.
type eventSpan struct {
	trace.Span

	mu          sync.Mutex // guards all below
	awaitsStep  bool
	awaitsReply bool
	replyErr    error
}

func newEventSpan(span trace.Span, e observe.Event) *eventSpan {
	s := &eventSpan{Span: span, awaitsStep: true, awaitsReply: e.Call}
	if e.Call && !e.WatchReply(s.replied) {
		s.replied(nil)
	}
	return s
}

// handled notes the end of the event's step. One that failed ends the span at once,
// since its error says more than the ErrStopped that the caller will get.
func (s *eventSpan) handled(stepErr error) {
	if stepErr != nil {
		setError(s.Span, stepErr)
		s.End()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awaitsStep = false
	s.endIfDone()
}

func (s *eventSpan) replied(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awaitsReply = false
	s.replyErr = err
	s.endIfDone()
}

// endIfDone needs mu to be held.
func (s *eventSpan) endIfDone() {
	if !s.awaitsStep && !s.awaitsReply {
		setError(s.Span, s.replyErr)
		s.End()
	}
}
