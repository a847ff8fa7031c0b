package machinetest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/hook/source"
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
	context nodeContext
	events  []E // what the world may send to it

	// The stepper's numbers.
	unstarted uint32   // the local that holds the Spec's data
	sends     []uint32 // the inputs for events
	signals   []uint32 // the inputs for Shutdown and Kill, where those are allowed

	// cancelled has the tasks that may still emit. It stays empty for a machine
	// with no OnDrop, since that would never know.
	cancelled []cancelledTask

	// What the step being taken has done.
	callbackState S // the innermost state when its latest callback began
	readClock     bool
	sentToSelf    bool
	foundIdle     bool // StopIfIdle found nothing waiting
	drained       bool // it was asked to stop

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
		n.ref.to = n
		n.process = process[S, D, E]{notLive: newNotLive(), runner: &n.runner}
		n.context.current = n.life.Context
		nodes[i], peers[i] = n, &n.ref
	}
	for i, n := range nodes {
		n.setSpec(n, sys.Spec(i, slices.Clone(peers)))
		if sys.Events != nil {
			n.events = sys.Events(i)
		}
	}
	return nodes
}

// feed gives an input to a copy of a local.
func (n *node[S, D, E]) feed(local, inputID uint32) {
	s := n.stepper
	n.cancelled = nil
	n.readClock, n.sentToSelf, n.foundIdle, n.drained = false, false, false, false
	if inputID == startInput || inputID == crashInput {
		n.reset(n.initialData(local, inputID))
		n.start()
		return
	}

	in := s.inputList.List[inputID]
	var behind []stimulus[E]
	for _, id := range s.lists[in.behind] {
		behind = append(behind, s.stimulus(s.inputList.List[id]))
	}
	n.thaw(s.open(local))
	n.drained = in.kind == Shutdown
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
	r.full = n.sentToSelf && n.spec.Mailbox > 0 && len(behind) == 0
	dropped := n.stopped && n.spec.OnDrop != nil
	looked := n.foundIdle || n.drained && !before.closed // at the mailbox, and acted on its being empty
	if !looked && !dropped {
		if n.stopped && in.kind == Expire && !before.closed && len(n.sends) > 0 {
			s.omit(omittedDrops) // with no OnDrop, nothing that an Invariant sees would show them
		}
		return r
	}

	// What cancelled tasks emit comes last, so nothing else follows it in a list.
	afterLate := len(behind) > 0 && s.inputList.List[behind[len(behind)-1]].cancelled
	hasRoom := !afterLate && n.hasRoom(int(before.waiting)+len(behind))

	// Behind a step that looked, one event is enough. Any before it could as well
	// have been handled earlier.
	var rivals []uint32
	if hasRoom && (!looked || len(behind) == 0) {
		if !before.closed {
			r.messages = s.nodes > 1
			rivals = append(rivals, n.sends...)
		}
		for _, id := range s.lists[before.menu] {
			if looked && s.inputs[id] == Emit && !s.inputList.List[id].cancelled {
				rivals = append(rivals, id)
			}
		}
	}
	if dropped {
		rivals = append(rivals, n.lateEmitsAfter(behind)...)
	}
	r.rivals = s.numberList(rivals)
	return r
}

// lateEmitsAfter returns what the cancelled tasks may emit after these inputs.
func (n *node[S, D, E]) lateEmitsAfter(behind []uint32) (inputs []uint32) {
	for _, t := range n.cancelled {
		emits := n.stepper.lists[t.Emits]
		hasEmitted := slices.ContainsFunc(behind, func(id uint32) bool { return slices.Contains(emits, id) })
		if !t.Activity || !hasEmitted {
			inputs = append(inputs, emits...)
		}
	}
	return inputs
}

// noteCancelled lets a task that has been cancelled go on emitting what it could
// before.
func (n *node[S, D, E]) noteCancelled(task frozenTask) {
	if n.spec.OnDrop == nil || task.Form == pulledTask {
		return
	}
	state := n.callbackState
	if task.Kind == engine.OfState {
		state = n.life.Engine.StateAt(task.Level)
	}
	emits, err := n.stepper.emitsOf(n, state, task, true)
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
		n.cancelled = slices.Insert(n.cancelled, i, cancelledTask{Emits: emits, Activity: task.Form == activityTask})
	}
	t := &n.cancelled[i]
	if t.Activity {
		t.Left = min(t.Left+1, n.stepper.backlog())
	} else {
		t.Left = n.stepper.backlog()
	}
}

