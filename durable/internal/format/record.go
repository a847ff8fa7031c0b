package format

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"
)

// A Record is all there is to one key.
type Record struct {
	Stamp
	Key []byte `json:"key"`

	// Revision goes up by one with each step. A machine's first is taken from the
	// clock, so that none repeats after the key has been deleted and forgotten.
	Revision uint64 `json:"revision,omitempty"`

	Machine
	Wake    int64   `json:"wake,omitempty"`    // when a host must next look at it, or 0
	IDs     []ID    `json:"ids,omitempty"`     // the latest few
	Spilled int64   `json:"spilled,omitempty"` // until when others are stored apart from the record
	History History `json:"history,omitzero"`
}

// Upgrade brings a record of format 1, which was stored at the given time, to the
// current format. That format has no times, so this is the best that is known of each.
func (r *Record) Upgrade(stored int64) {
	r.Stamp = Now
	if !r.Exists() {
		return
	}
	r.Created, r.Entered, r.Updated = stored, stored, stored
	r.Revision = uint64(stored / int64(time.Millisecond))
	r.Wake = 0
	if len(r.Timers) > 0 {
		r.Wake = max(r.Timers[0].Deadline, 1)
	}
}

// IsCurrentRecord reports whether data begins and ends as this release writes a record.
func IsCurrentRecord(data []byte) bool {
	return IsCompact(data) && bytes.HasPrefix(data, fmt.Appendf(nil, `{"format":%d,`, Current))
}

// A Machine is the part of a Record that steps change and Delete removes.
type Machine struct {
	Version   int             `json:"version,omitempty"`
	State     json.RawMessage `json:"state,omitempty"`
	Parents   json.RawMessage `json:"parents,omitempty"` // an array of the state's ancestors, innermost first
	Data      json.RawMessage `json:"data,omitempty"`
	Calls     []string        `json:"calls,omitempty"` // the addresses of the open Replies in Data
	Final     bool            `json:"final,omitempty"`
	Err       *Fault          `json:"error,omitempty"`
	Postponed []Event         `json:"postponed,omitempty"` // in the order of replay
	Timers    []Timer         `json:"timers,omitempty"`    // in the order of expiry
	Tasks     []Task          `json:"tasks,omitempty"`     // in the order started

	Created int64 `json:"created,omitempty"`
	Entered int64 `json:"entered,omitempty"` // the last change of state
	Updated int64 `json:"updated,omitempty"` // the last step
	Retain  int64 `json:"retain,omitempty"`  // if it is final, for how long after Updated it is kept; 0 is for ever

	// These are set while Kind.Resume fails.
	ResumeFailures int   `json:"resumeFailures,omitempty"`
	ResumeAt       int64 `json:"resumeAt,omitempty"` // when to try it again
}

// Exists reports whether there is a machine.
func (m *Machine) Exists() bool { return m.State != nil }

// A Name is that of a timeout or task. It is stored percent-encoded, since it
// must come back the same whatever bytes it has.
type Name string

func (n Name) MarshalText() ([]byte, error) { return []byte(url.PathEscape(string(n))), nil }

func (n *Name) UnmarshalText(text []byte) error {
	s, err := url.PathUnescape(string(text))
	*n = Name(s)
	return err
}

// The values of Timer.Kind.
const (
	StateTimer = "state"
	EventTimer = "event"
	NamedTimer = "named"
	EveryTimer = "every"
)

// A Timer is an armed timeout.
type Timer struct {
	Kind     string `json:"kind"`
	Name     Name   `json:"name,omitempty"`
	Level    int    `json:"level,omitempty"` // of a state timeout's state; the outermost is 0
	Deadline int64  `json:"deadline"`
	After    int64  `json:"after"`
	Event    Event  `json:"event"`

	// ID is set once its event has become a dead letter, which refers to it.
	ID string `json:"id,omitempty"`

	// Fired says that it has no event and never expires. It stays only to be
	// cancelled by whatever would have cancelled it, so that a retry of its dead
	// letter can tell whether that is still wanted.
	Fired bool `json:"fired,omitempty"`
}

// A TimerSlot is what two Timers of one machine cannot share.
type TimerSlot struct {
	Kind  string
	Name  Name
	Level int
}

// Slot returns t's slot. An Every is a named timeout.
func (t *Timer) Slot() TimerSlot {
	if t.Kind == EveryTimer {
		return TimerSlot{Kind: NamedTimer, Name: t.Name}
	}
	return TimerSlot{Kind: t.Kind, Name: t.Name, Level: t.Level}
}

// Size bounds the length of t's encoding.
func (t *Timer) Size() int {
	return 112 + TextSize(string(t.Name)) + t.Event.Size() + 2*len(t.ID) + 16*min(t.Level, 1)
}

