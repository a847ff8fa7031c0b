package pgstore

// Listings read a page at a time, each in a query of its own. So a slow reader
// holds no connection, and no snapshot that would keep dead rows from a vacuum.

import (
	"context"
	"iter"
	"math"

	"github.com/jackc/pgx/v5"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// largePageSize is for rows that can each be a megabyte.
const largePageSize = 50

// listing returns a sequence of what list yields for a kind, ended by its error.
func listing[T any](ctx context.Context, b *backend, kind string, list func(kind int32, yield func(T) bool) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		id, err := b.findKind(ctx, kind)
		if err == nil {
			err = list(id, func(v T) bool { return yield(v, nil) })
		}
		if err != nil {
			var none T
			yield(none, err)
		}
	}
}

func (b *backend) Keys(ctx context.Context, kind string) iter.Seq2[string, error] {
	return listing(ctx, b, kind, func(kind int32, yield func(string) bool) error {
		return b.eachKey(ctx, keyRow{Digest: beforeDigests}, yield, `
			SELECT key, $3::bigint, digest FROM heddle.records
			WHERE kind = $1 AND digest > $4 AND state IS NOT NULL
			ORDER BY digest LIMIT $2`, kind, pageSize)
	})
}

func (b *backend) Find(ctx context.Context, kind string, q store.Query) iter.Seq2[store.Found, error] {
	return listing(ctx, b, kind, func(kind int32, yield func(store.Found) bool) error {
		hashes, newest, err := b.matchingGroups(ctx, kind, q.Match)
		if err != nil || len(hashes) == 0 {
			return err
		}
		// Machines that change state meanwhile move to the end. Stopping at those that
		// were newest at the start is what makes the sequence end.
		last := newest
		if q.EnteredBefore != 0 {
			last = min(last, q.EnteredBefore-1)
		}
		after := q.After
		if after == (store.Place{}) {
			after.Entered = math.MinInt64
		}
		for {
			found, err := b.findPage(ctx, kind, hashes, after, last)
			if err != nil {
				return err
			}
			for _, f := range found {
				if !yield(f) {
					return nil
				}
				after = f.Place
			}
			if len(found) < largePageSize {
				return nil
			}
		}
	})
}

// matchingGroups returns the hashes of the groups that match, and the latest time
// at which a machine entered one. It skips through the index from each group to
// the next, and so takes no longer for a million machines than for a few.
func (b *backend) matchingGroups(ctx context.Context, kind int32, match func(format.Group) bool) (hashes []int64, newest int64, err error) {
	type groupRow struct {
		Hash, Newest int64
		Group        []byte
	}
	rows, err := query(ctx, b, pgx.RowToStructByPos[groupRow], `
		WITH RECURSIVE groups AS (
			(SELECT group_hash, entered, state_group FROM heddle.records
				WHERE kind = $1 AND group_hash IS NOT NULL
				ORDER BY group_hash DESC, entered DESC LIMIT 1)
			UNION ALL
			SELECT r.* FROM groups CROSS JOIN LATERAL (
				SELECT group_hash, entered, state_group FROM heddle.records
				WHERE kind = $1 AND group_hash < groups.group_hash
				ORDER BY group_hash DESC, entered DESC LIMIT 1) r)
		SELECT * FROM groups`, kind)
	if err != nil {
		return nil, 0, err
	}
	newest = math.MinInt64
	for _, row := range rows {
		group, err := decodeGroup(row.Group)
		if err != nil {
			return nil, 0, err
		}
		if match == nil || match(group) {
			hashes = append(hashes, row.Hash)
			newest = max(newest, row.Newest)
		}
	}
	return hashes, newest, nil
}

