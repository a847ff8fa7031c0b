package engine

import (
	"container/heap"
	"math"
	"time"
)

// A Kind says what ends a timeout, a task or the owning of a resource.
type Kind uint8

const (
	OfState Kind = iota // leaving its state
	OfQuiet             // any event; only for timeouts
	Named               // only a step that names it
	Every               // as Named, for a timeout that is armed again when it expires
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
	case now+after < now: // overflow
		return Never
	}
	return now + after
}

// A timerSet holds the armed timeouts. One stays here until the very moment it is
// handled, so there is no expiry in flight for a cancellation to miss.
//
// The two commonest timeouts have fields of their own, which spares them the queue.
// The nil *timerSet is empty.
type timerSet[E any] struct {
	state   timer[E]             // a flat machine's state timeout
	event   timer[E]             // the event timeout
	queue   timerQueue[E]        // all the others, apart from ticking
	named   map[string]*timer[E] // those of kinds Named and Every
	ticking *timer[E]            // the Every whose event is in hand, or nil
}

type timer[E any] struct {
	deadline Time
	gen      uint64 // orders timeouts with one deadline as they were armed; 0 if not armed
	after    time.Duration
	name     string
	kind     Kind
	level    int32 // of a state timeout's state
	index    int   // in the queue
	event    E
}

// before reports whether t expires before u, or u is nil.
func (t *timer[E]) before(u *timer[E]) bool {
	return u == nil || t.deadline < u.deadline || t.deadline == u.deadline && t.gen < u.gen
}

func (s *timerSet[E]) len() int {
	if s == nil {
		return 0
	}
	n := len(s.queue)
	if s.state.gen != 0 {
		n++
	}
	if s.event.gen != 0 {
		n++
	}
	if s.ticking != nil {
		n++
	}
	return n
}

// first returns the timeout that expires first, or nil.
func (s *timerSet[E]) first() (t *timer[E]) {
	if s == nil {
		return nil
	}
	if len(s.queue) > 0 {
		t = s.queue[0]
	}
	if s.state.gen != 0 && s.state.before(t) {
		t = &s.state
	}
	if s.event.gen != 0 && s.event.before(t) {
		t = &s.event
	}
	return t
}

// isTicking reports whether the event in hand is that of an Every.
func (s *timerSet[E]) isTicking() bool { return s != nil && s.ticking != nil }

// queues reports whether t is one that is in the queue while it is armed.
func (s *timerSet[E]) queues(t *timer[E]) bool { return t != &s.state && t != &s.event }

func (s *timerSet[E]) trim() {
	if len(s.named) == 0 {
		s.named = nil
	}
	if len(s.queue) == 0 {
		s.queue = nil
	}
}

// timer returns the place of a timeout, armed or not, or nil if it has none yet. A
// named one has a place only while it is armed.
func (w *work[S, E]) timer(kind Kind, name string, level int) *timer[E] {
	switch {
	case w.timers == nil:
		return nil
	case kind == OfQuiet:
		return &w.timers.event
	case kind != OfState:
		return w.timers.named[name]
	case w.nesting != nil:
		return &w.nesting.levels[level].timeout
	}
	return &w.timers.state
}

// arm arms a timeout, and returns it for the caller to give it its event.
func (m *Machine[S, E]) arm(kind Kind, name string, level int, deadline Time, after time.Duration) *timer[E] {
	w := m.needWork()
	if w.timers == nil {
		w.timers = new(timerSet[E])
	}
	s, t := w.timers, w.timer(kind, name, level)
	if t == nil {
		t = &timer[E]{name: name}
		if s.named == nil {
			s.named = make(map[string]*timer[E])
		}
		s.named[name] = t
	}
	wasArmed := t.gen != 0
	t.kind, t.deadline, t.after = kind, deadline, after
	t.gen = m.nextGen()

	switch {
	case !s.queues(t):
	case wasArmed:
		heap.Fix(&s.queue, t.index)
	default:
		heap.Push(&s.queue, t)
	}
	switch kind {
	case OfState:
		t.level = int32(level)
	case Named, Every:
		m.host.TimeoutChanged(name)
	}
	return t
}

// disarm cancels a timeout, if it is armed.
func (m *Machine[S, E]) disarm(kind Kind, name string, level int) {
	s := m.work.timers
	t := m.work.timer(kind, name, level)
	if t == nil || t.gen == 0 {
		return
	}
	if s.queues(t) {
		heap.Remove(&s.queue, t.index)
	}
	*t = timer[E]{}
	if kind >= Named {
		delete(s.named, name)
		m.host.TimeoutChanged(name)
	}
}

// expire takes the event of an armed timeout.
func (m *Machine[S, E]) expire(t *timer[E]) Item[E] {
	w, it := m.work, Item[E]{Event: t.event}
	w.disturbed = true
	if t.kind == OfState && w.nesting != nil {
		w.nesting.ask(int(t.level), m.Turns())
	}
	if t.kind == Every {
		heap.Remove(&w.timers.queue, t.index)
		w.timers.ticking = t
	} else {
		m.disarm(t.kind, t.name, int(t.level))
	}
	return it
}

// rearmTick begins the next period of an Every whose event has been handled. It
// comes before the step's own actions, which may cancel or replace the Every.
func (m *Machine[S, E]) rearmTick() {
	s := m.work.timers
	t := s.ticking
	s.ticking = nil
	t.deadline = deadline(m.host.Clock(), t.after)
	t.gen = m.nextGen()
	heap.Push(&s.queue, t)
	m.host.TimeoutChanged(t.name)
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
			return m.expire(t), true
		}
	}
	return it, false
}

// Expire is Due for one particular timeout, whatever its deadline. The level
// counts only for a state timeout.
func (m *Machine[S, E]) Expire(kind Kind, name string, level int) (it Item[E], ok bool) {
	if m.work != nil && level < m.Depth() {
		if t := m.work.timer(kind, name, level); t != nil && t.gen != 0 {
			return m.expire(t), true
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

// A timerQueue is a heap of timers, the first to expire on top.
type timerQueue[E any] []*timer[E]

func (q timerQueue[E]) Len() int           { return len(q) }
func (q timerQueue[E]) Less(i, j int) bool { return q[i].before(q[j]) }
func (q *timerQueue[E]) Pop() any          { return pop((*[]*timer[E])(q)) }

func (q timerQueue[E]) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *timerQueue[E]) Push(x any) {
	t := x.(*timer[E])
	t.index = len(*q)
	*q = append(*q, t)
}
