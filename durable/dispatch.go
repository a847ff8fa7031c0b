package durable

import (
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
)

const lingerTime = 100 * time.Millisecond

// enqueue gives a letter to its actor, and that a worker. The caller holds the lock.
func (t *tenure[S, D, E]) enqueue(e entry) {
	a := t.actors[string(e.Key)]
	if a == nil {
		a = t.newActor(string(e.Key))
		t.actors[a.key] = a
	}
	if a.queue = append(a.queue, e); a.active {
		return
	}
	a.active = true
	t.rouse(a)
	if t.workers == maxWorkers {
		t.ready.Push(a)
		return
	}
	t.workers++
	t.busy++
	select {
	case t.spare <- a:
	default:
		t.wg.Go(func() { t.work(a) })
	}
}

// work is a worker's goroutine. It lingers, because growing the stack of a new
// one for JSON costs as much as a step.
func (h *host[S, D, E]) work(a *actor[S, D, E]) {
	defer func() {
		if a != nil { // a callback called runtime.Goexit
			h.wg.Go(func() { h.work(a) })
		}
	}()
	linger := time.NewTimer(lingerTime)
	defer linger.Stop()
	for a != nil {
		if a = a.tenure.turn(a); a == nil {
			linger.Reset(lingerTime)
			select {
			case a = <-h.spare:
			case <-linger.C:
			case <-h.engine.hosting.Done():
			}
		}
	}
}

// turn gives a one round, and returns the next actor that is ready, or nil.
func (t *tenure[S, D, E]) turn(a *actor[S, D, E]) *actor[S, D, E] {
	size, pinned := a.round()
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.tasks.Err() != nil || t.parked[a.key]:
		t.forget(a)
	case len(a.queue) > 0:
		t.ready.Push(a)
	case pinned:
		a.active = false
	default:
		a.active = false
		t.rest(a, size)
	}
	if t.ready.Len() > 0 {
		return t.ready.Pop()
	}
	t.workers--
	t.retire()
	return nil
}

// retire counts out a worker or task. The caller holds the lock.
func (t *tenure[S, D, E]) retire() {
	if t.busy--; t.busy == 0 && t.quiet != nil {
		close(t.quiet)
	}
}

// forget evicts an actor that no worker has. The caller holds the lock.
func (t *tenure[S, D, E]) forget(a *actor[S, D, E]) {
	t.rouse(a)
	delete(t.actors, a.key)
	a.alarm.stop()
}

// dispose takes an actor's first n letters off its queue. The caller holds the lock.
func (t *tenure[S, D, E]) dispose(a *actor[S, D, E], n int) {
	for _, e := range a.queue[:n] {
		t.load -= e.cost()
		if e.pack.left--; e.pack.left == 0 {
			t.open.Remove(&e.pack.place)
		}
	}
	clear(a.queue[:n])
	if a.queue = a.queue[n:]; len(a.queue) == 0 {
		a.queue = nil
	}
	if t.stalled && t.load < maxLoad/2 {
		t.stalled = false
		t.lookAgain()
	}
}

// park leaves a key's letters in the inbox, from the first in its queue on.
func (t *tenure[S, D, E]) park(a *actor[S, D, E], why error) {
	t.env.Log.Warn("durable key left for another host", "key", cell.LogKey(a.key), "error", why)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.parked[a.key], t.pinned = true, min(t.pinned, a.queue[0].pack.seq)
	t.dispose(a, len(a.queue))
}