// spendLateEmit counts an input against the cancelled task that emitted it.
// Without that limit, an OnDrop that counts would make every search endless.
func (n *node[S, D, E]) spendLateEmit(inputID uint32) {
	i := slices.IndexFunc(n.cancelled, func(t cancelledTask) bool {
		return slices.Contains(n.stepper.lists[t.Emits], inputID)
	})
	n.cancelled[i].Left--
	if n.cancelled[i].Left > 0 {
		return
	}
	if !n.cancelled[i].Activity {
		n.stepper.omit(omittedBacklog)
	}
	n.cancelled = slices.Delete(n.cancelled, i, i+1)
}

// stateOf returns the state that o is or, if it is no state, the innermost.
func (n *node[S, D, E]) stateOf(o owner) S {
	if o.Kind == engine.OfState {
		return n.life.Engine.StateAt(o.Level)
	}
	return n.state()
}

// countsPostponed reports whether what the machine does may depend on how many
// events it has postponed.
func (n *node[S, D, E]) countsPostponed() bool {
	return n.life.Engine.Counted() || n.life.Engine.Limited()
}

// The methods of a host.

func (n *node[S, D, E]) Context(uint64) context.Context { return &n.context }
func (n *node[S, D, E]) Self() engine.Ref[E]            { return &n.ref }
func (n *node[S, D, E]) Process() engine.Process        { return &n.process }
func (n *node[S, D, E]) Reclaim() (uint64, bool)        { return 0, false }
func (n *node[S, D, E]) FailCalls()                     {}
func (n *node[S, D, E]) Join()                          {}
func (n *node[S, D, E]) IsLastEvent(t engine.Task) bool { return freezeTask(t).Form == activityTask }

func (n *node[S, D, E]) Idle() bool {
	idle := n.mailbox.len() == 0
	n.foundIdle = n.foundIdle || idle
	return idle
}

func (n *node[S, D, E]) Now() time.Time {
	n.readClock = true
	return n.runner.Now()
}

func (n *node[S, D, E]) Scope() *task.Scope {
	err := fmt.Errorf("%w: children in a machine's Scope would run on their own: use a task, and Emits", ErrUnexplorable)
	panic(n.stepper.refuse(err))
}

// StartTask runs nothing. The handle that it returns is a taskForm.
func (n *node[S, D, E]) StartTask(t engine.Task, src source.Source[E], _ uintptr) any {
	n.noteTask("start", t)
	if _, isActivity := src.Worker().(source.Activity[E]); isActivity {
		return activityTask
	}
	if src.Puller() != nil {
		return pulledTask
	}
	return plainTask
}

func (n *node[S, D, E]) CancelTask(t engine.Task) {
	n.noteTask("cancel", t)
	n.noteCancelled(freezeTask(t))
}

// Signalled refuses a request from another node, since a step changes only its own.
func (n *node[S, D, E]) Signalled() {
	if n.stepper.active != n {
		_ = n.stepper.refuse(fmt.Errorf("%w: a Stop or Exit of %v by another node: send it an event", ErrUnexplorable, &n.ref))
	}
	n.drained = true // if it is an exit instead, the step fails
}

func (n *node[S, D, E]) BeforeEvent(it *engine.Item[E]) {
	n.BeforeCallback(n.state())
	n.stepper.coverage.before(n, it.Event, it.Serial != 0)
}

func (n *node[S, D, E]) BeforeCallback(state S) {
	n.callbackState = n.state()
	if n.stepper.watchesStates {
		n.stepper.states.Add(state) // before the callback can modify it
	}
}

func (n *node[S, D, E]) AfterEvent(it *engine.Item[E], postponed bool) {
	n.stepper.coverage.after(n.index, it.Serial != 0, postponed)
}

// A nodeContext is a node's Entry.Context. The lifecycle makes a new context for
// each step, and this stands for whichever is current, so that data which keeps the
// context is equal from one run to the next.
type nodeContext struct{ current func() context.Context }

func (c *nodeContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (c *nodeContext) Done() <-chan struct{}       { return c.current().Done() }
func (c *nodeContext) Err() error                  { return c.current().Err() }
func (c *nodeContext) Value(key any) any           { return c.current().Value(key) }
func (c *nodeContext) String() string              { return "context" }