// findPage merges the next page of each group.
func (b *backend) findPage(ctx context.Context, kind int32, hashes []int64, after store.Place, last int64) ([]store.Found, error) {
	scan := func(row pgx.CollectableRow) (store.Found, error) {
		var f store.Found
		var digest []byte
		err := row.Scan(&f.Place.Entered, &digest, &f.Data)
		f.Place.Digest = string(digest)
		return f, err
	}
	return query(ctx, b, scan, `
		SELECT r.* FROM unnest($2::bigint[]) g(hash) CROSS JOIN LATERAL (
			SELECT entered, digest, record FROM heddle.records
			WHERE kind = $1 AND group_hash = g.hash AND (entered, digest) > ($3, $4) AND entered <= $5
			ORDER BY entered, digest LIMIT $6) r
		ORDER BY entered, digest LIMIT $6`, kind, hashes, after.Entered, []byte(after.Digest), last, largePageSize)
}

func (b *backend) Count(ctx context.Context, kind string) (map[format.Group]int, error) {
	id, err := b.findKind(ctx, kind)
	if err != nil {
		return nil, err
	}
	type countRow struct {
		Group []byte
		Count int
	}
	rows, err := query(ctx, b, pgx.RowToStructByPos[countRow], `
		SELECT (SELECT state_group FROM heddle.records WHERE kind = $1 AND group_hash = g.group_hash ORDER BY entered LIMIT 1), g.count
		FROM (SELECT group_hash, count(*) FROM heddle.records WHERE kind = $1 AND group_hash IS NOT NULL GROUP BY group_hash) g`, id)
	if err != nil {
		return nil, err
	}
	counts := make(map[format.Group]int, len(rows))
	for _, row := range rows {
		group, err := decodeGroup(row.Group)
		if err != nil {
			return nil, err
		}
		counts[group] = row.Count
	}
	return counts, nil
}

func (b *backend) DeadLetters(ctx context.Context, kind string) iter.Seq2[store.DeadLetter, error] {
	type deadRow struct {
		Seq  int64
		ID   string
		Data []byte
	}
	return listing(ctx, b, kind, func(kind int32, yield func(store.DeadLetter) bool) error {
		last, err := query(ctx, b, pgx.RowTo[int64], `SELECT coalesce(max(seq), 0) FROM heddle.dead_letters WHERE kind = $1`, kind)
		if err != nil {
			return err
		}
		for after := int64(0); ; {
			rows, err := query(ctx, b, pgx.RowToStructByPos[deadRow], `
				SELECT seq, id, data FROM heddle.dead_letters WHERE kind = $1 AND seq > $2 AND seq <= $3
				ORDER BY seq LIMIT $4`, kind, after, last[0], largePageSize)
			if err != nil {
				return err
			}
			for _, row := range rows {
				if !yield(store.DeadLetter{ID: row.ID, Data: row.Data}) {
					return nil
				}
				after = row.Seq
			}
			if len(rows) < largePageSize {
				return nil
			}
		}
	})
}

func (b *backend) DeadLetter(ctx context.Context, kind, id string) ([]byte, error) {
	kindID, err := b.findKind(ctx, kind)
	if err != nil {
		return nil, err
	}
	// An id that text cannot hold matches nothing, and must not be an error.
	found, err := query(ctx, b, pgx.RowTo[[]byte], `SELECT data FROM heddle.dead_letters WHERE kind = $1 AND id = $2`, kindID, string(asText(id)))
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

func (b *backend) Backlog(ctx context.Context, kind string) (messages int, oldest int64, err error) {
	id, err := b.findKind(ctx, kind)
	if err != nil {
		return 0, 0, err
	}
	type backlogRow struct {
		Messages int
		Oldest   int64
	}
	rows, err := query(ctx, b, pgx.RowToStructByPos[backlogRow], `
		SELECT count(*), coalesce(min(stored), 0) FROM heddle.inbox WHERE partition_id BETWEEN $1 AND $2`,
		partitionID(id, 0), partitionID(id, partitionsPerKind-1))
	if err != nil {
		return 0, 0, err
	}
	return rows[0].Messages, rows[0].Oldest, nil
}
