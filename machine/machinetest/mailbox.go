package machinetest

import (
	"sync"

	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/drive"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/machine"
)

// A mailbox holds the events that a machine has accepted and not yet looked at.
type mailbox[E any] struct {
	// mu guards the fields below. It is for the children in a Driver's
	// machine's scope, which are real goroutines and may send to Self.
	mu    sync.Mutex
	queue []mail[E]

	// These two last for one move of a search or of a Replay.
	full bool      // other senders have taken all the room
	late []mail[E] // what tasks will emit after a stop has cancelled them
}

// A mail is an event in a mailbox.
type mail[E any] struct {
	engine.Item[E]
	from sender
	task uint64 // if it is from a task, the task's generation
}

// A sender is where an event in a mailbox came from.
type sender uint8

const (
	fromSelf sender = iota
	fromOutside
	fromNode
	fromTask
)

// String returns the word for such an event in a transcript.
func (s sender) String() string { return [...]string{"self", "send", "deliver", "emit"}[s] }

// reset empties the mailbox. No other goroutine may be using it.
func (b *mailbox[E]) reset() { b.queue, b.full, b.late = nil, false, nil }

func (b *mailbox[E]) len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.queue)
}

// take removes the oldest event.
func (b *mailbox[E]) take() (m mail[E], ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == 0 {
		return m, false
	}
	m, b.queue = b.queue[0], b.queue[1:]
	return m, true
}

// waitingCalls returns the calls whose events are in the mailbox.
func (b *mailbox[E]) waitingCalls() (calls []call.Ticket) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range b.queue {
		if m.Call.IsCall() {
			calls = append(calls, m.Call)
		}
	}
	return calls
}

// Leftover removes an event that a machine which is stopping will never handle.
func (r *runner[S, D, E]) Leftover() (engine.Item[E], bool) {
	b := &r.mailbox
	m, ok := b.take()
	if !ok && len(b.late) > 0 {
		m, b.late, ok = b.late[0], b.late[1:], true
	}
	return m.Item, ok
}

// post accepts an event, or returns the error that its sender gets. Only the
// machine's own sends find the mailbox full: any other sender would have waited.
func (r *runner[S, D, E]) post(m mail[E]) error {
	b := &r.mailbox
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case m.from != fromTask && !r.life.TakesSends():
		return r.life.Refusal()
	case m.from == fromSelf && (b.full || !r.hasRoom(len(b.queue))):
		return r.labelled(machine.ErrMailboxFull)
	}
	b.queue = append(b.queue, m)
	return nil
}

// hasRoom reports whether the mailbox takes another event when that many are waiting.
func (r *runner[S, D, E]) hasRoom(waiting int) bool {
	capacity := drive.Internal(&r.spec).Capacity()
	return capacity == machine.Unbounded || waiting < capacity
}

// handleMail handles the oldest event in the mailbox, and reports whether there
// was one.
func (r *runner[S, D, E]) handleMail() bool {
	m, ok := r.mailbox.take()
	switch {
	case !ok:
	case m.from == fromTask:
		r.deliverFromTask(m.task, m.Event)
	default:
		r.deliver(m.from.String(), m.Item)
	}
	return ok
}

// deliverFromTask handles what the task of that generation has emitted, or drops it
// if the task has been cancelled.
func (r *runner[S, D, E]) deliverFromTask(gen uint64, ev E) {
	t, live := r.life.Engine.Task(gen)
	if !live {
		r.discard(ev)
		return
	}
	if r.host.IsLastEvent(t) {
		r.life.Engine.Finished(gen)
	}
	r.deliver("emit", engine.Item[E]{Event: ev})
}
