package durable

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/members"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nuid"
)

// Host returns the fleet of k, and runs a share of its keys until the engine
// stops. Keys move as hosts of the kind come and go, and only those of the
// highest Version get any.
//
// Stored events may be handled before Host returns. If the callbacks send to
// other keys of k, get the Fleet for that from [Client] first.
func Host[S comparable, D, E any](e *Engine, k Kind[S, D, E]) (*Fleet[S, D, E], error) {
	check(k.Spec != nil, "Host with a nil Kind.Spec")
	f, err := Client(e, k)
	if err != nil {
		return nil, err
	}
	h := &host[S, D, E]{Fleet: f, id: nuid.Next(), store: e.store, spare: make(chan *actor[S, D, E]), env: cell.Env{
		Home: e.store.ID, Limit: e.store.Limit, IDWindow: e.idWindow, Now: time.Now,
		Reply: e.reply, Post: e.post, Calls: e.calls, Log: e.log.With("kind", k.Name), Observer: e.observer,
	}}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.hosting.Err() != nil {
		return nil, errEnded
	}
	if h.view, err = members.Join(e.nc, f.subjects.Hosts(), h.id, [2]int{format.Current, k.Version}, e.Local); err != nil {
		return nil, fmt.Errorf("durable: %w", err)
	}
	e.hosts.Go(func() { h.run(e.hosting) })
	return f, nil
}

// A host works on its share of a kind's partitions:
//
//  1. Heartbeats tell it which partitions should be its own.
//  2. It waits for any live host that has one of them to let go, and then claims
//     it by compare-and-set. That begins a tenure.
//  3. Every commit is fenced on that claim, so once another has been made,
//     nothing that this host still has in flight can be stored.
//  4. A commit that fails may have been stored, so it ends the tenure. The next
//     makes a new claim, and trusts only what it reads after that.
type host[S comparable, D, E any] struct {
	*Fleet[S, D, E]
	env   cell.Env
	id    string
	store *store.Store
	view  *members.View
	spare chan *actor[S, D, E] // to workers that have nothing to do
	wg    sync.WaitGroup       // all that may outlast a tenure: callbacks and tasks that are slow to end

	// mu also guards the queues of tenures and actors.
	mu     sync.Mutex
	idle   list.List[*actor[S, D, E]] // guarded by mu; those that may be evicted, least recently used first
	weight int                        // guarded by mu; of idle
}

const (
	gatherTime = 50 * time.Millisecond // for others to answer a new host's hello
	maxIdle    = time.Minute
	weightUnit = 4 << 10
)

func (h *host[S, D, E]) run(ctx context.Context) {
	defer h.wg.Wait()
	beating, stopBeating := context.WithCancel(h.engine.life)
	h.wg.Go(func() { h.view.Run(beating) })
	defer h.view.Leave()
	defer stopBeating()
	if !h.engine.Local {
		_ = task.Sleep(ctx, gatherTime)
	}

	sweep := time.NewTicker(maxIdle / 4)
	defer sweep.Stop()
	serving := map[int]context.CancelFunc{}
	ended := make(chan int)
	for ctx.Err() == nil {
		changed := h.view.Changed()
		for p, mine := range h.view.Share(h.store.Partitions) {
			if stop := serving[p]; stop != nil && !mine {
				stop()
			} else if stop == nil && mine {
				wanted, stop := context.WithCancel(ctx)
				serving[p] = stop
				go func() {
					h.serve(wanted, p)
					ended <- p
				}()
			}
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case p := <-ended:
			delete(serving, p)
		case <-sweep.C:
			h.mu.Lock()
			h.evict(time.Now())
			h.mu.Unlock()
		}
	}
	for range serving {
		<-ended
	}
}

// serve works on partition p for as long as that is wanted.
func (h *host[S, D, E]) serve(wanted context.Context, p int) {
	const minPause, maxPause = 10 * time.Millisecond, 2 * time.Second
	for pause := minPause; wanted.Err() == nil; pause = min(2*pause, maxPause) {
		start := time.Now()
		claim, err := h.claim(wanted, p)
		if err == nil {
			err = h.newTenure(p, claim).run(wanted)
		}
		h.view.Hold(p, false)
		if time.Since(start) > maxPause {
			pause = minPause
		}
		if wanted.Err() == nil && !errors.Is(err, store.ErrConflict) {
			h.env.Log.Warn("durable partition interrupted", "partition", p, "error", err)
		}
		_ = task.Sleep(wanted, pause)
	}
}

func (h *host[S, D, E]) claim(ctx context.Context, p int) (store.Fence, error) {
	subject := h.subjects.Claim(p)
	for {
		msg, err := h.store.Last(ctx, subject)
		if err != nil {
			return store.Fence{}, err
		}
		holder, err := format.Decode[format.Note](msg.Data)
		if errors.Is(err, ErrNewer) {
			return store.Fence{}, err
		}
		if !h.view.Holds(holder.Host, p) {
			h.view.Hold(p, true)
			u := h.claimUnit(p, h.id, msg.Seq)
			if err := h.store.Commit(ctx, u); err != nil {
				return store.Fence{}, err
			}
			return store.Fence{Subject: subject, Seq: u.Seq}, nil
		}
		if err := h.view.Await(ctx, holder.Host, p); err != nil {
			return store.Fence{}, err
		}
	}
}

func (h *host[S, D, E]) claimUnit(p int, holder string, replaces uint64) *store.Unit {
	return &store.Unit{Writes: []store.Write{{
		Subject: h.subjects.Claim(p), Data: format.Note{Host: holder}.Encode(), Checked: true, Replaces: replaces,
	}}}
}

// rest lists an actor as idle. The caller holds the lock.
func (h *host[S, D, E]) rest(a *actor[S, D, E], size int) {
	a.idleSince, a.weight = time.Now(), max(size/weightUnit, 1)
	h.idle.PushBack(&a.place)
	h.weight += a.weight
	h.evict(a.idleSince)
}

// rouse is the inverse of rest.
func (h *host[S, D, E]) rouse(a *actor[S, D, E]) {
	if h.idle.Remove(&a.place) {
		h.weight -= a.weight
	}
}

func (h *host[S, D, E]) evict(now time.Time) {
	for e := h.idle.Front(); e != nil && (h.weight > h.engine.resident || now.Sub(e.Value.idleSince) > maxIdle); e = h.idle.Front() {
		e.Value.tenure.forget(e.Value)
	}
}
