package natsstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats.go"
)

// An inbox is a claim's knowledge of its partition's packs.
//
// It is read without a JetStream consumer, which would have to be placed and elected
// at every move:
//
//  1. The server repeats each pack as it stores it, with the sequence number of the
//     one before. A pack that follows on from the last is queued at once.
//  2. After a gap, or when a poll shows a pack that has not come, Follow reads what
//     is missing.
//  3. Follow delivers the queue.
//  4. Packs are removed once every message up to them has been consumed. Until then,
//     the cursor in each record tells the next holder which to skip.
type inbox struct {
	wake chan struct{} // Follow has something to do

	// mu guards what follows. All numbers are sequence numbers of packs, and
	// trimmed ≤ trimming ≤ delivered ≤ last.
	mu        sync.Mutex
	queue     []message      // in order and without gaps; its last is last
	queued    int            // bytes in queue
	last      uint64         // the latest pack queued or delivered
	lastTime  int64          // when that was stored, which tells it from another with its number
	known     uint64         // the latest pack known to exist
	missed    bool           // a pack up to known is not going to arrive
	upTo      uint64         // the stream's last sequence number at the latest poll; 0 before the first
	delivered uint64         // deliver has returned for every pack up to this
	open      map[uint64]int // how many messages of each delivered pack are not consumed
	trimming  uint64         // packs up to this may have been removed
	trimmed   uint64         // and up to this they have been
	failure   error          // why no more will be delivered
	progress  chan struct{}  // if not nil, closed when CaughtUp should look again
}

const (
	maxQueued = 1 << 20 // bytes of packs that wait for Follow

	// arrivalTime is how long Follow waits for a pack that is probably on its way.
	arrivalTime = 20 * time.Millisecond
)

func (in *inbox) init() {
	in.wake = make(chan struct{}, 1)
	in.open = map[uint64]int{}
}

// arrive takes a pack that the server has repeated.
func (c *claim) arrive(msg *nats.Msg) {
	m, previous, err := parseMessage(msg)
	if err != nil {
		return
	}
	raise(&c.session.highest, m.seq)
	consistent := c.inbox.arrive(m, previous)
	if !consistent {
		c.store.lostTail(c.session, "an inbox went back")
	}
	signal(c.inbox.wake)
}

// arrive reports whether m agrees with the packs that came before.
func (in *inbox) arrive(m message, previous uint64) (consistent bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if m.seq <= in.last {
		return m.time <= in.lastTime // or else it is a new pack with an old number
	}
	if previous != 0 && previous < in.last {
		return false
	}
	// The server gives 0 for an empty inbox, but also when it cannot read.
	nothingBetween := in.known <= in.last || in.known == m.seq && m.seq > in.upTo && !in.missed
	wasEmpty := in.upTo != 0 && in.last <= in.trimming && nothingBetween
	follows := previous == 0 && wasEmpty || previous != 0 && previous == in.last
	if follows && in.queued < maxQueued {
		in.push(m)
	} else {
		in.missed = true
	}
	in.known = max(in.known, m.seq)
	return true
}

// push queues the pack after last. The caller holds the lock.
func (in *inbox) push(m message) {
	in.queue = append(in.queue, m)
	in.queued += len(m.data)
	in.last, in.lastTime = m.seq, m.time
}

func (in *inbox) polledUpTo() uint64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.upTo
}

// polled notes the latest pack, if it is new, as of a sequence number of the stream.
func (in *inbox) polled(latest, upTo uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.upTo == 0 {
		in.missed = true // whatever is there came before the subscription
		in.notify()
	}
	in.upTo = max(in.upTo, upTo)
	in.expect(latest)
}

// announcePack tells the claims of an exclusive Store about a pack that it has
// stored. That is why they need no Poll.
func (s *Store) announcePack(subject string, seq uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.claims {
		if c.partition.inbox == subject {
			c.inbox.mu.Lock()
			c.inbox.expect(seq)
			c.inbox.mu.Unlock()
		}
	}
}

// expect notes that a pack exists. The caller holds the lock.
func (in *inbox) expect(seq uint64) {
	in.known = max(in.known, seq)
	if in.known > in.last {
		signal(in.wake)
	}
}

// notify wakes those in CaughtUp. The caller holds the lock.
func (in *inbox) notify() {
	if in.progress != nil {
		close(in.progress)
		in.progress = nil
	}
}

// Follow implements [store.Claim].
func (c *claim) Follow(ctx context.Context, deliver func([]store.Delivery)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.ctx, func() { cancel(context.Cause(c.ctx)) })()

	const minPause, maxPause = 5 * time.Millisecond, time.Second
	pause := minPause
	for ctx.Err() == nil {
		err := c.followOnce(ctx, deliver)
		if errors.Is(err, format.ErrNewer) {
			c.inbox.fail(err)
			return err
		}
		if err == nil {
			pause = minPause
			continue
		}
		if pause == maxPause/2 && ctx.Err() == nil { // once, and only for trouble that lasts
			c.store.env.Log.Warn("durable inbox cannot be read", "subject", c.partition.inbox, "error", err)
		}
		_ = task.Sleep(ctx, pause)
		pause = min(10*pause, maxPause)
	}
	return context.Cause(ctx)
}

