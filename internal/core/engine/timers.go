package engine

import (
	"container/heap"
	"math"
	"time"
)

// A Kind says what cancels a timeout or a task.
type Kind uint8

const (
	OfState Kind = iota // a change of state
	OfQuiet             // any event
	Named               // only its name
	Every               // a named timeout that re-arms
)

func (k Kind) String() string { return [...]string{"state", "event", "named", "every"}[k] }

const (
	Immediately Time = math.MinInt64 // the deadline of a timeout of no duration
	Never       Time = math.MaxInt64
)

func deadline(now Time, after time.Duration) Time {
	switch {
	case after <= 0:
		return Immediately
	case now+after < now:
		return Never
	}
	return now + after
}

// The book holds the armed timeouts. One stays in it until the very moment it
// is handled, so there is no expiry in flight for a cancellation to miss.
// Generations order timeouts that have the same deadline as they were armed.
type book[E any] struct {
	state, event timer[E]
	named        map[string]*timer[E]
	queue        queue[E]  // the named ones, apart from ticking
	ticking      *timer[E] // the Every in hand
}

type timer[E any] struct {
	deadline Time
	gen      uint64 // 0 if it is not armed
	after    time.Duration
	name     string
	kind     Kind
	index    int // in the queue
	event    E
}

func (t *timer[E]) before(u *timer[E]) bool {
	return u == nil || t.deadline < u.deadline || t.deadline == u.deadline && t.gen < u.gen
}

func (b *book[E]) len() int {
	return len(b.named) + int(min(b.state.gen, 1)+min(b.event.gen, 1))
}

func (b *book[E]) first() (t *timer[E]) {
	if len(b.queue) > 0 {
		t = b.queue[0]
	}
	if b.state.gen != 0 && b.state.before(t) {
		t = &b.state
	}
	if b.event.gen != 0 && b.event.before(t) {
		t = &b.event
	}
	return t
}

func (b *book[E]) find(kind Kind, name string) *timer[E] {
	switch kind {
	case OfState:
		return &b.state
	case OfQuiet:
		return &b.event
	}
	return b.named[name]
}

// arm returns the timer for the caller to give its event.
func (b *book[E]) arm(kind Kind, name string, deadline Time, after time.Duration, gen uint64) *timer[E] {
	t := b.find(kind, name)
	fresh := t == nil
	if fresh {
		t = &timer[E]{name: name}
		if b.named == nil {
			b.named = make(map[string]*timer[E])
		}
		b.named[name] = t
	}
	t.deadline, t.gen, t.after, t.kind = deadline, gen, after, kind
	if fresh {
		heap.Push(&b.queue, t)
	} else if kind >= Named {
		heap.Fix(&b.queue, t.index)
	}
	return t
}

func (b *book[E]) disarm(kind Kind, name string) {
	switch t := b.find(kind, name); {
	case kind < Named:
		*t = timer[E]{}
	case t != nil:
		heap.Remove(&b.queue, t.index)
		delete(b.named, name)
	}
}

func (w *work[E]) expire(t *timer[E]) Item[E] {
	b, it := &w.timers, Item[E]{Event: t.event}
	w.disturbed = true
	if t.kind == Every {
		heap.Remove(&b.queue, t.index)
		b.ticking = t
	} else {
		b.disarm(t.kind, t.name)
	}
	return it
}

// rearm comes before the step's own actions, which may cancel or replace it.
func (b *book[E]) rearm(now Time, gen uint64) {
	t := b.ticking
	b.ticking, t.deadline, t.gen = nil, deadline(now, t.after), gen
	heap.Push(&b.queue, t)
}

func (b *book[E]) trim() {
	if len(b.named) == 0 {
		b.named, b.queue = nil, nil
	}
}

// Deadline returns that of the timeout that expires first, or Never.
func (m *Machine[S, E]) Deadline() Time {
	if m.work != nil {
		if t := m.work.timers.first(); t != nil {
			return t.deadline
		}
	}
	return Never
}

// Due expires the first timeout if its deadline is not after by, and returns
// its event, which must be handled next.
func (m *Machine[S, E]) Due(by Time) (it Item[E], ok bool) {
	if m.work != nil {
		if t := m.work.timers.first(); t != nil && t.deadline <= by {
			return m.work.expire(t), true
		}
	}
	return it, false
}

// Expire is Due for one particular timeout, whatever its deadline.
func (m *Machine[S, E]) Expire(kind Kind, name string) (it Item[E], ok bool) {
	if m.work != nil {
		if t := m.work.timers.find(kind, name); t != nil && t.gen != 0 {
			return m.work.expire(t), true
		}
	}
	return it, false
}

// TimerCount returns the number of armed timeouts.
func (m *Machine[S, E]) TimerCount() int {
	if m.work == nil {
		return 0
	}
	return m.work.timers.len()
}

// queue is a heap of timers.
type queue[E any] []*timer[E]

func (q queue[E]) Len() int           { return len(q) }
func (q queue[E]) Less(i, j int) bool { return q[i].before(q[j]) }
func (q *queue[E]) Pop() any          { return pop((*[]*timer[E])(q)) }

func (q queue[E]) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *queue[E]) Push(x any) {
	t := x.(*timer[E])
	t.index = len(*q)
	*q = append(*q, t)
}
