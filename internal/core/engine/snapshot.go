package engine

import (
	"cmp"
	"io"
	"slices"
	"time"
)

// A Snapshot is all there is to a machine at rest, for a driver that stores
// machines or branches them. Levels count along Hierarchy.Path(State).
type Snapshot[S comparable, E any] struct {
	State     S          // the leaf
	Postponed []Item[E]  // in the order of replay
	Timers    []Timer[E] // in the order of expiry
	Tasks     []Task     // in the order started
	Owned     []Owned    // oldest first
}

// A Timer is an armed timeout.
type Timer[E any] struct {
	Kind     Kind
	Name     string // of a named timeout or an Every
	Level    int    // of a state timeout's state
	Deadline Time
	After    time.Duration // as armed: the period of an Every
	Event    E

	// Gen is greater for a timeout that was armed later. Restore does not read it.
	Gen uint64
}

// Owned is a resource and its owner.
type Owned struct {
	Closer io.Closer
	Kind   Kind   // OfState or Named
	Name   string // of a named resource
	Level  int    // of the state that owns it
}

// Save describes m, which must not be Busy, in s, reusing its slices. Events
// are copied shallowly.
func (m *Machine[S, E]) Save(s *Snapshot[S, E]) {
	s.State = m.state
	s.Postponed = slices.AppendSeq(s.Postponed[:0], m.Held())
	s.Timers = m.Timers(s.Timers[:0], m.TimerCount())
	s.Tasks = m.taskTable().appendTo(s.Tasks[:0])
	s.Owned = m.resources().appendTo(s.Owned[:0])
}

// Timers appends armed timeouts to dst, in the order of expiry. It gives all that
// have no name. Of the named ones it gives all if there are at most n timeouts, and
// otherwise a sample of up to n. With n > 0, the first to expire is never left out.
func (m *Machine[S, E]) Timers(dst []Timer[E], n int) []Timer[E] {
	w := m.work
	if w == nil || w.timers == nil {
		return dst
	}
	start := len(dst)
	dst = appendIfArmed(dst, &w.timers.event)
	for level := range m.Depth() {
		dst = appendIfArmed(dst, w.timer(OfState, "", level))
	}
	for _, t := range w.timers.queue[:min(n, len(w.timers.queue))] {
		if t.kind != OfState {
			dst = appendIfArmed(dst, t)
		}
	}
	slices.SortFunc(dst[start:], func(t, u Timer[E]) int {
		return cmp.Or(cmp.Compare(t.Deadline, u.Deadline), cmp.Compare(t.Gen, u.Gen))
	})
	return dst
}

// NamedTimer returns the timeout of that name, if it is armed.
func (m *Machine[S, E]) NamedTimer(name string) (_ Timer[E], armed bool) {
	if m.work != nil {
		if t := m.work.timer(Named, name, 0); t != nil {
			return t.describe(), true
		}
	}
	return Timer[E]{}, false
}

func appendIfArmed[E any](dst []Timer[E], t *timer[E]) []Timer[E] {
	if t.gen == 0 {
		return dst
	}
	return append(dst, t.describe())
}

func (t *timer[E]) describe() Timer[E] {
	return Timer[E]{
		Kind: t.kind, Name: t.name, Level: int(t.level),
		Deadline: t.deadline, After: t.after, Event: t.event, Gen: t.gen,
	}
}

// appendTo appends the live tasks to dst, in the order started.
func (tt *taskTable) appendTo(dst []Task) []Task {
	if tt == nil {
		return dst
	}
	dst = append(dst, tt.named.tasks...)
	for _, list := range tt.ofState {
		dst = append(dst, list.tasks...)
	}
	dst = slices.DeleteFunc(dst, func(t Task) bool { return t.Kind == hole })
	slices.SortFunc(dst, func(a, b Task) int { return cmp.Compare(a.Gen, b.Gen) })
	return dst
}

// appendTo appends what the machine owns to dst, oldest first. r may be nil.
func (r *Resources) appendTo(dst []Owned) []Owned {
	if r == nil {
		return dst
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, res := range r.ownedLocked() {
		owned := Owned{Closer: res.closer, Kind: Named, Name: res.name}
		if res.group != namedGroup {
			owned = Owned{Closer: res.closer, Kind: OfState, Level: max(0, int(res.group-stateGroup))}
		}
		dst = append(dst, owned)
	}
	return dst
}

// Restore makes m, which has been Reset at some time, the machine that s
// describes, whatever it has been since. It starts no task and closes nothing.
// Tasks keep their generations, and postponed events get new serials. The Host must
// have new, empty Resources ready.
//
// No enter call is due, unless s.State has children. That happens when a state is
// given children after it was stored: the machine goes on down into them.
func (m *Machine[S, E]) Restore(s *Snapshot[S, E]) {
	if m.work != nil {
		m.work.reset()
	}
	level := m.setPath(s.State)
	m.from = s.State
	m.entering, m.entered = false, true
	if n := m.nesting(); n != nil {
		n.entered, n.initial, n.reentered = level+1, false, noLevel
		n.ask(noLevel, m.Turns()-1) // a past turn, so that the next asks whichever state is the leaf by then
		if n.entered < len(n.levels) {
			m.beginDescent()
		}
	}

	for _, t := range s.Tasks {
		m.needTaskTable().add(t)
		m.gen = max(m.gen, t.Gen)
	}
	for _, it := range s.Postponed {
		m.needWork().postponed.add(it, m.nextGen())
	}
	for _, t := range s.Timers {
		m.arm(t.Kind, t.Name, t.Level, t.Deadline, t.After).event = t.Event
	}
	for _, o := range s.Owned {
		m.needResources().claim(o.Closer)
		m.own(o.Closer, o.Kind, o.Name, o.Level)
	}
}

// reset forgets everything but the nesting, and keeps most of the memory.
func (w *work[S, E]) reset() {
	w.endStep()
	w.pending = w.pending[:0]
	w.postponed = backlog[E]{entries: w.postponed.entries[:0]}
	w.resources = nil
	if w.tasks != nil {
		w.tasks.reset()
	}
	if w.timers != nil {
		w.timers.reset()
	}
}

// reset forgets every timeout.
func (s *timerSet[E]) reset() {
	for _, t := range s.queue {
		*t = timer[E]{} // it may be a level's, which is used again
	}
	named := s.named
	if len(named) > few {
		named = nil // emptying a large map costs as much every time
	}
	clear(named)
	*s = timerSet[E]{named: named, queue: s.queue[:0]}
}
