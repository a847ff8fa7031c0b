package machine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/container/shardmap"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/owner"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/internal/support/runqueue"
	"github.com/heddle-go/heddle/task"
)

// How an event reaches its key, and why none is lost:
//
//  1. The sender looks up the key's newest machine, and sends to it as to any other.
//  2. If there is none, or it refuses because it is stopping, the sender makes one
//     (member.go). A machine either accepts an event or refuses it, under its lock,
//     so the event goes to exactly one of the two.
//  3. The new machine accepts events at once, but does not start until the old one
//     has stopped. So whatever the old one accepted comes first.

// A Keyed is a group of machines, at most one for each key, which start when they
// get their first event. Make one with [NewKeyed]. Its methods may be called from
// any goroutine.
type Keyed[K comparable, E any] struct {
	// Fixed.
	scope      owner.Scope
	service    owner.Service
	spec       any // the user's function, for the inspector
	newMachine func(*member[K, E]) keyedMachine[E]

	// newest has the machine that takes each key's events. It changes only under mu,
	// and senders read it without.
	newest shardmap.Map[K, keyedMachine[E]]

	// refusal is the error for every send, once the group's turn to stop has come.
	// It is set under mu.
	refusal atomic.Pointer[error]

	// queue runs idle machines that are sent an event. Most keys are idle most of the
	// time, and a goroutine for each would cost more than its event.
	queue runqueue.Queue[firstEvent[E]]

	// mu guards what follows. It is never held while a machine's lock is. The group
	// has ended once there is a refusal, and members and making are both empty.
	mu      sync.Mutex
	members list.List[*member[K, E]] // the machines that have not stopped, oldest first
	making  map[K]chan struct{}      // keys whose Spec a sender is making; see reserve
	cause   error                    // the scope's cancellation, once it has told the group
	ended   bool                     // the scope has been released, or never had the group
}

// NewKeyed returns a group of machines that is one service of s. spec describes a
// key's machine. It is called once for each machine, on the goroutine of the sender
// that needs it, so it should be quick, leave slow work to Init, and not send to
// that key. A Spec that has a Name, or that [Start] would panic at, is a panic there.
//
// A key has one machine at a time: a successor's Init starts after its predecessor's
// OnStop has returned. No send waits for either. Events are accepted meanwhile, in
// order, up to [Spec.Mailbox]. A machine that crashes, or whose Init fails, is logged
// and drops what was waiting, and those calls fail with its error. That does not fail
// the scope, and the key's next event starts a new machine. To stop a machine and lose
// no event, return [Turn.StopIfIdle].
//
// When the scope stops the group, sends fail with [ErrStopped], and all its machines
// stop together, each as if it were a service of the scope. If s has ended already,
// sends fail from the start.
func NewKeyed[K, S comparable, D, E any](s *task.Scope, spec func(K) Spec[S, D, E]) *Keyed[K, E] {
	if s == nil {
		panic("machine: NewKeyed with a nil Scope")
	}
	checkFunc("NewKeyed", spec == nil)
	sched.Enter()
	k := &Keyed[K, E]{scope: owner.Of(s.Context()), spec: spec, making: map[K]chan struct{}{}}
	k.newMachine = func(mb *member[K, E]) keyedMachine[E] { return newKeyedMachine(mb, spec(mb.key)) }
	if err := k.scope.Adopt(&k.service, (*keyedService[K, E])(k), false); err != nil {
		k.refusal.Store(new(stoppedBy(err)))
		k.ended = true
	}
	return k
}

// Ref returns the address of a key, which is also [Entry.Self] in its machines. It
// starts nothing and holds no machine, so it stays good while they come and go. Refs
// to the same key are equal. A key that is not equal to itself, such as a NaN, is a
// panic.
func (k *Keyed[K, E]) Ref(key K) Ref[E] { return keyRef[K, E]{k, key} }

// Len returns the number of keys that have a machine, be it starting or stopping.
func (k *Keyed[K, E]) Len() int {
	sched.Enter()
	return k.newest.Len()
}

// Lookup returns the machine of a key, if it has one. While one machine waits for
// another to stop, that is the one that waits.
func (k *Keyed[K, E]) Lookup(key K) (Process, bool) {
	sched.Enter()
	if m, ok := k.newest.Load(key); ok {
		return m.process(), true
	}
	return nil, false
}

// All yields what Lookup would have returned for each key when the loop began, oldest
// machine first. The loop may use the group, and its machines, in any way.
func (k *Keyed[K, E]) All() iter.Seq2[K, Process] {
	return func(yield func(K, Process) bool) {
		for _, mb := range k.snapshot((*member[K, E]).isNewest) {
			if !yield(mb.key, mb.machine.process()) {
				return
			}
		}
	}
}

// snapshot returns the members, or those that keep accepts if it is not nil. keep is
// called with the lock held.
func (k *Keyed[K, E]) snapshot(keep func(*member[K, E]) bool) (members []*member[K, E]) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for e := range k.members.All() {
		if keep == nil || keep(e.Value) {
			members = append(members, e.Value)
		}
	}
	return members
}

