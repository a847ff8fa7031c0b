package machinetest

import (
	"fmt"
	"reflect"
	"time"

	"github.com/heddle-go/heddle/internal/value/deep"
)

// omissions is the set of things that a live machine could meet, and that the
// search had occasion to leave out. They go to Report.Omitted.
type omissions uint8

const (
	omittedEmits omissions = 1 << iota
	omittedSignals
	omittedBacklog
	omittedDrops
	omittedTime
)

func (s *stepper[S, D, E]) omit(what omissions) { s.omissions |= what }

func (s *stepper[S, D, E]) omissionList() (list []string) {
	add := func(what omissions, text string) {
		if s.omissions&what != 0 {
			list = append(list, text)
		}
	}
	add(omittedEmits, "what tasks emit (set Emits)")
	add(omittedSignals, "some ways of being stopped from outside (set Stops and Kills)")
	add(omittedBacklog, fmt.Sprintf("more than %d events for OnDrop from one stop or one cancelled task (raise Backlog)", s.backlog()))
	add(omittedDrops, "events that are lost when a timeout stops the machine (return StopIfIdle, or set OnDrop)")
	add(omittedTime, "the passing of time: Now stood still (use a Driver)")
	return list
}

// muchLater is far enough on to pass any deadline, and falls on another day of
// the week and at another time of day.
const muchLater = 50*365*24*time.Hour + 13*time.Hour + 37*time.Minute + 41*time.Second

// probeClock takes a step that has read the clock again, much later. A machine
// that only notes the time does the same as before, apart from what it notes. One
// that does anything else has behaviour that the search cannot reach.
func (s *stepper[S, D, E]) probeClock(n *node[S, D, E], local, inputID uint32) {
	s.omit(omittedTime)
	if s.dependsOnTime {
		return
	}
	s.dependsOnTime = s.timelessResult(n, local, inputID, 0) != s.timelessResult(n, local, inputID, muchLater)
}

// timelessResult takes a step at a given time, and describes all of its result
// but what could be a reading of the clock.
func (s *stepper[S, D, E]) timelessResult(n *node[S, D, E], local, inputID uint32, now time.Duration) string {
	n.now = now
	defer func() { n.now = 0 }()
	var err error
	s.codec.Twice(func() { err = s.attempt(n, local, inputID) })
	if err != nil {
		return "failed"
	}

	result := []any{n.stopped, n.state(), &n.frozen}
	if reflect.ValueOf(n.state()).Kind() != reflect.Struct {
		result = append(result, deep.Format(n.state())) // an int64 that is a state is no time
	}
	// Each message counts by itself, since their order may be a map's.
	sent := make(map[string]int)
	for _, m := range s.outbox {
		sent[s.codec.TimelessFingerprint([]any{m.to, s.eventOf(m)})]++
	}
	return s.codec.TimelessFingerprint(append(result, sent))
}
