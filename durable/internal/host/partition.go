package host

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// A partition is a host's work on one share of the keys, under one claim. It closes
// in three steps:
//
//  1. open ends. No further message is begun, and tasks are cancelled.
//  2. The steps in hand and the tasks get graceTime to finish.
//  3. ctx ends. Nothing more is committed, and the claim is released.
//
// After a failure, ctx ends at once.
type partition struct {
	*host
	number int
	claim  store.Claim

	ctx      context.Context // of callbacks and commits
	end      context.CancelCauseFunc
	open     context.Context // derives from ctx
	endOpen  context.CancelFunc
	deadline chan struct{} // nextWake has come closer

	// Guarded by host.mu.
	actors   map[string]*actor
	ready    fifo.Queue[*actor] // waiting for a runner
	runners  int
	rounds   uint64          // that have ended
	watching bool            // for a stall
	busy     int             // runners and tasks
	quiet    chan struct{}   // once the partition is closing: closed when busy is 0
	load     int             // the cost of the entries in the actors' queues
	room     chan struct{}   // if not nil, closed when the load has fallen
	parked   map[string]bool // keys that are left for a newer host

	// Also guarded by host.mu. Every key whose Wake is at most wokenUpTo has been
	// woken, and no other's is before nextWake.
	wokenUpTo int64
	nextWake  int64
}

const (
	maxRunners = 128     // machines of one partition at work together
	maxLoad    = 4 << 20 // bytes of its messages in memory
	maxParked  = 1 << 14
	graceTime  = time.Second
)

var errMoved = errors.New("durable: the key is leaving this host")

func (h *host) newPartition(number int, claim store.Claim) *partition {
	p := &partition{
		host: h, number: number, claim: claim, deadline: make(chan struct{}, 1),
		actors: map[string]*actor{}, parked: map[string]bool{}, wokenUpTo: math.MinInt64,
	}
	p.ctx, p.end = context.WithCancelCause(h.engine.life)
	p.open, p.endOpen = context.WithCancel(p.ctx)
	return p
}

// run works until the partition is no longer wanted or its claim has ended, and
// returns why.
func (p *partition) run(wanted context.Context) error {
	defer context.AfterFunc(wanted, sched.Callback(engineWho, p.endOpen))()
	p.mu.Lock()
	p.held[p.number] = p
	p.mu.Unlock()

	var wg sched.WaitGroup
	wg.Go(engineWho, p.resumeTasks)
	wg.Go(engineWho, p.keepDeadlines)
	err := p.claim.Follow(p.open, p.deliver)
	if errors.Is(err, format.ErrNewer) {
		p.halt(err)
	}
	if p.open.Err() == nil {
		p.end(err)
	}
	wg.Wait()
	p.close()
	return context.Cause(p.ctx)
}

// halt is for a message that this release cannot read. There is no telling which key
// it is for, so none may overtake it.
func (p *partition) halt(why error) {
	p.log.Error("durable partition left for another host", "partition", p.number, "error", why)
	sched.Await("waits for another host", sched.Who{}, p.open.Done())
}

// deliver shares out messages from the inbox, and waits while there is no room.
func (p *partition) deliver(deliveries []store.Delivery) {
	now := time.Now()
	entries := make([]entry, 0, len(deliveries))
	var newer error
	for _, d := range deliveries {
		m, err := format.Decode[format.Message](d.Data)
		if errors.Is(err, format.ErrNewer) {
			newer = err
			break
		}
		if err != nil {
			p.log.Error("durable inbox has a foreign message, which stays until it is removed",
				"partition", p.number, "position", d.Position[0], "error", err)
			continue
		}
		e := newEntry(&m, time.Unix(0, d.Stored), now)
		e.position = d.Position
		entries = append(entries, e)
	}
	p.admit(entries...)
	if newer != nil {
		p.halt(newer)
	}
}

// admit queues entries, each once there is room for it, unless the partition closes.
func (p *partition) admit(entries ...entry) {
	for {
		n, room := p.admitSome(entries)
		entries = entries[n:]
		if room == nil {
			return
		}
		sched.Receive("waits for room", sched.Who{}, room, p.open.Done(), nil)
	}
}

// admitSome returns how many it has dealt with, and a channel to wait for if that is
// not all.
func (p *partition) admitSome(entries []entry) (n int, room <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() != nil {
		return len(entries), nil
	}
	for i, e := range entries {
		if !p.hasRoom() {
			if p.room == nil {
				p.room = make(chan struct{})
			}
			return i, p.room
		}
		if !p.parked[string(e.Key)] {
			p.enqueue(e)
		}
	}
	return len(entries), nil
}

// hasRoom reports whether to admit another entry. The caller holds the lock.
func (p *partition) hasRoom() bool { return p.load < maxLoad && len(p.parked) < maxParked }

// A poll asks how far a claim's inbox reaches.
type poll struct {
	claim store.Claim
	err   error
}

func (e *Engine) pollAll(ctx context.Context, polls []*poll) {
	var claims []store.Claim
	seen := map[store.Claim]bool{}
	for _, p := range polls {
		if !seen[p.claim] {
			seen[p.claim] = true
			claims = append(claims, p.claim)
		}
	}
	err := e.backend.Poll(ctx, claims)
	for _, p := range polls {
		p.err = err
	}
}

// poll precedes the claim's CaughtUp. Together they wait until every message that
// had been stored is in its actor's queue.
func (p *partition) poll(ctx context.Context) error {
	if p.engine.info.Exclusive {
		return nil
	}
	return p.engine.polls.ask(ctx, &poll{claim: p.claim})
}

func (p *partition) catchUp() error {
	if err := p.poll(p.open); err != nil {
		return err
	}
	return p.claim.CaughtUp(p.open)
}

// close lets the steps in hand finish, if they are quick, and gives up the claim.
func (p *partition) close() {
	p.endOpen()
	grace := time.NewTimer(graceTime)
	defer grace.Stop()
	sched.Receive("waits for the steps in hand", sched.Who{}, p.beginClosing(), nil, grace.C)
	orderly := p.ctx.Err() == nil
	p.end(errMoved)
	p.abandonActors()

	ctx, cancel := context.WithTimeout(p.engine.life, graceTime)
	defer cancel()
	if !orderly {
		cancel() // the claim is in doubt, so it is not to tidy up
	}
	p.claim.Release(ctx)
}

// beginClosing returns a channel that is closed when no runner or task is left.
func (p *partition) beginClosing() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held[p.number] = nil
	p.quiet = make(chan struct{})
	if p.busy == 0 {
		close(p.quiet)
	}
	return p.quiet
}

// abandonActors follows the end of ctx. An actor whose callback is still running is
// forgotten by its runner.
func (p *partition) abandonActors() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, a := range p.actors {
		a.returnCalls(a.committing)
		if !a.active {
			p.forget(a)
		}
	}
}

// An entry is a message in an actor's queue.
type entry struct {
	cell.Delivery
	stored   int64
	position format.Position // in the inbox; zero if it was never there
	call     *directCall     // or nil
}

func newEntry(m *format.Message, stored, now time.Time) entry {
	return entry{Delivery: cell.NewDelivery(m, stored, now), stored: stored.UnixNano()}
}

func (e *entry) isStored() bool { return e.position != format.Position{} }

// isEvent reports whether e came from a sender, and not from the host itself.
func (e *entry) isEvent() bool { return e.isStored() || e.call != nil }

func (e *entry) isWakeUp() bool { return !e.isEvent() && e.Op == format.Wake }

// cost is roughly the memory that e takes.
func (e *entry) cost() int { return 512 + len(e.Key) + len(e.Body) }
