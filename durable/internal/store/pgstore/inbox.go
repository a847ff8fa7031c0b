package pgstore

// Transactions do not commit in the order of the numbers that they draw, so a
// reader that went on from the last number would skip a message that commits late.
// Each claim therefore remembers the messages that it holds, which are those read
// and not yet consumed, and asks for the first of all the others.
//
//  1. A signal or a poll marks a claim's inbox as stale.
//  2. One goroutine fetches a page for every stale inbox, in one query.
//  3. The claim's Follow delivers the page. Only then can the next be fetched.
//  4. The commit that consumes a message deletes it, and the claim forgets it.

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// The limits of one page of one inbox.
const (
	maxPageRows  = 2048
	maxPageBytes = 1 << 20
)

func positionOf(seq int64) format.Position { return format.Position{uint64(seq), 0} }
func seqOf(p format.Position) int64        { return int64(p[0]) }

// A progress is how far an inbox has been delivered: all that the fetch with that
// number could see, up to seq.
type progress struct{ fetch, seq int64 }

// A page is what one fetch found in one inbox.
type page struct {
	deliveries []store.Delivery
	bytes      int
	newer      int // the format of a message that ends the page unread, or 0
	reach      progress
}

func (p *page) isFull() bool { return len(p.deliveries) >= maxPageRows || p.bytes >= maxPageBytes }

// inbox is the part of a claim that reads its messages.
type inbox struct {
	pages chan *page // has room for the one page that can be out

	mu        sync.Mutex     // guards all below
	held      map[int64]bool // the messages that have been fetched and not consumed
	stale     bool           // there may be messages that no fetch has seen
	busy      bool           // a page is being fetched or delivered
	fetches   int64          // the number of the latest fetch to begin
	lastPage  int64          // the number of the latest fetch that found messages
	delivered progress
	goal      progress      // what CaughtUp waits for; it only grows
	advanced  chan struct{} // closed, and replaced, when delivered changes
}

func (in *inbox) initInbox() {
	in.pages = make(chan *page, 1)
	in.held = map[int64]bool{}
	in.stale = true
	in.advanced = make(chan struct{})
}

func (in *inbox) markStale() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.stale = true
}

func (in *inbox) appendHeld(seqs []int64) []int64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.AppendSeq(seqs, maps.Keys(in.held))
}

// forget drops messages whose deletion has committed, so that no later query sees them.
func (in *inbox) forget(consumed []format.Position) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, p := range consumed {
		delete(in.held, seqOf(p))
	}
}

// beginFetch returns an empty page to fill, or nil if no fetch is called for.
func (in *inbox) beginFetch() *page {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.stale || in.busy {
		return nil
	}
	in.stale = false
	in.busy = true
	in.fetches++
	return &page{reach: progress{fetch: in.fetches, seq: math.MaxInt64}}
}

// failFetch undoes beginFetch.
func (in *inbox) failFetch() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.stale = true
	in.busy = false
}

// endFetch hands a filled page to Follow.
func (in *inbox) endFetch(p *page) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, d := range p.deliveries {
		in.held[seqOf(d.Position)] = true
	}
	if len(p.deliveries) > 0 {
		in.lastPage = p.reach.fetch
	}
	if p.isFull() {
		in.stale = true
		p.reach.seq = seqOf(p.deliveries[len(p.deliveries)-1].Position)
	}
	in.pages <- p
}

// endDelivery reports whether another fetch is called for.
func (in *inbox) endDelivery(p *page) (stale bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.busy = false
	in.delivered = p.reach
	close(in.advanced)
	in.advanced = make(chan struct{})
	return in.stale
}

// raiseGoal takes the result of a poll: the last message that was not held, or 0.
func (in *inbox) raiseGoal(lastSeq int64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.goal.fetch = max(in.goal.fetch, in.lastPage) // what is held may not be delivered yet
	if lastSeq != 0 {
		in.stale = true
		in.goal.fetch = in.fetches + 1
		in.goal.seq = max(in.goal.seq, lastSeq)
	}
}

func (in *inbox) currentGoal() progress {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.goal
}

// hasReached also returns a channel that is closed when the answer may change.
func (in *inbox) hasReached(goal progress) (bool, <-chan struct{}) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.delivered.fetch >= goal.fetch && in.delivered.seq >= goal.seq, in.advanced
}

func (c *claim) Follow(ctx context.Context, deliver func([]store.Delivery)) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-c.life.Done():
			return context.Cause(c.life)
		case p := <-c.pages:
			if len(p.deliveries) > 0 {
				deliver(p.deliveries)
			}
			if p.newer != 0 {
				return format.Newer(p.newer)
			}
			stale := c.endDelivery(p)
			if stale {
				c.b.inboxes.fetchSoon.give()
			}
		}
	}
}

func (c *claim) CaughtUp(ctx context.Context) error {
	goal := c.currentGoal()
	for !c.hasEnded() {
		reached, advanced := c.hasReached(goal)
		if reached {
			return nil
		}
		select {
		case <-advanced:
		case <-c.life.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return context.Cause(c.life)
}
