// Package waitgraph records which machines are waiting for which, and refuses
// the wait that would close a cycle. Live and durable machines share the graph.
//
// A wait is an edge from the machine whose callback waits to the machine that
// must act. Each end keeps its own list of edges, so machines that are in no
// cycle share no lock. [Wait.Begin] works in four steps:
//
//  1. It adds the wait to the lists at both ends. Of the waits that make up a
//     cycle, the last to do so sees all the others.
//  2. If nobody waits for the waiter, or the target waits for nobody, there is no
//     cycle. Nearly every wait is decided here.
//  3. It searches for a path from the target back to the waiter (search.go).
//  4. The waits on a path were read at different moments, so it checks them
//     again. A wait that has ended never resumes, so if all are still pending,
//     they were all pending together. It then ends its own wait, and fails.
package waitgraph

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/heddle-go/heddle/internal/container/list"
)

// ErrCycle is machine.ErrCallCycle.
var ErrCycle = errors.New("machine: call cycle")

// A Machine is either end of a wait.
type Machine interface {
	// Name is what an error calls the machine.
	Name() string

	// AcquireNode returns the machine's place in the graph. The result is the
	// same until each call has been matched by one of ReleaseNode.
	AcquireNode() *Node
	ReleaseNode()

	// Refuses reports whether the machine has stopped accepting events, and
	// Stopped whether it has finished altogether. Neither ever turns false again.
	Refuses() bool
	Stopped() bool
}

// A Callback is one run of a machine's user code.
type Callback interface {
	Machine() Machine

	// Running reports whether the callback has yet to return. A goroutine that
	// outlives it holds up no machine.
	Running() bool

	// WillWait is called before each of the callback's waits. If the callback runs
	// on another callback's goroutine, it records that the other one waits for it.
	WillWait()
}

// CallbackKey is the context key of the nearest Callback.
type CallbackKey struct{}

// CallbackOf returns the callback that ctx derives from, or nil if there is none
// or it has returned.
func CallbackOf(ctx context.Context) Callback {
	if c, ok := ctx.Value(CallbackKey{}).(Callback); ok && c.Running() {
		return c
	}
	return nil
}

// A Node holds the waits of one machine, or of all the machines that take turns
// on one worker, since a callback that waits there holds up all of them. The
// zero Node has no waits.
type Node struct {
	// mu guards the lists. No other lock is taken while it is held, so it may be
	// taken under any other.
	mu       sync.Mutex
	outgoing list.List[*Wait] // the node's own waits
	incoming list.List[*Wait] // waits for the node
}

// A Wait is an edge of the graph. It is used once: make it with [New], set the
// optional fields, call Begin or Add, and in the end End.
type Wait struct {
	From Callback
	Op   string // "Call", "Send", "Stop" and so on
	To   Machine

	// Request, if set, ends the wait as soon as it has been handled.
	Request interface{ Unhandled() bool }

	source, target *Node
	outgoing       list.Element[*Wait] // guarded by source.mu
	incoming       list.Element[*Wait] // guarded by target.mu

	ended   atomic.Bool // never cleared
	offered atomic.Bool // see Offer
}

// New returns a wait that is not in the graph yet.
func New(from Callback, op string, to Machine) *Wait {
	from.WillWait()
	w := &Wait{From: from, Op: op, To: to, source: from.Machine().AcquireNode(), target: to.AcquireNode()}
	w.outgoing.Value = w
	w.incoming.Value = w
	return w
}

// Begin declares that the callback behind ctx is about to wait for to. If there
// is no such callback, it returns a nil Wait, which may be ended like any other.
func Begin(ctx context.Context, op string, to Machine) (*Wait, error) {
	from := CallbackOf(ctx)
	if from == nil {
		return nil, nil
	}
	w := New(from, op, to)
	return w, w.Begin()
}

// Offer marks a wait for an event that the target has yet to accept. Such a wait
// is over from the moment that the target refuses events, which may be well
// before the waiter finds out.
func (w *Wait) Offer() { w.offered.Store(true) }

