package machine

import (
	"math"
	"sync/atomic"

	"github.com/heddle-go/heddle/internal/hook/exec"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/hook/source"
)

// Subscribe returns the task that turns a topic's values into events. It only
// notes the topic's position: whenever the task is run, it delivers in order what
// was published after this call, until it is cancelled. as runs between the
// machine's callbacks, and a panic in it fails the machine.
//
// The events take no room in the mailbox, and take turns with those that do. A
// subscriber that falls further behind than the topic's buffer loses the oldest
// values, and missed is the number lost just before v. After a closed topic's last
// value, as is called once with ok false, and the task ends.
//
// A normal stop from outside first lets a running subscription deliver what had been
// published by then, as it does the events in the mailbox.
func Subscribe[T, E any](t *Topic[T], as func(v T, missed int, ok bool) E) Source[E] {
	t.check("Subscribe")
	checkFunc("Subscribe", as == nil)
	sched.Enter()
	return Source[E](source.FromPuller(&subscription[T, E]{topic: t, start: t.published.Load(), as: as}))
}

// A subscription is the result of Subscribe. It never changes, and the topic does
// not know of it, so one that is never run costs nothing.
type subscription[T, E any] struct {
	topic *Topic[T]
	start uint64
	as    func(v T, missed int, ok bool) E
}

func (s *subscription[T, E]) Func() any  { return s.as }
func (s *subscription[T, E]) Topic() any { return s.topic }

func (s *subscription[T, E]) Open(w source.Waker, _ exec.Runner) source.Feed[E] {
	f := &topicFeed[T, E]{as: s.as}
	f.init(s.topic, s.start, w)
	return f
}

// A topicFeed is one run of a subscription.
type topicFeed[T, E any] struct {
	reader[T]
	as func(v T, missed int, ok bool) E
}

func (f *topicFeed[T, E]) Next() (ev E, result source.Result) {
	v, missed, result := f.read()
	if result != source.Empty {
		ev = f.as(v, missed, result == source.More)
	}
	return ev, result
}

// A reader is a position in a topic's log. One goroutine at a time reads with it.
type reader[T any] struct {
	// Fixed.
	topic *Topic[T]
	group *readerGroup[T]
	waker source.Waker
	live  source.LiveWaker // waker, if it is one

	next   atomic.Uint64 // the position to read; atomic for the inspector
	chunk  *chunk[T]     // the one last read from, or nil
	index  int           // among the group's waiters; guarded by group.mu
	missed uint64        // in all; guarded by topic.mu

	// backlogEnd is the position at which the machine was asked to stop. It is set once,
	// under the machine's lock, before the runner can come to the mark that needs it.
	backlogEnd uint64
}

func (r *reader[T]) init(t *Topic[T], start uint64, w source.Waker) {
	r.topic, r.waker = t, w
	r.live, _ = w.(source.LiveWaker)
	r.next.Store(start)

	t.mu.Lock()
	defer t.mu.Unlock()
	if r.live != nil {
		r.group = t.joinGroup()
		return
	}
	if t.others == nil {
		t.others = new(readerGroup[T])
	}
	r.group = t.others
	r.group.members++
}

// read returns the next value with More, or Last if the topic is closed and has
// none. Otherwise it returns Empty, and r's waker will be woken.
func (r *reader[T]) read() (v T, missed int, result source.Result) {
	t, next := r.topic, r.next.Load()
	if next == t.published.Load() {
		waiting := r.group.wait(r)
		if waiting {
			return v, 0, source.Empty
		}
	}
	c, behind := r.chunk, t.published.Load()-next
	switch {
	case behind == 0: // so the topic was found closed
		return v, 0, source.Last
	case behind > t.buffer || c == nil || next-c.first >= uint64(len(c.values)):
		v, missed = r.seek(next)
		return v, missed, source.More
	}
	r.next.Store(next + 1)
	return c.values[next-c.first], 0, source.More
}

// seek is read for a reader that has come to the end of its chunk, or fallen too far behind.
func (r *reader[T]) seek(next uint64) (v T, missed int) {
	t := r.topic
	t.mu.Lock()
	defer t.mu.Unlock()
	position := max(next, t.oldest())
	lost := position - next
	r.missed += lost
	r.chunk = t.chunkAt(position)
	r.next.Store(position + 1)
	return r.chunk.values[position-r.chunk.first], int(min(lost, math.MaxInt))
}

// Run wakes r's machine, as a job of the topic's queue.
func (r *reader[T]) Run() { r.live.WakeHere() }

// Ready reports whether read would return a value, or the end of the topic.
func (r *reader[T]) Ready() bool {
	return r.topic.closed.Load() || r.next.Load() != r.topic.published.Load()
}

// NoteBacklog makes all that has been published so far r's backlog, with the end of the
// topic if that is closed. It takes no lock.
func (r *reader[T]) NoteBacklog() {
	closed := r.topic.closed.Load()
	r.backlogEnd = r.topic.published.Load()
	if closed {
		r.backlogEnd++
	}
}

// HasBacklog reports whether r has yet to read some of its backlog.
func (r *reader[T]) HasBacklog() bool { return r.next.Load() < r.backlogEnd }

// Close makes the topic forget r.
func (r *reader[T]) Close() {
	r.group.remove(r)
	r.chunk = nil
	r.topic.mu.Lock()
	defer r.topic.mu.Unlock()
	r.group.members--
}

// Subscription describes r for the inspector, from any goroutine.
func (r *reader[T]) Subscription() *observe.Subscription {
	t := r.topic
	t.mu.Lock()
	defer t.mu.Unlock()
	published := t.published.Load()
	return &observe.Subscription{
		Topic: t, Buffer: int(t.buffer), Lag: published - r.next.Load(), Missed: r.missed,
		Published: published, Closed: t.closed.Load(),
	}
}
