package pgstore

import (
	"context"
	"iter"

	"github.com/jackc/pgx/v5"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// An import sends rows to the server once it has gathered this many, or this many bytes.
const (
	importRows  = 1000
	importBytes = 8 << 20
)

// exports has a query for each type of item. Its columns are the kind, the key, the
// class, the name, the time and the data.
var exports = []struct {
	itemType store.ItemType
	sql      string
}{
	{store.RecordItem, `SELECT k.name, r.key, '', '', 0, r.record
		FROM heddle.records r JOIN heddle.kinds k ON k.id = r.kind WHERE k.namespace = $1`},
	{store.MessageItem, `SELECT k.name, m.key, '', '', m.stored, m.data
		FROM heddle.inbox m JOIN heddle.kinds k ON k.id = m.partition_id / 256 WHERE k.namespace = $1 ORDER BY m.seq`},
	{store.AttachmentItem, `SELECT k.name, ''::bytea, a.class, a.name, a.expires, a.data
		FROM heddle.attachments a JOIN heddle.kinds k ON k.id = a.kind WHERE k.namespace = $1`},
	{store.DeadLetterItem, `SELECT k.name, ''::bytea, '', d.id, 0, d.data
		FROM heddle.dead_letters d JOIN heddle.kinds k ON k.id = d.kind WHERE k.namespace = $1 ORDER BY d.seq`},
}

// inLongTransaction runs work on a connection of its own, with no limit on its time.
func (b *backend) inLongTransaction(ctx context.Context, options pgx.TxOptions, work func(pgx.Tx) error) error {
	conn, err := takeConnection(ctx, b.db)
	if err != nil {
		return describeFailure(err)
	}
	defer closeConnection(conn)
	return pgx.BeginTxFunc(ctx, conn, options, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0`)
		if err != nil {
			return describeFailure(err)
		}
		return work(tx)
	})
}

// Export reads one snapshot, which blocks no writer.
func (b *backend) Export(ctx context.Context, put func(store.Item) error) error {
	snapshot := pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
	return b.inLongTransaction(ctx, snapshot, func(tx pgx.Tx) error {
		for _, export := range exports {
			item := store.Item{Type: export.itemType}
			var kind, key []byte
			rows, _ := tx.Query(ctx, export.sql, b.namespace) // ForEachRow reports the error
			_, err := pgx.ForEachRow(rows, []any{&kind, &key, &item.Class, &item.Name, &item.Time, &item.Data}, func() error {
				item.Kind = string(kind)
				item.Key = string(key)
				return put(item)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Import is one transaction, which keeps every commit out of the namespace.
func (b *backend) Import(ctx context.Context, items iter.Seq2[store.Item, error]) error {
	err := b.inLongTransaction(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		// The first look spares a namespace that is in use the lock.
		if err := b.checkEmpty(ctx, tx); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1::integer, $2::integer)`, namespaceLock, b.namespace); err != nil {
			return describeFailure(err)
		}
		if err := b.checkEmpty(ctx, tx); err != nil {
			return err
		}
		if err := b.importItems(ctx, tx, items); err != nil {
			return err
		}
		batch := &pgx.Batch{}
		batch.Queue(`SELECT heddle.enter_namespace($1)`, b.namespace) // which makes the commit wait for the disk
		batch.Queue(`UPDATE heddle.claims SET host = '', token = $2
			WHERE partition_id / 256 IN (SELECT id FROM heddle.kinds WHERE namespace = $1)`, b.namespace, randomID())
		return describeFailure(tx.SendBatch(ctx, batch).Close())
	})
	if err == nil {
		b.poller.ask(pollEverything)
	}
	return err
}

func (b *backend) checkEmpty(ctx context.Context, tx pgx.Tx) error {
	var inUse bool
	err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM heddle.kinds k WHERE namespace = $1 AND `+hasContent+`)`, b.namespace).Scan(&inUse)
	if inUse {
		return store.ErrNotEmpty
	}
	return describeFailure(err)
}

func (b *backend) importItems(ctx context.Context, tx pgx.Tx, items iter.Seq2[store.Item, error]) error {
	var gathered changes
	rows, bytes := 0, 0
	send := func() error {
		batch := &pgx.Batch{}
		gathered.queue(batch)
		gathered = changes{}
		rows, bytes = 0, 0
		return describeFailure(tx.SendBatch(ctx, batch).Close())
	}
	for item, err := range items {
		if err != nil {
			return err
		}
		if err := b.addItem(ctx, &gathered, item); err != nil {
			return err
		}
		rows++
		bytes += len(item.Data)
		if rows >= importRows || bytes >= importBytes {
			if err := send(); err != nil {
				return err
			}
		}
	}
	return send()
}

func (b *backend) addItem(ctx context.Context, to *changes, item store.Item) error {
	if err := item.Check(b.info.Limit); err != nil {
		return err
	}
	kind, err := b.needKind(ctx, item.Kind)
	if err != nil {
		return err
	}
	switch item.Type {
	case store.RecordItem:
		key, summary, err := format.Summarize(item.Data)
		if err != nil {
			return err
		}
		to.records.add(recordChange{
			kind: kind, partition: b.partitionOf(kind, key), key: key,
			record: item.Data, summary: summary, newVersion: randomID(),
		})
	case store.MessageItem:
		to.messages.add(b.partitionOf(kind, item.Key), item.Key, item.Data, item.Time)
	case store.AttachmentItem:
		name := store.AttachmentName{Class: item.Class, Name: item.Name}
		to.attachments.add(kind, store.Attachment{AttachmentName: name, Data: item.Data, Expires: item.Time})
	case store.DeadLetterItem:
		to.deadLetters.add(kind, store.DeadLetter{ID: item.Name, Data: item.Data})
	}
	return nil
}
