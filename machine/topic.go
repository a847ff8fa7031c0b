package machine

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/hook/source"
)

// How a value gets from Publish to a subscriber:
//
//  1. Publish stores it once, in the topic's log, and counts it as published.
//  2. A subscriber is a position in that log (subscription.go). Its machine reads
//     values from there one at a time, so none passes through the mailbox, and a
//     slow subscriber costs the others nothing.
//  3. A subscriber that has read everything waits in its group (readergroup.go).
//  4. The next Publish hands each group's waiters to its run queue, whose few
//     goroutines run the idle machines themselves.

// A Topic carries each value that is published to any number of subscribers, all
// of which see the same order. It keeps the most recent values for those that are
// behind, and holds no goroutine. Make one with [NewTopic]. Its methods may be
// called from any goroutine.
type Topic[T any] struct {
	buffer   uint64 // fixed, as is chunkLen
	chunkLen int

	// published is the position of the next value. It is raised under mu, after the
	// value is in the log, so a reader that sees it may read that value with no lock.
	published atomic.Uint64

	closed atomic.Bool // set under mu, and then nothing more is published

	// mu guards what follows. Whenever it is free, the log holds at least the last
	// buffer values.
	mu     sync.Mutex
	log    fifo.Queue[*chunk[T]]
	groups []*readerGroup[T] // of live machines; only ever appended to
	others *readerGroup[T]   // of plain tasks and test drivers, which need no queue; or nil
}

// A chunk is a stretch of a topic's log. Each of its values is written once and
// never reused, which is what lets readers do without the lock.
type chunk[T any] struct {
	first  uint64 // the position of values[0]
	values []T    // its length is the topic's chunkLen
}

// NewTopic returns a topic whose subscribers may fall buffer values behind and
// lose none. It takes memory only as values are published. It panics if buffer is
// not positive.
func NewTopic[T any](buffer int) *Topic[T] {
	if buffer < 1 {
		panic(fmt.Sprintf("machine: NewTopic with a buffer that is not positive (%d)", buffer))
	}
	// A long chunk saves allocations and locking, but keeps old values alive.
	const shortest, longest, mostBytes = 4, 64, 4096
	var value T
	fitting := mostBytes / max(1, int(unsafe.Sizeof(value)))
	return &Topic[T]{buffer: uint64(buffer), chunkLen: max(shortest, min(buffer, longest, fitting))}
}

// Publish gives v to every subscriber, and never waits for one. They share v, so
// nothing that it points to may change afterwards. After Close it does nothing.
func (t *Topic[T]) Publish(v T) {
	t.check("Publish")
	sched.Enter()
	t.mu.Lock()
	if t.closed.Load() {
		t.mu.Unlock()
		return
	}
	t.append(v)
	t.wakeAndUnlock()
}

// Close ends the topic. Subscribers get what they have yet to read, and are then
// told. Closing it again does nothing.
func (t *Topic[T]) Close() {
	t.check("Close")
	sched.Enter()
	t.mu.Lock()
	t.closed.Store(true)
	t.wakeAndUnlock()
}

// All returns the values that are published after this call, for a plain task to
// range over. Each comes with the number lost just before it, as in [Subscribe].
// The loop ends after a closed topic's last value, or as soon as ctx ends: check
// ctx to tell which.
func (t *Topic[T]) All(ctx context.Context) iter.Seq2[T, int] {
	t.check("All")
	sched.Enter()
	start := t.published.Load()
	return func(yield func(v T, missed int) bool) {
		woken := make(signal, 1)
		var r reader[T]
		r.init(t, start, woken)
		defer r.Close()
		for ctx.Err() == nil {
			sched.Enter()
			v, missed, result := r.read()
			switch result {
			case source.More:
				if !yield(v, missed) {
					return
				}
			case source.Empty:
				sched.Receive("waits for", sched.Who{Kind: "topic", ID: t}, woken, ctx.Done(), nil)
			case source.Last:
				return
			}
		}
	}
}

// A signal is the Waker of a goroutine. It has room for one token.
type signal chan struct{}

func (s signal) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (t *Topic[T]) check(call string) {
	switch {
	case t == nil:
		panic("machine: " + call + " with a nil Topic")
	case t.buffer == 0:
		panic("machine: " + call + " with a Topic that NewTopic did not make")
	}
}

// append adds v to the log, and lets go of a chunk that nobody can read any more.
// The caller holds the lock.
func (t *Topic[T]) append(v T) {
	position, chunkLen := t.published.Load(), uint64(t.chunkLen)
	if t.log.Len() == 0 || position == t.lastChunk().first+chunkLen {
		t.log.Push(&chunk[T]{first: position, values: make([]T, chunkLen)})
	}
	last := t.lastChunk()
	last.values[position-last.first] = v
	t.published.Store(position + 1)
	if t.log.At(0).first+chunkLen <= t.oldest() {
		t.log.Pop()
	}
}

func (t *Topic[T]) lastChunk() *chunk[T] { return t.log.At(t.log.Len() - 1) }

// oldest returns the first position that may still be read.
func (t *Topic[T]) oldest() uint64 {
	published := t.published.Load()
	return published - min(published, t.buffer)
}

// chunkAt returns the chunk of a position that may be read. The caller holds the lock.
func (t *Topic[T]) chunkAt(position uint64) *chunk[T] {
	return t.log.At(int((position - t.log.At(0).first) / uint64(t.chunkLen)))
}

// wakeAndUnlock wakes all the readers that are waiting, and releases the caller's lock.
func (t *Topic[T]) wakeAndUnlock() {
	groups, others := t.groups, t.others
	t.mu.Unlock()
	for _, g := range groups {
		g.wakeOnQueue()
	}
	if others != nil {
		others.wakeNow()
	}
}
