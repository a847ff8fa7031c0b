package machine

import (
	"context"
	"math"
	"reflect"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// A mailbox is two batches of bare events. Senders append to one under the
// machine's lock; the runner works through the other with no lock, and then
// swaps them. Whatever else there is to know about an event is in a mark
// beside it, so a run of events from one context costs only the events.
//
// It also holds everything else that an idle machine can do without.
type mailbox[E any] struct {
	// Guarded by proc.mu.
	in       batch[E]
	room     int             // in may grow to this length with no further checks
	latest   context.Context // the sender in force at the end of in
	swapped  uint64          // events in all earlier batches
	stamping bool            // see alarm.go
	blocked  list.List[*blocked[E]]
	spare    *blocked[E]
	requests list.List[*request]

	held      map[call.Ticket]heldCall // see held.go
	abandoned fifo.Queue[uint64]       // serials of postponed calls that nobody waits for

	wake               chan struct{} // see idle.go
	linger             *time.Timer
	period             time.Duration
	lingering, stirred bool

	// Where in begins, so that waking for one event is one allocation. They also
	// keep the senders' fields and the runner's on different cache lines.
	firstEvent [1]E
	firstMark  [1]mark

	// The runner's.
	out       batch[E]
	pos, mark int             // how far it has come in out
	sender    context.Context // the sender in force at pos
	slack     int             // batches in a row that used little of their memory
	taken     atomic.Uint64   // events ever taken, which senders read when room runs out
}

type batch[E any] struct {
	events []E
	marks  []mark
}

func (b *batch[E]) empty() bool { return len(b.events) == 0 && len(b.marks) == 0 }

// A mark precedes the event at its index.
type mark struct {
	at   int
	kind markKind
	n    uint64
	engine.Origin
}

type markKind uint8

const (
	markOrigin  markKind = iota // Sender from here on; Call and task n for this event alone
	markTime                    // the clock had reached n
	markDone                    // task n has returned
	markReady                   // task n, which is pulled, may have events
	markDrained                 // a normal stop was asked for: all that was accepted by then precedes this
)

// needBox returns the mailbox. The caller holds the lock.
func (m *Machine[S, D, E]) needBox() *mailbox[E] {
	if m.box == nil {
		b := new(mailbox[E])
		b.in, m.box = batch[E]{b.firstEvent[:0], b.firstMark[:0]}, b
	}
	return m.box
}

// waiting returns the number of events that count towards the capacity.
func (b *mailbox[E]) waiting() int {
	return int(b.swapped-b.taken.Load()) + len(b.in.events)
}

// hasRoom also works out how many more events will need no check.
func (b *mailbox[E]) hasRoom(capacity int32) bool {
	free := math.MaxInt32
	if capacity >= 0 {
		free = int(capacity) - b.waiting()
	}
	b.room = 0
	if !b.stamping && b.blocked.Front() == nil {
		b.room = len(b.in.events) + b.in.claim(free)
	}
	return free > 0
}

// claim returns how many events, up to free, to append before it is called
// again. In a long batch it writes to their places now: the runner's core read
// those last, and fetching the cache lines together is far quicker than waiting
// for one at each unlock.
func (b *batch[E]) claim(free int) int {
	const long, bytes = 16, 4096
	n := len(b.events)
	if n < long {
		return min(free, long)
	}
	ahead := max(0, min(free, 1+bytes/max(1, int(unsafe.Sizeof(b.events[0])))))
	clear(b.events[n:min(n+ahead, cap(b.events))])
	return ahead
}

// push accepts an event, from a sender or from the task of that generation.
func (b *mailbox[E]) push(ev E, from engine.Origin, task uint64) {
	b.stampIfNeeded()
	if from.Call.IsCall() || task != 0 || !identical(from.Sender, b.latest) {
		b.latest = from.Sender
		b.in.marks = append(b.in.marks, mark{len(b.in.events), markOrigin, task, from})
	}
	b.in.events = append(b.in.events, ev)
}

// stampIfNeeded marks the time, if a timeout may have expired. See alarm.go.
func (b *mailbox[E]) stampIfNeeded() {
	if b.stamping {
		b.note(markTime, uint64(clock.Now()))
	}
}

func (b *mailbox[E]) note(kind markKind, n uint64) {
	b.in.marks = append(b.in.marks, mark{at: len(b.in.events), kind: kind, n: n})
}

// identical reports whether a and b are copies of one interface value. Comparing
// them with == would panic on a context whose type is not comparable.
func identical(a, b context.Context) bool {
	type words struct{ tab, data unsafe.Pointer }
	return *(*words)(unsafe.Pointer(&a)) == *(*words)(unsafe.Pointer(&b))
}

// spent reports whether the runner has come to the end of its batch.
func (b *mailbox[E]) spent() bool { return b.pos == len(b.out.events) && b.mark == len(b.out.marks) }

// nextMark returns the mark that precedes the next event, or nil.
func (b *mailbox[E]) nextMark() *mark {
	if b.mark < len(b.out.marks) && b.out.marks[b.mark].at == b.pos {
		return &b.out.marks[b.mark]
	}
	return nil
}

// recycle empties a spent batch, and lets go of memory that a burst left behind.
func (b *mailbox[E]) recycle() {
	const large, patience = 1024, 1024
	out := &b.out
	switch size := max(cap(out.events), cap(out.marks)); {
	case size <= large:
	case max(b.pos, b.mark) > size/8:
		b.slack = 0
	case b.slack < patience:
		b.slack++
	default:
		*out = batch[E]{}
	}
	if len(out.events) < 256 || !flat(reflect.TypeFor[E]()) {
		clear(out.events)
	}
	clear(out.marks)
	out.events, out.marks, b.pos, b.mark = out.events[:0], out.marks[:0], 0, 0
}

// flat reports whether values of t are known to keep nothing alive, so that a
// long batch of them need not be cleared.
func flat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return flat(t.Elem())
	case reflect.Struct:
		for i := range t.NumField() {
			if !flat(t.Field(i).Type) {
				return false
			}
		}
		return true
	}
	return t.Kind() <= reflect.Complex128
}

// swap gives the runner, whose batch is recycled, what has arrived. The caller
// holds the lock.
func (b *mailbox[E]) swap() {
	b.room = max(0, b.room-len(b.in.events))
	b.swapped += uint64(len(b.in.events))
	b.in, b.out = b.out, b.in
}
