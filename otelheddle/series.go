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
)

// An instrument has at most maxSeries, and one more for the rest. One label has
// at most maxPerLabel, and one more, so that a machine with endless states does
// not use up everyone's.
const (
	maxSeries   = 1000
	maxPerLabel = 100
	other       = "_OTHER"
)

// values go with the keys of a series. The first is a label.
type values [3]string

// series hands out the attribute sets of one instrument.
type series struct {
	keys []string

	mu       sync.RWMutex // guards all below
	sets     map[values]metric.MeasurementOption
	perLabel map[string]int
}

func newSeries(keys ...string) *series {
	return &series{keys: keys, sets: map[values]metric.MeasurementOption{}, perLabel: map[string]int{}}
}

// of returns the same result for the same values every time.
func (s *series) of(v values) metric.MeasurementOption {
	v[0] = observe.Family(v[0])
	s.mu.RLock()
	set := s.sets[s.admitted(v)]
	s.mu.RUnlock()
	if set != nil {
		return set
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if v = s.admitted(v); s.sets[v] == nil {
		attrs := make([]attribute.KeyValue, len(s.keys))
		for i, key := range s.keys {
			attrs[i] = attribute.String(key, printable(v[i]))
		}
		s.sets[v] = metric.WithAttributeSet(attribute.NewSet(attrs...))
		s.perLabel[v[0]]++
	}
	return s.sets[v]
}

// admitted returns v, or what stands for it past the limits. The caller holds the lock.
func (s *series) admitted(v values) values {
	if s.sets[v] == nil && s.perLabel[v[0]] >= maxPerLabel {
		v = values{v[0], other, other}
	}
	if s.sets[v] == nil && len(s.sets) >= maxSeries {
		v = values{other, other, other}
	}
	return v
}

// printable keeps one bad label from failing a whole export, which must be UTF-8.
func printable(text string) string {
	const maxText = 500
	return strings.ToValidUTF8(describe.Clip(text, maxText), "\uFFFD")
}
