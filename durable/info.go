package durable

import (
	"encoding/json"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/host"
)

// Info is all that is stored of a machine, as last committed.
type Info[S, D any] struct {
	Record[S, D]
	Key string

	// Revision grows with each step, and not with an activity's attempts. It never
	// repeats for a key, even one that is deleted. [Fleet.Force] takes it.
	Revision uint64

	// Entered is the time of the last change of state, and Updated of the last step.
	Created, Entered, Updated time.Time

	Timeouts  []TimeoutInfo // in the order of expiry
	Tasks     []TaskInfo    // in the order started
	Postponed []Event       // in the order of replay

	// Cursor is set by [Fleet.List], for [Query.After].
	Cursor string
}

// A TimeoutInfo describes a timeout that is armed.
type TimeoutInfo struct {
	Kind     string // "state", "event", "named" or "every"
	Name     string // of the last two
	Deadline time.Time
	Event    Event
}

// A TaskInfo describes a task that has been started and has not ended.
type TaskInfo struct {
	Name string // "" for a state's task

	// The rest is zero unless it is an [Activity].
	Activity  string
	Input     json.RawMessage
	Attempts  int       // begun so far
	LastError string    // of the latest attempt that failed, shortened
	NextTry   time.Time // zero unless it is pausing between attempts
}

// infoOf decodes a record, or fails with ErrNotFound if that has no machine.
func infoOf[S comparable, D, E any](k *cell.TypedKind[S, D, E], key string, rec *format.Record) (Info[S, D], error) {
	record, err := recordOf(k, key, rec)
	if err != nil {
		return Info[S, D]{}, err
	}
	info := Info[S, D]{
		Record: record, Key: key, Revision: rec.Revision,
		Created: host.TimeOf(rec.Created), Entered: host.TimeOf(rec.Entered), Updated: host.TimeOf(rec.Updated),
	}
	for _, t := range rec.Timers {
		if !t.Fired {
			info.Timeouts = append(info.Timeouts, TimeoutInfo{t.Kind, string(t.Name), host.TimeOf(t.Deadline), currentEvent(k, &t.Event)})
		}
	}
	for _, t := range rec.Tasks {
		if a := &t.Activity; !t.Returned {
			info.Tasks = append(info.Tasks, TaskInfo{string(t.Name), a.Name, a.Input, a.Attempts, a.LastError, host.TimeOf(a.NextTry)})
		}
	}
	for _, ev := range rec.Postponed {
		info.Postponed = append(info.Postponed, currentEvent(k, &ev))
	}
	return info, nil
}

// currentEvent migrates an event. One that cannot be is still worth showing as it is.
func currentEvent[S comparable, D, E any](k *cell.TypedKind[S, D, E], stored *format.Event) Event {
	name, body, err := k.CurrentEvent(stored)
	if err != nil {
		return Event{stored.Name, stored.Body}
	}
	return Event{name, body}
}
