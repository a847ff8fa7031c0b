package pgstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// A Tx is a program's own transaction, whichever driver began it. It runs a
// statement that returns one text, and scans that into result.
type Tx func(ctx context.Context, result *string, sql string, args ...any) error

// check runs a statement whose result is what is wrong, or else empty.
func (tx Tx) check(ctx context.Context, sql string, args ...any) error {
	var problem string
	if err := tx(ctx, &problem, sql, args...); err != nil {
		return fmt.Errorf("durable: sending in a transaction: %w", err)
	}
	if problem != "" {
		return errors.New("durable: " + problem)
	}
	return nil
}

// SendInTx puts the message in heddle.outbox, whose trigger does the rest at the commit.
func (b *backend) SendInTx(ctx context.Context, programs any, m store.Message) error {
	tx := programs.(Tx)
	kind, err := b.needKind(ctx, m.Kind)
	if err != nil {
		return err
	}

	// Naming a table that is not there would abort the program's transaction.
	err = tx.check(ctx, `SELECT CASE
		WHEN current_database() <> $1::text OR NOT `+schemaExists+`
			THEN 'the transaction is on another database than the engine'
		WHEN current_setting('session_replication_role') = 'replica'
			THEN 'session_replication_role is replica, which disables the trigger that would deliver the event'
		ELSE '' END`, b.database)
	if err != nil {
		return err
	}

	// A database of the same name on another server has no namespace with this uid.
	return tx.check(ctx, `
		WITH sent AS (
			INSERT INTO heddle.outbox
			SELECT id, $3::integer, $4::integer, $5::bytea, $6::bytea FROM heddle.namespaces WHERE id = $1::integer AND uid = $2::text
			RETURNING 1)
		SELECT CASE WHEN EXISTS (SELECT FROM sent) THEN ''
		ELSE 'the transaction is on another database than the engine, or its snapshot is older than the namespace' END`,
		b.namespace, b.info.ID, b.partitionOf(kind, m.Key), format.Current, []byte(m.Key), m.Data)
}
