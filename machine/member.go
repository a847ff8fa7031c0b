package machine

import (
	"context"
	"fmt"
	"time"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
	"github.com/heddle-go/heddle/internal/core/waitgraph"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/runqueue"
)

// The life of one machine of a Keyed:
//
//  1. A sender reserves the key, and calls the user's function with no lock held.
//     Other senders to that key wait for it, so the function is not called in vain.
//  2. It puts its own event in the new machine's mailbox, and only then lets others
//     see the machine. So an event never makes more than one machine, even if every
//     Init fails.
//  3. The machine starts at once, or else when its predecessor releases its scope.
//  4. Before its Done closes it vacates the key, unless a successor has that already.
//  5. Last of all it releases its scope, which is its member.

// A member is a machine's place in a Keyed. To the machine it is the scope, which it
// has nothing to tell but that it has stopped.
type member[K comparable, E any] struct {
	owner.Scope // the group's

	// Fixed by the end of step 2.
	group   *Keyed[K, E]
	key     K
	machine keyedMachine[E]

	// Fixed by the end of step 2, and cleared by launch.
	start func()          // runs Init, without waiting
	wait  *waitgraph.Wait // for the predecessor, or nil

	// Guarded by group.mu.
	link      list.Element[*member[K, E]]
	successor *member[K, E]
	vacated   bool
}

// A keyedMachine is a machine of a Keyed, whatever its state and data.
type keyedMachine[E any] interface {
	owner.Member
	process() Process
	deliver(ctx context.Context, t call.Ticket, how sendOptions, ev E) (receipt, error)
	sendThrough(q *runqueue.Queue[firstEvent[E]], ctx context.Context, how sendMode, ev E) error
	runFirst(sender context.Context, ev E)
}

// A keyHolder is a member as its machine sees it, whatever the type of its key.
type keyHolder interface {
	keyValue() any
	self() any // a Ref to the key
	vacate()
}

// holder returns the machine's place in its Keyed, or nil if it is in none.
func (p *proc) holder() keyHolder {
	holder, _ := p.scope.(keyHolder)
	return holder
}

func (mb *member[K, E]) keyValue() any { return mb.key }
func (mb *member[K, E]) self() any     { return mb.group.Ref(mb.key) }

// isNewest reports whether the machine has its key. The caller holds group.mu.
func (mb *member[K, E]) isNewest() bool { return mb.successor == nil && !mb.vacated }

