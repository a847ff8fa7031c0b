package engine

import (
	"context"
	"errors"
	"math"
	"sync/atomic"

	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/value/describe"
)

// Errors that the rules give rise to. Package machine exports them.
var (
	ErrUnhandled        = errors.New(describe.UnhandledText)
	ErrTooManyPostponed = errors.New("machine: too many postponed events")
)

// An Origin is where an event came from. It is zero for the machine's own.
type Origin struct {
	Sender context.Context
	Call   call.Ticket
}

// An Item is an event that had to be stored, or is in hand.
type Item[E any] struct {
	Event E
	Origin
	Serial uint64 // given by its latest postponement, or 0
}

// A Machine is the state of one machine, apart from its data and its mailbox. It
// belongs to one goroutine at a time. Every idle machine has one, so all that an
// idle machine can do without is in its work.
type Machine[S comparable, E any] struct {
	host Host[E]

	// turn counts finished callbacks, so it is also the number of the one in
	// progress. It is atomic because an Entry, a Step or a context may be kept, and
	// ask from any goroutine whether its callback is over.
	turn   atomic.Uint64
	sender context.Context // of the event in hand, or nil
	gen    uint64          // the latest generation given to a timeout, task or postponement
	work   *work[S, E]     // nil while a flat machine needs none of it

	maxPostponed int32 // 0 is no limit
	hasOnEnter   bool
	entering     bool // an active state has yet to get its enter call
	entered      bool // for a flat machine: its state has been entered, and not left
	counted      bool // a callback has asked how many events are postponed

	state S // the leaf
	from  S // the leaf that the machine was last in, for enter calls
}

// work is the part of a Machine that is made on demand.
type work[S comparable, E any] struct {
	actions   arena[S, E]
	pending   []Item[E] // injected and replayed events, as a stack: the last is next
	postponed backlog[E]
	timers    *timerSet[E]   // nil if there has been no timeout since the last Trim
	tasks     *taskTable     // nil if there has been no task since the last Trim
	resources *Resources     // the Host's; if it is nil, the machine owns nothing
	nesting   *nesting[S, E] // nil for a flat machine, and otherwise never

	// disturbed says that the turn in progress has changed something here, so that
	// its step cannot take a short way.
	disturbed bool

	// bare says that there is nothing here but the nesting.
	bare bool
}

// A Config is what the engine needs to know of a Spec.
type Config[S comparable] struct {
	State        S
	Hierarchy    *Hierarchy[S] // nil for a flat machine
	HasOnEnter   bool
	MaxPostponed int
}

// Reset makes m a machine that is about to run Init, with nothing postponed,
// armed, running or owned.
func (m *Machine[S, E]) Reset(host Host[E], c Config[S]) {
	m.host = host
	m.work = nil
	m.maxPostponed = int32(min(c.MaxPostponed, math.MaxInt32))
	m.hasOnEnter = c.HasOnEnter
	m.entering, m.entered = false, false
	m.state = c.State
	if c.Hierarchy != nil {
		n := newNesting[S, E](c.Hierarchy)
		m.work = &work[S, E]{nesting: n, bare: true}
		level := m.setPath(c.State)
		n.ask(level, m.Turns())
	}
}

func (m *Machine[S, E]) needWork() *work[S, E] {
	if m.work == nil {
		m.work = new(work[S, E])
	}
	m.work.bare = false
	return m.work
}

// nextGen returns a number that is greater than any that it has returned before.
func (m *Machine[S, E]) nextGen() uint64 {
	m.gen++
	return m.gen
}

// Generation returns the latest that a timeout, task or postponement was given. A
// driver that stores machines tells by it which timeouts a step has armed.
func (m *Machine[S, E]) Generation() uint64 { return m.gen }

// State returns the leaf: the innermost active state.
func (m *Machine[S, E]) State() S { return m.state }

// Turns returns the number of finished callbacks, which is the turn number of
// the one in progress. Any goroutine may call it.
func (m *Machine[S, E]) Turns() uint64 { return m.turn.Load() }

// EndTurn ends a callback that has no step to apply.
func (m *Machine[S, E]) EndTurn() {
	m.turn.Add(1)
	m.sender = nil
}

