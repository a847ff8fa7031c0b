package pgstore

// A commit is one transaction, which goes to the server in one round trip, or in
// two if it has statements:
//
//  1. The program's statements run first (statements.go). They may wait for the
//     program's own locks, and must not hold a claim meanwhile.
//  2. heddle.fence notes the commit's number, and locks and checks its claims.
//  3. The rows change, each on condition that it is as the host read it.
//
// If the connection breaks, nobody knows whether COMMIT arrived. The writer then
// settles it from another connection: either the number has been noted, or it is
// marked as given up, which makes step 2 fail should the commit still be on its way.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// A writer makes one commit at a time, and numbers them.
type writer struct{ id, number int64 }

func newWriter() *writer { return &writer{id: randomID()} }

// A commit is a batch of writes, as the rows and conditions that they come to.
type commit struct {
	b      *backend
	writes []*store.Write
	tags   []store.Tag // of each write's record, once it is stored

	statements []format.Statement
	tokens     map[int32]int64 // of the claims, by partition
	discards   []discard
	changes
}

// A discard is a dead letter to remove.
type discard struct {
	kind int32
	id   string
}

func (b *backend) newCommit(ctx context.Context, writes []*store.Write) (*commit, error) {
	c := &commit{b: b, writes: writes, tags: make([]store.Tag, len(writes)), tokens: map[int32]int64{}}
	for i, w := range writes {
		if w.Claim != nil {
			if err := c.addClaimed(i, w); err != nil {
				return nil, err
			}
		}
		if err := c.addUnclaimed(ctx, w); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// addClaimed adds the parts of a write that only a partition's host may make.
func (c *commit) addClaimed(index int, w *store.Write) error {
	held := w.Claim.(*claim)
	other, known := c.tokens[held.partition]
	if held.hasEnded() || known && other != held.token {
		return errClaimEnded
	}
	c.tokens[held.partition] = held.token

	change := recordChange{
		kind: held.kind, partition: held.partition, key: w.Key,
		oldVersion: int64(w.Prev.Version),
	}
	switch {
	case w.Record != nil:
		change.record = w.Record
		change.summary = w.Summary
		change.newVersion = randomID()
		c.records.add(change)
		c.tags[index] = store.Tag{Version: uint64(change.newVersion)}
	case w.Remove && change.oldVersion != 0:
		c.records.add(change)
	case !w.Remove:
		c.tags[index] = w.Prev
	}

	for _, position := range w.Consumed {
		c.consumed.add(held.partition, position)
	}
	for _, a := range w.Attachments {
		c.attachments.add(held.kind, a)
	}
	for _, d := range w.DeadLetters {
		c.deadLetters.add(held.kind, d)
	}
	c.statements = append(c.statements, w.Statements...)
	for _, r := range w.Replies {
		c.b.replies.addRemote(&c.replies, r)
	}
	return nil
}

// addUnclaimed adds the parts of a write that any process may make.
func (c *commit) addUnclaimed(ctx context.Context, w *store.Write) error {
	for _, m := range w.Messages {
		kind, err := c.b.needKind(ctx, m.Kind)
		if err != nil {
			return err
		}
		c.messages.add(c.b.partitionOf(kind, m.Key), m.Key, m.Data, 0)
	}
	if w.Discard != "" {
		kind, err := c.b.findKind(ctx, w.Kind)
		if err != nil {
			return err
		}
		c.discards = append(c.discards, discard{kind, w.Discard})
	}
	return nil
}

var errInDoubt = errors.New("the commit may or may not have taken effect")

// send makes one attempt at the commit. After a passing error, it has not taken
// effect and never will.
func (c *commit) send(ctx context.Context) error {
	var w *writer
	select {
	case w = <-c.b.writers:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { c.b.writers <- w }()

	w.number++
	err := c.b.once(ctx, func(ctx context.Context, conn *pgx.Conn) error { return c.run(ctx, conn, w) })
	broken, ok := errors.AsType[*brokenError](err)
	if !ok || !broken.sent {
		return err
	}
	committed, settleErr := c.b.settle(ctx, w)
	if settleErr != nil {
		w = newWriter() // the old one's row may be locked for a long time
		// The causes are text, so that retry does not take this for a passing error.
		return fmt.Errorf("%w: %v; and then: %v", errInDoubt, err, settleErr)
	}
	if committed {
		return nil
	}
	if len(c.statements) > 0 {
		// The server is there, so the statements may have broken the connection, or
		// taken too long together. The same batch would then fail again.
		return &statementError{err, unknownStatement}
	}
	return err
}

// run sends the transaction.
func (c *commit) run(ctx context.Context, conn *pgx.Conn, w *writer) error {
	if len(c.statements) > 0 {
		return c.runWithStatements(ctx, conn, w)
	}
	batch := transaction()
	c.queueOwn(batch, w)
	batch.Queue("COMMIT")
	return conn.SendBatch(ctx, batch).Close()
}

// queueOwn adds the backend's own statements.
func (c *commit) queueOwn(batch *pgx.Batch, w *writer) {
	partitions := slices.Sorted(maps.Keys(c.tokens)) // locks are taken in one order
	tokens := make([]int64, len(partitions))
	for i, partition := range partitions {
		tokens[i] = c.tokens[partition]
	}
	batch.Queue(`SELECT heddle.fence($1, $2, $3, $4, $5)`, c.b.namespace, w.id, w.number, partitions, tokens)
	for _, d := range c.discards {
		batch.Queue(`SELECT heddle.discard($1, $2)`, d.kind, d.id)
	}
	c.queue(batch)
}

// settle reports whether w's latest commit took effect. If it did not, it never will.
// Being a write, this also waits until a synchronous standby has that commit.
func (b *backend) settle(ctx context.Context, w *writer) (committed bool, err error) {
	err = retry(ctx, func(ctx context.Context) error {
		batch := syncedTransaction()
		batch.Queue(`INSERT INTO heddle.writers AS w VALUES ($1, $2, false, now())
			ON CONFLICT (id) DO UPDATE SET committed = w.committed AND w.number = excluded.number, number = excluded.number
			RETURNING committed`, w.id, w.number).
			QueryRow(func(row pgx.Row) error { return row.Scan(&committed) })
		return b.commitBatch(ctx, batch)
	})
	return committed, err
}

// finish sets the results of a commit that has taken effect, and tells those who
// wait for what it wrote.
func (c *commit) finish() {
	b := c.b
	b.wroteLately.Store(true)
	for i, w := range c.writes {
		w.Tag = c.tags[i]
		w.Err = nil
		if w.Claim == nil {
			continue
		}
		w.Claim.(*claim).forget(w.Consumed)
		for _, r := range w.Replies {
			b.replies.deliverIfLocal(r)
		}
		if w.Record != nil || w.Remove {
			b.signals.recordChanged(w.Kind, w.Key)
		}
	}
	for _, partition := range c.messages.partitions {
		b.signals.inboxGrew(partition)
	}
	for _, engine := range c.replies.engines {
		b.signals.replyStored(engine)
	}
}
