package machinetest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-go/heddle/internal/core/drive"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// A node is the host of one machine in a search. For each step it is thawed from
// a local, given an input, and frozen again.
type node[S comparable, D, E any] struct {
	runner[S, D, E]
	stepper *stepper[S, D, E]
	index   int
	ref     peer[S, D, E]
	process process[S, D, E]
	events  []E // what the world may send to it

	// The stepper's numbers.
	unstarted uint32   // the local that holds the Spec's data
	sends     []uint32 // the inputs for events
	signals   []uint32 // the inputs for Shutdown and Kill, where those are allowed

	// cancelled has the tasks that may still emit. It stays empty for a machine
	// with no OnDrop, since that would never know.
	cancelled []cancelledTask

	// What the step being taken has done.
	callbackState S // the state in which its latest callback began
	readClock     bool
	sentToSelf    bool

	// Scratch.
	saved  engine.Snapshot[S, E]
	frozen frozen[D, E]
}

// newNodes makes the machines of a system.
func newNodes[S comparable, D, E any](sys *System[S, D, E]) []*node[S, D, E] {
	nodes := make([]*node[S, D, E], sys.Nodes)
	peers := make([]machine.Ref[E], sys.Nodes)
	for i := range nodes {
		n := &node[S, D, E]{index: i}
		n.host, n.ref.to, n.process.runner = n, n, &n.runner
		n.process.Process = drive.NotLive()
		nodes[i], peers[i] = n, &n.ref
	}
	for i, n := range nodes {
		spec := sys.Spec(i, slices.Clone(peers))
		checkSpec(&spec)
		n.Spec = &spec
		if sys.Events != nil {
			n.events = sys.Events(i)
		}
	}
	return nodes
}

// feed gives an input to a copy of a local.
func (n *node[S, D, E]) feed(local, inputID uint32) {
	s := n.stepper
	n.cancelled, n.readClock, n.sentToSelf = nil, false, false
	if inputID == startInput || inputID == crashInput {
		n.start(n.initialData(local, inputID))
		n.obeySignals()
		return
	}

	in := s.inputList.List[inputID]
	var behind []stimulus[E]
	for _, id := range s.lists[in.behind] {
		behind = append(behind, s.stimulus(s.inputList.List[id]))
	}
	n.thaw(s.open(local))
	n.makeMove(s.stimulus(in), behind) // it is possible, being on the local's menu
}

// initialData returns the data to start with, at first or after a crash.
func (n *node[S, D, E]) initialData(local, inputID uint32) *D {
	restart := n.stepper.sys.Restart
	if inputID == crashInput && restart != nil {
		_, old := n.stepper.open(local)
		return new(restart(n.index, old.Data))
	}
	_, f := n.stepper.open(n.unstarted)
	return f.Data
}

// failure returns what the step just taken did wrong. Being killed is not the
// machine's fault, but a panic on the way out is.
func (n *node[S, D, E]) failure(in input) error {
	if in.kind == Kill {
		return n.fault
	}
	return n.reason
}

// raceOf returns what could have changed the step just taken, from local by in.
func (n *node[S, D, E]) raceOf(local uint32, in input) (r race) {
	s := n.stepper
	if in.kind == Crash || in.mailboxFull {
		return r
	}
	before, behind := s.locals[local], s.lists[in.behind]
	r.full = n.sentToSelf && n.Spec.Mailbox > 0 && len(behind) == 0
	drained := n.draining.Load() && !before.closed
	dropped := n.stopped && n.Spec.OnDrop != nil
	if !drained && !dropped {
		return r
	}

	// What cancelled tasks emit comes last, so nothing else follows it in a list.
	afterLate := len(behind) > 0 && s.inputList.List[behind[len(behind)-1]].cancelled
	accepts := !before.closed && !afterLate && n.hasRoom(int(before.waiting)+len(behind))

	var rivals []uint32
	switch {
	case !accepts:
	case drained && len(behind) > 0:
		// One is enough. Any before it could as well have been handled earlier.
	case drained:
		r.messages = true
		rivals = append(rivals, n.sends...)
		for _, id := range s.lists[before.menu] {
			if s.inputs[id] == Emit && !s.inputList.List[id].cancelled {
				rivals = append(rivals, id)
			}
		}
	default:
		r.messages = true
		rivals = append(rivals, n.sends...)
	}
	if dropped {
		for _, t := range n.cancelled {
			rivals = append(rivals, s.lists[t.Emits]...)
		}
	}
	r.messages = r.messages && s.nodes > 1
	r.rivals = s.numberList(rivals)
	return r
}

