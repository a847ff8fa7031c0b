package engine

import (
	"context"
	"io"
	"time"

	"github.com/heddle-go/heddle/internal/hook/source"
)

// This file is the inside of machine.Entry, Turn and Step, which document what
// the methods mean.

// An Entry is the representation of machine.Entry.
type Entry[S comparable, E any] struct {
	m     *Machine[S, E]
	turn  uint64 // the number of the callback that it was made for
	state S      // the state being asked
}

// A Turn is the representation of machine.Turn. Its fields differ from an
// Entry's, so that users cannot convert one into the other.
type Turn[S comparable, E any] struct{ entry Entry[S, E] }

// A Step is the representation of machine.Step. It has only four fields, so that
// the compiler keeps it in registers.
type Step[S comparable, E any] struct {
	m *Machine[S, E] // nil if the step is tied to no callback

	// last is the list of actions, newest first. Other Steps may share its tail, so
	// adding an action changes no Step that exists.
	last *action[S, E]

	word uint64 // the verb, the flags, and from turnShift up the turn number
	to   S      // for transition and postponeInto
}

// The verbs: what a step does apart from its actions.
const (
	keep = iota
	transition
	stop
	fail
	postpone // this and those below need an event in hand
	postponeInto
	reenter
	unhandled
	stopIfIdle

	verbMask = 1<<4 - 1
)

// The flags sum up a step's actions, so that most steps are never searched.
const (
	armsTimeout = 1 << (4 + iota) // an action needs the time
	inArena                       // an action lasts only for the turn
	owns                          // an action is Own
	hasIn                         // an action is In

	turnShift = 8
)

func (s Step[S, E]) verb() uint64 { return s.word & verbMask }

func (e Entry[S, E]) State() S                      { return e.state }
func (e Entry[S, E]) Leaf() S                       { return e.m.state }
func (e Entry[S, E]) Surroundings() Surroundings[E] { return e.m.host }
func (e Entry[S, E]) Context() context.Context      { return e.m.host.Context(e.turn) }

func (e Entry[S, E]) In(state S) bool {
	_, active := e.m.LevelOf(state)
	return active
}

func (e Entry[S, E]) Postponed() int {
	e.m.counted = true
	return e.m.Postponed()
}

func (e Entry[S, E]) Keep() Step[S, E] { return Step[S, E]{m: e.m, word: e.turn << turnShift} }
func (e Entry[S, E]) Stop() Step[S, E] { return Step[S, E]{word: stop} }

func (e Entry[S, E]) Transition(to S) Step[S, E] {
	return Step[S, E]{m: e.m, word: e.turn<<turnShift | transition, to: to}
}

func (e Entry[S, E]) Fail(reason error) Step[S, E] {
	return Step[S, E]{word: fail, last: &action[S, E]{op: opReason, value: reason}}
}

func (t Turn[S, E]) Entry() Entry[S, E]     { return t.entry }
func (t Turn[S, E]) Postpone() Step[S, E]   { return t.step(postpone) }
func (t Turn[S, E]) Reenter() Step[S, E]    { return t.step(reenter) }
func (t Turn[S, E]) StopIfIdle() Step[S, E] { return t.step(stopIfIdle) }

func (t Turn[S, E]) PostponeInto(to S) Step[S, E] {
	return Step[S, E]{m: t.entry.m, word: t.entry.turn<<turnShift | postponeInto, to: to}
}

// Unhandled does without step, and so is small enough to be inlined into a handler.
func (t Turn[S, E]) Unhandled() Step[S, E] {
	return Step[S, E]{m: t.entry.m, word: t.entry.turn<<turnShift | unhandled}
}

func (t Turn[S, E]) step(verb uint64) Step[S, E] {
	return Step[S, E]{m: t.entry.m, word: t.entry.turn<<turnShift | verb}
}

func (t Turn[S, E]) Sender() context.Context {
	if m := t.entry.m; m.Turns() == t.entry.turn && m.sender != nil {
		return m.sender
	}
	return context.Background()
}

// current reports whether the callback that s came from is still running.
func (s Step[S, E]) current() bool { return s.m != nil && s.word>>turnShift == s.m.Turns() }

// add returns s with one more action, and that action to fill in.
func (s Step[S, E]) add(op op, kind Kind) (Step[S, E], *action[S, E]) {
	var a *action[S, E]
	if s.current() {
		a = s.m.needWork().actions.alloc()
		s.word |= inArena
	} else {
		a = new(action[S, E])
	}
	a.prev, a.op, a.kind = s.last, op, kind
	s.last = a
	return s, a
}

// Then injects ev.
func (s Step[S, E]) Then(ev E) Step[S, E] {
	s, a := s.add(opInject, 0)
	a.event = ev
	return s
}

// Arm arms a timeout, replacing the one of that kind and name.
func (s Step[S, E]) Arm(kind Kind, name string, d time.Duration, ev E) Step[S, E] {
	s, a := s.add(opArm, kind)
	a.name, a.after, a.event = name, d, ev
	s.word |= armsTimeout
	return s
}

// Disarm cancels a state timeout or a named one.
func (s Step[S, E]) Disarm(kind Kind, name string) Step[S, E] {
	s, a := s.add(opDisarm, kind)
	a.name = name
	return s
}

// StartTask starts a state task or a named one. site is for Host.StartTask.
func (s Step[S, E]) StartTask(kind Kind, name string, src source.Source[E], site uintptr) Step[S, E] {
	s, a := s.add(opStartTask, kind)
	a.name, a.value = name, &taskRequest[E]{src, site}
	return s
}

// CancelTask cancels a named task.
func (s Step[S, E]) CancelTask(name string) Step[S, E] {
	s, a := s.add(opCancelTask, Named)
	a.name = name
	return s
}

// Own gives c to a state, or to the machine under a name.
func (s Step[S, E]) Own(kind Kind, name string, c io.Closer) Step[S, E] {
	s, a := s.add(opOwn, kind)
	a.name, a.value = name, c
	s.word |= owns
	return s
}

// CloseNamed closes a named resource.
func (s Step[S, E]) CloseNamed(name string) Step[S, E] {
	s, a := s.add(opClose, Named)
	a.name = name
	return s
}

// In gives the actions that follow to another state.
func (s Step[S, E]) In(state S) Step[S, E] {
	s, a := s.add(opIn, 0)
	a.state = state
	s.word |= hasIn
	return s
}
