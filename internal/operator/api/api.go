// Package api is the HTTP protocol between durable.AdminHandler and the heddle
// command: its messages, its server and its client. docs/durable-admin.md
// describes it.
//
// The command uses it for a directory or a database too, by serving an engine
// of its own in memory. So every way to reach machines runs the same code.
//
// The last element of a request's path names the operation, which lets a program
// mount the handler anywhere. Arguments are in the query, which can carry any
// bytes, as a key may have. Answers are JSON. A long one is a stream of lines,
// whose last says that nothing is missing, or what went wrong.
package api

import (
	"encoding/json"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/heddle-go/heddle/internal/hook/admin"
)

// Protocol is the version of this protocol. Additions do not change it.
const Protocol = 1

// The types here are also what the command prints with -json. Users' scripts
// read them, so a field can be added, and none changed.

// Info describes what a handler serves.
type Info struct {
	Protocol  int      `json:"protocol"`
	Namespace string   `json:"namespace"`
	Kinds     []string `json:"kinds"`
	Writable  bool     `json:"writable"`
}

// A Key is a machine's. JSON's strings cannot hold every key, so one that is not
// UTF-8 has its bytes too.
type Key struct {
	Kind     string `json:"kind"`
	Key      string `json:"key"`
	KeyBytes []byte `json:"keyBytes,omitempty"`
}

func keyOf(kind, key string) Key {
	if utf8.ValidString(key) {
		return Key{Kind: kind, Key: key}
	}
	return Key{kind, key, []byte(key)}
}

// Exact returns the key itself.
func (k Key) Exact() string {
	if k.KeyBytes != nil {
		return string(k.KeyBytes)
	}
	return k.Key
}

// A Census counts the machines of one kind, and the events that wait for them.
type Census struct {
	Kind          string    `json:"kind"`
	States        []Count   `json:"states"`
	Waiting       int       `json:"waiting"`
	OldestWaiting time.Time `json:"oldestWaiting,omitzero"`
}

// A Count is the number of machines in one state.
type Count struct {
	State    json.RawMessage   `json:"state"`
	Parents  []json.RawMessage `json:"parents,omitempty"` // outermost first
	Machines int               `json:"machines"`
	Final    int               `json:"final"`
}

// A Machine is one as last committed. The fields are as in [admin.Machine].
type Machine struct {
	Key
	State     json.RawMessage   `json:"state"`
	Parents   []json.RawMessage `json:"parents,omitempty"` // outermost first
	Final     bool              `json:"final"`
	Error     string            `json:"error,omitempty"`
	Revision  uint64            `json:"revision"`
	Version   int               `json:"version"`
	Created   time.Time         `json:"created"`
	Entered   time.Time         `json:"entered"`
	Updated   time.Time         `json:"updated"`
	Data      json.RawMessage   `json:"data"`
	Timeouts  []Timeout         `json:"timeouts,omitempty"`
	Tasks     []Task            `json:"tasks,omitempty"`
	Postponed []Event           `json:"postponed,omitempty"`
	Cursor    string            `json:"cursor"`
}

// An Event is a stored event.
type Event struct {
	Name string          `json:"name,omitempty"`
	Body json.RawMessage `json:"body,omitempty"`
}

// A Timeout is one that is armed.
type Timeout struct {
	Kind     string    `json:"kind"`
	Name     string    `json:"name,omitempty"`
	Deadline time.Time `json:"deadline"`
	Event    Event     `json:"event"`
}

// A Task is one that has been started and has not ended.
type Task struct {
	Name      string    `json:"name,omitempty"`
	Activity  string    `json:"activity,omitempty"`
	Attempts  int       `json:"attempts,omitempty"`
	LastError string    `json:"lastError,omitempty"`
	NextTry   time.Time `json:"nextTry,omitzero"`
}

// A Change is one step in a machine's history.
type Change struct {
	Time     time.Time       `json:"time"`
	Revision uint64          `json:"revision"`
	From     json.RawMessage `json:"from,omitempty"`
	To       json.RawMessage `json:"to"`
	Cause    string          `json:"cause"`
	Event    Event           `json:"event,omitzero"`
	Note     string          `json:"note,omitempty"`
}

// A DeadLetter is an event that could not be handled.
type DeadLetter struct {
	ID string `json:"id"`
	Key
	Time    time.Time `json:"time"`
	Event   Event     `json:"event"`
	Version int       `json:"version"`
	Error   string    `json:"error"`
}

// Progress says how many of a backup's items have been restored.
type Progress struct {
	Done  int `json:"done"`
	Total int `json:"total"`
}

// A line is one of a stream, and has one field set. An answer whose status is not 200 is a line too.
type line[T any] struct {
	Item  *T     `json:"item,omitempty"`
	End   bool   `json:"end,omitempty"`
	Error string `json:"error,omitempty"`
}

func outermostFirst(parents []json.RawMessage) []json.RawMessage {
	parents = slices.Clone(parents)
	slices.Reverse(parents)
	return parents
}

func machineOf(kind string, m admin.Machine) Machine {
	out := Machine{
		Key:      keyOf(kind, m.Key),
		State:    m.State,
		Parents:  outermostFirst(m.Parents),
		Final:    m.Final,
		Error:    m.Error,
		Revision: m.Revision,
		Version:  m.Version,
		Created:  m.Created,
		Entered:  m.Entered,
		Updated:  m.Updated,
		Data:     m.Data,
		Cursor:   m.Cursor,
	}
	for _, t := range m.Timeouts {
		out.Timeouts = append(out.Timeouts, Timeout{t.Kind, t.Name, t.Deadline, Event(t.Event)})
	}
	for _, t := range m.Tasks {
		out.Tasks = append(out.Tasks, Task{t.Name, t.Activity, t.Attempts, t.LastError, t.NextTry})
	}
	for _, e := range m.Postponed {
		out.Postponed = append(out.Postponed, Event(e))
	}
	return out
}

func changeOf(c admin.Change) Change {
	return Change{c.Time, c.Revision, c.From, c.To, c.Cause, Event(c.Event), c.Note}
}

func deadLetterOf(kind string, d admin.DeadLetter) DeadLetter {
	return DeadLetter{d.ID, keyOf(kind, d.Key), d.Time, Event(d.Event), d.Version, d.Error}
}
