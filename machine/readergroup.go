package machine

import (
	"runtime"
	"sync"

	"github.com/heddle-go/heddle/internal/support/runqueue"
)

// A readerGroup is some of a topic's readers, and wakes those that are waiting. A topic
// with many has a group for each processor. Each then wakes its own readers with its own
// lock and queue, which is twice as fast as sharing them, and tends to find in its cache
// the machines that it ran last time.
type readerGroup[T any] struct {
	members int // guarded by Topic.mu

	// mu guards waiting. A reader joins only if, under mu, it finds that it has read
	// everything. Publish takes mu after it has published, so no reader misses its wake-up.
	mu      sync.Mutex
	waiting []*reader[T]

	queue runqueue.Queue[*reader[T]]
}

// groupSize is how many readers it takes before another goroutine is worth waking.
const groupSize = 128

// joinGroup returns the group for a new reader of a live machine. The caller holds the lock.
func (t *Topic[T]) joinGroup() *readerGroup[T] {
	var smallest *readerGroup[T]
	for _, g := range t.groups {
		if smallest == nil || g.members < smallest.members {
			smallest = g
		}
	}
	if smallest == nil || smallest.members >= groupSize && len(t.groups) < runtime.GOMAXPROCS(0) {
		smallest = new(readerGroup[T])
		t.groups = append(t.groups, smallest)
	}
	smallest.members++
	return smallest
}

// isWaiting is for a caller that holds the lock. Each reader remembers its index, so that
// it can leave in constant time. Waking the group does not visit them to say so: an index
// that leads to another reader, or to none, is out of date.
func (g *readerGroup[T]) isWaiting(r *reader[T]) bool {
	return r.index < len(g.waiting) && g.waiting[r.index] == r
}

// wait has r woken by the next Publish or Close, and reports false if there has been one
// since r last read.
func (g *readerGroup[T]) wait(r *reader[T]) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.Ready() {
		return false
	}
	if !g.isWaiting(r) {
		r.index = len(g.waiting)
		g.waiting = append(g.waiting, r)
	}
	return true
}

// remove undoes wait, if r is still waiting.
func (g *readerGroup[T]) remove(r *reader[T]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.isWaiting(r) {
		return
	}
	last := len(g.waiting) - 1
	moved := g.waiting[last]
	g.waiting[r.index], moved.index = moved, r.index
	g.waiting[last] = nil
	g.waiting = g.waiting[:last]
	if last == 0 {
		g.waiting = nil // a crowd that has left keeps no memory
	}
}

// wakeOnQueue has the group's queue run the machines that are waiting.
func (g *readerGroup[T]) wakeOnQueue() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiting) > 0 {
		g.queue.Submit(g.waiting...)
		clear(g.waiting)
		g.waiting = g.waiting[:0]
	}
}

// wakeNow wakes the waiting readers before it returns. The caller holds no lock.
func (g *readerGroup[T]) wakeNow() {
	g.mu.Lock()
	waiting := g.waiting
	g.waiting = nil
	g.mu.Unlock()
	for _, r := range waiting {
		r.waker.Wake()
	}
}
