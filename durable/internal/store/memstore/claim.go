package memstore

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// A Claim is a [store.Claim].
type Claim struct {
	conn      *Conn
	kind      *kind
	partition *partition

	// Guarded by the DB's lock.
	taken     uint64        // the last message given to Follow or Take
	delivered uint64        // deliver has returned for every message up to this
	changed   chan struct{} // if not nil, closed when the inbox, delivered or the holder changes
}

// Holder implements [store.Backend].
func (c *Conn) Holder(ctx context.Context, kind string, number int) (holder store.Holder, err error) {
	err = c.reading(ctx, func() {
		if k := c.db.kinds[kind]; k != nil {
			holder = k.partitions[number].holder
		}
	})
	return holder, err
}

// Claim implements [store.Backend].
func (c *Conn) Claim(ctx context.Context, kind string, number int, host string, last store.Holder) (store.Claim, error) {
	db := c.db
	db.mu.Lock()
	defer db.mu.Unlock()
	proceed, err := c.begin(ctx, OpClaim)
	if !proceed {
		return nil, err
	}
	k := db.kind(kind)
	p := &k.partitions[number]
	if p.holder.Token != last.Token {
		return nil, store.ErrConflict
	}
	db.setHolder(p, host)
	if err != nil {
		return nil, err
	}
	p.claim = &Claim{conn: c, kind: k, partition: p}
	return p.claim, nil
}

// setHolder ends the partition's claim. The caller holds the lock.
func (db *DB) setHolder(p *partition, host string) {
	if p.claim != nil {
		p.claim.notify()
	}
	db.serial++
	p.holder, p.claim = store.Holder{Host: host, Token: db.serial}, nil
}

// isLatest reports whether c has not ended. The caller holds the lock.
func (c *Claim) isLatest() bool { return c.partition.claim == c }

// notify wakes those who wait on c. The caller holds the lock.
func (c *Claim) notify() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// await waits until ready, which runs with the DB locked, returns true.
func (c *Claim) await(ctx context.Context, ready func() bool) error {
	for {
		changed, err := c.check(ready)
		if changed == nil {
			return err
		}
		sched.Receive("waits for the inbox", sched.Who{}, changed, ctx.Done(), nil)
		if err := abort.Check(ctx); err != nil {
			return err
		}
	}
}

// check returns a channel to wait for, or nil if the wait is over.
func (c *Claim) check(ready func() bool) (changed <-chan struct{}, err error) {
	c.conn.db.mu.Lock()
	defer c.conn.db.mu.Unlock()
	if !c.isLatest() {
		return nil, store.ErrConflict
	}
	if !c.conn.crashed && ready() {
		return nil, nil
	}
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return c.changed, nil
}

// Take returns some of the messages that Follow would deliver next, without waiting.
// It is for a holder that has no goroutines, and so does not call Follow.
func (c *Claim) Take() []store.Delivery {
	c.conn.db.mu.Lock()
	defer c.conn.db.mu.Unlock()
	return c.take()
}

// take is Take, for a caller that holds the lock.
func (c *Claim) take() (deliveries []store.Delivery) {
	const atOnce = 256
	i, _ := c.partition.search(c.taken + 1)
	for _, m := range c.partition.inbox[i:min(i+atOnce, len(c.partition.inbox))] {
		deliveries = append(deliveries, m.Delivery)
		c.taken = m.Position[0]
	}
	return deliveries
}

// Follow implements [store.Claim].
func (c *Claim) Follow(ctx context.Context, deliver func([]store.Delivery)) error {
	for ctx.Err() == nil {
		var deliveries []store.Delivery
		err := c.await(ctx, func() bool {
			if c.delivered != c.taken {
				c.delivered = c.taken
				c.notify()
			}
			deliveries = c.take()
			return len(deliveries) > 0
		})
		if err != nil {
			return err
		}
		deliver(deliveries)
	}
	return abort.Check(ctx)
}

// Poll implements [store.Backend]. CaughtUp can see the inbox for itself.
func (c *Conn) Poll(ctx context.Context, _ []store.Claim) error { return c.reading(ctx, func() {}) }

// CaughtUp implements [store.Claim].
func (c *Claim) CaughtUp(ctx context.Context) error {
	var target uint64
	return c.await(ctx, func() bool {
		if inbox := c.partition.inbox; target == 0 && len(inbox) > 0 {
			target = inbox[len(inbox)-1].Position[0]
		}
		return c.delivered >= target
	})
}

// Due implements [store.Claim].
func (c *Claim) Due(ctx context.Context, from, to int64, visit func(key string)) (next int64, err error) {
	var due []wake
	next = math.MaxInt64
	err = c.conn.reading(ctx, func() {
		wakes := c.partition.wakes
		firstAfter := func(t int64) int {
			i, _ := slices.BinarySearchFunc(wakes, t, func(w wake, t int64) int {
				if w.at <= t {
					return -1
				}
				return 1
			})
			return i
		}
		end := firstAfter(to)
		due = slices.Clone(wakes[min(firstAfter(from), end):end])
		if end < len(wakes) {
			next = wakes[end].at
		}
	})
	for _, w := range due {
		visit(w.key)
	}
	return next, err
}

// WithTasks implements [store.Claim].
func (c *Claim) WithTasks(ctx context.Context, found func(key string)) error {
	var keys []string
	err := c.conn.reading(ctx, func() {
		for _, key := range slices.Sorted(maps.Keys(c.kind.records)) {
			if c.kind.records[key].summary.Tasks && c.kind.partitionOf(key) == c.partition {
				keys = append(keys, key)
			}
		}
	})
	for _, key := range keys {
		found(key)
	}
	return err
}

// Removable implements [store.Claim].
func (c *Claim) Removable(string, store.Tag) bool { return true }

// Release implements [store.Claim].
func (c *Claim) Release(ctx context.Context) {
	db := c.conn.db
	db.mu.Lock()
	defer db.mu.Unlock()
	if !c.isLatest() {
		return
	}
	if proceed, _ := c.conn.begin(ctx, OpClaim); proceed {
		db.setHolder(c.partition, "")
	} else {
		c.notify()
		c.partition.claim = nil
	}
}
