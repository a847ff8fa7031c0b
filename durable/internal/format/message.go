package format

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
)

// An Event is an encoded event, with what it keeps from its sender for as long
// as it waits: in an inbox, postponed, or as a dead letter.
type Event struct {
	Version int             `json:"version,omitempty"`
	Name    string          `json:"name,omitempty"`
	Body    json.RawMessage `json:"body,omitempty"`
	Calls   []string        `json:"calls,omitempty"` // the addresses of the open Replies in Body
	Origin
}

// An Origin is what a sender's context says of an event.
type Origin struct {
	ID         string            `json:"id,omitempty"`         // a Digest
	Idempotent bool              `json:"idempotent,omitempty"` // the key is to keep the reply with the id
	Call       string            `json:"call,omitempty"`       // if so, which of Calls is the sender's own
	Trace      map[string]string `json:"trace,omitempty"`
}

// Size bounds the length of e's encoding.
func (e *Event) Size() int {
	n := 80 + TextSize(e.Name) + len(e.Body) + CallsSize(e.Calls) + traceSize(e.Trace)
	if e.ID != "" {
		n += 40 + len(e.ID) + len(e.Call)
	}
	return n
}

// TextSize bounds the length of a string's encoding, as JSON or as a [Name].
func TextSize(s string) int {
	const longestEscape = len(`\u0000`)
	n := len(`""`)
	for _, c := range []byte(s) {
		isPlain := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-'
		if isPlain {
			n++
		} else {
			n += longestEscape
		}
	}
	return n
}

// CallsSize is the length of the encoding of addresses.
func CallsSize(addresses []string) (n int) {
	for _, a := range addresses {
		n += len(a) + 3
	}
	return n
}

func traceSize(trace map[string]string) (n int) {
	for name, value := range trace {
		n += TextSize(name) + TextSize(value) + 12
	}
	return n
}

// An Op is what a Message asks for.
type Op string

const (
	Handle  Op = ""        // handle the event
	Delete  Op = "delete"  // remove the machine
	Wake    Op = "wake"    // deal with the deadlines that are due by At
	Resume  Op = "resume"  // resume the tasks that this host is not running
	Done    Op = "done"    // forget Task, which has returned
	Lost    Op = "lost"    // resume Task, which has panicked
	Retry   Op = "retry"   // handle a dead letter of Task or Timer, unless that was cancelled
	Discard Op = "discard" // forget a dead letter of Task or Timer
	Answer  Op = "answer"  // keep Reply with ID, or if Final is set, free ID
	Force   Op = "force"   // change to State, if the record is still at Revision
	Attempt Op = "attempt" // count attempt N of the activity Task, which is ready to run
	Failed  Op = "failed"  // attempt N of the activity Task has failed with Err
	Restart Op = "restart" // start afresh the activity Task, whose failure was a dead letter
)

var ops = []Op{Handle, Delete, Wake, Resume, Done, Lost, Retry, Discard, Answer, Force, Attempt, Failed, Restart}

// A Message is one entry in a partition's inbox.
type Message struct {
	// Format is the oldest that can read it, or 0 for the first. That lets hosts of
	// an earlier release go on handling ordinary events. It must be the first field.
	Format int `json:"format,omitempty"`

	Key []byte `json:"key"`
	Op  Op     `json:"op,omitempty"`
	Event
	At    int64  `json:"at,omitempty"`
	Task  string `json:"task,omitempty"`  // a Task's ID
	N     uint64 `json:"n,omitempty"`     // counts the task's emits from 1
	Timer string `json:"timer,omitempty"` // a Timer's ID
	Reply *Reply `json:"reply,omitempty"`

	// For Failed.
	Err   *Fault `json:"error,omitempty"`
	Final bool   `json:"final,omitempty"` // there will be no other attempt, and no event

	// For Force.
	Revision uint64          `json:"revision,omitempty"`
	State    json.RawMessage `json:"state,omitempty"`
	Note     string          `json:"note,omitempty"`
}

func (m *Message) check() error {
	switch {
	case m.Format > Current:
		return fmt.Errorf("format %d", m.Format)
	case !slices.Contains(ops, m.Op):
		return fmt.Errorf("op %.40q", m.Op)
	}
	return nil
}

// SetFormat precedes the encoding of m.
func (m *Message) SetFormat() {
	m.Format = 0
	if m.Idempotent || !slices.Contains([]Op{Handle, Delete, Wake, Resume, Done, Lost}, m.Op) {
		m.Format = 2
	}
}

// NeededBy returns the oldest format that can read an encoded Message.
func NeededBy(message []byte) int {
	if bytes.HasPrefix(message, []byte(`{"format":2,`)) {
		return 2
	}
	return 1
}

// IsCompact reports whether data is a JSON object on one line, as encoding/json writes it.
func IsCompact(data []byte) bool {
	return bytes.HasPrefix(data, []byte("{")) && bytes.HasSuffix(data, []byte("}")) && bytes.IndexByte(data, '\n') < 0
}

// A Position is a Message's place in its inbox. Its numbers are the backend's own.
type Position [2]uint64

// Before reports whether p comes before q.
func (p Position) Before(q Position) bool { return p[0] < q[0] || p[0] == q[0] && p[1] < q[1] }

// A Reply is the result of a call.
type Reply struct {
	To   string          `json:"to"`
	Body json.RawMessage `json:"body,omitempty"`
	Err  *Fault          `json:"error,omitempty"`
}

// Size bounds the length of the encoding of r, which may be nil.
func (r *Reply) Size() int {
	if r == nil {
		return 0
	}
	return 32 + len(r.To) + len(r.Body) + r.Err.Size()
}

// maxKeptReplies is how many bytes of a commit's replies a backend must keep.
const maxKeptReplies = 8 << 10

// Keepable returns what a backend must keep of a commit's replies, for the next host to
// send if this one dies between the commit and sending them.
func Keepable(replies []Reply) (kept []Reply) {
	room := maxKeptReplies
	for _, r := range replies {
		if len(r.Body)+r.Err.Size() > room/2 {
			r = Reply{To: r.To, Err: &Fault{Text: "durable: the call took effect, but its reply was lost with its host"}}
		}
		room -= r.Size()
		if room < 0 {
			break
		}
		kept = append(kept, r)
	}
	return kept
}

// A DeadLetter is an event that was given up on.
type DeadLetter struct {
	Stamp
	Key   []byte `json:"key"`
	Event Event  `json:"event"`
	Err   Fault  `json:"error"`
	Time  int64  `json:"time"`

	// At most one of these says that the event is the machine's own.
	Task   string `json:"task,omitempty"`   // the ID of the Task that emitted it
	Timer  string `json:"timer,omitempty"`  // the ID of its Timer
	Resume bool   `json:"resume,omitempty"` // there is no event: it was Kind.Resume that failed

	// Activity says that Task failed with no event. Event has its name and input.
	Activity bool `json:"activity,omitempty"`
}

// A Change is one step in a key's history.
type Change struct {
	Revision uint64          `json:"revision"` // of the record after the step
	Time     int64           `json:"time"`
	Version  int             `json:"version,omitempty"` // of the Kind that wrote From and To
	From     json.RawMessage `json:"from,omitempty"`    // nil for the step that created the machine
	To       json.RawMessage `json:"to"`
	Cause    string          `json:"cause"`
	Event    Event           `json:"event,omitzero"`
	Note     string          `json:"note,omitempty"`
	Final    bool            `json:"final,omitempty"`
}

// Size bounds the length of c's encoding.
func (c *Change) Size() int {
	return 192 + len(c.From) + len(c.To) + c.Event.Size() + TextSize(c.Note)
}
