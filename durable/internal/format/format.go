// Package format defines what durable machines store. It is the code behind
// docs/durable-format.md, and a change here is a change of format.
//
// Times are nanoseconds since the Unix epoch. Keys are []byte because JSON
// would mangle a string that is not UTF-8.
package format

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
)

// Current is the format that this release writes, and the newest that it reads.
const Current = 1

// ErrNewer is for anything that only a later release or Version can read.
var ErrNewer = errors.New("durable: written by a newer version")

// A Stamp begins every message.
type Stamp struct {
	Format int `json:"format"`
}

// Now is the Stamp for what is written.
var Now = Stamp{Current}

// An Event is an encoded event.
type Event struct {
	Version int             `json:"version,omitempty"`
	Name    string          `json:"name,omitempty"`
	Body    json.RawMessage `json:"body,omitempty"`
	Calls   []string        `json:"calls,omitempty"` // the addresses of the open Replies in Body
}

// Size bounds the length of e's encoding.
func (e *Event) Size() int { return 80 + TextSize(e.Name) + len(e.Body) + CallsSize(e.Calls) }

// TextSize bounds the length of a string's encoding.
func TextSize(s string) int { return 6*len(s) + 2 }

// CallsSize is the length of the encoding of addresses.
func CallsSize(addresses []string) (n int) {
	for _, a := range addresses {
		n += len(a) + 3
	}
	return n
}

// An Op is what a Letter asks for.
type Op string

const (
	Handle Op = ""       // the event
	Delete Op = "delete" // the key
	Wake   Op = "wake"   // fire the timeouts that are due by At
	Resume Op = "resume" // the tasks that this host is not running
	Done   Op = "done"   // the task has returned
	Lost   Op = "lost"   // the task has panicked
)

// A Letter is one entry in a partition's inbox.
type Letter struct {
	Key []byte `json:"key"`
	Op  Op     `json:"op,omitempty"`
	Event
	ID   string `json:"id,omitempty"` // a Digest
	At   int64  `json:"at,omitempty"`
	Task string `json:"task,omitempty"`
	N    uint64 `json:"n,omitempty"` // counts the task's emits from 1
}

// A Pack is one message in an inbox.
type Pack struct {
	Stamp
	Letters []Letter `json:"letters"`
}

// Enclose returns the Pack of some encoded Letters.
func Enclose(letters ...[]byte) []byte {
	n := 32
	for _, l := range letters {
		n += len(l) + 1
	}
	pack := fmt.Appendf(make([]byte, 0, n), `{"format":%d,"letters":[`, Current)
	for i, l := range letters {
		if i > 0 {
			pack = append(pack, ',')
		}
		pack = append(pack, l...)
	}
	return append(pack, "]}"...)
}

// A Position is a Letter's place: its Pack's sequence number and its index.
type Position [2]uint64

// Before reports whether p comes before q.
func (p Position) Before(q Position) bool { return p[0] < q[0] || p[0] == q[0] && p[1] < q[1] }

// A Record is all there is to one key.
type Record struct {
	Stamp
	Key    []byte   `json:"key"`
	Cursor Position `json:"cursor"` // of the last Letter that took effect
	Machine
	Wake    int64   `json:"wake,omitempty"`    // when the server will next send a Wake
	IDs     []ID    `json:"ids,omitempty"`     // the latest few
	Spilled int64   `json:"spilled,omitempty"` // until when others are in messages of their own
	Replies []Reply `json:"replies,omitempty"` // of the commit that wrote it
}

// A Machine is the part of a Record that a step replaces and Delete removes.
type Machine struct {
	Version   int             `json:"version,omitempty"`
	State     json.RawMessage `json:"state,omitempty"`
	Data      json.RawMessage `json:"data,omitempty"`
	Calls     []string        `json:"calls,omitempty"` // the addresses of the open Replies in Data
	Final     bool            `json:"final,omitempty"`
	Err       *Fault          `json:"error,omitempty"`
	Postponed []Event         `json:"postponed,omitempty"` // in the order of replay
	Timers    []Timer         `json:"timers,omitempty"`    // in the order of expiry
	Tasks     []Task          `json:"tasks,omitempty"`     // in the order started
}

// Exists reports whether there is a machine.
func (m *Machine) Exists() bool { return m.State != nil }

// Size bounds the length of m's encoding.
func (m *Machine) Size() int {
	n := 128 + len(m.State) + len(m.Data) + CallsSize(m.Calls)
	for i := range m.Postponed {
		n += m.Postponed[i].Size()
	}
	for _, t := range m.Timers {
		n += 112 + TextSize(string(t.Name)) + t.Event.Size()
	}
	for _, t := range m.Tasks {
		n += 96 + TextSize(string(t.Name))
	}
	return n
}