// A keyRef is the result of Keyed.Ref.
type keyRef[K comparable, E any] struct {
	group *Keyed[K, E]
	key   K
}

func (r keyRef[K, E]) Send(ctx context.Context, ev E) error {
	if ctx.Err() != nil {
		return abort.Check(ctx)
	}
	if call.AnyClaims() {
		if claim := call.TakeClaim(ctx); claim != nil {
			return sendClaimed(ctx, r, claim, ev)
		}
	}
	return r.group.send(ctx, r.key, modeSend, ev)
}

func (r keyRef[K, E]) TrySend(ev E) error {
	return r.group.send(nil, r.key, modeTry, ev) //nolint:staticcheck // an event of TrySend has no sender
}

//nolint:unused // called through directRef
func (r keyRef[K, E]) is(Ref[E]) bool { return true } // nobody can embed it

//nolint:unused // called through directRef
func (r keyRef[K, E]) deliver(ctx context.Context, t call.Ticket, how sendOptions, ev E) (receipt, error) {
	return r.group.deliver(ctx, r.key, t, how, ev)
}

// send is deliver for an event that is no call, with a short way to a running machine.
// ctx is nil for TrySend.
func (k *Keyed[K, E]) send(ctx context.Context, key K, how sendMode, ev E) error {
	sched.Enter()
	if m, ok := k.newest.Load(key); ok && k.refusal.Load() == nil {
		err := m.sendThrough(&k.queue, ctx, how, ev)
		if !isRefusal(ctx, m, err) {
			return err
		}
	}
	_, err := k.deliver(ctx, key, call.Ticket{}, sendOptions{mode: how}, ev)
	return err
}

// deliver is steps 1 and 2.
func (k *Keyed[K, E]) deliver(ctx context.Context, key K, t call.Ticket, how sendOptions, ev E) (receipt, error) {
	sched.Enter()
	for {
		if refusal := k.refusal.Load(); refusal != nil {
			return receipt{refused: true}, *refusal
		}
		m, _ := k.newest.Load(key)
		if m != nil {
			r, err := m.deliver(ctx, t, how, ev)
			if !isRefusal(ctx, m, err) {
				return r, err
			}
		}
		reserved, other := k.reserve(key, m)
		if reserved {
			return k.makeMachine(ctx, key, m, t, how, ev)
		}
		if err := awaitSpec(orBackground(ctx), other); err != nil {
			return receipt{refused: true}, err
		}
	}
}

// awaitSpec waits while another sender calls the user's function for a key. Even a
// TrySend waits, since whether there is room depends on the result. made may be nil.
func awaitSpec(ctx context.Context, made <-chan struct{}) error {
	if made == nil {
		return nil
	}
	g := sched.Wait("waits for the Spec of", sched.Who{Kind: "key"})
	select {
	case <-made:
	case <-ctx.Done():
	}
	g.Resume()
	return abort.Check(ctx)
}

// isRefusal reports whether a send failed only because m is stopping.
func isRefusal[E any](ctx context.Context, m keyedMachine[E], err error) bool {
	if err == nil || ctx != nil && ctx.Err() != nil { // whose cause may be another's ErrStopped
		return false
	}
	return errors.Is(err, ErrStopped) && m.process().proc().Refuses()
}

// stoppedBy returns the error for a send to a group that cause has stopped.
func stoppedBy(cause error) error {
	if cause == nil {
		return ErrStopped
	}
	return fmt.Errorf("%w: %w", ErrStopped, call.HideNotDelivered(cause))
}

// keyedService is a Keyed with the methods that its scope needs, and that users must
// not see.
type keyedService[K comparable, E any] Keyed[K, E]

// Shutdown passes the scope's request on to every machine. A machine that is being
// made is told when it joins the members.
func (s *keyedService[K, E]) Shutdown(cause error) {
	k := (*Keyed[K, E])(s)
	refusal := stoppedBy(cause)
	k.mu.Lock()
	k.refusal.Store(&refusal)
	k.cause = cause
	k.mu.Unlock()

	// Newest first, so that a successor is told before its predecessor can start it.
	for _, mb := range slices.Backward(k.snapshot(nil)) {
		mb.machine.Shutdown(cause)
	}
	k.endIfDone()
}

// endIfDone releases the scope if the group is stopping and has no machine left.
func (k *Keyed[K, E]) endIfDone() {
	if k.refusal.Load() == nil {
		return
	}
	k.mu.Lock()
	last := !k.ended && k.members.Front() == nil && len(k.making) == 0
	k.ended = k.ended || last
	k.mu.Unlock()
	if last {
		k.scope.Release(&k.service)
	}
}

func (s *keyedService[K, E]) Describe() observe.Node {
	k := (*Keyed[K, E])(s)
	node := observe.Node{Keyed: &observe.Keyed{Spec: k.spec, Keys: k.Len(), Stopping: k.refusal.Load() != nil}}
	for _, mb := range k.snapshot(nil) {
		node.Children = append(node.Children, mb.machine)
	}
	return node
}