// reserve begins step 1, for a sender that has been refused by old, or that has found
// no machine if that is nil. If it reports false, the sender must look again, after
// waiting for the channel if there is one.
func (k *Keyed[K, E]) reserve(key K, old keyedMachine[E]) (reserved bool, other <-chan struct{}) {
	if key != key { // such a key could never be found again
		panic("machine: a key that is not equal to itself")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if newest, _ := k.newest.Load(key); newest != old || k.refusal.Load() != nil {
		return false, nil
	}
	made, taken := k.making[key]
	if taken && made == nil {
		made = make(chan struct{}) // only now, since a second sender is rare
	}
	k.making[key] = made
	return !taken, made
}

// unreserve ends a reservation. The caller holds the lock.
func (k *Keyed[K, E]) unreserve(key K) {
	if made := k.making[key]; made != nil {
		close(made)
	}
	delete(k.making, key)
}

// makeMachine is the rest of steps 1 to 3.
func (k *Keyed[K, E]) makeMachine(ctx context.Context, key K, old keyedMachine[E], t call.Ticket, how sendOptions, ev E) (receipt, error) {
	mb := &member[K, E]{Scope: k.scope, group: k, key: key}
	accepted := false
	defer func() {
		if !accepted { // the user's function has panicked, or the call would close a cycle
			mb.wait.End()
			k.mu.Lock()
			k.unreserve(key)
			k.mu.Unlock()
			k.endIfDone()
		}
	}()
	mb.machine = k.newMachine(mb)

	var predecessor *member[K, E]
	if old != nil {
		predecessor = old.process().proc().scope.(*member[K, E])
		mb.waitFor(predecessor)
	}
	r, err := mb.machine.deliver(ctx, t, how, ev)
	if err != nil {
		return r, err
	}
	accepted = true
	k.add(mb, predecessor)
	return r, nil
}

// add shows a new machine to other senders, and sees that it starts.
func (k *Keyed[K, E]) add(mb, predecessor *member[K, E]) {
	k.mu.Lock()
	k.unreserve(mb.key)
	k.newest.Store(mb.key, mb.machine)
	mb.link.Value = mb
	k.members.PushBack(&mb.link)
	mustWait := predecessor != nil && !predecessor.vacated
	if mustWait {
		predecessor.successor = mb
	}
	stopping, cause := k.refusal.Load() != nil, k.cause
	k.mu.Unlock()

	if stopping {
		mb.machine.Shutdown(cause)
	}
	if !mustWait {
		mb.launch()
	}
}

// launch is step 3.
func (mb *member[K, E]) launch() {
	start := mb.start
	mb.wait.End()
	mb.start, mb.wait = nil, nil
	start()
}

// vacate is step 4.
func (mb *member[K, E]) vacate() {
	k := mb.group
	k.mu.Lock()
	defer k.mu.Unlock()
	mb.vacated = true
	if mb.successor == nil {
		k.newest.Delete(mb.key)
	}
}

// Release is step 5.
func (mb *member[K, E]) Release(*owner.Service) {
	k := mb.group
	k.mu.Lock()
	k.members.Remove(&mb.link)
	successor := mb.successor
	mb.successor = nil // a Process that someone keeps must not hold all that follow it
	k.mu.Unlock()
	if successor != nil {
		successor.launch()
	}
	k.endIfDone()
}

// waitFor records that the new machine waits for its predecessor, so that a call to
// the key from what that one's OnStop is waiting for is seen to be a cycle.
func (mb *member[K, E]) waitFor(predecessor *member[K, E]) {
	p := mb.machine.process().proc()
	if p.workerNode() != nil {
		return // it would seem to hold its worker, and the predecessor is probably pinned there too
	}
	mb.wait = waitgraph.New(notStarted{p}, "Start", predecessor.machine.process().proc())
	mb.wait.Add()
}

// notStarted stands for the callbacks of a machine that has yet to run any.
type notStarted struct{ p *proc }

func (n notStarted) Machine() waitgraph.Machine { return n.p }
func (n notStarted) Running() bool              { return true }
func (n notStarted) WillWait()                  {}

// newKeyedMachine returns a machine that accepts events, and sets mb.start.
func newKeyedMachine[K, S comparable, D, E any](mb *member[K, E], spec Spec[S, D, E]) keyedMachine[E] {
	spec.check()
	if spec.Name != nil {
		panic("machine: Spec.Name in a Keyed, whose machines are reached by their keys")
	}
	spec.Unlinked = true
	m := newMachine(mb, &spec)
	m.p.service.Value.Member = m.inner()
	init, limit := spec.internal().Init, spec.internal().InitLimit()
	mb.start = func() { m.startUnattended(init, limit) }
	return m.inner()
}

// startUnattended starts a machine for which nobody is waiting in Start.
func (m *Machine[S, D, E]) startUnattended(init lifecycle.EntryFunc[S, D, E], limit time.Duration) {
	if init == nil {
		m.runInit(nil) // no code of the user's runs, so the caller's goroutine will do
		return
	}
	timeout := sched.AfterFunc(limit, sched.Who{Kind: "timer", Label: "InitTimeout"}, func() { m.giveUpOnInit(limit) })
	m.launchInit(init, func() { timeout.Stop() })
}

// giveUpOnInit does for the senders what Start does for its caller: it lets them go
// at the limit, whether or not Init heeds its context.
func (m *Machine[S, D, E]) giveUpOnInit(limit time.Duration) {
	p := &m.p
	p.mu.Lock()
	if !p.status.Starting() || p.status.Phase() >= lifecycle.Stopping {
		p.mu.Unlock()
		return
	}
	reason := fmt.Errorf("%w after %v", ErrInitTimeout, limit)
	calls := m.openCalls(m.needBox()) // the runner is in Init, and leaves the mailbox alone
	calls.err = labelled(p.label, stoppedBy(reason))
	report := m.newCrashReport(reason)
	m.exitAndUnlock(reason, lifecycle.ByStart)
	report.log(p)
	calls.fail()
}

// A firstEvent is the event that wakes an idle machine of a Keyed. It waits in the
// group's queue as the machine's event in hand, so the machine needs no mailbox.
type firstEvent[E any] struct {
	to     keyedMachine[E]
	sender context.Context // nil for TrySend
	ev     E
}

func (f firstEvent[E]) Run() { f.to.runFirst(f.sender, f.ev) }

// sendThrough is Send or TrySend that leaves an idle machine to q. One that is
// lingering is woken as usual, since it is likely to have a goroutine.
func (h *inner[S, D, E]) sendThrough(q *runqueue.Queue[firstEvent[E]], ctx context.Context, how sendMode, ev E) error { //nolint:unused // called through a generic interface
	m, p := h.outer(), &h.p
	if sched.Active() {
		m.beforeSend(how)
	}
	p.mu.Lock()
	if m.box == nil && p.place == onScheduler && p.status.TakesSends() && m.canBorrow() {
		p.busy = true
		p.mu.Unlock()
		q.Submit(firstEvent[E]{h, ctx, ev})
		return nil
	}
	return m.acceptAndUnlock(&delivery{ctx: ctx, mode: how}, ev)
}

func (h *inner[S, D, E]) runFirst(sender context.Context, ev E) { //nolint:unused // called through a generic interface
	h.outer().runInline(&engine.Item[E]{Event: ev, Origin: engine.Origin{Sender: sender}}, observe.MarkOf(h))
}

func (h *inner[S, D, E]) deliver(ctx context.Context, t call.Ticket, how sendOptions, ev E) (receipt, error) { //nolint:unused // called through a generic interface
	return h.outer().deliver(ctx, t, how, ev)
}

func (h *inner[S, D, E]) process() Process { return h.outer() } //nolint:unused // called through a generic interface