// followOnce does the next thing that Follow has to, or waits for one.
func (c *claim) followOnce(ctx context.Context, deliver func([]store.Delivery)) error {
	in := &c.inbox
	if in.polledUpTo() == 0 {
		return c.store.poll(ctx, []*claim{c})
	}
	packs, behind, missed := in.take()
	switch {
	case len(packs) > 0:
		return c.deliver(packs, deliver)
	case behind && missed:
		return c.readMissing(ctx)
	}
	var overdue <-chan time.Time
	if behind {
		timer := time.NewTimer(arrivalTime)
		defer timer.Stop()
		overdue = timer.C
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-overdue:
			return c.readMissing(ctx)
		case <-in.wake:
			if !behind || in.hasNews() { // polls must not put the timer off
				return nil
			}
		}
	}
}

// take empties the queue, and reports whether there are packs beyond it.
func (in *inbox) take() (packs []message, behind, missed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	packs = in.queue
	in.queue, in.queued = nil, 0
	behind = in.known > in.last
	in.missed = in.missed && behind
	return packs, behind, in.missed
}

func (in *inbox) hasNews() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.queue) > 0 || in.missed
}

func (c *claim) deliver(packs []message, deliver func([]store.Delivery)) error {
	var all []store.Delivery
	var last uint64
	var newer error
	for _, m := range packs {
		var deliveries []store.Delivery
		deliveries, newer = decodePack(m)
		if newer != nil {
			break // there is no telling which keys it is for, so nothing may overtake it
		}
		c.inbox.opened(m.seq, len(deliveries))
		all = append(all, deliveries...)
		last = m.seq
	}
	if len(all) > 0 {
		deliver(all)
	}
	c.inbox.deliveredUpTo(last)
	return newer
}

func (in *inbox) opened(seq uint64, messages int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if messages > 0 {
		in.open[seq] = messages
	}
}

func (in *inbox) deliveredUpTo(seq uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.delivered = max(in.delivered, seq)
	in.notify()
}

func (in *inbox) fail(err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.failure = err
	in.notify()
}

// readMissing queues some of the packs after the last. It reads that one again, to
// see that it is still the same.
func (c *claim) readMissing(ctx context.Context) error {
	s, in := c.store, &c.inbox
	in.mu.Lock()
	from, known := in.last, in.known
	in.mu.Unlock()

	result, err := s.next(ctx, c.partition.inbox, max(from, 1)-1, maxAnswers)
	if err != nil {
		return err
	}
	grew, consistent := in.extend(from, result.msgs)
	if !consistent {
		s.lostTail(c.session, "an inbox has changed")
		return store.ErrConflict
	}
	if grew {
		return nil
	}
	// The pack cannot be read yet, or someone has removed it.
	latest, err := s.lastOf(ctx, c.partition.inbox)
	if err != nil {
		return err
	}
	if latest.seq > from {
		return s.missingMessage()
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.known == known {
		in.known = in.last
		in.notify()
	}
	return nil
}

// extend queues what is new among packs, which were read from the one numbered from.
func (in *inbox) extend(from uint64, packs []message) (grew, consistent bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(packs) > 0 && in.last == from && from > in.trimming {
		if packs[0].seq != from || packs[0].time != in.lastTime {
			return false, false
		}
	}
	for _, m := range packs {
		if m.seq > in.last {
			in.push(m)
		}
	}
	in.missed = true // if it is still behind, there is no use waiting
	return in.last > from, true
}

// CaughtUp implements [store.Claim].
func (c *claim) CaughtUp(ctx context.Context) error {
	var target uint64
	for {
		if c.ctx.Err() != nil {
			return context.Cause(c.ctx)
		}
		progress, err := c.inbox.await(&target)
		if progress == nil {
			return err
		}
		select {
		case <-progress:
		case <-c.ctx.Done():
		case <-ctx.Done():
			return abort.Check(ctx)
		}
	}
}

// await returns nil once the packs up to *target have been delivered, and otherwise
// a channel to wait for. It sets *target, if that is 0, to the latest known pack.
func (in *inbox) await(target *uint64) (progress <-chan struct{}, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.failure != nil {
		return nil, in.failure
	}
	if in.upTo != 0 {
		if *target == 0 {
			*target = in.known
		}
		if in.delivered >= min(*target, in.known) {
			return nil, nil
		}
	}
	if in.progress == nil {
		in.progress = make(chan struct{})
	}
	return in.progress, nil
}

func (in *inbox) consumed(positions []format.Position) {
	if len(positions) == 0 {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, p := range positions {
		in.open[p[0]]--
		if in.open[p[0]] <= 0 {
			delete(in.open, p[0])
		}
	}
}

// finished returns the number up to which every pack has been consumed. The caller
// holds the lock.
func (in *inbox) finished() uint64 {
	floor := in.delivered
	for seq := range in.open {
		floor = min(floor, seq-1)
	}
	return floor
}

// trim removes the packs that have been consumed. It can always be left for later.
// It follows a check of the session: after a loss, the numbers would be those of
// other packs.
func (c *claim) trim(ctx context.Context) {
	in := &c.inbox
	in.mu.Lock()
	floor, done := in.finished(), in.trimmed
	in.trimming = max(in.trimming, floor)
	in.mu.Unlock()
	if floor <= done || !c.store.intact(c.session) {
		return
	}
	if err := c.store.purge(ctx, c.partition.inbox, floor); err != nil {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.trimmed = floor
}

// isTrimmed reports whether no pack up to the cursor's is left.
func (in *inbox) isTrimmed(cursor format.Position) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	neverHadOne := in.upTo != 0 && in.known == 0
	return cursor[0] <= in.trimmed || neverHadOne
}

// unconsumed returns how many messages of a pack wait, if the pack was delivered.
func (in *inbox) unconsumed(seq uint64) (n int, delivered bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.open[seq], seq <= in.delivered
}
