package engine_test

import (
	"cmp"
	"math"
	"slices"

	"github.com/heddle-go/heddle/internal/core/engine"
)

// The reference model: the rules again, as plainly as they can be put, with
// slices that are searched and copied. States and events are integers.

type verb int

const (
	keep verb = iota
	transition
	stop
	fail
	postpone // from here on, an event must be in hand
	postponeInto
	reenter
	unhandled
)

type op int

const (
	then op = iota
	arm
	disarm
	startTask
	cancelTask
)

// A plan is a step as plain data.
type plan struct {
	verb    verb
	to      int
	actions []action
}

type action struct {
	op    op
	kind  engine.Kind
	name  string
	after engine.Time
	event int
}

type (
	timer = engine.Timer[int]
	job   struct {
		kind engine.Kind
		name string
		id   int // it is the id'th to have been started
	}
)

type model struct {
	state, from      int
	enters, entering bool
	limit            int

	pending, postponed []int   // the first is next
	abandoned          []int   // postponed events, in the order given up
	timers             []timer // in the order armed
	tick               *timer  // the Every in hand
	jobs               []job
	started            int
}

// effects are what one step does to the world.
type effects struct {
	Changed, Stopped, Failed, Postponed bool
	Dropped                             int   // 0 if none
	Tasks                               []int // id for a start, -id for a cancellation
}

// sameSlot reports whether arming one timeout replaces the other.
func sameSlot(t timer, kind engine.Kind, name string) bool {
	return min(t.Kind, engine.Named) == min(kind, engine.Named) && t.Name == name
}

func (m *model) disarm(kind engine.Kind, name string) {
	m.timers = slices.DeleteFunc(m.timers, func(t timer) bool { return sameSlot(t, kind, name) })
}

func (m *model) arm(t timer, now engine.Time) {
	switch {
	case t.After <= 0:
		t.Deadline = engine.Immediately
	case now > math.MaxInt64-t.After:
		t.Deadline = engine.Never
	default:
		t.Deadline = now + t.After
	}
	m.disarm(t.Kind, t.Name)
	m.timers = append(m.timers, t)
}

func (m *model) byExpiry() []timer {
	return slices.SortedStableFunc(slices.Values(m.timers), func(a, b timer) int { return cmp.Compare(a.Deadline, b.Deadline) })
}

func (m *model) expire(t timer) int {
	m.disarm(t.Kind, t.Name)
	if t.Kind == engine.Every {
		m.tick = &t
	}
	return t.Event
}

// due and next return 0 if there is no such event.
func (m *model) due(by engine.Time) int {
	if timers := m.byExpiry(); len(timers) > 0 && timers[0].Deadline <= by {
		return m.expire(timers[0])
	}
	return 0
}

func (m *model) next() (event int) {
	if len(m.pending) == 0 {
		return m.due(engine.Immediately)
	}
	event, m.pending = m.pending[0], m.pending[1:]
	return event
}

func (m *model) busy() bool {
	return m.entering || len(m.pending) > 0 || slices.ContainsFunc(m.timers, func(t timer) bool { return t.After <= 0 })
}

func (m *model) cancel(e *effects, kind engine.Kind, name string) {
	m.jobs = slices.DeleteFunc(m.jobs, func(j job) bool {
		if j.kind != kind || j.name != name {
			return false
		}
		e.Tasks = append(e.Tasks, -j.id)
		return true
	})
}

// apply takes the step of any callback. hand is 0 outside OnEvent.
func (m *model) apply(p plan, hand int, now engine.Time) (e effects) {
	if hand != 0 {
		m.disarm(engine.OfQuiet, "")
	}
	switch p.verb {
	case stop, fail, unhandled:
		return effects{Stopped: true, Failed: p.verb != stop}
	case transition, postponeInto:
		e.Changed = p.to != m.state
	case reenter:
		e.Changed, p.to = true, m.state
	}
	if m.tick != nil {
		m.arm(*m.tick, now)
		m.tick = nil
	}
	if p.verb == postpone || p.verb == postponeInto {
		m.postponed = append(m.postponed, hand)
		if !e.Changed && m.limit > 0 && len(m.postponed) > m.limit {
			e.Dropped = hand
			if len(m.abandoned) > 0 {
				e.Dropped, m.abandoned = m.abandoned[0], m.abandoned[1:]
			}
			i := slices.Index(m.postponed, e.Dropped)
			m.postponed = slices.Delete(m.postponed, i, i+1)
		}
		e.Postponed = e.Dropped != hand
	}
	if e.Changed {
		m.from, m.state, m.entering = m.state, p.to, m.enters
		m.disarm(engine.OfState, "")
		m.cancel(&e, engine.OfState, "")
		m.pending, m.postponed, m.abandoned = slices.Concat(m.postponed, m.pending), nil, nil
	}
	var injected []int
	for _, a := range p.actions {
		switch a.op {
		case then:
			injected = append(injected, a.event)
		case arm:
			m.arm(timer{Kind: a.kind, Name: a.name, After: a.after, Event: a.event}, now)
		case disarm:
			m.disarm(a.kind, a.name)
		case cancelTask:
			m.cancel(&e, engine.Named, a.name)
		case startTask:
			if a.kind == engine.Named {
				m.cancel(&e, a.kind, a.name)
			}
			m.started++
			m.jobs = append(m.jobs, job{a.kind, a.name, m.started})
			e.Tasks = append(e.Tasks, m.started)
		}
	}
	m.pending = slices.Concat(injected, m.pending)
	return e
}
