package pgstore

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/heddle-go/heddle/durable/internal/format"
)

// Schema is the SQL that creates the schema.
//
//go:embed schema.sql
var Schema string

const (
	// schemaVersion is the version that Schema creates.
	schemaVersion = 1

	// oldestServer is the first major version of PostgreSQL that is supported.
	oldestServer = 14

	// The classes of advisory lock. Schema says how the last two are used.
	schemaLock    = 1751409779
	namespaceLock = 1751409774
	partitionLock = 1751409776
)

// unprepared, as a query's first argument, makes it work through any pooler.
const unprepared = pgx.QueryExecModeExec

var errNoSchema = errors.New("durable: the database has no Heddle schema")

// ensureSchema is Check, after creating the schema if there is none.
func ensureSchema(ctx context.Context, db *pgxpool.Pool) error {
	err := Check(ctx, db)
	if !errors.Is(err, errNoSchema) {
		return err
	}
	err = pgx.BeginTxFunc(ctx, db, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		return createSchema(ctx, tx)
	})
	if sqlState(err) == codeNoPrivilege {
		return fmt.Errorf("%w, and this role lacks the privilege to create it: have its owner run postgres.Schema(): %w", errNoSchema, err)
	}
	if err != nil {
		return fmt.Errorf("durable: creating the schema: %w", err)
	}
	return Check(ctx, db)
}

// createSchema creates the schema, unless another process has just done so.
func createSchema(ctx context.Context, tx pgx.Tx) error {
	if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1::integer, 0)`, schemaLock); err != nil {
		return err
	}
	var exists bool
	err := tx.QueryRow(ctx, `SELECT `+schemaExists).Scan(&exists)
	if err != nil || exists {
		return err
	}
	_, err = tx.Exec(ctx, Schema)
	return err
}

// schemaExists is a condition that needs no privilege, and cannot fail.
const schemaExists = `EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'heddle' AND tablename = 'schema_version')`

// Check returns nil if the server, its schema and the role's privileges are all
// that a backend needs. It changes nothing.
func Check(ctx context.Context, db *pgxpool.Pool) error {
	var server serverFacts
	err := db.QueryRow(ctx, `SELECT current_setting('server_version_num')::integer, pg_is_in_recovery(), `+schemaExists, unprepared).
		Scan(&server.version, &server.isStandby, &server.hasSchema)
	if err != nil {
		return fmt.Errorf("durable: reaching PostgreSQL: %w", err)
	}
	if err := server.check(); err != nil {
		return err
	}
	if err := checkVersion(ctx, db); err != nil {
		return err
	}
	return checkPrivileges(ctx, db)
}

type serverFacts struct {
	version   int // such as 150018 for 15.18
	isStandby bool
	hasSchema bool
}

func (s serverFacts) check() error {
	major := s.version / 10000
	switch {
	case major < oldestServer:
		return fmt.Errorf("durable: the server is PostgreSQL %d, and version %d or later is needed", major, oldestServer)
	case s.isStandby:
		return errors.New("durable: the server is a read-only standby: connect to the primary, as with target_session_attrs=read-write")
	case !s.hasSchema:
		return fmt.Errorf("%w: run postgres.Schema(), or let postgres.Open do so", errNoSchema)
	}
	return nil
}

func checkVersion(ctx context.Context, db *pgxpool.Pool) error {
	var version int
	err := db.QueryRow(ctx, `SELECT max(version) FROM heddle.schema_version`, unprepared).Scan(&version)
	switch {
	case sqlState(err) == codeNoPrivilege:
		return fmt.Errorf("durable: this role lacks a privilege: it needs USAGE on schema heddle, and SELECT, INSERT, UPDATE and DELETE on its tables: %w", err)
	case err != nil:
		return fmt.Errorf("durable: reading the schema's version: %w", err)
	case version > schemaVersion:
		return fmt.Errorf("%w: the database has schema version %d, and this release knows %d", format.ErrNewer, version, schemaVersion)
	}
	return nil
}

// checkPrivileges names every privilege that is missing, so that one grant mends all.
func checkPrivileges(ctx context.Context, db *pgxpool.Pool) error {
	rows, _ := db.Query(ctx, `
		SELECT string_agg(p, ', ') || ' on heddle.' || c.relname
		FROM pg_catalog.pg_class c, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) p
		WHERE c.relnamespace = 'heddle'::regnamespace AND c.relkind = 'r' AND c.relname <> 'schema_version'
			AND NOT has_table_privilege(c.oid, p)
		GROUP BY c.relname
		UNION ALL
		SELECT 'EXECUTE on heddle.' || f.proname
		FROM pg_catalog.pg_proc f
		WHERE f.pronamespace = 'heddle'::regnamespace AND NOT has_function_privilege(f.oid, 'EXECUTE')
		ORDER BY 1`, unprepared)
	missing, err := pgx.CollectRows(rows, pgx.RowTo[string]) // it reports Query's error too
	if err != nil {
		return fmt.Errorf("durable: checking privileges: %w", err)
	}
	if len(missing) > 0 {
		return fmt.Errorf("durable: this role lacks a privilege (permission denied): %s", strings.Join(missing, "; "))
	}
	return nil
}
