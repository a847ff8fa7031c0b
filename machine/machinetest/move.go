package machinetest

import (
	"fmt"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/value/deep"
	"github.com/heddle-go/heddle/machine"
)

// A MoveKind is one of the things that may happen next.
type MoveKind uint8

// The kinds of move. Drop, Duplicate and Crash are faults.
const (
	Send      MoveKind = iota // the world sends an event
	Emit                      // a task emits one
	Expire                    // a timeout expires
	Deliver                   // a message arrives
	Drop                      // a message is lost
	Duplicate                 // a message is doubled
	Crash                     // a machine crashes and starts again
	Shutdown                  // a machine is asked to stop, as by [machine.Machine.Stop]
	Kill                      // a machine is killed
)

var moveNames = [...]string{"send", "emit", "expire", "deliver", "drop", "duplicate", "crash", "shutdown", "kill"}

// String returns the name of the constant, in lower case.
func (k MoveKind) String() string {
	if int(k) >= len(moveNames) {
		return fmt.Sprintf("MoveKind(%d)", k)
	}
	return moveNames[k]
}

func (k MoveKind) isFault() bool    { return k >= Drop && k <= Crash }
func (k MoveKind) hasEvent() bool   { return k < Crash }
func (k MoveKind) hasMessage() bool { return k >= Deliver && k <= Duplicate }

// A Move is one thing that happened, with all that followed in that machine. To
// keep a path as a test, write out its Moves: their exported fields are enough.
type Move struct {
	Kind  MoveKind
	Node  int    // the machine that it happened to, or that a message was for
	From  int    // the sender of a message
	Name  string // of a named task or timeout
	Event any    // nil for Crash, Shutdown and Kill

	// In is the state that owns the state task or state timeout, in a machine with
	// nested states. Otherwise it is nil.
	In any

	// Cancelled says that the task of an Emit had been cancelled, so that the
	// event went to OnDrop.
	Cancelled bool

	// Behind says that the event arrived while the last move without Behind was
	// being made, and waited in the mailbox. If it is still there afterwards, a
	// Deliver from the machine itself takes it out.
	Behind bool

	// MailboxFull says that other senders kept the mailbox full during the move,
	// so that the machine could not send to itself.
	MailboxFull bool

	// A search sets these. A Move that is written out by hand can do without.
	timer   string // the kind of timeout
	place   int    // of a message, among those from From to Node
	several bool   // there are other nodes
	queued  bool   // it delivers another's event from the mailbox
}

// String returns the move as one line.
func (m Move) String() string {
	text := m.Kind.String()
	if m.Kind.hasEvent() {
		text += " " + deep.Format(m.Event)
	}
	owner := ""
	if m.In != nil {
		owner = " of " + deep.Format(m.In)
	}
	switch {
	case m.Kind == Emit && m.Cancelled:
		text += " from cancelled " + taskName(m.Name) + owner
	case m.Kind == Emit:
		text += " from " + taskName(m.Name) + owner
	case m.Kind == Expire && m.In != nil:
		text += " (state timeout" + owner + ")"
	case m.Kind == Expire && m.Name != "":
		text += fmt.Sprintf(" (timeout %q)", m.Name)
	case m.Kind == Expire && m.timer != "":
		text += " (" + m.timer + " timeout)"
	case m.queued:
		text += " from the mailbox"
	case m.Kind.hasMessage() && m.From == m.Node:
		text += " from itself"
	case m.Kind.hasMessage():
		text += fmt.Sprintf(" from node %d", m.From)
	}
	if m.Behind {
		text += ", waiting behind that"
	}
	if m.MailboxFull {
		text += ", with the mailbox full"
	}
	if m.several || m.Node != 0 {
		text = fmt.Sprintf("node %d: %s", m.Node, text)
	}
	return text
}

// splitMoves returns the first move with those that wait behind it, and the rest.
func splitMoves(moves []Move) (group, rest []Move) {
	n := 1
	for n < len(moves) && moves[n].Behind {
		n++
	}
	return moves[:n], moves[n:]
}

// A stimulus is a move as one machine sees it. A search and a Replay both turn
// their moves into these, so that they make them in the same way.
type stimulus[E any] struct {
	cause
	event E
}

// A cause is a stimulus less its event.
type cause struct {
	kind        MoveKind
	name        string      // of a task or a timeout
	timer       engine.Kind // for Expire
	level       int         // of the state that owns the task or the timeout
	cancelled   bool        // for Emit
	fromMailbox bool        // for Deliver: the event is the oldest in the mailbox
	mailboxFull bool
}

// reachesOnEvent reports whether the first callback of such a move is OnEvent.
func (c cause) reachesOnEvent() bool { return c.kind <= Deliver && !c.cancelled }

// makeMove makes a move, with some events waiting behind it. It reports false if
// the task, timeout or event that one of them needs is not there.
func (r *runner[S, D, E]) makeMove(s stimulus[E], behind []stimulus[E]) (possible bool) {
	for _, waiting := range behind {
		placed := r.placeBehind(waiting)
		if !placed {
			return false
		}
	}
	r.mailbox.full = s.mailboxFull
	possible = r.react(s)
	r.obeySignals()
	r.mailbox.full, r.mailbox.late = false, nil
	return possible
}

func (r *runner[S, D, E]) placeBehind(s stimulus[E]) (possible bool) {
	m := mail[E]{Item: engine.Item[E]{Event: s.event}}
	switch {
	case s.kind == Send:
		m.from = fromOutside
	case s.kind == Deliver:
		m.from = fromNode
	case s.kind == Emit && s.cancelled:
		r.mailbox.late = append(r.mailbox.late, m)
		return true
	case s.kind == Emit:
		m.from, m.task = fromTask, r.findTask(s.name, s.level).Gen
		if m.task == 0 {
			return false
		}
	default:
		return false
	}
	return r.post(m) == nil
}

func (r *runner[S, D, E]) react(s stimulus[E]) (possible bool) {
	switch {
	case s.kind == Shutdown:
		r.log.add(r.now, "asked to stop")
		r.life.Drain()
	case s.kind == Kill:
		r.life.Exit(machine.ErrKilled, lifecycle.ByKill)
	case s.kind == Expire:
		it, armed := r.life.Engine.Expire(s.timer, s.name, s.level)
		if !armed {
			return false
		}
		r.deliver("timeout", it)
	case s.fromMailbox:
		return r.handleMail()
	case s.cancelled:
		r.discard(s.event)
	case s.kind == Emit:
		t := r.findTask(s.name, s.level)
		if t.Gen == 0 {
			return false
		}
		r.deliverFromTask(t.Gen, s.event)
	default:
		r.deliver(s.kind.String(), engine.Item[E]{Event: s.event})
	}
	return true
}

// anyLevel matches the tasks of every state.
const anyLevel = -1

// findTask returns the oldest running task of that name and level, or the zero Task.
func (r *runner[S, D, E]) findTask(name string, level int) engine.Task {
	for _, t := range r.snapshot().Tasks {
		if t.Name == name && (level == anyLevel || t.Level == level) {
			return t
		}
	}
	return engine.Task{}
}