// noteCancelled lets a task that has been cancelled go on emitting what it could
// before.
func (n *node[S, D, E]) noteCancelled(state S, name string) {
	if n.Spec.OnDrop == nil {
		return
	}
	emits, err := n.stepper.emitsOf(n, state, name, true)
	if err != nil {
		_ = n.stepper.refuse(err)
	}
	if emits == 0 {
		return
	}
	i, found := slices.BinarySearchFunc(n.cancelled, emits, func(t cancelledTask, emits uint32) int {
		return cmp.Compare(t.Emits, emits)
	})
	if !found {
		n.cancelled = slices.Insert(n.cancelled, i, cancelledTask{Emits: emits})
	}
	n.cancelled[i].Left = n.stepper.backlog()
}

// spendLateEmit counts an input against the cancelled task that emitted it.
// Without that limit, an OnDrop that counts would make every search endless.
func (n *node[S, D, E]) spendLateEmit(inputID uint32) {
	i := slices.IndexFunc(n.cancelled, func(t cancelledTask) bool {
		return slices.Contains(n.stepper.lists[t.Emits], inputID)
	})
	n.cancelled[i].Left--
	if n.cancelled[i].Left == 0 {
		n.cancelled = slices.Delete(n.cancelled, i, i+1)
		n.stepper.omit(omittedBacklog)
	}
}

// countsPostponed reports whether what the machine does may depend on how many
// events it has postponed.
func (n *node[S, D, E]) countsPostponed() bool { return n.Engine.Counted() || n.Engine.Limited() }

// The methods of a host.

func (n *node[S, D, E]) Context(uint64) context.Context { return context.Background() }
func (n *node[S, D, E]) Self() machine.Ref[E]           { return &n.ref }
func (n *node[S, D, E]) Process() machine.Process       { return &n.process }
func (n *node[S, D, E]) Reclaim() (uint64, bool)        { return 0, false }
func (n *node[S, D, E]) beforeDrop(E)                   {}

func (n *node[S, D, E]) Now() time.Time {
	n.readClock = true
	return n.runner.Now()
}

func (n *node[S, D, E]) Scope() *task.Scope {
	err := fmt.Errorf("%w: children in a machine's Scope would run on their own: use a task, and Emits", ErrUnexplorable)
	panic(n.stepper.refuse(err))
}

func (n *node[S, D, E]) CancelTask(t engine.Task) {
	n.runner.CancelTask(t)
	n.noteCancelled(n.callbackState, t.Name)
}

func (n *node[S, D, E]) endTasks() {
	if n.Spec.OnDrop == nil || n.reason != nil && n.exit.Load() == nil {
		return
	}
	n.Engine.Save(&n.saved)
	for _, t := range n.saved.Tasks {
		n.noteCancelled(n.state(), t.Name)
	}
}

// signalled refuses a request from another node, since a step changes only its own.
func (n *node[S, D, E]) signalled() {
	if n.stepper.active != n {
		_ = n.stepper.refuse(fmt.Errorf("%w: a Stop or Exit of %v by another node: send it an event", ErrUnexplorable, &n.ref))
	}
}

func (n *node[S, D, E]) beforeEnter() { n.beginCallback() }

func (n *node[S, D, E]) beforeEvent(it *engine.Item[E]) {
	n.beginCallback()
	n.stepper.coverage.before(n, it.Event, it.Serial != 0)
}

func (n *node[S, D, E]) beginCallback() {
	n.callbackState = n.state()
	if n.stepper.watchesStates {
		n.stepper.states.Add(n.callbackState) // before the callback can modify it
	}
}

func (n *node[S, D, E]) afterEvent(it *engine.Item[E], postponed bool) {
	n.stepper.coverage.after(n.index, it.Serial != 0, postponed)
}
