package natsstore

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// An indexer keeps a partition's index for its holder.
//
// Commits do not write the index. The records are its log:
//
//  1. Each commit that changes a record's Summary leaves a change in memory.
//  2. Every few seconds, a checkpoint writes the changes to the pages, and moves the
//     directory's through past their records.
//  3. Whoever reads the index also reads the tail: the records after through.
//  4. A new holder recovers the changes that the last one had in memory, by reading
//     the tail. With no directory that is every record, which is how a namespace of
//     format 1, or one that has been restored, gets its index.
type indexer struct {
	crowded   chan struct{} // there are many changes
	recovered chan struct{} // closed when the tail has been read
	inherited uint64        // the directory's through when the claim began

	// The upkeep's own.
	scanned      uint64 // recovery has read the tail up to this
	checkpointed time.Time

	// mu guards what follows. Between them, dir's pages, writing and changes have
	// every record's entries. A key in changes overrides the others.
	mu      sync.Mutex
	dir     *directory         // only the upkeep replaces it, and so reads it without the lock
	changes map[string]*change // by digest
	writing map[string]*change // those that a checkpoint has taken
	orphans []string           // entries whose records are gone
	seen    map[string]bool    // until recovered: the tail's keys that have been dealt with
	latest  uint64             // the sequence number of the latest record
	format1 bool               // the tail had records of format 1
}

// A change is what the pages do not yet know about one record.
type change struct {
	key     string
	summary format.Summary
	seq     uint64   // of the record
	stale   []string // the entries that the pages may have for it
	unknown bool     // they may have others, which only a search finds
}

const (
	checkpointEvery = 2 * time.Second
	manyChanges     = 1024

	// An idle partition's directory is rewritten when the stream has grown by this
	// many messages, so that a search of its tail does not start far back.
	maxTailSpan = 1 << 16

	// Limits on one checkpoint, which is one atomic batch.
	checkpointChanges = 8192
	checkpointPages   = 150
	checkpointBytes   = 1 << 20
)

func (x *indexer) init(stored message) {
	x.crowded = make(chan struct{}, 1)
	x.recovered = make(chan struct{})
	x.dir = decodeDirectory(stored)
	x.inherited, x.scanned = x.dir.through, x.dir.through
	x.changes = map[string]*change{}
	x.seen = map[string]bool{}
	x.checkpointed = time.Now()
}

// committed notes a record that has been written under this claim.
func (x *indexer) committed(digest string, w *store.Write, seq uint64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.latest = seq
	ch := x.changes[digest]
	if ch == nil {
		if w.Summary == w.Was {
			return
		}
		ch = &change{key: w.Key, stale: entriesOf(digest, w.Was)}
		x.changes[digest] = ch
	}
	ch.key, ch.summary, ch.seq = w.Key, w.Summary, seq
	if len(x.changes) >= manyChanges {
		signal(x.crowded)
	}
}

// inherit deals with a record that was read, if it is in the tail that earlier
// holders left. Recovery calls it, and so does Read, because a commit may replace
// the record before recovery gets to it.
func (c *claim) inherit(m message, rec storedRecord) {
	x := &c.index
	if m.seq <= x.inherited || m.seq > c.fence.seq {
		return
	}
	key, summary := rec.summary()
	isNew := x.adopt(lastToken(m.subject), &change{key: key, summary: summary, seq: m.seq, unknown: true}, rec.format1)
	if !isNew {
		return
	}
	// Its writer may have died before sending these. A whole namespace of format 1
	// is in the tail, though, and few of its callers still wait.
	if !rec.format1 || time.Since(time.Unix(0, m.time)) < time.Hour {
		for _, r := range rec.replies {
			c.store.Reply(r)
		}
	}
}

// adopt notes a change from the tail, and reports whether it is new.
func (x *indexer) adopt(digest string, ch *change, format1 bool) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.seen == nil || x.seen[digest] || len(digest) != digestLength {
		return false
	}
	x.seen[digest] = true
	x.changes[digest] = ch
	x.latest = max(x.latest, ch.seq)
	x.format1 = x.format1 || format1
	return true
}

