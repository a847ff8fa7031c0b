package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	vacuumEvery = 2 * time.Second
	expireEvery = 10 * time.Second

	// expireAtOnce bounds the rows that one statement deletes.
	expireAtOnce = 10_000
)

// runJanitor keeps the tables from growing. Whatever fails is tried again at the
// next tick.
func (b *backend) runJanitor(ctx context.Context) {
	vacuum := time.NewTicker(vacuumEvery)
	defer vacuum.Stop()
	expire := time.NewTicker(expireEvery)
	defer expire.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-vacuum.C:
			if b.wroteLately.Swap(false) {
				err = b.vacuum(ctx)
			}
		case <-expire.C:
			err = b.expire(ctx)
		}
		if err != nil {
			b.env.Log.Debug("durable: cannot tidy the tables", "error", err)
		}
	}
}

// vacuum does what autovacuum would, only sooner. That looks once a minute, by when
// a busy inbox is mostly dead rows, which every fetch has to step over. Tables that
// this role does not own are left to autovacuum.
func (b *backend) vacuum(ctx context.Context) error {
	tables, err := query(ctx, b, pgx.RowTo[string], `
		SELECT oid::regclass::text FROM pg_catalog.pg_class
		WHERE relnamespace = 'heddle'::regnamespace AND relkind = 'r' AND pg_has_role(relowner, 'USAGE')
			AND pg_stat_get_dead_tuples(oid) > 2000 + 0.2 * pg_stat_get_live_tuples(oid)`)
	if err != nil {
		return err
	}
	for _, table := range tables {
		// A large table takes longer than other statements may, so this has no timeout.
		_, err := b.db.Exec(ctx, "VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON, TRUNCATE false) "+table)
		if err != nil {
			return err
		}
	}
	return nil
}

// expire deletes attachments that have expired, and what dead processes left behind.
func (b *backend) expire(ctx context.Context) error {
	for {
		var deleted int
		batch := lazyTransaction()
		batch.Queue(`DELETE FROM heddle.replies WHERE stored < now() - interval '1 hour'`)
		batch.Queue(`DELETE FROM heddle.heartbeats WHERE stored < now() - interval '1 minute'`)
		batch.Queue(`DELETE FROM heddle.writers WHERE stored < now() - interval '1 day'`)
		batch.Queue(`WITH gone AS (
				DELETE FROM heddle.attachments WHERE ctid = ANY (ARRAY(
					SELECT ctid FROM heddle.attachments WHERE expires <> 0 AND expires < $1
					ORDER BY expires LIMIT $2 FOR UPDATE SKIP LOCKED))
				RETURNING 1)
			SELECT count(*) FROM gone`, time.Now().UnixNano(), expireAtOnce).
			QueryRow(func(row pgx.Row) error { return row.Scan(&deleted) })
		if err := b.commitBatch(ctx, batch); err != nil || deleted < expireAtOnce {
			return err
		}
	}
}
