package pgstore

import (
	"context"
	"math"

	"github.com/jackc/pgx/v5"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// pageSize is how many rows one query of a long listing returns.
const pageSize = 256

// A claim is this host's right to commit for one partition. Its inbox is read by
// the methods in inbox.go.
type claim struct {
	b               *backend
	kind, partition int32
	token           int64

	life context.Context // its cause says why the claim has ended
	end  context.CancelCauseFunc

	inbox
}

func (c *claim) hasEnded() bool { return c.life.Err() != nil }

func (b *backend) Holder(ctx context.Context, kind string, partition int) (store.Holder, error) {
	id, err := b.findKind(ctx, kind)
	if err != nil {
		return store.Holder{}, err
	}
	type row struct {
		Host   string
		Token  int64
		Format int
	}
	rows, err := query(ctx, b, pgx.RowToStructByPos[row],
		`SELECT host, token, format FROM heddle.claims WHERE partition_id = $1`, partitionID(id, partition))
	if err != nil || len(rows) == 0 {
		return store.Holder{}, err
	}
	if rows[0].Format > format.Current {
		return store.Holder{}, format.Newer(rows[0].Format)
	}
	return store.Holder{Host: rows[0].Host, Token: uint64(rows[0].Token)}, nil
}

func (b *backend) Claim(ctx context.Context, kind string, partition int, host string, last store.Holder) (store.Claim, error) {
	id, err := b.needKind(ctx, kind)
	if err != nil {
		return nil, err
	}
	c := &claim{b: b, kind: id, partition: partitionID(id, partition), token: randomID()}
	won, err := c.replace(ctx, host, last)
	if sqlState(err) == codeLockTimeout {
		c.evictStalledCommits(ctx)
		won, err = c.replace(ctx, host, last)
	}
	if err != nil {
		return nil, describeFailure(err)
	}
	if !won {
		return nil, store.ErrConflict
	}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.initInbox()
	b.inboxes.add(c)
	return c, nil
}

// replace stores the claim in place of last, once every commit under that has
// ended. It is safe to repeat, since it also accepts its own token.
func (c *claim) replace(ctx context.Context, host string, last store.Holder) (won bool, err error) {
	err = retry(ctx, func(ctx context.Context) error {
		batch := transaction()
		batch.Queue(`SET LOCAL lock_timeout = '1s'`)
		batch.Queue(`SELECT heddle.enter_namespace($1)`, c.b.namespace)
		batch.Queue(`SELECT pg_advisory_xact_lock($1::integer, $2::integer)`, partitionLock, c.partition)
		batch.Queue(`INSERT INTO heddle.claims AS c VALUES ($1, $2, $3, $4, pg_postmaster_start_time())
			ON CONFLICT (partition_id) DO UPDATE
			SET host = excluded.host, token = excluded.token, format = excluded.format, server_start = excluded.server_start
			WHERE c.token IN (excluded.token, $5)
			RETURNING token`, c.partition, host, c.token, format.Current, int64(last.Token)).
			Query(func(rows pgx.Rows) error {
				won = rows.Next()
				return nil
			})
		return c.b.commitBatch(ctx, batch)
	})
	return won, err
}

// evictStalledCommits ends the sessions that hold the partition's lock while they
// wait for their client. Such a host was paused or cut off in the middle of sending
// a commit, and the server might take hours to notice.
func (c *claim) evictStalledCommits(ctx context.Context) {
	_, err := query(ctx, c.b, pgx.RowTo[bool], `
		SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE locktype = 'advisory' AND granted AND classid = $1::integer AND objid = $2::integer AND objsubid = 2
			AND datname = current_database() AND wait_event_type = 'Client'`, partitionLock, c.partition)
	if err != nil {
		c.b.env.Log.Warn("durable: cannot end a stalled commit", "error", err)
	}
}

func (c *claim) Release(ctx context.Context) {
	c.end(store.ErrConflict)
	c.b.inboxes.remove(c)
	batch := lazyTransaction()
	batch.Queue(`UPDATE heddle.claims SET host = '', token = $3 WHERE partition_id = $1 AND token = $2`, c.partition, c.token, randomID())
	_ = c.b.commitBatch(ctx, batch) // without it, the next host only waits until this one's heartbeat lets go
}

// Removable is always true, since handled messages leave with their commit.
func (c *claim) Removable(string, store.Tag) bool { return true }

// A keyRow is a key, with its place in the order of a listing.
type keyRow struct {
	Key    []byte
	Wake   int64
	Digest []byte
}

// eachKey calls found for each key that sql lists. The statement's last two
// parameters are the Wake and Digest of the row to go on after.
func (b *backend) eachKey(ctx context.Context, after keyRow, found func(key string) bool, sql string, args ...any) error {
	for {
		rows, err := query(ctx, b, pgx.RowToStructByPos[keyRow], sql, append(args, after.Wake, after.Digest)...)
		if err != nil {
			return err
		}
		for _, row := range rows {
			if !found(string(row.Key)) {
				return nil
			}
		}
		if len(rows) < pageSize {
			return nil
		}
		after = rows[len(rows)-1]
	}
}

// These sort before and after every digest.
var (
	beforeDigests = []byte{}
	afterDigests  = []byte{0xff}
)

func (c *claim) Due(ctx context.Context, from, to int64, wake func(key string)) (next int64, err error) {
	found := func(key string) bool {
		wake(key)
		return true
	}
	err = c.b.eachKey(ctx, keyRow{Wake: from, Digest: afterDigests}, found, `
		SELECT key, wake, digest FROM heddle.records
		WHERE partition_id = $1 AND wake <> 0 AND wake <= $2 AND (wake, digest) > ($4, $5)
		ORDER BY wake, digest LIMIT $3`, c.partition, to, pageSize)
	if err != nil {
		return 0, err
	}
	later, err := query(ctx, c.b, pgx.RowTo[int64], `
		SELECT wake FROM heddle.records WHERE partition_id = $1 AND wake <> 0 AND wake > $2
		ORDER BY wake LIMIT 1`, c.partition, to)
	if len(later) == 0 {
		return math.MaxInt64, err
	}
	return later[0], nil
}

func (c *claim) WithTasks(ctx context.Context, found func(key string)) error {
	each := func(key string) bool {
		found(key)
		return true
	}
	return c.b.eachKey(ctx, keyRow{Digest: beforeDigests}, each, `
		SELECT key, $3::bigint, digest FROM heddle.records
		WHERE partition_id = $1 AND has_tasks AND digest > $4
		ORDER BY digest LIMIT $2`, c.partition, pageSize)
}
