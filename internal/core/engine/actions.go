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
type arena[S comparable, E any] []action[S, E]

func (a *arena[S, E]) alloc() *action[S, E] {
	if len(*a) == cap(*a) {
		// The old array cannot be moved. It lives on through the Steps that use it.
		*a = make(arena[S, E], 0, max(2, min(2*len(*a), 256)))
	}
	n := len(*a)
	*a = (*a)[:n+1]
	return &(*a)[n]
}

func (a *arena[S, E]) reset() {
	if len(*a) > 0 {
		clear(*a)
		*a = (*a)[:0]
	}
}

// perform carries out the actions of s in the order written. They belong to the
// state at that level, until an In says otherwise.
func (m *Machine[S, E]) perform(s Step[S, E], level int) {
	w := m.needWork()
	var now Time
	if s.word&armsTimeout != 0 {
		now = m.host.Clock()
	}
	if s.last.prev == nil {
		m.act(s.last, level, now)
		return
	}

	// The list runs newest first. Injecting events as they come leaves them on top of
	// the pending stack in the order written. The other actions have to be reversed.
	others := make([]*action[S, E], 0, 16) // on the goroutine's stack, for any ordinary step
	for a := s.last; a != nil; a = a.prev {
		if a.op == opInject {
			w.inject(&a.event)
		} else {
			others = append(others, a)
		}
	}
	for i := len(others) - 1; i >= 0; i-- {
		level = m.act(others[i], level, now)
	}
}

// act carries out one action, and returns the level that the next belongs to.
func (m *Machine[S, E]) act(a *action[S, E], level int, now Time) int {
	switch a.op {
	case opInject:
		m.work.inject(&a.event)
	case opIn:
		level, _ = m.LevelOf(a.state) // checkIn has made sure that it is active
	case opArm:
		t := m.arm(a.kind, a.name, level, deadline(now, a.after), a.after)
		t.event = a.event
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
	return level
}

// inject makes *ev the next event.
func (w *work[S, E]) inject(ev *E) {
	w.pending = append(w.pending, Item[E]{Event: *ev})
}
