package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/host/members"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/task"
)

// A host works on its share of one kind's partitions:
//
//  1. Heartbeats tell it which partitions should be its own.
//  2. It waits for any live host that has one of them to let go, and then claims it.
//  3. Every commit is fenced on that claim, so once another has been made, nothing
//     that this host still has in flight can be stored.
//  4. A commit that fails may have been stored, so the host gives the claim up. It
//     makes a new one, and trusts only what it reads after that.
type host struct {
	engine *Engine
	kind   cell.Kind
	env    cell.Env
	log    *slog.Logger
	id     string
	view   *members.View
	spare  chan *actor     // to runners that have nothing to do
	wg     sched.WaitGroup // all that may outlast a claim: callbacks and tasks that are slow to end

	// mu guards what follows, and the queues of the partitions and their actors.
	// An actor's lock is taken before it.
	mu     sync.Mutex
	held   []*partition      // by number; nil unless it is claimed and not closing
	idle   list.List[*actor] // those that may be evicted, least recently used first
	weight int               // of idle
}

const (
	gatherTime = 50 * time.Millisecond // for others to answer a new host's hello
	maxIdle    = time.Minute
	weightUnit = 4 << 10 // bytes of a record that count as one resident machine
)

// Host runs a share of a kind's keys until the engine stops.
func (e *Engine) Host(kind cell.Kind) error {
	sched.Enter()
	h := &host{
		engine: e, kind: kind, log: e.log.With("kind", kind.Name()),
		spare: make(chan *actor), held: make([]*partition, e.info.Partitions),
	}
	h.env = cell.Env{
		Home: e.info.ID, Limit: e.info.Limit, IDWindow: e.options.IDWindow, Now: time.Now,
		Log: h.log, Observer: e.observer, Calls: e.Calls(), Reply: e.backend.Reply, Post: e.post,
	}
	if err := e.register(h); err != nil {
		return err
	}
	var err error
	h.view, err = members.Join(e.backend, kind.Name(), h.id, [2]int{format.Current, kind.Version()}, e.info.Exclusive)
	if err != nil {
		e.running.Done()
		return fmt.Errorf("durable: %w", err)
	}
	sched.Go(engineWho, func() {
		defer e.running.Done()
		h.run(e.hosting)
	})
	return nil
}

// register counts h as running, and gives it its id, unless hosting has ended.
func (e *Engine) register(h *host) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.Check(); err != nil {
		return err
	}
	name := h.kind.Name()
	h.id = hostID(e.info.Address, len(e.hosts[name]))
	e.hosts[name] = append(e.hosts[name], h)
	e.running.Add(1)
	return nil
}

// hostID is as unique as the engine's address, and as repeatable in a simulation.
func hostID(address string, n int) string { return format.Digest(fmt.Sprint(address, n))[:16] }

func (e *Engine) hostsOf(kind string) []*host {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.hosts[kind]
}

func (h *host) run(ctx context.Context) {
	defer h.wg.Wait()
	if observer := h.engine.observer; observer != nil {
		defer observer.Hosting(h.kind.Name(), h.backlog)()
	}
	// The heartbeats go on while the partitions are given up, so that no other host
	// takes one early.
	beating, stopBeating := context.WithCancel(h.engine.life)
	h.wg.Go(engineWho, func() { h.view.Run(beating) })
	defer h.view.Leave()
	defer stopBeating()
	if h.kind.RetainFinal() != 0 {
		h.wg.Go(engineWho, func() { h.applyRetention(ctx) })
	}
	if !h.engine.info.Exclusive {
		_ = task.Sleep(ctx, gatherTime)
	}
	h.serveShare(ctx)
}

