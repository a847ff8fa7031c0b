package cell

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/waitgraph"
)

// This file puts durable machines in the graph of waits, so that a cycle of calls
// through steps and live machines fails as any other does. A step that waits for a
// live machine is an edge from its key. A live callback that calls a key is an edge
// to it, until a step has handled the call's event.
//
// The caller and the step may use different engines, so the tables here belong to
// the process. They hold only what is being waited for at the moment. A cycle that
// passes through another process cannot be seen.

// A keyName identifies a durable machine. It implements waitgraph.Machine.
type keyName struct{ home, kind, key string }

// keyNodes has the nodes of the keys that are at either end of a wait.
var keyNodes = struct {
	mu     sync.Mutex
	byName map[keyName]*keyNode // guarded by mu
}{byName: map[keyName]*keyNode{}}

type keyNode struct {
	node  waitgraph.Node
	users int // guarded by keyNodes.mu; never 0 in the table
}

func (k keyName) AcquireNode() *waitgraph.Node {
	keyNodes.mu.Lock()
	defer keyNodes.mu.Unlock()
	n := keyNodes.byName[k]
	if n == nil {
		n = new(keyNode)
		keyNodes.byName[k] = n
	}
	n.users++
	return &n.node
}

func (k keyName) ReleaseNode() {
	keyNodes.mu.Lock()
	defer keyNodes.mu.Unlock()
	n := keyNodes.byName[k]
	n.users--
	if n.users == 0 {
		delete(keyNodes.byName, k)
	}
}

func (k keyName) Name() string { return fmt.Sprintf("durable %s %q", k.kind, LogKey(k.key)) }

// Even a final machine refuses an event only when its turn comes.
func (k keyName) Refuses() bool { return false }
func (k keyName) Stopped() bool { return false }

// A step is a waitgraph.Callback: its callbacks follow one another, and its key
// can do nothing else until the last has returned.

func (s *step) Machine() waitgraph.Machine { return s.key }
func (s *step) WillWait()                  {}

func (s *step) Running() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.phase == running
}

// Machine implements call.Remote.
func (r ref[S, D, E]) Machine() waitgraph.Machine { return r.kind.sender.keyName(r.key) }

func (s *Sender) keyName(key string) keyName { return keyName{s.Home(), s.Kind, key} }

// tracedCalls maps the address of each open call that a callback is or may be
// waiting for to its call.Ticket, so that the host of another engine can find it.
var tracedCalls sync.Map

// noteWait precedes the storing of a message for key that has those calls. t is the
// call that sends it, or zero for a Send. If the sender waits, and that would close a
// cycle, it returns an error.
func (s *Sender) noteWait(ctx context.Context, key string, t call.Ticket, calls []string, waits bool) error {
	if !t.IsCall() && call.AnyClaims() {
		t = call.ShareClaim(ctx) // the Send may be part of a Call through a user's Ref
	}
	if !t.IsCall() || waits && waitgraph.CallbackOf(ctx) == nil {
		return nil
	}
	address, _ := t.Address()
	if !slices.Contains(calls, address) {
		return nil // the event does not hold the Reply, so the caller is not waiting for the key
	}
	tracedCalls.Store(address, t)
	if !t.Open() { // it was withdrawn too early to be removed
		tracedCalls.Delete(address)
	}
	if !waits {
		return nil // an Ask is traced if its future is awaited
	}
	_, err := t.Trace(ctx, s.keyName(key))
	return err
}

// markHandled ends the wait for a key of the call at address, if the call was made
// in this process. Its reply may yet wait for a commit, but not for another step.
func (e *Env) markHandled(address string) {
	for to, isRoute := parseRoute(address); isRoute; to, isRoute = parseRoute(address) {
		address = to.caller
	}
	if strings.HasPrefix(address, e.Calls.prefix) {
		e.Calls.lookUp(address).MarkHandled()
	} else if t, ok := tracedCalls.Load(address); ok {
		t.(call.Ticket).MarkHandled()
	}
}
