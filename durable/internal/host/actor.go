package host

import (
	"context"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/sched"
	"github.com/heddle-go/heddle/task"
)

// An actor is a key in a host's memory: it feeds its cell, and commits for it. It has
// at most one runner at a time.
type actor struct {
	partition *partition
	key       string
	cell      *cell.Cell

	// Guarded by the cell's lock.
	loaded    bool
	tag       store.Tag      // of the stored record
	summary   format.Summary // likewise
	size      int            // likewise
	committed time.Time      // when that was written, if it was by this actor
	handled   int            // entries at the head of queue that wait for a commit
	hold      *time.Timer    // if not nil, it will commit those while a callback runs
	cancels   map[string]context.CancelFunc

	// Also guarded by the cell's lock: what storage has, or nil, for some ids. It is
	// emptied when a commit spills any, and at the end of each round.
	spilledIDs map[string][]byte

	// Guarded by host.mu.
	queue      []entry
	committing int           // how many of queue are in the commit that is in progress
	hasWakeUp  bool          // queue has one
	active     bool          // it has a runner, or is ready for one
	arrived    chan struct{} // if not nil, told of each new entry
	place      list.Element[*actor]
	idleSince  time.Time
	weight     int
}

// A chanLock is a mutex that may be held during a commit. Unlike one who waits for a
// sync.Mutex, one who waits for it lets the clock of testing/synctest move.
type chanLock chan struct{}

func (l chanLock) Lock() {
	g := sched.Wait("waits for a commit", sched.Who{})
	select {
	case l <- struct{}{}:
	default:
		l <- struct{}{}
		g.Resume()
	}
}

func (l chanLock) Unlock() { <-l }

func (p *partition) newActor(key string) *actor {
	a := &actor{partition: p, key: key, cell: p.kind.NewCell(p.ctx, &p.env, key)}
	a.cell.Mu = make(chanLock, 1)
	a.place.Value = a
	return a
}

// round handles some entries and commits. It returns the record's size, and whether
// the actor has tasks that keep it in memory.
func (a *actor) round() (size int, hasTasks bool) {
	p, c := a.partition, a.cell
	c.Mu.Lock()
	defer c.Mu.Unlock()
	defer a.stopHold()
	defer func() { a.spilledIDs = nil }()

	unusable := a.load()
	for unusable == nil && a.loaded && p.open.Err() == nil && !c.Full() {
		e, ok := a.next()
		if !ok {
			mayHaveMore := a.awaitMore()
			if mayHaveMore {
				continue
			}
			break
		}
		unusable = a.advance(&e)
	}
	a.stopHold()
	a.commit()
	if unusable != nil && p.open.Err() == nil {
		p.park(a, unusable)
		a.cancelTasks()
	}
	return a.size, c.HasRunningTasks()
}

// advance does one piece of the work for e, the first entry that is not handled. It
// returns an error if this host cannot work on the key.
func (a *actor) advance(e *entry) (unusable error) {
	c := a.cell
	isRepeat := e.isStored() && a.tag.Covers(e.position)
	if isRepeat || e.call != nil && e.call.isSettled() {
		a.handled++
		return nil
	}
	if err := c.TooNew(&e.Delivery); err != nil {
		return err
	}
	if c.NeedsID(&e.Delivery) {
		data, err := a.lookUpID(e.ID)
		if err != nil {
			a.commit() // so that the earlier steps do not wait too
			a.pauseAfterRead(err)
			return nil
		}
		if data != nil {
			spilled, err := format.Decode[format.SpilledID](data)
			if err != nil {
				return err
			}
			e.Spent = &spilled.ID
		}
	}
	if c.Dirty() {
		a.startHold()
	}
	done := c.Advance(&e.Delivery)
	if done {
		a.handled++
		return nil
	}
	pause := c.Pause()
	if pause > 0 {
		a.commit()
		_ = task.Sleep(a.partition.open, pause)
	}
	return nil
}

// load gives the cell its record, if it has none yet and storage answers. It returns
// an error if this host cannot use the record.
func (a *actor) load() (unusable error) {
	if a.loaded {
		return nil
	}
	r := a.newRead(store.AttachmentName{})
	p := a.partition
	if err := p.engine.reads.ask(p.open, r); err != nil {
		if p.open.Err() == nil { // or else the calls will go through the inbox
			a.failCalls(err)
		}
		a.pauseAfterRead(err)
		return nil
	}
	data, tag := r.Data, r.Tag
	var rec format.Record
	if data != nil {
		var err error
		rec, err = format.Decode[format.Record](data)
		if err != nil {
			return err
		}
	}
	a.tag, a.summary, a.size = tag, rec.Summary(), len(data)
	a.cell.Adopt(rec)
	a.loaded = true
	return nil
}

