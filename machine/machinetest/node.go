package machinetest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/value/deep"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// A node is one machine's surroundings in a search. It is thawed from a local
// for each step, and frozen again after it.
type node[S comparable, D, E any] struct {
	runner[S, D, E]
	w       *world[S, D, E]
	index   int
	ref     peer[S, D, E]
	process process[S, D, E]
	unborn  uint32   // the local that holds the Spec's data
	events  []uint32 // inputs from the world
	mailbox []E      // what it has sent to itself

	// Scratch.
	snapshot engine.Snapshot[S, E]
	frozen   frozen[D, E]
}

// frozen is a local, less its state. It is encoded as one value, so an event
// that points into the data still does in a copy. Its field names appear in errors.
type frozen[D, E any] struct {
	Data      *D
	Postponed []E
	Mailbox   []E
	Timeouts  []armed[E] // by kind and name
	Tasks     []running  // sorted and distinct, since equal tasks can do no more than one
}

type armed[E any] struct {
	Kind  engine.Kind
	Name  string
	Event E
}

type running struct {
	Kind engine.Kind
	Name string
}

// freeze appends the machine's local to dst, and leaves it in n.frozen.
func (n *node[S, D, E]) freeze(dst []byte) ([]byte, error) {
	s, f := &n.snapshot, &n.frozen
	*f = frozen[D, E]{Data: n.Data}
	stopped := uint32(1)
	if !n.stopped {
		if stopped = 0; len(n.mailbox) > 0 {
			f.Mailbox = n.mailbox
		}
		n.Engine.Save(s)
		for _, it := range s.Postponed {
			f.Postponed = append(f.Postponed, it.Event)
		}
		for _, t := range s.Timers {
			f.Timeouts = append(f.Timeouts, armed[E]{t.Kind, t.Name, t.Event})
		}
		for _, t := range s.Tasks {
			f.Tasks = append(f.Tasks, running{t.Kind, t.Name})
		}
		slices.SortFunc(f.Timeouts, func(a, b armed[E]) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
		slices.SortFunc(f.Tasks, func(a, b running) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
		f.Tasks = slices.Compact(f.Tasks)
	}
	dst = appendNumbers(dst, uint32(n.index), n.w.states.Add(n.Engine.State()), stopped)
	dst, err := deep.Append(&n.w.codec, dst, f)
	if err != nil {
		return dst, uncopyable(err)
	}
	return dst, nil
}

func uncopyable(err *deep.Error) error {
	return fmt.Errorf("%w: %w (if branches may share it, tag its field `machinetest:\"shared\"`)", ErrUnexplorable, err)
}

// thaw makes the machine the one that state and f describe.
func (n *node[S, D, E]) thaw(state S, f *frozen[D, E]) {
	s := &n.snapshot
	s.State, s.Postponed, s.Timers, s.Tasks = state, s.Postponed[:0], s.Timers[:0], s.Tasks[:0]
	for _, ev := range f.Postponed {
		s.Postponed = append(s.Postponed, engine.Item[E]{Event: ev})
	}
	for _, t := range f.Timeouts { // any time will do, since none passes
		s.Timers = append(s.Timers, engine.Timer[E]{Kind: t.Kind, Name: t.Name, Deadline: time.Second, After: time.Second, Event: t.Event})
	}
	for i, t := range f.Tasks {
		s.Tasks = append(s.Tasks, engine.Task{Gen: uint64(i + 1), Kind: t.Kind, Name: t.Name})
	}
	n.Engine.Restore(s)
	n.revive(f.Data)
	n.mailbox = f.Mailbox
}

// feed gives an input to a copy of a local.
func (n *node[S, D, E]) feed(local, id uint32) {
	w := n.w
	in := w.inputList.List[id]
	if id == crashInput && w.sys.Restart == nil {
		local = n.unborn
	}
	state, f := w.open(local)
	switch n.mailbox = nil; {
	case id == crashInput && w.sys.Restart != nil:
		n.start(new(w.sys.Restart(n.index, f.Data)))
	case id == crashInput || id == startInput:
		n.start(f.Data)
	case in.kind == Expire:
		n.thaw(state, f)
		it, _ := n.Engine.Expire(in.timer, in.name)
		n.deliver("timeout", it)
	case in.own:
		n.thaw(state, f)
		n.collect()
	default:
		n.thaw(state, f)
		n.deliver(in.kind.String(), engine.Item[E]{Event: w.event(in.event)})
	}
	for !n.stopped && n.draining.Load() {
		if len(n.mailbox) > 0 {
			n.collect()
		} else {
			n.stop(nil)
		}
	}
}

// post accepts an event from the machine itself.
func (n *node[S, D, E]) post(ev E) error {
	switch {
	case n.stopped || n.draining.Load():
		return n.errStopped()
	case n.overflows(len(n.mailbox)):
		return n.labelled(machine.ErrMailboxFull)
	}
	n.mailbox = append(n.mailbox, ev)
	return nil
}

// collect handles the oldest such event.
func (n *node[S, D, E]) collect() {
	ev := n.mailbox[0]
	n.mailbox = n.mailbox[1:]
	n.deliver("self", engine.Item[E]{Event: ev})
}

func (n *node[S, D, E]) Closing() (mail []engine.Item[E]) {
	for _, ev := range n.mailbox {
		mail = append(mail, engine.Item[E]{Event: ev})
	}
	return mail
}

// Signalled refuses a request from another node: a step changes only its own.
func (n *node[S, D, E]) Signalled() {
	if n.w.active != n {
		_ = n.w.refuse(fmt.Errorf("%w: a Stop or Exit of %v by another node: send it an event", ErrUnexplorable, &n.ref))
	}
}

func (n *node[S, D, E]) Context(uint64) context.Context { return context.Background() }
func (n *node[S, D, E]) Self() machine.Ref[E]           { return &n.ref }
func (n *node[S, D, E]) Process() machine.Process       { return &n.process }
func (n *node[S, D, E]) Reclaim() (uint64, bool)        { return 0, false }
func (n *node[S, D, E]) Dropping(E)                     {}

func (n *node[S, D, E]) Scope() *task.Scope {
	panic(n.w.refuse(fmt.Errorf("%w: children in a machine's Scope would run on their own: use a task, and Emits", ErrUnexplorable)))
}

func (n *node[S, D, E]) Handling(it *engine.Item[E]) { n.w.cover.before(n, it) }

func (n *node[S, D, E]) Handled(it *engine.Item[E], postponed bool) {
	n.w.cover.after(n.index, it.Serial != 0, postponed)
}
