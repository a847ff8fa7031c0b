package machinetest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-go/heddle/internal/call"
	"github.com/heddle-go/heddle/internal/deep"
	"github.com/heddle-go/heddle/internal/engine"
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

	// Scratch.
	snapshot engine.Snapshot[S, E]
	frozen   frozen[D, E]
}

// frozen is a local, less its state. It is encoded as one value, so an event
// that points into the data still does in a copy. Its field names appear in errors.
type frozen[D, E any] struct {
	Data      *D
	Postponed []E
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
		stopped = 0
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
}

// feed gives an input to a copy of a local.
func (n *node[S, D, E]) feed(local, id uint32) {
	w := n.w
	in := w.inputList.List[id]
	if id == crashInput && w.sys.Restart == nil {
		local = n.unborn
	}
	state, f := w.open(local)
	switch {
	case id == crashInput && w.sys.Restart != nil:
		n.start(new(w.sys.Restart(n.index, f.Data)))
	case id == crashInput || id == startInput:
		n.start(f.Data)
	case in.kind == Expire:
		n.thaw(state, f)
		it, _ := n.Engine.Expire(in.timer, in.name)
		n.deliver("timeout", it)
	default:
		n.thaw(state, f)
		n.deliver(in.kind.String(), engine.Item[E]{Event: w.event(in.event)})
	}
	if !n.stopped && n.draining.Load() {
		n.stop(nil)
	}
}

func (n *node[S, D, E]) Context(uint64) context.Context { return context.Background() }
func (n *node[S, D, E]) Self() machine.Ref[E]           { return &n.ref }
func (n *node[S, D, E]) Process() machine.Process       { return &n.process }
func (n *node[S, D, E]) Reclaim() (uint64, bool)        { return 0, false }
func (n *node[S, D, E]) Closing() []engine.Item[E]      { return nil }
func (n *node[S, D, E]) Dropping(E)                     {}

func (n *node[S, D, E]) Scope() *task.Scope {
	panic(n.w.refuse(fmt.Errorf("%w: children in a machine's Scope would run on their own: use a task, and Emits", ErrUnexplorable)))
}

func (n *node[S, D, E]) Handling(it *engine.Item[E]) { n.w.cover.before(n, it) }

func (n *node[S, D, E]) Handled(it *engine.Item[E], postponed bool) {
	n.w.cover.after(n.index, it.Serial != 0, postponed)
}

// A peer is the Ref to a node. The sender is whichever node is taking a step.
type peer[S comparable, D, E any] struct {
	w  *world[S, D, E]
	to int
}

func (p *peer[S, D, E]) String() string { return fmt.Sprintf("node %d", p.to) }

func (p *peer[S, D, E]) Send(_ context.Context, ev E) error { return p.TrySend(ev) }

func (p *peer[S, D, E]) TrySend(ev E) error {
	w := p.w
	if w.active == nil {
		return fmt.Errorf("%w: a send to %v from outside a callback", ErrUnexplorable, p)
	}
	event, err := w.numberEvent(ev)
	if err != nil {
		return w.refuse(err)
	}
	w.sends = append(w.sends, w.messageList.Add(message{w.active.index, p.to, w.numberInput(input{kind: Deliver, event: event})}))
	w.messages = w.messageList.List
	if log := w.active.log; log.open() {
		log.add(0, fmt.Sprintf("  send %s to %v", deep.Format(ev), p))
	}
	return nil
}

// Deliver makes a peer a call.Remote, so that a call fails instead of hanging.
func (p *peer[S, D, E]) Deliver(context.Context, E, call.Ticket, bool) error {
	return p.w.refuse(fmt.Errorf("%w: a Call or Ask to %v: have it send its answer as an event", ErrUnexplorable, p))
}
