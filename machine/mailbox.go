package machine

import (
	"context"
	"math"
	"reflect"
	"sync/atomic"
	"unsafe"

	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/support/clock"
)

// A mailbox is two batches of bare events. Senders append to one under the
// machine's lock. The runner works through the other with no lock, and then swaps
// them, so it takes the lock once for a batch where a channel does for each event.
//
// Whatever else there is to know about an event is in a mark beside it, so a run of
// events from one context costs only the events.
//
// A mailbox also holds whatever else an idle machine can do without.
type mailbox[E any] struct {
	// Guarded by proc.mu.
	in       batch[E]
	room     int             // in may grow to this length with no checks; 0 if each send needs them
	latest   context.Context // the sender in force at the end of in
	swapped  uint64          // how many events were in all the batches before in
	stamping bool            // a timeout may have expired; see alarm.go

	blocked      list.List[*blockedSender[E]] // oldest first; see blocked.go
	spareBlocked *blockedSender[E]            // one to use again, or nil
	requests     list.List[*request]          // oldest first; see requests.go
	held         map[call.Ticket]heldCall     // see held.go
	abandoned    fifo.Queue[uint64]           // serials of postponed calls that nobody waits for
	linger       linger[E]                    // see idle.go

	// Where in begins, so that waking for one event is one allocation. They also
	// keep the senders' fields and the runner's on different cache lines.
	firstEvent [1]E
	firstMark  [1]mark

	// The runner's.
	out       batch[E]
	pos, mark int             // the indexes of the next event and the next mark in out
	sender    context.Context // the sender in force at pos
	underused int             // how many batches in a row have used little of their memory
	watchdog  *watchdog       // see renewal.go; nil until it is needed
	taken     atomic.Uint64   // how many events it has ever taken; senders read it when room runs out
}

// A batch is a run of events, and the marks that go between them.
type batch[E any] struct {
	events []E
	marks  []mark // in the order of their indexes
}

// A mark comes just before the event at its index, or after the last event.
type mark struct {
	at   int
	kind markKind
	n    uint64 // what it means depends on the kind
	engine.Origin
}

type markKind uint8

const (
	markOrigin  markKind = iota // Sender from here on; Call and task n for this event alone
	markTime                    // the clock had reached n
	markDone                    // task n has returned
	markReady                   // task n, which is pulled, may have events
	markBacklog                 // task n, a subscription, was behind when a normal stop was asked for
	markDrained                 // a normal stop was asked for: all that was accepted by then precedes this
)

// needBox returns the mailbox, which it makes if need be. The caller holds the lock.
func (m *Machine[S, D, E]) needBox() *mailbox[E] {
	if m.box == nil {
		b := new(mailbox[E])
		b.in = batch[E]{b.firstEvent[:0], b.firstMark[:0]}
		m.box = b
	}
	return m.box
}

// The senders' side. Each of these methods needs the lock.

// waiting returns the number of events that count towards the capacity.
func (b *mailbox[E]) waiting() int {
	return int(b.swapped-b.taken.Load()) + len(b.in.events)
}

// measureRoom reports whether there is room for another event. It also sets b.room,
// so that the next few sends need not read taken, which the runner's core keeps writing.
func (b *mailbox[E]) measureRoom(capacity int32) bool {
	free := math.MaxInt32
	if capacity >= 0 {
		free = int(capacity) - b.waiting()
	}
	b.room = 0
	if !b.stamping && b.blocked.Front() == nil {
		b.room = len(b.in.events) + b.in.prefetch(free)
	}
	return free > 0
}

// prefetch returns how many events, up to free, to append before it is called again.
// In a long batch it writes to their places now. The runner's core read those last, and
// fetching the cache lines together is far quicker than waiting for one at each unlock.
func (b *batch[E]) prefetch(free int) int {
	const longBatch, bytesAhead = 16, 4096
	n := len(b.events)
	if n < longBatch {
		return min(free, longBatch)
	}
	eventSize := max(1, int(unsafe.Sizeof(b.events[0])))
	ahead := max(0, min(free, 1+bytesAhead/eventSize))
	clear(b.events[n:min(n+ahead, cap(b.events))])
	return ahead
}

// push accepts an event from a sender, or from the task of that generation.
func (b *mailbox[E]) push(ev E, from engine.Origin, task uint64) {
	b.stampIfNeeded()
	if from.Call.IsCall() || task != 0 || !identical(from.Sender, b.latest) {
		b.latest = from.Sender
		// It is filled in place. A processor stalls on copying a struct that it has just built.
		b.in.marks = append(b.in.marks, mark{})
		k := &b.in.marks[len(b.in.marks)-1]
		k.at, k.kind, k.n = len(b.in.events), markOrigin, task
		k.Sender, k.Call = from.Sender, from.Call
	}
	b.in.events = append(b.in.events, ev)
}

