package host

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
)

// A directCall is a call that goes straight to its key's actor, in the caller's own
// process. It is stored only by the commit of its step, which halves the writes.
//
// The caller sees what it would if the call had gone through the inbox:
//
//   - It comes after every event that was stored, or that this engine had begun to
//     store, when it was made.
//   - The caller waits until it is stored. An error before then means that it may or
//     may not have been.
//   - If the key leaves this host first, it goes through the inbox after all.
type directCall struct {
	address string // of its reply
	settled atomic.Bool
	outcome chan error // gets one value: nil once the call is committed
}

// errReturned is the outcome of a direct call that has had no effect, and never will.
var errReturned = errors.New("the call must go through the inbox")

// settle gives the call its outcome, unless it has one.
func (c *directCall) settle(outcome error) {
	if c.settled.CompareAndSwap(false, true) {
		c.outcome <- outcome
	}
}

func (c *directCall) isSettled() bool { return c.settled.Load() }

// maxCatchUp is how long a call waits for the inbox to be read, before it goes to the
// end of the inbox instead.
const maxCatchUp = 100 * time.Millisecond

// callDirectly reports false if the caller must store m in the inbox instead.
func (e *Engine) callDirectly(ctx context.Context, kind, key string, m *format.Message, address string) (handled bool, err error) {
	p := e.idleHolderOf(kind, key)
	if p == nil || e.unsent.has(kind, key) {
		return false, nil
	}
	if err := p.awaitInbox(ctx); err != nil {
		return false, nil // the inbox keeps the order without this host's help
	}
	now := time.Now()
	direct := newEntry(m, now, now)
	direct.call = &directCall{address: address, outcome: make(chan error, 1)}
	taken := p.offer(key, direct)
	if !taken {
		return false, nil
	}
	// If ctx ends first, the step goes on, as that of a stored call would.
	err = await(ctx, direct.call.outcome)
	return err != errReturned, err
}

// idleHolderOf returns the key's partition, if this engine holds it and nothing waits
// for the key.
func (e *Engine) idleHolderOf(kind, key string) *partition {
	for _, h := range e.hostsOf(kind) {
		number := format.Partition(key, len(h.held))
		h.mu.Lock()
		p := h.held[number]
		isIdle := p != nil && p.isIdle(key)
		h.mu.Unlock()
		if isIdle {
			return p
		}
	}
	return nil
}

// isIdle reports whether a message for key would be the next that its actor begins.
// The caller holds the lock.
func (p *partition) isIdle(key string) bool {
	if p.open.Err() != nil || p.parked[key] || p.room != nil || p.ready.Len() >= maxRunners {
		return false
	}
	a := p.actors[key]
	return a == nil || a.committing == len(a.queue)
}

// awaitInbox is catchUp for a caller that has another way, and so does not wait long.
func (p *partition) awaitInbox(ctx context.Context) error {
	if err := p.poll(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, maxCatchUp)
	defer cancel()
	return p.claim.CaughtUp(ctx)
}

func (p *partition) offer(key string, e entry) (taken bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.isIdle(key) || !p.hasRoom() {
		return false
	}
	p.enqueue(e)
	return true
}

// returnCalls sends the direct calls in the queue, from the one at index from, back to
// go through the inbox. This actor must be unable to commit them. The caller holds the
// host's lock.
func (a *actor) returnCalls(from int) {
	for _, e := range a.queue[from:] {
		if e.call != nil {
			e.call.settle(errReturned)
		}
	}
}

// failCalls fails the direct calls that wait for a record which cannot be read. They
// have not been begun, and are skipped.
func (a *actor) failCalls(err error) {
	a.partition.mu.Lock()
	defer a.partition.mu.Unlock()
	for _, e := range a.queue[a.handled:] {
		if e.call != nil {
			e.call.settle(err)
		}
	}
}

// splitReplies separates the replies to the direct calls among entries from the rest.
func splitReplies(replies []format.Reply, entries []entry) (others, direct []format.Reply) {
	var addresses []string
	for i := range entries {
		if call := entries[i].call; call != nil {
			addresses = append(addresses, call.address)
		}
	}
	if len(addresses) == 0 {
		return replies, nil
	}
	for _, r := range replies {
		if slices.Contains(addresses, r.To) {
			direct = append(direct, r)
		} else {
			others = append(others, r)
		}
	}
	return others, direct
}