func (t *Timer) isValid() bool {
	switch t.Kind {
	case StateTimer:
		return t.Name == "" && t.Level >= 0
	case EventTimer:
		return t.Name == "" && t.Level == 0
	case EveryTimer:
		return t.After > 0 && t.Level == 0
	}
	return t.Kind == NamedTimer && t.Level == 0
}

// A Task is one that has been started and not cancelled.
type Task struct {
	ID      string `json:"id"`
	Named   bool   `json:"named,omitempty"`
	Name    Name   `json:"name,omitempty"`
	Level   int    `json:"level,omitempty"`   // of a state task's state; the outermost is 0
	Emitted uint64 `json:"emitted,omitempty"` // the N of the last emit handled

	// A task that has returned is forgotten, unless it has dead letters. Then it
	// stays for the same reason as a Timer that has fired.
	DeadLetters int  `json:"deadLetters,omitempty"`
	Returned    bool `json:"returned,omitempty"`

	Activity Activity `json:"activity,omitzero"`
}

// IsActivity reports whether t has an Activity.
func (t *Task) IsActivity() bool { return t.Activity.Name != "" }

// NeedsHost reports whether t is lost unless some host is running it.
func (t *Task) NeedsHost() bool {
	return !t.Returned && t.Activity.Phase != Waiting && t.Activity.Phase != Reporting
}

// Size bounds the length of t's encoding.
func (t *Task) Size() int {
	n := 96 + TextSize(string(t.Name)) + 48*min(t.DeadLetters, 1)
	if a := &t.Activity; t.IsActivity() {
		n += 112 + TextSize(a.Name) + len(a.Input) + CallsSize(a.Calls) + traceSize(a.Trace) + TextSize(a.LastError)
	}
	return n
}

// An Activity is what lets any host go on with a Task.
type Activity struct {
	Name      string            `json:"name"`
	Input     json.RawMessage   `json:"input"`
	Calls     []string          `json:"calls,omitempty"` // the addresses of the open Replies in Input
	Trace     map[string]string `json:"trace,omitempty"`
	Phase     Phase             `json:"phase"`
	Attempts  int               `json:"attempts,omitempty"` // begun so far
	NextTry   int64             `json:"next,omitempty"`     // while it is Waiting
	LastError string            `json:"error,omitempty"`
}

// A Phase is what an Activity is doing.
type Phase string

const (
	Queued    Phase = "queued"    // waiting for a slot under its Limit
	Running   Phase = "running"   // making an attempt
	Waiting   Phase = "waiting"   // until NextTry
	Reporting Phase = "reporting" // its last message is in the inbox
)

// An ID is an id that has been spent.
type ID struct {
	ID    string `json:"id"` // its Digest
	Until int64  `json:"until"`

	// Freed says that it does not count after all, since its event was postponed
	// and then became a dead letter. The entry hides any that was spilled.
	Freed bool `json:"freed,omitempty"`

	// The rest is for an Idempotent event.
	Event   string   `json:"event,omitempty"`   // a Digest of it, without its Replies
	Version int      `json:"version,omitempty"` // of the Kind that encoded it
	Call    string   `json:"call,omitempty"`    // the address of its call, until that is answered
	Waiters []string `json:"waiters,omitempty"` // those of the repeats that wait for the answer
	Reply   *Reply   `json:"reply,omitempty"`   // the answer, with no address
}

// Size bounds the length of id's encoding.
func (id *ID) Size() int {
	return 128 + len(id.Event) + len(id.Call) + CallsSize(id.Waiters) + id.Reply.Size()
}

// A SpilledID is an ID that is stored apart from its record.
type SpilledID struct {
	Stamp
	ID
}

func (r *Record) check() error {
	holdsAny := len(r.Postponed)+len(r.Timers)+len(r.Tasks) > 0
	switch {
	case r.Exists() != (r.Data != nil):
		return errors.New("one of state and data is missing")
	case holdsAny && (r.Final || !r.Exists()):
		return errors.New("events, timers or tasks without a running machine")
	}
	return cmp.Or(checkTimers(r.Timers), checkTasks(r.Tasks), r.Stamp.check())
}

func checkTimers(timers []Timer) error {
	if !slices.IsSortedFunc(timers, func(a, b Timer) int { return cmp.Compare(a.Deadline, b.Deadline) }) {
		return errors.New("timers out of order")
	}
	taken := map[TimerSlot]bool{}
	for _, t := range timers {
		if !t.isValid() || taken[t.Slot()] {
			return fmt.Errorf("%.40q timer %.40q", t.Kind, t.Name)
		}
		taken[t.Slot()] = true
	}
	return nil
}

func checkTasks(tasks []Task) error {
	ids := map[string]bool{}
	names := map[Name]bool{}
	for _, t := range tasks {
		if ids[t.ID] || t.Named && names[t.Name] {
			return fmt.Errorf("task %.40q twice", t.Name)
		}
		ids[t.ID] = true
		if t.Named {
			names[t.Name] = true
		}
	}
	return nil
}
