package machinetest

import (
	"fmt"

	"github.com/heddle-go/heddle/machine"
)

// A Model is one machine, the world around it, and what should hold of it. Only
// Spec is required. The functions that take data are given a copy.
type Model[S comparable, D, E any] struct {
	// Spec returns the machine as it is started.
	Spec func() machine.Spec[S, D, E]

	// Events are what the world may send, at any time and any number of times.
	Events []E

	// Emits returns what the machine may get from a running task in that state, any
	// number of times. The name of a state task is "". Once the task is cancelled,
	// what it could last emit may still come, and goes to OnDrop.
	//
	// Where states are nested, state is the one that owns a state task, and the
	// innermost for a named task. An activity emits once. A subscription is a task
	// like any other, except that nothing comes from it once it is cancelled.
	Emits func(state S, task string) []E

	// Stops lets the world stop the machine at any time, as [machine.Machine.Stop]
	// does, and Kills lets it kill the machine. Neither is a failure in itself.
	// A machine with an OnShutdown is always tried as if Stops were set.
	Stops, Kills bool

	// Backlog is the most events that OnDrop gets from one cancelled task, or from
	// the mailbox of a machine that stops. 0 is two. Events that leave the machine
	// as it was do not count.
	Backlog int

	// Invariant must return nil whenever the machine is at rest or has stopped.
	Invariant func(state S, data *D) error

	// Within bounds the search. A configuration for which it is false is no part
	// of the model: it is not counted, checked or left.
	Within func(state S, data *D) bool

	// Reach must be true somewhere. It shows that the search got to what matters.
	Reach func(state S, data *D) bool

	// Depth is the most moves in a path, and MaxStates the most configurations.
	// With no MaxStates a search ends when it holds a gigabyte; with no Depth
	// either, so does a path on which 1,000 events are postponed or in flight.
	Depth, MaxStates int

	// Walks, if not 0, is a number of random paths to try instead of all paths,
	// each of Depth moves (200 if that is 0). Seed chooses them. A failure is shrunk
	// by leaving out the moves that it does not need, but may not be the shortest.
	Walks int
	Seed  uint64

	// Progress is told the counts so far every 100,000 transitions. Without it, a
	// search logs them every ten seconds.
	Progress func(Report)
}

const defaultBacklog = 2

// Explore tries every order of the machine's events, breadth first: any of
// Events may be sent next, any task may emit, and any armed timeout may expire.
// Where it could matter, as when the machine stops, the move is also tried with
// events waiting behind it in the mailbox. Paths merge where the state, data,
// postponed events, timeouts, tasks and mailbox are equal.
//
// The search stops at the first of these:
//
//   - Invariant returns an error.
//   - The machine fails: by Fail, Unhandled or a panic, or in Init.
//   - It never comes to rest ([ErrEndless]).
//   - A callback is not deterministic ([ErrNondeterministic]).
//   - Its data or an event cannot be compared or copied ([ErrUnexplorable]).
//
// Failing those, it looks for a postponed event that no path goes on to handle
// ([ErrNeverHandled]), for a shutdown that no path goes on to finish
// ([machine.ErrShutdownTimeout]), and then at whether Reach was true ([ErrUnreached]).
func Explore[S comparable, D, E any](m Model[S, D, E]) Report {
	if m.Spec == nil {
		panic("machinetest: Model.Spec is nil")
	}
	s := System[S, D, E]{
		Nodes:  1,
		Spec:   func(int, []machine.Ref[E]) machine.Spec[S, D, E] { return m.Spec() },
		Events: func(int) []E { return m.Events },

		Stops: m.Stops, Kills: m.Kills, Backlog: m.Backlog,
		Invariant: ofFirst(m.Invariant), Within: ofFirst(m.Within), Reach: ofFirst(m.Reach),
		Depth: m.Depth, MaxStates: m.MaxStates, Walks: m.Walks, Seed: m.Seed, Progress: m.Progress,
	}
	if m.Emits != nil {
		s.Emits = func(_ int, state S, task string) []E { return m.Emits(state, task) }
	}
	return ExploreSystem(s)
}

// ofFirst turns a function of one machine into a function of a system of one.
func ofFirst[S, D, R any](fn func(S, *D) R) func([]Node[S, D]) R {
	if fn == nil {
		return nil
	}
	return func(nodes []Node[S, D]) R { return fn(nodes[0].State, nodes[0].Data) }
}

// A System is several machines that send to each other. Nodes and Spec are
// required. The fields that it shares with [Model] mean the same.
type System[S comparable, D, E any] struct {
	Nodes int

	// Spec returns machine i. peers[j] sends to machine j, and peers[i] is its Self.
	// A send to another copies the event into the network and never waits. One to a
	// machine that has stopped is lost. [machine.Call] and Ask cannot be explored.
	Spec func(i int, peers []machine.Ref[E]) machine.Spec[S, D, E]

	// Events returns what the world may send to machine i.
	Events func(i int) []E

	// Emits returns what a running task of machine i may emit.
	Emits func(i int, state S, task string) []E

	// These are the most messages lost, messages doubled and crashes on one path.
	Drops, Duplicates, Crashes int

	// Reorder lets one machine's messages to another overtake each other. Those
	// from different senders always can. What a machine sends to itself is never
	// reordered, lost or doubled.
	Reorder bool

	// MaxInFlight, if not 0, is Within for the network: it leaves out configurations
	// with more messages than this on their way from one machine to another, or
	// to itself. A timeout that keeps sending, such as a heartbeat, makes a search
	// endless without it.
	MaxInFlight int

	// Restart returns the data that machine i starts with after a crash; without
	// it, that is the Spec's. A crash runs no OnDrop or OnStop. It loses the state,
	// postponed events, timeouts and tasks, but not what others have sent, and the
	// machine starts again at once, from Init.
	Restart func(i int, old *D) D

	Stops, Kills     bool
	Backlog          int
	Invariant        func([]Node[S, D]) error
	Within, Reach    func([]Node[S, D]) bool
	Depth, MaxStates int
	Walks            int
	Seed             uint64
	Progress         func(Report)
}

// A Node is one machine of a [System], at rest. Data is a copy.
type Node[S, D any] struct {
	State   S
	Data    *D
	Stopped bool
}

// ExploreSystem is [Explore] for several machines. A move may also deliver a
// message or, while the budgets last, be a fault. Messages in flight and the
// budgets left are part of a configuration.
func ExploreSystem[S comparable, D, E any](s System[S, D, E]) Report {
	s.check()
	nodes := newNodes(&s)
	x := newSearch(&s, nodes, nil)
	x.run()
	if x.copiedFromStates() {
		// Search again, knowing from the start which memory must not be copied.
		x = newSearch(&s, nodes, x.states.List)
		x.run()
	}
	return x.conclude()
}

func (s *System[S, D, E]) check() {
	if s.Spec == nil {
		panic("machinetest: System.Spec is nil")
	}
	if s.Nodes < 1 {
		panic(fmt.Sprintf("machinetest: System.Nodes is not positive (%d)", s.Nodes))
	}
	names := []string{"Drops", "Duplicates", "Crashes", "Depth", "MaxStates", "Walks", "MaxInFlight", "Backlog"}
	for i, n := range []int{s.Drops, s.Duplicates, s.Crashes, s.Depth, s.MaxStates, s.Walks, s.MaxInFlight, s.Backlog} {
		if n < 0 {
			panic(fmt.Sprintf("machinetest: %s is negative (%d)", names[i], n))
		}
	}
}
