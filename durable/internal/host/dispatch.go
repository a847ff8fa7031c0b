package host

import (
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// enqueue gives an entry to its actor, and that a runner. The caller holds the lock.
func (p *partition) enqueue(e entry) {
	a := p.actors[string(e.Key)]
	if a == nil {
		a = p.newActor(string(e.Key))
		p.actors[a.key] = a
	}
	if e.isWakeUp() {
		if a.hasWakeUp {
			return // when that is done, the actor asks for another if it needs one
		}
		a.hasWakeUp = true
	}
	a.queue = append(a.queue, e)
	p.load += e.cost()
	if a.active {
		signal(a.arrived)
		return
	}
	a.active = true
	p.unmarkIdle(a)
	if p.runners < maxRunners {
		p.addRunner(a)
		return
	}
	p.ready.Push(a)
	p.watchForStall()
}

// stallTime is how long the runners may all be stuck before another is added. They
// may be waiting, by way of a live machine, for a key that has no runner.
const stallTime = 100 * time.Millisecond

// watchForStall adds a runner for each stallTime in which actors are ready and no
// round ends. The caller holds the lock.
func (p *partition) watchForStall() {
	if p.watching {
		return
	}
	p.watching = true
	rounds := p.rounds
	sched.AfterFunc(stallTime, engineWho, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.watching = false
		if p.ready.Len() == 0 || p.open.Err() != nil {
			return
		}
		if p.rounds == rounds {
			p.addRunner(p.ready.Pop())
		}
		p.watchForStall()
	})
}

// addRunner starts a runner on a. The caller holds the lock.
func (p *partition) addRunner(a *actor) {
	p.runners++
	p.busy++
	select {
	case p.spare <- a:
	default:
		p.wg.Go(engineWho, func() { p.work(a) })
	}
}

// lingerTime is how long a runner with nothing to do waits for more. Growing the
// stack of a new one for JSON costs as much as a step.
const lingerTime = 100 * time.Millisecond

// work is a runner: a goroutine that does rounds for one actor after another.
func (h *host) work(a *actor) {
	defer func() {
		if a != nil { // a callback has called runtime.Goexit
			h.wg.Go(engineWho, func() { h.work(a) })
		}
	}()
	linger := time.NewTimer(lingerTime)
	defer linger.Stop()
	for a != nil {
		var size int
		var hasTasks bool
		observe.Running(observe.MarkOf(h), func() { size, hasTasks = a.round() })
		a = a.partition.afterRound(a, size, hasTasks)
		if a != nil {
			continue
		}
		linger.Reset(lingerTime)
		a, _ = sched.Receive("waits for work", sched.Who{}, h.spare, h.engine.hosting.Done(), linger.C)
	}
}

// afterRound puts a where it now belongs, and returns the next actor for its runner,
// or nil.
func (p *partition) afterRound(a *actor, size int, hasTasks bool) *actor {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rounds++
	switch {
	case p.open.Err() != nil || p.parked[a.key]:
		a.returnCalls(0)
		p.forget(a)
	case len(a.queue) > 0:
		p.ready.Push(a)
	case hasTasks:
		a.active = false
	default:
		a.active = false
		p.markIdle(a, size)
	}
	if p.ready.Len() > 0 {
		return p.ready.Pop()
	}
	p.runners--
	p.countOut()
	return nil
}

// countOut is for a runner or a task that has ended. The caller holds the lock.
func (p *partition) countOut() {
	p.busy--
	if p.busy == 0 && p.quiet != nil {
		close(p.quiet)
	}
}

// forget evicts an actor that no runner has. The caller holds the lock.
func (p *partition) forget(a *actor) {
	p.unmarkIdle(a)
	delete(p.actors, a.key)
}

// dequeue takes an actor's first n entries off its queue. The caller holds the lock.
func (p *partition) dequeue(a *actor, n int) {
	for i := range a.queue[:n] {
		e := &a.queue[i]
		p.load -= e.cost()
		if e.isWakeUp() {
			a.hasWakeUp = false
		}
	}
	clear(a.queue[:n])
	a.queue = a.queue[n:]
	if len(a.queue) == 0 {
		a.queue = nil
	}
	if p.room != nil && p.load < maxLoad/2 && p.hasRoom() {
		close(p.room)
		p.room = nil
	}
}

// park leaves a key's messages in the inbox, from the first in its queue on.
func (p *partition) park(a *actor, why error) {
	p.log.Warn("durable key left for another host", "key", cell.LogKey(a.key), "error", why)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.parked[a.key] = true
	a.returnCalls(0)
	p.dequeue(a, len(a.queue))
}