// A Name is that of a timeout or task. It is stored percent-encoded, since it
// must come back the same whatever bytes it has.
type Name string

func (n Name) MarshalText() ([]byte, error) { return []byte(url.PathEscape(string(n))), nil }

func (n *Name) UnmarshalText(text []byte) error {
	s, err := url.PathUnescape(string(text))
	*n = Name(s)
	return err
}

// TimerKinds lists the values of Timer.Kind in the order of engine.Kind.
var TimerKinds = []string{"state", "event", "named", "every"}

// A Timer is an armed timeout.
type Timer struct {
	Kind     string `json:"kind"`
	Name     Name   `json:"name,omitempty"`
	Deadline int64  `json:"deadline"`
	After    int64  `json:"after"`
	Event    Event  `json:"event"`
}

// A Task is a Work that has been started, and has neither returned nor been
// cancelled.
type Task struct {
	ID      string `json:"id"`
	Named   bool   `json:"named,omitempty"`
	Name    Name   `json:"name,omitempty"`
	Emitted uint64 `json:"emitted,omitempty"` // the N of the last emit handled
}

// An ID is a Digest of an id that has been used.
type ID struct {
	ID    string `json:"id"`
	Until int64  `json:"until"`
}

// A Reply is the result of a call.
type Reply struct {
	To   string          `json:"to"`
	Body json.RawMessage `json:"body,omitempty"`
	Err  *Fault          `json:"error,omitempty"`
}

// A DeadLetter is an event that was given up on.
type DeadLetter struct {
	Stamp
	Key   []byte `json:"key"`
	Event Event  `json:"event"`
	Err   Fault  `json:"error"`
	Time  int64  `json:"time"`
}

// A Note is one of the small messages. Each has only its own fields.
type Note struct {
	Stamp
	Host  string `json:"host,omitempty"`  // a claim
	Key   []byte `json:"key,omitempty"`   // the mark of a key with tasks
	Until int64  `json:"until,omitempty"` // a spilled id
}

// Encode returns n's message.
func (n Note) Encode() []byte {
	n.Stamp = Now
	data, _ := json.Marshal(n) // it has no field that can fail
	return data
}

// A message is what Decode can read.
type message[T any] interface {
	*T
	check() error
}

// Decode reads a message, which may hold any bytes.
func Decode[T any, P message[T]](data []byte) (T, error) {
	var v, zero T
	err := json.Unmarshal(data, &v)
	if err == nil {
		err = P(&v).check()
	}
	if err == nil {
		return v, nil
	}
	// A later format need not fit these types at all.
	if s := (Stamp{}); json.Unmarshal(data, &s) == nil && s.Format > Current {
		return zero, Newer(s.Format)
	}
	return zero, fmt.Errorf("durable: malformed %T: %w", v, err)
}

// Newer returns the error for meeting a later format.
func Newer(format int) error {
	return fmt.Errorf("%w: stored format %d is newer than %d, the latest that this release reads", ErrNewer, format, Current)
}

func (s *Stamp) check() error {
	if s.Format != Current {
		return fmt.Errorf("format %d", s.Format)
	}
	return nil
}

func (p *Pack) check() error {
	for _, l := range p.Letters {
		if !slices.Contains([]Op{Handle, Delete, Wake, Resume, Done, Lost}, l.Op) {
			return fmt.Errorf("op %.40q", l.Op)
		}
	}
	return p.Stamp.check()
}

func (r *Record) check() error {
	held := len(r.Postponed) + len(r.Timers) + len(r.Tasks)
	switch {
	case r.Exists() != (r.Data != nil):
		return errors.New("one of state and data is missing")
	case held > 0 && (r.Final || !r.Exists()):
		return errors.New("events, timers or tasks without a running machine")
	case !slices.IsSortedFunc(r.Timers, func(a, b Timer) int { return cmp.Compare(a.Deadline, b.Deadline) }):
		return errors.New("timers out of order")
	}
	type slot struct {
		kind string
		name Name
	}
	var taken map[slot]bool
	if held > 0 {
		taken = map[slot]bool{}
	}
	take := func(s slot) bool { free := !taken[s]; taken[s] = true; return free }
	for _, t := range r.Timers {
		kind := slices.Index(TimerKinds, t.Kind)
		named := kind >= 2
		if kind < 0 || !named && t.Name != "" || t.Kind == "every" && t.After <= 0 || !take(slot{TimerKinds[min(kind, 2)], t.Name}) {
			return fmt.Errorf("%.40q timer %.40q", t.Kind, t.Name)
		}
	}
	for _, t := range r.Tasks {
		if !take(slot{"task", Name(t.ID)}) || t.Named && !take(slot{"named task", t.Name}) {
			return fmt.Errorf("task %.40q twice", t.Name)
		}
	}
	return r.Stamp.check()
}
