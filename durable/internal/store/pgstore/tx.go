package pgstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// A Tx is a program's own transaction, whichever driver began it. It runs a
// statement that returns one boolean, and scans that into result.
type Tx func(ctx context.Context, result *bool, sql string, args ...any) error

var errOtherDatabase = errors.New("durable: the transaction is on another database than the engine")

// SendInTx puts the message in heddle.outbox, whose trigger does the rest at the commit.
func (b *backend) SendInTx(ctx context.Context, tx any, m store.Message) error {
	run := tx.(Tx)
	kind, err := b.needKind(ctx, m.Kind)
	if err != nil {
		return err
	}

	// Naming a table that is not there would abort the program's transaction.
	var isSameDatabase bool
	err = run(ctx, &isSameDatabase, `SELECT current_database() = $1::text AND `+schemaExists, b.database)
	if err != nil {
		return fmt.Errorf("durable: sending in a transaction: %w", err)
	}
	if !isSameDatabase {
		return errOtherDatabase
	}

	// A database of the same name on another server has no namespace with this uid.
	err = run(ctx, &isSameDatabase, `
		WITH sent AS (
			INSERT INTO heddle.outbox
			SELECT id, $3::integer, $4::integer, $5::bytea, $6::bytea FROM heddle.namespaces WHERE id = $1::integer AND uid = $2::text
			RETURNING 1)
		SELECT EXISTS (SELECT FROM sent)`,
		b.namespace, b.info.ID, b.partitionOf(kind, m.Key), format.Current, []byte(m.Key), m.Data)
	if err != nil {
		return fmt.Errorf("durable: sending in a transaction: %w", err)
	}
	if !isSameDatabase {
		return errOtherDatabase
	}
	return nil
}
