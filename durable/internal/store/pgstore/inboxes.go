package pgstore

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/task"
)

// inboxes reads for all of a backend's claims at once, since one query for many
// partitions costs little more than one for each would.
type inboxes struct {
	b         *backend
	fetchSoon nudge

	mu     sync.Mutex
	claims map[int32]*claim // guarded by mu; the latest unreleased claim of each partition
}

func newInboxes(b *backend) *inboxes {
	return &inboxes{b: b, fetchSoon: newNudge(), claims: map[int32]*claim{}}
}

func (in *inboxes) add(c *claim) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if earlier := in.claims[c.partition]; earlier != nil {
		earlier.end(store.ErrConflict)
	}
	in.claims[c.partition] = c
	in.fetchSoon.give()
}

func (in *inboxes) remove(c *claim) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.claims[c.partition] == c {
		delete(in.claims, c.partition)
	}
}

func (in *inboxes) all() []*claim {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Collect(maps.Values(in.claims))
}

// grew has a partition's inbox fetched, and reports whether this backend claims it.
func (in *inboxes) grew(partition int32) (claimed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	c := in.claims[partition]
	if c == nil || c.hasEnded() {
		return false
	}
	c.markStale()
	in.fetchSoon.give()
	return true
}

// run is the only goroutine that fetches. Were there two, the slower could bring
// back a message that had been consumed meanwhile.
func (in *inboxes) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-in.fetchSoon:
		}
		err := in.fetch(ctx)
		if err != nil && ctx.Err() == nil {
			in.b.env.Log.Warn("durable: cannot read the inboxes", "error", err)
			_ = task.Sleep(ctx, slowPoll) // the loop ends if ctx has
			in.fetchSoon.give()
		}
	}
}

// A messageRow is a row of heddle.read_inboxes.
type messageRow struct {
	Partition   int32
	Seq, Stored int64
	Format      int
	Data        []byte
}

// fetch gives a page to every claim whose inbox is stale.
func (in *inboxes) fetch(ctx context.Context) error {
	var claims []*claim
	pages := map[int32]*page{}
	for _, c := range in.all() {
		if p := c.beginFetch(); p != nil {
			claims = append(claims, c)
			pages[c.partition] = p
		}
	}
	if len(claims) == 0 {
		return nil
	}
	partitions, held := partitionsAndHeld(claims)
	rows, err := query(ctx, in.b, pgx.RowToStructByPos[messageRow],
		`SELECT * FROM heddle.read_inboxes($1, $2, $3, $4)`, partitions, held, maxPageRows, maxPageBytes)
	if err != nil {
		for _, c := range claims {
			c.failFetch()
		}
		return err
	}
	for _, row := range rows {
		pages[row.Partition].add(row)
	}
	for _, c := range claims {
		c.endFetch(pages[c.partition])
	}
	return nil
}

func (p *page) add(row messageRow) {
	if p.newer == 0 && row.Format > format.Current {
		p.newer = row.Format
	}
	if p.newer != 0 {
		return
	}
	p.deliveries = append(p.deliveries, store.Delivery{Position: positionOf(row.Seq), Stored: row.Stored, Data: row.Data})
	p.bytes += len(row.Data)
}

func partitionsAndHeld(claims []*claim) (partitions []int32, held []int64) {
	for _, c := range claims {
		partitions = append(partitions, c.partition)
		held = c.appendHeld(held)
	}
	return partitions, held
}

func (b *backend) Poll(ctx context.Context, claims []store.Claim) error {
	own := make([]*claim, len(claims))
	for i, c := range claims {
		own[i] = c.(*claim)
	}
	empty, err := b.inboxes.pollIfEmpty(ctx, own)
	if empty || err != nil {
		return err
	}
	return b.inboxes.poll(ctx, own)
}

// pollIfEmpty is poll for inboxes that have nothing in them, at half the cost. That is
// the usual case before a direct call. It leaves the claims for the commit to check.
func (in *inboxes) pollIfEmpty(ctx context.Context, claims []*claim) (empty bool, err error) {
	partitions, held := partitionsAndHeld(claims)
	if len(held) > 0 {
		return false, nil
	}
	answers, err := query(ctx, in.b, pgx.RowTo[bool], `SELECT heddle.are_empty($1)`, partitions)
	if err != nil || !answers[0] {
		return false, err
	}
	for _, c := range claims {
		c.raiseGoal(0)
	}
	return true, nil
}

// poll ends the claims that no longer hold, and has new messages fetched for the rest.
func (in *inboxes) poll(ctx context.Context, claims []*claim) error {
	if len(claims) == 0 {
		return nil
	}
	type pollRow struct {
		Partition      int32
		Token, LastSeq int64
	}
	partitions, held := partitionsAndHeld(claims)
	rows, err := query(ctx, in.b, pgx.RowToStructByPos[pollRow], `SELECT * FROM heddle.poll_inboxes($1, $2)`, partitions, held)
	if err != nil {
		return err
	}
	found := make(map[int32]pollRow, len(rows))
	for _, row := range rows {
		found[row.Partition] = row
	}
	for _, c := range claims {
		row := found[c.partition]
		if row.Token != c.token {
			c.end(store.ErrConflict)
			continue
		}
		c.raiseGoal(row.LastSeq)
		if row.LastSeq != 0 {
			in.fetchSoon.give()
		}
	}
	return nil
}
