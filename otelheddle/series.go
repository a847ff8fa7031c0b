package otelheddle

import (
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// The keys of attributes.
const (
	keyMachine    = "heddle.machine"
	keyState      = "heddle.state"
	keyFrom       = "heddle.state.from"
	keyTo         = "heddle.state.to"
	keyEvent      = "heddle.event"
	keyOutcome    = "heddle.outcome"
	keyScope      = "heddle.scope"
	keySupervisor = "heddle.supervisor"
	keyChild      = "heddle.child"
	keyKind       = "heddle.kind"
	keyKey        = "heddle.key"
	keyActivity   = "heddle.activity"
	keyAttempt    = "heddle.attempt"

	// keyErrorType is OpenTelemetry's own name for the class of an error.
	keyErrorType = "error.type"
)

// Labels and states come from users and can be endless, while a metrics server
// keeps every series that it has seen. So their number is bounded.
const (
	// maxSeries is the most series that one instrument has.
	maxSeries = 1000

	// maxPerLabel is the most of them that share one label, so that a machine
	// with endless states does not use up everyone's.
	maxPerLabel = 100

	// other is the value under which all that is past a limit is counted.
	other = "_OTHER"
)

// values are the attribute values of one series, in the order of its keys. The
// first is a label.
type values [3]string

// series hands out the attribute sets of one instrument.
type series struct {
	keys []string

	mu       sync.RWMutex
	sets     map[values]metric.MeasurementOption // guarded by mu; only ever grows
	perLabel map[string]int                      // guarded by mu; counts the sets by their label
}

func newSeries(keys ...string) *series {
	return &series{keys: keys, sets: map[values]metric.MeasurementOption{}, perLabel: map[string]int{}}
}

// of returns the attribute set for v: the same one every time, so that callers
// can use it as a map key.
func (s *series) of(v values) metric.MeasurementOption {
	v[0] = observe.Family(v[0])
	if set := s.find(v); set != nil {
		return set
	}
	return s.add(v)
}

func (s *series) find(v values) metric.MeasurementOption {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.sets[s.withinLimits(v)]
}

func (s *series) add(v values) metric.MeasurementOption {
	s.mu.Lock()
	defer s.mu.Unlock()
	v = s.withinLimits(v)
	if set := s.sets[v]; set != nil {
		return set // another goroutine added it first
	}
	attrs := make([]attribute.KeyValue, len(s.keys))
	for i, key := range s.keys {
		attrs[i] = textAttribute(key, v[i])
	}
	s.sets[v] = metric.WithAttributeSet(attribute.NewSet(attrs...))
	s.perLabel[v[0]]++
	return s.sets[v]
}

// withinLimits returns v or, if a new series for it would pass a limit, the
// values to count it under. The caller holds mu.
func (s *series) withinLimits(v values) values {
	if s.sets[v] == nil && s.perLabel[v[0]] >= maxPerLabel {
		v = values{v[0], other, other}
	}
	if s.sets[v] == nil && len(s.sets) >= maxSeries {
		v = values{other, other, other}
	}
	return v
}

func textAttribute(key, text string) attribute.KeyValue {
	return attribute.String(key, printable(text))
}

// printable keeps one bad label from failing a whole export, which must be UTF-8.
func printable(text string) string {
	const maxText = 500
	return strings.ToValidUTF8(describe.Clip(text, maxText), "\uFFFD")
}