// stampIfNeeded marks the time, if a timeout may have expired.
func (b *mailbox[E]) stampIfNeeded() {
	if b.stamping {
		b.addMark(markTime, uint64(clock.Now()))
	}
}

// addMark adds a mark that is not about any one event.
func (b *mailbox[E]) addMark(kind markKind, n uint64) {
	b.in.marks = append(b.in.marks, mark{at: len(b.in.events), kind: kind, n: n})
}

// identical reports whether a and b are copies of one interface value. Comparing
// them with == would panic on a context whose type is not comparable.
//
// It relies on an interface being two words, a type and a pointer to a value that never
// changes. No document promises that, so mailbox_test.go checks it.
func identical(a, b context.Context) bool {
	return *(*interfaceWords)(unsafe.Pointer(&a)) == *(*interfaceWords)(unsafe.Pointer(&b))
}

type interfaceWords struct{ methods, value unsafe.Pointer }

// The runner's side.

// exhausted reports whether the runner has come to the end of its batch.
func (b *mailbox[E]) exhausted() bool {
	return b.pos == len(b.out.events) && b.mark == len(b.out.marks)
}

// hasWork reports whether anything is left in either batch, or the clock must be read.
// The caller holds the lock.
func (b *mailbox[E]) hasWork() bool {
	return len(b.in.events) > 0 || len(b.in.marks) > 0 || !b.exhausted() || b.stamping
}

// nextMark returns the mark that precedes the next event, or nil.
func (b *mailbox[E]) nextMark() *mark {
	if b.mark < len(b.out.marks) && b.out.marks[b.mark].at == b.pos {
		return &b.out.marks[b.mark]
	}
	return nil
}

// recycle empties an exhausted batch, so that it keeps nothing alive and senders can
// fill it again.
func (b *mailbox[E]) recycle() {
	// Asking about the type costs more than clearing a short batch.
	const longBatch = 256
	out := &b.out
	if b.hasOutgrownNeed() {
		*out = batch[E]{}
	}
	if len(out.events) < longBatch || !pointerFree(reflect.TypeFor[E]()) {
		clearShort(out.events)
	}
	clearShort(out.marks)
	out.events, out.marks = out.events[:0], out.marks[:0]
	b.pos, b.mark = 0, 0
}

// clearShort is clear without a call for a batch of one, which is what a machine that
// answers calls, or passes events on, mostly has.
func clearShort[T any](s []T) {
	if len(s) == 1 {
		var zero T
		s[0] = zero
	} else {
		clear(s)
	}
}

// hasOutgrownNeed counts an exhausted batch, and reports whether its memory is left over
// from a burst that is long past. A machine that is never idle is never trimmed, and would
// otherwise keep that for ever.
func (b *mailbox[E]) hasOutgrownNeed() bool {
	const large, patience = 1024, 1024
	size := max(cap(b.out.events), cap(b.out.marks))
	switch {
	case size <= large:
	case max(b.pos, b.mark) > size/8:
		b.underused = 0
	case b.underused < patience:
		b.underused++
	default:
		return true
	}
	return false
}

// pointerFree reports whether values of t are known to keep nothing alive.
func pointerFree(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return pointerFree(t.Elem())
	case reflect.Struct:
		for i := range t.NumField() {
			if !pointerFree(t.Field(i).Type) {
				return false
			}
		}
		return true
	}
	return t.Kind() <= reflect.Complex128 // a boolean or a number
}

// swap gives the runner, whose batch is recycled, what has arrived. The caller holds
// the lock.
func (b *mailbox[E]) swap() {
	b.room = max(0, b.room-len(b.in.events))
	b.swapped += uint64(len(b.in.events))
	b.in.events, b.out.events = b.out.events, b.in.events
	b.in.marks, b.out.marks = b.out.marks, b.in.marks
}

// dropBatches lets go of the memory of an empty mailbox that is kept for its other
// fields. The caller holds the lock, and there is no other runner.
func (b *mailbox[E]) dropBatches() {
	b.in, b.out = batch[E]{}, batch[E]{}
	b.pos, b.mark = 0, 0
	b.firstEvent, b.firstMark = [1]E{}, [1]mark{}
	b.latest, b.sender = nil, nil
}