// Accepted undoes Offer. The caller must keep the target from starting to refuse
// events meanwhile. w may be nil.
func (w *Wait) Accepted() {
	if w != nil {
		w.offered.Store(false)
	}
}

// Begin adds w to the graph. If that closes a cycle, it ends w and returns an
// error that matches ErrCycle and names the machines.
func (w *Wait) Begin() error {
	waitedFor := w.add()
	if !waitedFor || !w.target.isWaiting() {
		return nil
	}
	for w.pending() {
		cycle := findCycle(w)
		if cycle == nil {
			return nil
		}
		broken := breakCycle(cycle)
		if broken {
			return cycleError(cycle)
		}
	}
	return nil
}

// Add is Begin for a wait that cannot close a cycle, because its target is
// waiting for nobody. It calls none of the machines' methods.
func (w *Wait) Add() { w.add() }

// add puts w in both lists, unless it has ended. It reports whether anybody is
// then waiting for the waiter.
func (w *Wait) add() (waitedFor bool) {
	w.target.mu.Lock()
	if !w.ended.Load() {
		w.target.incoming.PushBack(&w.incoming)
	}
	w.target.mu.Unlock()

	w.source.mu.Lock()
	defer w.source.mu.Unlock()
	if !w.ended.Load() {
		w.source.outgoing.PushBack(&w.outgoing)
	}
	return w.source.incoming.Front() != nil
}

// End takes w out of the graph. Whoever releases a waiter should call it first,
// since the released machine may be called before its goroutine wakes. It may be
// called more than once, before Begin, and on a nil Wait.
func (w *Wait) End() {
	if w == nil {
		return
	}
	hadEnded := w.ended.Swap(true)
	if hadEnded {
		return
	}
	w.source.mu.Lock()
	w.source.outgoing.Remove(&w.outgoing)
	w.source.mu.Unlock()

	w.target.mu.Lock()
	w.target.incoming.Remove(&w.incoming)
	w.target.mu.Unlock()

	w.From.Machine().ReleaseNode()
	w.To.ReleaseNode()
}

// pending reports whether w still holds up its callback's machine. Once false,
// it stays so. It takes the machines' locks, so the caller must hold none.
func (w *Wait) pending() bool {
	switch {
	case w.ended.Load(), !w.From.Running():
		return false
	case w.Request != nil && !w.Request.Unhandled():
		return false
	case w.To.Refuses():
		// Nothing is accepted from here on, so offered has its final value.
		return !w.offered.Load() && !w.To.Stopped()
	}
	return true
}

func (n *Node) isWaiting() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.outgoing.Front() != nil
}

// Waits returns the pending waits of the node's callbacks, oldest first.
func (n *Node) Waits() []*Wait {
	var waits []*Wait
	all, _ := n.edges(forward, nil, -1)
	for _, w := range all {
		if w.pending() {
			waits = append(waits, w)
		}
	}
	return waits
}

// breaking is held while a cycle is confirmed and broken. Two waits that close
// a cycle at the same moment both find it, and only one of them should fail.
var breaking sync.Mutex

// breakCycle is step 4. It reports whether the cycle was real.
func breakCycle(cycle []*Wait) bool {
	breaking.Lock()
	defer breaking.Unlock()
	for _, w := range cycle {
		if !w.pending() {
			return false
		}
	}
	cycle[0].End()
	return true
}

func cycleError(cycle []*Wait) error {
	var text strings.Builder
	text.WriteString(cycle[0].From.Machine().Name())
	for i, w := range cycle {
		fmt.Fprintf(&text, " -%s-> %s", w.Op, w.To.Name())
		next := cycle[(i+1)%len(cycle)].From.Machine()
		if next != w.To {
			fmt.Fprintf(&text, ", whose worker is held by %s", next.Name())
		}
	}
	return fmt.Errorf("%w: %s", ErrCycle, text.String())
}