// recoverIndex reads the tail, unless that has been done.
func (c *claim) recoverIndex(ctx context.Context) error {
	x := &c.index
	if x.scanned == math.MaxUint64 {
		return nil
	}
	err := c.store.scan(ctx, c.records+"*", x.scanned, func(msgs []message) (more bool, err error) {
		for _, m := range msgs {
			c.inherit(m, decodeRecord(m))
		}
		x.scanned = msgs[len(msgs)-1].seq
		// Each checkpoint searches all pages, so they get rarer as those grow.
		if changes, machines := x.size(); changes > max(checkpointChanges, machines/8) {
			err = c.checkpoint(ctx, false)
		}
		return x.scanned < c.fence.seq, err
	})
	if err != nil {
		return err
	}
	x.scanned = math.MaxUint64
	x.mu.Lock()
	x.seen = nil
	format1 := x.format1
	x.mu.Unlock()
	close(x.recovered)

	if format1 {
		// That format's marks of tasks and schedules of deadlines. They do no harm.
		for _, class := range []string{"tasks", "wake"} {
			_ = c.store.purge(ctx, c.store.names.of(class, c.kind, lastToken(c.partition.inbox)+".*"), 0)
		}
	}
	return nil
}

func (x *indexer) size() (changes, machines int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.changes), int(x.dir.machines)
}

// isBehind reports whether the index has a tail.
func (x *indexer) isBehind() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.latest > x.dir.through || len(x.orphans) > 0
}

// isDue reports whether it is time for a checkpoint.
func (x *indexer) isDue(settled uint64) bool {
	if x.isBehind() {
		return time.Since(x.checkpointed) > checkpointEvery-surveyEvery/2
	}
	return x.dir.seq != 0 && settled > x.dir.through+maxTailSpan
}

// mayListMachine reports whether the pages may have a state for a key that has none.
func (x *indexer) mayListMachine(digest string) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	isState := func(entry string) bool { return strings.HasPrefix(entry, stateEntry) }
	for _, ch := range []*change{x.changes[digest], x.writing[digest]} {
		if ch != nil && (ch.unknown || ch.summary.State != "" || slices.ContainsFunc(ch.stale, isState)) {
			return true
		}
	}
	return false
}

// checkpoint writes the changes that there are. If there are none, it writes the
// directory only if always is set. It runs on the upkeep's goroutine, or after it.
func (c *claim) checkpoint(ctx context.Context, always bool) error {
	x := &c.index
	pending, _ := x.size()
	for always || pending > 0 {
		written, err := c.checkpointOnce(ctx)
		if errors.Is(err, errDamagedIndex) {
			c.discardIndex(ctx)
		}
		if err != nil || written == 0 {
			return err
		}
		pending -= written
		always = false
	}
	return nil
}

// checkpointOnce writes as many changes as fit one atomic batch.
func (c *claim) checkpointOnce(ctx context.Context) (written int, err error) {
	s, x := c.store, &c.index
	if err := c.findUnknownEntries(ctx); err != nil {
		return 0, err
	}
	// settled is read first: every record up to it is then among the changes.
	plan := x.plan(min(c.session.settled.Load(), x.scanned), s.info.Limit)
	var next *directory
	defer func() { x.finish(plan, next) }()

	loaded, err := c.loadPages(ctx, plan.pages)
	if err != nil {
		return 0, err
	}
	dir, writes := x.dir.apply(plan.edits, loaded, x.dir.pageSize(s.info.Limit))
	dir.through = max(dir.through, plan.through)
	u := &unit{claim: c, fence: c.fence, puts: []put{put{subject: c.directory, data: dir.encode()}.replacing(x.dir.seq)}}
	for _, w := range writes {
		if w.data == nil {
			u.puts = append(u.puts, erase(c.page(w.id)))
		} else {
			u.puts = append(u.puts, put{subject: c.page(w.id), data: w.data})
		}
	}
	// It waits even if ctx ends, since otherwise nobody would know what is stored.
	// The writer ends the claim if it does not know either.
	if err := s.commit(c.ctx, u); err != nil {
		return 0, err
	}
	dir.seq = u.seq
	next = dir
	x.checkpointed = time.Now()
	return plan.changes, nil
}

// A plan is the work of one checkpoint.
type plan struct {
	changes int
	orphans int             // how many of them, from the first, it removes
	edits   map[string]bool // whether each entry is to be present
	pages   []int           // those to rewrite
	through uint64
}

