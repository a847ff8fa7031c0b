package engine

import (
	"context"
	"time"
)

// An Entry is the representation of machine.Entry.
type Entry[S comparable, E any] struct {
	m     *Machine[S, E]
	turn  uint64
	state S
}

// A Turn is the representation of machine.Turn. Its fields differ from an
// Entry's, so that users cannot convert one into the other.
type Turn[S comparable, E any] struct{ entry Entry[S, E] }

// A Step is the representation of machine.Step. It is four fields, which the
// compiler keeps in registers. Its actions are a list, newest first, whose
// tail other Steps may share: adding one changes no Step that exists.
type Step[S comparable, E any] struct {
	m    *Machine[S, E]
	last *action[E]
	word uint64 // kind, flags, and the turn number from turnShift up
	to   S
}

const (
	keep = iota
	move
	stop
	fail
	postpone // from here on, an event must be in hand
	postponeInto
	reenter
	unhandled

	kindMask  = 7
	timed     = 8  // an action needs the time
	inArena   = 16 // an action lasts only for the turn
	turnShift = 5
)

// Entry returns the argument for Init or OnEnter.
func (m *Machine[S, E]) Entry() Entry[S, E] { return Entry[S, E]{m, m.turn.Load(), m.state} }

func (e Entry[S, E]) State() S                 { return e.state }
func (e Entry[S, E]) Host() Host[E]            { return e.m.host }
func (e Entry[S, E]) Context() context.Context { return e.m.host.Context(e.turn) }
func (e Entry[S, E]) Postponed() int           { return e.m.count() }

func (e Entry[S, E]) Keep() Step[S, E] { return Step[S, E]{m: e.m, word: e.turn << turnShift} }
func (e Entry[S, E]) Stop() Step[S, E] { return Step[S, E]{word: stop} }
func (e Entry[S, E]) Transition(to S) Step[S, E] {
	return Step[S, E]{m: e.m, word: e.turn<<turnShift | move, to: to}
}

func (e Entry[S, E]) Fail(reason error) Step[S, E] {
	return Step[S, E]{word: fail, last: &action[E]{reason: reason}}
}

func (t Turn[S, E]) Entry() Entry[S, E]    { return t.entry }
func (t Turn[S, E]) Unhandled() Step[S, E] { return Step[S, E]{word: unhandled} }
func (t Turn[S, E]) Postpone() Step[S, E] {
	return Step[S, E]{m: t.entry.m, word: t.entry.turn<<turnShift | postpone}
}

func (t Turn[S, E]) PostponeInto(to S) Step[S, E] {
	return Step[S, E]{m: t.entry.m, word: t.entry.turn<<turnShift | postponeInto, to: to}
}

func (t Turn[S, E]) Reenter() Step[S, E] {
	return Step[S, E]{m: t.entry.m, word: t.entry.turn<<turnShift | reenter}
}

func (t Turn[S, E]) Sender() context.Context {
	if m := t.entry.m; m.turn.Load() == t.entry.turn && m.sender != nil {
		return m.sender
	}
	return context.Background()
}

type op uint8

const (
	inject op = iota
	arm
	disarm
	startTask
	cancelTask
)

type action[E any] struct {
	prev   *action[E]
	op     op
	kind   Kind // of a timeout or task
	after  time.Duration
	name   string
	work   func(context.Context, func(E) bool)
	reason error
	event  E
}

// An arena lends actions for one turn, so that building a Step allocates
// nothing once the machine is warm.
type arena[E any] struct {
	block []action[E]
	order []*action[E] // scratch for perform
}

func (a *arena[E]) alloc() *action[E] {
	n := len(a.block)
	if n == cap(a.block) { // the old block lives on through the Steps that use it
		a.block, n = make([]action[E], 0, max(2, min(2*n, 256))), 0
	}
	a.block = a.block[:n+1]
	return &a.block[n]
}

func (a *arena[E]) reset() {
	clear(a.block)
	a.block = a.block[:0]
}

// current reports whether the callback that s came from is still running.
func (s Step[S, E]) current() bool { return s.m != nil && s.word>>turnShift == s.m.turn.Load() }

// add returns s with one more action, and that action to fill in.
func (s Step[S, E]) add(op op, kind Kind) (Step[S, E], *action[E]) {
	var a *action[E]
	if s.current() {
		a = s.m.needWork().actions.alloc()
		s.word |= inArena
	} else {
		a = new(action[E])
	}
	a.prev, a.op, a.kind = s.last, op, kind
	if s.word&kindMask != fail { // whose one action is its reason
		s.last = a
	}
	return s, a
}

// Then injects ev.
func (s Step[S, E]) Then(ev E) Step[S, E] {
	s, a := s.add(inject, 0)
	a.event = ev
	return s
}

// Arm arms a timeout, replacing the one of that kind and name.
func (s Step[S, E]) Arm(kind Kind, name string, d time.Duration, ev E) Step[S, E] {
	s, a := s.add(arm, kind)
	a.name, a.after, a.event = name, d, ev
	s.word |= timed
	return s
}

// Disarm cancels a state timeout or a named one.
func (s Step[S, E]) Disarm(kind Kind, name string) Step[S, E] {
	s, a := s.add(disarm, kind)
	a.name = name
	return s
}

// StartTask starts a state task or a named one.
func (s Step[S, E]) StartTask(kind Kind, name string, w func(context.Context, func(E) bool)) Step[S, E] {
	s, a := s.add(startTask, kind)
	a.name, a.work = name, w
	return s
}

// CancelTask cancels a named task.
func (s Step[S, E]) CancelTask(name string) Step[S, E] {
	s, a := s.add(cancelTask, Named)
	a.name = name
	return s
}

// perform carries out the list of actions that ends with last, in the order
// written. Injected events go on the stack newest first, which leaves them as a
// block, in order, ahead of everything else.
func (m *Machine[S, E]) perform(last *action[E], now Time) {
	w := m.needWork()
	if last.prev == nil && last.op != inject {
		m.act(last, now)
		return
	}
	order := &w.actions.order
	for a := last; a != nil; a = a.prev {
		if a.op == inject {
			w.pending = append(w.pending, Item[E]{Event: a.event})
		} else {
			*order = append(*order, a)
		}
	}
	for len(*order) > 0 {
		m.act(pop(order), now)
	}
}

func (m *Machine[S, E]) act(a *action[E], now Time) {
	switch a.op {
	case arm:
		m.work.timers.arm(a.kind, a.name, deadline(now, a.after), a.after, m.stamp()).event = a.event
	case disarm:
		m.work.timers.disarm(a.kind, a.name)
	case startTask:
		if a.kind == Named {
			m.cancelNamedTask(a.name)
		}
		m.host.StartTask(m.enrol(a.kind, a.name), a.work)
	case cancelTask:
		m.cancelNamedTask(a.name)
	}
}
