package engine

import (
	"io"
	"time"

	"github.com/heddle-go/heddle/internal/hook/source"
)

// An op says what an action does.
type op uint8

const (
	opInject op = iota
	opArm
	opDisarm
	opStartTask
	opCancelTask
	opOwn
	opClose
	opIn
	opReason // not an action, but the reason of a Fail, at the tail of its list
)

// An action is one element of a Step's list. Its op says which fields count.
type action[S comparable, E any] struct {
	prev  *action[S, E]
	op    op
	kind  Kind // of a timeout, task or resource
	after time.Duration
	name  string
	value any // a *taskRequest[E], an io.Closer or an error
	state S
	event E
}

// A taskRequest is the rest of Host.StartTask's arguments.
type taskRequest[E any] struct {
	source source.Source[E]
	site   uintptr
}

// An arena lends actions for one turn, so that building a Step allocates
// nothing once the machine is warm.
type arena[S comparable, E any] struct {
	block []action[S, E]
	stack []*action[S, E] // scratch for reversing a list; empty between steps
}

func (a *arena[S, E]) alloc() *action[S, E] {
	if len(a.block) == cap(a.block) {
		// The old block cannot be moved. It lives on through the Steps that use it.
		a.block = make([]action[S, E], 0, max(2, min(2*len(a.block), 256)))
	}
	n := len(a.block)
	a.block = a.block[:n+1]
	return &a.block[n]
}

func (a *arena[S, E]) reset() {
	clear(a.block)
	a.block = a.block[:0]
}

// perform carries out the actions of s in the order written. They belong to the
// state at that level, until an In says otherwise.
func (m *Machine[S, E]) perform(s Step[S, E], level int) {
	w := m.needWork()
	var now Time
	if s.word&armsTimeout != 0 {
		now = m.host.Clock()
	}
	// The list runs newest first. Pushing injected events as they come leaves them
	// on top of the stack in the order written, and pushing the rest reverses them.
	reversed := &w.actions.stack
	for a := s.last; a != nil; a = a.prev {
		if a.op == opInject {
			w.pending = append(w.pending, Item[E]{Event: a.event})
		} else {
			*reversed = append(*reversed, a)
		}
	}
	for len(*reversed) > 0 {
		switch a := pop(reversed); a.op {
		case opIn:
			level, _ = m.LevelOf(a.state) // checkIn has made sure that it is active
		case opArm:
			m.arm(a.kind, a.name, level, deadline(now, a.after), a.after).event = a.event
		case opDisarm:
			m.disarm(a.kind, a.name, level)
		case opStartTask:
			m.startTask(a.kind, a.name, level, a.value.(*taskRequest[E]))
		case opCancelTask:
			m.cancelNamedTask(a.name)
		case opOwn:
			m.own(a.value.(io.Closer), a.kind, a.name, level)
		case opClose:
			m.closeNamed(a.name)
		}
	}
}