// plan moves changes to writing, until the checkpoint is full.
func (x *indexer) plan(through uint64, limit int) plan {
	x.mu.Lock()
	defer x.mu.Unlock()
	p := plan{edits: map[string]bool{}, through: through}
	touched, bytes := map[int]bool{}, 0
	edit := func(entry string, present bool) {
		p.edits[entry] = present
		bytes += len(entry)
		if i := x.dir.locate(entry); len(x.dir.pages) > 0 && !touched[i] {
			touched[i] = true
			bytes += x.dir.pages[i].size
		}
	}
	hasRoom := func() bool {
		return p.changes < checkpointChanges && len(touched) < checkpointPages && bytes < checkpointBytes
	}
	for ; p.orphans < len(x.orphans) && hasRoom(); p.orphans++ {
		edit(x.orphans[p.orphans], false)
	}
	x.writing = map[string]*change{}
	for digest, ch := range x.changes {
		if ch.unknown || !hasRoom() {
			p.through = min(p.through, ch.seq-1) // it stays in the tail
			continue
		}
		entries := entriesOf(digest, ch.summary)
		for _, e := range ch.stale {
			if !slices.Contains(entries, e) {
				edit(e, false)
			}
		}
		for _, e := range entries {
			if !slices.Contains(ch.stale, e) {
				edit(e, true)
			}
		}
		x.writing[digest] = ch
		delete(x.changes, digest)
		p.changes++
	}
	if len(x.changes) == 0 {
		x.changes = map[string]*change{} // a map does not shrink
	}
	p.pages = x.dir.withSmallNeighbours(touched, x.dir.pageSize(limit))
	return p
}

// finish ends a checkpoint that stored next. If that is nil, it takes the changes back.
func (x *indexer) finish(p plan, next *directory) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if next != nil {
		x.dir = next
		x.orphans = x.orphans[p.orphans:]
	} else {
		for digest, ch := range x.writing {
			if newer := x.changes[digest]; newer != nil {
				newer.stale = ch.stale
			} else {
				x.changes[digest] = ch
			}
		}
	}
	x.writing = nil
}

// findUnknownEntries searches the pages for the entries of the keys from the tail.
func (c *claim) findUnknownEntries(ctx context.Context) error {
	x := &c.index
	found := map[string][]string{}
	x.mu.Lock()
	for digest, ch := range x.changes {
		if ch.unknown {
			found[digest] = nil
		}
	}
	x.mu.Unlock()
	if len(found) == 0 {
		return nil
	}
	_, err := c.store.walk(ctx, &c.partition, x.dir, everyPage, func(entries []string) error {
		for _, e := range entries {
			if stale, wanted := found[digestOf(e)]; wanted {
				found[digestOf(e)] = append(stale, e)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for digest, stale := range found {
		x.changes[digest].stale, x.changes[digest].unknown = stale, false
	}
	return nil
}

// loadPages returns the entries of some pages, by index. It also reads the
// directory: a server that cannot read a message that it must replace stops the
// stream, while a failed read only puts the checkpoint off.
func (c *claim) loadPages(ctx context.Context, indexes []int) (map[int][]string, error) {
	dir := c.index.dir
	subjects := []string{c.directory}
	for _, i := range indexes {
		subjects = append(subjects, c.page(dir.pages[i].id))
	}
	found, _, err := c.store.last(ctx, view{fresh: max(dir.seq, c.fence.seq)}, subjects...)
	if err != nil {
		return nil, err
	}
	if found[c.directory].seq != dir.seq {
		c.end(store.ErrConflict)
		return nil, store.ErrConflict
	}
	loaded := map[int][]string{}
	for _, i := range indexes {
		entries, ok := decodePage(dir.pages[i], found[c.page(dir.pages[i].id)].data)
		if !ok {
			return nil, errDamagedIndex
		}
		loaded[i] = entries
	}
	return loaded, nil
}

// discardIndex is for pages that do not match their directory, as when the server
// has lost part of a checkpoint. It ends the claim, and the next builds a new index.
// That takes the same page ids, and so replaces the old pages.
func (c *claim) discardIndex(ctx context.Context) {
	c.store.env.Log.Warn("durable index is damaged, and will be rebuilt", "subject", c.directory)
	_ = c.store.commit(ctx, &unit{claim: c, fence: c.fence, puts: []put{{subject: c.directory}}}) // or the next claim tries
	c.end(store.ErrConflict)
}

// snapshot returns the directory, and the changes that override its pages.
func (x *indexer) snapshot(wanted func(*change) bool) (dir *directory, changes []change) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for digest, ch := range x.writing {
		if x.changes[digest] == nil && wanted(ch) {
			changes = append(changes, *ch)
		}
	}
	for ch := range maps.Values(x.changes) {
		if wanted(ch) {
			changes = append(changes, *ch)
		}
	}
	return x.dir, changes
}

// isChanged reports whether the pages may be wrong about a key.
func (x *indexer) isChanged(digest string) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.changes[digest] != nil || x.writing[digest] != nil
}

// orphan notes an entry whose record is gone. That happens when a holder removes a
// record and dies, and the tombstone expires before the next reads the tail.
func (x *indexer) orphan(entry string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.orphans = append(x.orphans, entry)
}
