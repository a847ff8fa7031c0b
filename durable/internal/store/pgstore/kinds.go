package pgstore

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
)

// noKind is the id of a kind that has never been stored. It matches no row, so
// questions about such a kind need no special case.
const noKind = -1

// findKind returns the id of a kind, or noKind.
func (b *backend) findKind(ctx context.Context, name string) (int32, error) {
	if id, ok := b.kindIDs.Load(name); ok {
		return id.(int32), nil
	}
	ids, err := query(ctx, b, pgx.RowTo[int32],
		`SELECT id FROM heddle.kinds WHERE namespace = $1 AND name = $2`, b.namespace, []byte(name))
	if err != nil || len(ids) == 0 {
		return noKind, err
	}
	b.kindIDs.Store(name, ids[0])
	return ids[0], nil
}

// findKinds is findKind for each name. It asks about a kind that has no id only once.
func (b *backend) findKinds(ctx context.Context, names []string) ([]int32, error) {
	ids := make([]int32, len(names))
	found := map[string]int32{}
	for i, name := range names {
		if _, ok := found[name]; !ok {
			id, err := b.findKind(ctx, name)
			if err != nil {
				return nil, err
			}
			found[name] = id
		}
		ids[i] = found[name]
	}
	return ids, nil
}

// needKind returns the id of a kind, and gives it one if it has none. That is a
// transaction of its own, so that a program's open transaction holds no row of
// heddle.kinds that others would wait for.
func (b *backend) needKind(ctx context.Context, name string) (int32, error) {
	id, err := b.findKind(ctx, name)
	if err != nil || id != noKind {
		return id, err
	}
	err = retry(ctx, func(ctx context.Context) error {
		batch := syncedTransaction()
		batch.Queue(`INSERT INTO heddle.kinds (namespace, name, shown_name) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
			b.namespace, []byte(name), asText(name))
		batch.Queue(`SELECT id FROM heddle.kinds WHERE namespace = $1 AND name = $2`, b.namespace, []byte(name)).
			QueryRow(func(row pgx.Row) error { return row.Scan(&id) })
		return b.commitBatch(ctx, batch)
	})
	if err != nil {
		return noKind, describeFailure(err)
	}
	b.kindIDs.Store(name, id)
	return id, nil
}

// hasContent is the condition that kind k has anything stored.
const hasContent = `(EXISTS (SELECT FROM heddle.records WHERE kind = k.id)
	OR EXISTS (SELECT FROM heddle.inbox WHERE partition_id BETWEEN k.id * 256 AND k.id * 256 + 255)
	OR EXISTS (SELECT FROM heddle.attachments WHERE kind = k.id)
	OR EXISTS (SELECT FROM heddle.dead_letters WHERE kind = k.id))`

func (b *backend) Kinds(ctx context.Context) ([]string, error) {
	names, err := query(ctx, b, bytesAsString, `SELECT name FROM heddle.kinds k WHERE namespace = $1
		AND (`+hasContent+` OR EXISTS (SELECT FROM heddle.claims WHERE partition_id / 256 = k.id))`, b.namespace)
	slices.Sort(names)
	return names, err
}

func bytesAsString(row pgx.CollectableRow) (string, error) {
	data, err := pgx.RowTo[[]byte](row)
	return string(data), err
}