// lookUpID returns what is stored of the id of the first entry that is not handled. It
// reads the ids of the next entries with it. With a round trip for each, a key that has
// fallen behind might never catch up.
func (a *actor) lookUpID(id string) ([]byte, error) {
	if data, ok := a.spilledIDs[id]; ok {
		return data, nil
	}
	ids := a.upcomingIDs()
	reads := make([]*store.Read, len(ids))
	for i, id := range ids {
		reads[i] = a.newRead(SpilledIDName(a.key, id))
	}
	if err := a.partition.engine.reads.ask(a.partition.open, reads...); err != nil {
		return nil, err
	}
	a.spilledIDs = make(map[string][]byte, len(ids))
	for i, id := range ids {
		a.spilledIDs[id] = reads[i].Data
	}
	return a.spilledIDs[id], nil
}

// upcomingIDs returns those of the first few entries that are not handled.
func (a *actor) upcomingIDs() (ids []string) {
	const lookAhead = 64
	a.partition.mu.Lock()
	defer a.partition.mu.Unlock()
	for _, e := range a.queue[a.handled:min(a.handled+lookAhead, len(a.queue))] {
		if e.ID != "" {
			ids = append(ids, e.ID)
		}
	}
	return ids
}

// newRead returns one for an attachment, or for the key's record if that is zero.
func (a *actor) newRead(attachment store.AttachmentName) *store.Read {
	return &store.Read{Kind: a.partition.kind.Name(), Key: a.key, Attachment: attachment, Claim: a.partition.claim}
}

// pauseAfterRead comes between a read that failed and the next try. Nothing is in
// doubt, so the claim goes on.
func (a *actor) pauseAfterRead(err error) {
	const readPause = 500 * time.Millisecond
	p := a.partition
	if p.open.Err() == nil && p.engine.mayLogReadFailure() {
		p.log.Warn("durable machine cannot be read, and waits", "key", cell.LogKey(a.key), "error", err)
	}
	_ = task.Sleep(p.open, readPause)
}

// next returns a copy of the first entry that is not handled.
func (a *actor) next() (e entry, ok bool) {
	a.partition.mu.Lock()
	defer a.partition.mu.Unlock()
	if a.handled == len(a.queue) {
		return entry{}, false
	}
	return a.queue[a.handled], true
}

// A commit rewrites the whole record. So that a stream of events does not write a
// large one for each, its commits are spaced out in proportion to its size, for as
// long as no caller is waiting.
const (
	minSpacedSize = 16 << 10
	spacingRate   = 4 << 20 // bytes a second
	maxSpacing    = 100 * time.Millisecond
)

// spacing returns for how much longer the next commit should wait for more steps.
func (a *actor) spacing() time.Duration {
	if a.size < minSpacedSize || !a.cell.Dirty() || a.cell.HasReplies() {
		return 0
	}
	interval := min(time.Duration(a.size)*time.Second/spacingRate, maxSpacing)
	return interval - time.Since(a.committed)
}

// awaitMore waits out the spacing, and reports whether an entry may have come first.
func (a *actor) awaitMore() bool {
	p := a.partition
	wait := a.spacing()
	if wait <= 0 {
		return false
	}
	p.mu.Lock()
	if a.arrived == nil {
		a.arrived = make(chan struct{}, 1)
	}
	arrived, hasMore := a.arrived, a.handled < len(a.queue)
	p.mu.Unlock()
	if hasMore {
		return true
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	_, ok := sched.Receive("waits for more events", sched.Who{}, arrived, p.open.Done(), timer.C)
	return ok
}

// maxHold is how long a finished step waits for the next to share its commit.
const maxHold = 10 * time.Millisecond

// startHold precedes a callback that may be slow, while there are steps to commit.
func (a *actor) startHold() {
	if a.hold != nil {
		return
	}
	var timer *time.Timer
	timer = sched.AfterFunc(max(maxHold, a.spacing()), engineWho, func() {
		a.cell.Mu.Lock()
		defer a.cell.Mu.Unlock()
		if a.hold == timer {
			a.hold = nil
			a.commit()
		}
	})
	a.hold = timer
}

func (a *actor) stopHold() {
	if a.hold != nil {
		a.hold.Stop()
		a.hold = nil
	}
}