// Entering reports whether an enter call is due.
func (m *Machine[S, E]) Entering() bool { return m.entering }

// Busy reports whether an enter call is due or Next has an event.
func (m *Machine[S, E]) Busy() bool { return m.entering || m.work != nil && m.work.hasNext() }

func (w *work[S, E]) hasNext() bool {
	if len(w.pending) > 0 {
		return true
	}
	t := w.timers.first()
	return t != nil && t.deadline == Immediately
}

// Pending returns the number of injected and replayed events that are waiting.
func (m *Machine[S, E]) Pending() int {
	if m.work == nil {
		return 0
	}
	return len(m.work.pending)
}

// Next returns the event that precedes the mailbox, if there is one: injected
// and replayed events, and then timeouts of no duration. It must be handled next.
func (m *Machine[S, E]) Next() (it Item[E], ok bool) {
	if w := m.work; w != nil && len(w.pending) > 0 {
		w.disturbed = true
		return pop(&w.pending), true
	}
	return m.Due(Immediately)
}

// Entry returns the argument of a callback that has no event in hand and is not
// an enter call.
func (m *Machine[S, E]) Entry() Entry[S, E] {
	return Entry[S, E]{m, m.Turns(), m.StateAt(m.askedLevel())}
}

// BeginEnter returns the arguments of the enter call that is due. From here on
// its state counts as entered, so leaving it runs OnExit.
func (m *Machine[S, E]) BeginEnter() (e Entry[S, E], from S) {
	n := m.nesting()
	if n == nil {
		m.entering, m.entered = false, true
		return Entry[S, E]{m, m.Turns(), m.state}, m.from
	}
	level := n.entered
	n.entered++
	m.entering = n.entered < len(n.levels)
	n.ask(level, m.Turns())

	state, from := n.levels[level].state, m.from
	if n.initial || level == n.reentered {
		from = state
	}
	return Entry[S, E]{m, m.Turns(), state}, from
}

// Offer begins the handling of an event, and returns the argument for OnEvent. A
// state's own timeout is offered to that state, and any other event to the leaf.
// sender may be nil.
func (m *Machine[S, E]) Offer(sender context.Context) Turn[S, E] {
	t := m.OfferToLeaf(sender)
	if n := m.nesting(); n != nil {
		t.entry.state = n.levels[n.askedLevel(t.entry.turn)].state
	}
	return t
}

// OfferToLeaf is the short way of Offer, for a flat machine or an event that is not a timeout.
func (m *Machine[S, E]) OfferToLeaf(sender context.Context) Turn[S, E] {
	if w := m.work; w != nil && w.timers != nil && w.timers.event.gen != 0 {
		// Any event breaks the quiet that an event timeout measures.
		w.timers.event = timer[E]{}
		w.disturbed = true
	}
	m.sender = sender
	return Turn[S, E]{Entry[S, E]{m, m.turn.Load(), m.state}}
}

// Trim gives back the memory that a machine at rest does not need.
func (m *Machine[S, E]) Trim() {
	w := m.work
	if w == nil || len(w.pending) > 0 {
		return
	}
	if w.timers.len() == 0 {
		w.timers = nil
	} else {
		w.timers.trim()
	}
	if w.tasks.len() == 0 {
		w.tasks = nil
	}
	if w.resources.len() == 0 {
		w.resources = nil
	}
	inUse := w.postponed.len() > 0 || w.timers != nil || w.tasks != nil || w.resources != nil
	switch {
	case inUse:
		w.actions, w.pending = nil, nil
		w.postponed.trim()
	case w.nesting != nil:
		*w = work[S, E]{nesting: w.nesting, bare: true}
	default:
		m.work = nil
	}
}

// Lean reports whether the machine holds nothing that Trim could ever give back.
func (m *Machine[S, E]) Lean() bool { return m.work == nil || m.work.bare }

// Forget gives back the memory of a machine that has stopped. Only State and Turns
// mean anything afterwards.
func (m *Machine[S, E]) Forget() { m.work = nil }

// pop removes the last element of a stack, and leaves no reference to it behind.
func pop[T any](stack *[]T) T {
	var zero T
	last := len(*stack) - 1
	v := (*stack)[last]
	(*stack)[last] = zero
	*stack = (*stack)[:last]
	return v
}
