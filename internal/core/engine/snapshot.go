package engine

import (
	"cmp"
	"slices"
	"time"
)

// A Snapshot is all there is to a machine at rest, for a driver that stores
// machines or branches them.
type Snapshot[S comparable, E any] struct {
	State     S
	Postponed []Item[E]  // in the order of replay
	Timers    []Timer[E] // in the order of expiry
	Tasks     []Task     // in the order started
}

// A Timer is an armed timeout.
type Timer[E any] struct {
	Kind     Kind
	Name     string
	Deadline Time
	After    time.Duration // as armed: the period of an Every
	Event    E
}

// Save describes m, which must not be Busy, in s, reusing its slices. Events
// are copied shallowly.
func (m *Machine[S, E]) Save(s *Snapshot[S, E]) {
	s.State, s.Postponed, s.Tasks = m.state, s.Postponed[:0], s.Tasks[:0]
	s.Timers = m.Timers(s.Timers[:0], m.TimerCount())
	if m.work == nil {
		return
	}
	for it := range m.Held() {
		s.Postponed = append(s.Postponed, it)
	}
	for _, t := range m.work.tasks.live {
		s.Tasks = append(s.Tasks, t)
	}
	slices.SortFunc(s.Tasks, func(a, b Task) int { return cmp.Compare(a.Gen, b.Gen) })
}

// Timers appends armed timeouts to dst in the order of expiry: all of them if
// there are no more than about n, and otherwise a sample that has the first.
func (m *Machine[S, E]) Timers(dst []Timer[E], n int) []Timer[E] {
	if m.work == nil {
		return dst
	}
	b := &m.work.timers
	var buf [8]*timer[E]
	armed := append(append(buf[:0], &b.state, &b.event), b.queue[:min(n, len(b.queue))]...)
	slices.SortFunc(armed, func(t, u *timer[E]) int {
		return cmp.Or(cmp.Compare(t.deadline, u.deadline), cmp.Compare(t.gen, u.gen))
	})
	for _, t := range armed {
		if t.gen != 0 {
			dst = append(dst, Timer[E]{t.kind, t.name, t.deadline, t.after, t.event})
		}
	}
	return dst
}

// Restore makes m, which has been Reset at some time, the machine that s
// describes. It runs no enter call and tells the Host nothing. Tasks keep
// their generations and postponed events get new serials.
func (m *Machine[S, E]) Restore(s *Snapshot[S, E]) {
	m.state, m.entering = s.State, false
	if m.work == nil && len(s.Postponed)+len(s.Timers)+len(s.Tasks) == 0 {
		return
	}
	w := m.needWork()
	w.empty()
	latest := m.gen
	for _, t := range s.Tasks {
		m.gen, latest = t.Gen-1, max(latest, t.Gen)
		m.enrol(t.Kind, t.Name)
	}
	m.gen = latest
	for _, it := range s.Postponed {
		it.Serial = m.stamp()
		w.postponed.entries = append(w.postponed.entries, entry[E]{Item: it})
	}
	for _, t := range s.Timers {
		w.timers.arm(t.Kind, t.Name, t.Deadline, t.After, m.stamp()).event = t.Event
	}
}

// empty forgets everything and keeps the memory.
func (w *work[E]) empty() {
	w.settle()
	w.actions.order, w.pending = w.actions.order[:0], w.pending[:0]
	w.postponed = backlog[E]{entries: w.postponed.entries[:0]}
	clear(w.timers.named)
	w.timers = book[E]{named: w.timers.named, queue: w.timers.queue[:0]}
	clear(w.tasks.live)
	clear(w.tasks.named)
	clear(w.tasks.ofState)
}
