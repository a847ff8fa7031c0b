package durable

import (
	"context"
	"errors"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A tenure is a host's work on one partition under one claim.
//
// It reads the inbox without a JetStream consumer, which would have to be placed
// and elected at every move. The server repeats each pack as it stores it, with
// the number of the one before; after a gap, and once a second in case the last
// was missed, the tenure asks for what comes next. Packs are removed once every
// letter up to them has been committed, and until then the cursor in each record
// tells the next tenure which to skip.
type tenure[S comparable, D, E any] struct {
	*host[S, D, E]
	partition int
	fence     store.Fence
	ctx       context.Context // of callbacks and commits
	end       context.CancelCauseFunc
	tasks     context.Context // ends as soon as the tenure is closing
	endTasks  context.CancelFunc
	behind    chan struct{} // there may be packs to ask for
	trimmed   atomic.Uint64 // no pack up to this is left

	// Guarded by host.mu.
	actors  map[string]*actor[S, D, E]
	ready   fifo.Queue[*actor[S, D, E]] // waiting for a worker
	workers int
	busy    int           // workers and tasks
	quiet   chan struct{} // if the tenure is closing, closed when busy is 0
	last    uint64        // the latest pack admitted
	open    list.List[*pack]
	load    int             // the cost of the letters in open
	stalled bool            // a pack was refused for want of room
	halted  bool            // at a pack of a newer format
	parked  map[string]bool // keys that are left for a newer host
	pinned  uint64          // the first pack with a letter for one
}

// A pack is a message whose letters are being handled.
type pack struct {
	place list.Element[*pack]
	seq   uint64
	left  int
}

// An entry is a letter in an actor's queue.
type entry struct {
	cell.Delivery
	pack *pack
}

func (e *entry) cost() int { return 512 + len(e.Key) + len(e.Body) }

const (
	maxWorkers = 128     // machines of one partition at work together
	maxLoad    = 4 << 20 // bytes of its letters in memory
	maxParked  = 1 << 14
	pollEvery  = time.Second
	graceTime  = time.Second // for callbacks and tasks to finish when a tenure closes
)

func (h *host[S, D, E]) newTenure(p int, claim store.Fence) *tenure[S, D, E] {
	t := &tenure[S, D, E]{
		host: h, partition: p, fence: claim, behind: make(chan struct{}, 1),
		actors: map[string]*actor[S, D, E]{}, parked: map[string]bool{}, pinned: math.MaxUint64,
	}
	t.ctx, t.end = context.WithCancelCause(h.engine.life)
	t.tasks, t.endTasks = context.WithCancel(t.ctx)
	return t
}

// run returns why the tenure ended.
func (t *tenure[S, D, E]) run(wanted context.Context) error {
	defer context.AfterFunc(wanted, t.endTasks)()
	sub, err := t.engine.nc.Subscribe(t.subjects.Arrivals(t.partition), t.arrive)
	if err == nil {
		var wg sync.WaitGroup
		wg.Go(func() { t.check(t.resumeTasks()) })
		t.check(t.follow())
		wg.Wait()
		_ = sub.Unsubscribe() // it fails only if the connection is closed
	}
	t.check(err)
	t.close()
	return context.Cause(t.ctx)
}

// check ends the tenure for an error, unless that came of its closing.
func (t *tenure[S, D, E]) check(err error) {
	if err != nil && t.tasks.Err() == nil {
		t.end(err)
	}
}

func (t *tenure[S, D, E]) follow() error {
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	for {
		if err := t.catchUp(); err != nil {
			return err
		}
		select {
		case <-t.tasks.Done():
			return nil
		case <-t.behind:
		case <-poll.C:
			// A host that was paused would otherwise not know until it next commits.
			if claim, err := t.store.Last(t.tasks, t.fence.Subject); err != nil {
				return err
			} else if claim.Seq > t.fence.Seq {
				return store.ErrConflict
			}
			t.trim(t.tasks)
		}
	}
}

func (t *tenure[S, D, E]) catchUp() error {
	for {
		t.mu.Lock()
		last, room := t.last, t.hasRoom()
		t.mu.Unlock()
		if !room {
			return nil
		}
		msg, err := t.store.Next(t.tasks, t.subjects.Inbox(t.partition), last)
		if err != nil || msg.Seq == 0 {
			return err
		}
		t.admit(msg, last)
	}
}

func (t *tenure[S, D, E]) arrive(msg *nats.Msg) {
	seq, err1 := strconv.ParseUint(msg.Header.Get(jetstream.SequenceHeader), 10, 64)
	previous, err2 := strconv.ParseUint(msg.Header.Get(jetstream.LastSequenceHeader), 10, 64)
	stored, err3 := time.Parse(time.RFC3339Nano, msg.Header.Get(jetstream.TimeStampHeaer))
	t.mu.Lock()
	next := errors.Join(err1, err2, err3) == nil && previous <= t.last
	room := t.hasRoom()
	t.mu.Unlock()
	if room && next {
		t.admit(store.Message{Seq: seq, Time: stored, Data: msg.Data}, previous)
	} else if room {
		t.lookAgain()
	}
}

func (t *tenure[S, D, E]) lookAgain() {
	select {
	case t.behind <- struct{}{}:
	default:
	}
}

// hasRoom reports whether to admit another pack. The caller holds the lock.
func (t *tenure[S, D, E]) hasRoom() bool {
	room := t.load < maxLoad && len(t.parked) < maxParked && !t.halted
	t.stalled = t.stalled || !room
	return room
}

// admit shares out the letters of the pack that follows previous.
func (t *tenure[S, D, E]) admit(msg store.Message, previous uint64) {
	decoded, err := format.Decode[format.Batch](msg.Data)
	t.mu.Lock()
	defer t.mu.Unlock()
	if msg.Seq <= t.last || previous > t.last || t.quiet != nil || t.halted {
		return
	}
	if t.halted = errors.Is(err, ErrNewer); t.halted { // there is no telling which keys it is for
		t.env.Log.Error("durable partition left for another host", "partition", t.partition, "error", err)
		return
	}
	if t.last == 0 {
		t.trimmed.Store(msg.Seq - 1)
	}
	if t.last = msg.Seq; err != nil {
		t.env.Log.Error("durable inbox has a foreign message, and cannot be trimmed until that is removed",
			"stream", t.store.Stream(), "sequence", msg.Seq, "error", err)
		t.pinned = min(t.pinned, msg.Seq)
	}
	p, now := &pack{seq: msg.Seq}, time.Now()
	for i := range decoded.Messages {
		l := &decoded.Messages[i]
		if t.parked[string(l.Key)] {
			continue
		}
		e := entry{cell.NewDelivery(l, format.Position{msg.Seq, uint64(i)}, msg.Time, now), p}
		p.left++
		t.load += e.cost()
		t.enqueue(e)
	}
	if p.place.Value = p; p.left > 0 {
		t.open.PushBack(&p.place)
	}
}

// trim removes the packs that have been dealt with. It can always be left for later.
func (t *tenure[S, D, E]) trim(ctx context.Context) {
	t.mu.Lock()
	floor := min(t.last, t.pinned-1)
	if first := t.open.Front(); first != nil {
		floor = min(floor, first.Value.seq-1)
	}
	t.mu.Unlock()
	if floor > t.trimmed.Load() && t.store.Trim(ctx, t.subjects.Inbox(t.partition), floor) == nil {
		t.trimmed.Store(floor)
	}
}

// close lets the steps in hand finish, if they are quick, and gives up the claim.
func (t *tenure[S, D, E]) close() {
	t.endTasks()
	t.mu.Lock()
	t.quiet = make(chan struct{})
	t.busy++
	t.retire()
	t.mu.Unlock()
	grace := time.NewTimer(graceTime)
	defer grace.Stop()
	select {
	case <-t.quiet:
	case <-grace.C:
	}
	orderly := t.ctx.Err() == nil
	t.end(errMoved)

	t.mu.Lock()
	for _, a := range t.actors {
		if !a.active {
			t.forget(a)
		}
	}
	t.mu.Unlock()
	if orderly {
		ctx, cancel := context.WithTimeout(t.engine.life, graceTime)
		defer cancel()
		t.trim(ctx)
		_ = t.store.Commit(ctx, t.claimUnit(t.partition, "", t.fence.Seq)) // the next host can do without
	}
}

var errMoved = errors.New("durable: the key is leaving this host")
