package postgres

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"

	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/durable/internal/store/pgstore"
)

// WithTx returns a context under which a Send to a durable machine is part of tx.
// The event is stored if and only if tx commits. It takes its place among the key's
// events at that moment, after those sent earlier in tx. Until then it holds up
// no key, not even its own.
//
// The transaction must be on the engine's database. A Call under the context fails,
// since its reply could come only after the commit. So does a Send under it from
// inside a step, which has a commit of its own, or to an engine that is not on
// PostgreSQL. A Fleet's Delete joins tx as a Send does; Force, Retry and Discard fail.
func WithTx(ctx context.Context, tx pgx.Tx) context.Context {
	if tx == nil {
		panic("postgres: WithTx with a nil transaction")
	}
	return store.WithTx(ctx, pgstore.Tx(func(ctx context.Context, result *string, sql string, args ...any) error {
		return tx.QueryRow(ctx, sql, args...).Scan(result)
	}))
}

// WithSQLTx is [WithTx] for a transaction of package database/sql.
func WithSQLTx(ctx context.Context, tx *sql.Tx) context.Context {
	if tx == nil {
		panic("postgres: WithSQLTx with a nil transaction")
	}
	return store.WithTx(ctx, pgstore.Tx(func(ctx context.Context, result *string, sql string, args ...any) error {
		return tx.QueryRowContext(ctx, sql, args...).Scan(result)
	}))
}