// serveShare starts and stops the work on each partition as the host's share changes.
// It returns when ctx has ended and all that work has.
func (h *host) serveShare(ctx context.Context) {
	const sweepEvery = maxIdle / 4
	sweepAt := time.Now().Add(sweepEvery)
	sweep := time.NewTimer(sweepEvery)
	defer sweep.Stop()

	serving := map[int]context.CancelFunc{}
	ended := make(chan int, len(h.held)) // the numbers of partitions whose work has ended
	anyEnded := make(chan struct{}, 1)
	for ctx.Err() == nil {
		changed := h.view.Changed()
		for number, mine := range h.view.Share(len(h.held)) {
			stop := serving[number]
			switch {
			case stop != nil && !mine:
				stop()
			case stop == nil && mine:
				wanted, stop := context.WithCancel(ctx)
				serving[number] = stop
				sched.Go(engineWho, func() {
					h.serve(wanted, number)
					ended <- number
					signal(anyEnded)
				})
			}
		}

		g := sched.Wait("waits for its share to change", sched.Who{})
		select {
		case <-ctx.Done():
		case <-changed:
		case <-anyEnded:
		case <-sweep.C:
		}
		g.Resume()

		// Whichever case it was, see to all of them.
		if len(anyEnded) > 0 {
			<-anyEnded
		}
		for len(ended) > 0 {
			delete(serving, <-ended)
		}
		if now := time.Now(); !now.Before(sweepAt) {
			h.evictIdle()
			sweepAt = now.Add(sweepEvery)
			sweep.Reset(sweepEvery)
		}
	}
	for range serving {
		sched.Await("waits for its partitions", sched.Who{}, ended)
	}
}

// serve works on one partition for as long as that is wanted.
func (h *host) serve(wanted context.Context, number int) {
	const minPause, maxPause = 10 * time.Millisecond, 2 * time.Second
	for pause := minPause; wanted.Err() == nil; pause = min(2*pause, maxPause) {
		claim, err := h.claim(wanted, number)
		start := time.Now()
		if err == nil {
			err = h.newPartition(number, claim).run(wanted)
		}
		h.view.Hold(number, false)
		if time.Since(start) > maxPause {
			pause = minPause
		}
		if wanted.Err() == nil && !errors.Is(err, store.ErrConflict) {
			h.log.Warn("durable partition interrupted", "partition", number, "error", err)
		}
		_ = task.Sleep(wanted, pause)
	}
}

func (h *host) claim(ctx context.Context, number int) (store.Claim, error) {
	backend := h.engine.backend
	for {
		last, err := backend.Holder(ctx, h.kind.Name(), number)
		if err != nil {
			return nil, err
		}
		if !h.view.Holds(last.Host, number) {
			h.view.Hold(number, true)
			sched.Yield("claims a partition", sched.Who{})
			return backend.Claim(ctx, h.kind.Name(), number, h.id, last)
		}
		if err := h.view.Await(ctx, last.Host, number); err != nil {
			return nil, err
		}
	}
}

// markIdle lists an actor as one that may be evicted. The caller holds the lock.
func (h *host) markIdle(a *actor, size int) {
	a.idleSince = time.Now()
	a.weight = max(size/weightUnit, 1)
	h.idle.PushBack(&a.place)
	h.weight += a.weight
	h.evict(a.idleSince)
}

// unmarkIdle is the inverse of markIdle. The caller holds the lock.
func (h *host) unmarkIdle(a *actor) {
	if h.idle.Remove(&a.place) {
		h.weight -= a.weight
	}
}

func (h *host) evictIdle() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.evict(time.Now())
}

// evict forgets actors while there are too many, or they have been idle too long. The
// caller holds the lock.
func (h *host) evict(now time.Time) {
	for h.idle.Front() != nil {
		oldest := h.idle.Front().Value
		if h.weight <= h.engine.options.Resident && now.Sub(oldest.idleSince) <= maxIdle {
			return
		}
		oldest.partition.forget(oldest)
	}
}

// backlog describes the events that wait for this host. It has them in memory, unless
// a partition has too many. Then it takes its share of all that storage has.
func (h *host) backlog(ctx context.Context) (observe.Backlog, error) {
	events, oldest, held, complete := h.queued()
	if !complete {
		all, oldestOfAll, err := h.engine.backend.Backlog(ctx, h.kind.Name())
		if err != nil {
			return observe.Backlog{}, err
		}
		events = max(events, all*held/len(h.held))
		if oldest == 0 {
			oldest = oldestOfAll
		}
	}
	if events == 0 {
		return observe.Backlog{}, nil
	}
	return observe.Backlog{Events: events, Age: max(time.Since(time.Unix(0, oldest)), 0)}, nil
}

func (h *host) queued() (events int, oldest int64, held int, complete bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	complete = true
	for _, p := range h.held {
		if p == nil {
			continue
		}
		held++
		complete = complete && p.room == nil && len(p.parked) == 0
		for _, a := range p.actors {
			for i := range a.queue {
				if e := &a.queue[i]; e.isEvent() {
					events++
					if oldest == 0 || e.stored < oldest {
						oldest = e.stored
					}
				}
			}
		}
	}
	return events, oldest, held, complete
}
