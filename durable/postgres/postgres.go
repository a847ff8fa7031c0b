// Package postgres stores durable machines in PostgreSQL 14 or later.
//
// [Open] returns an engine on which everything in package durable works. Sharing a
// database with the program adds two things. Under [WithTx], a Send is part of the
// program's transaction. With [Exec], a statement is part of a step's commit. So an
// order's row and its machine change together, whichever of them goes first.
//
// The view heddle.machines shows every machine to SQL and dashboards.
package postgres

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/internal/host"
	"github.com/heddle-go/heddle/durable/internal/store/pgstore"
	"github.com/heddle-go/heddle/task"
)

// Open returns an engine that stores its machines in the database of pool, in the
// schema "heddle". It creates that schema if it is missing and the role may. The
// engine is a service of s.
//
// The engine takes no connection from pool. It opens up to six of its own with
// the same settings, and one more during a backup or a restore.
func Open(s *task.Scope, pool *pgxpool.Pool, opts ...durable.Option) (*durable.Engine, error) {
	if s == nil || pool == nil {
		panic("postgres: Open with a nil scope or pool")
	}
	handle, err := host.Start(s, host.Configure(opts), pgstore.Opener(pool))
	if err != nil {
		return nil, err
	}
	return (*durable.Engine)(handle), nil
}

// Schema returns the SQL that creates the schema, for programs that run their own
// migrations. It is several statements, to be run in one transaction.
func Schema() string { return pgstore.Schema }

// Check returns nil if the database of pool is ready for [Open]: the server is new
// enough, the schema is there in a version that this release knows, and the role
// has the privileges that it needs. Otherwise the error says what is wrong. Check
// changes nothing.
func Check(ctx context.Context, pool *pgxpool.Pool) error {
	if pool == nil {
		panic("postgres: Check with a nil pool")
	}
	return pgstore.Check(ctx, pool)
}
