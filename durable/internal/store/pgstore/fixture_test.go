//go:build linux

package pgstore

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/testonly/pgtest"
)

// A fixture is a backend on a database of its own, with a claim on its one partition.
type fixture struct {
	*testing.T
	store.Backend
	ctx     context.Context
	pool    *pgxpool.Pool // the program's
	claim   store.Claim
	replies chan format.Reply
}

const testKind = "kind"

// newFixture adds settings to the URL of the program's pool. That pool has the server
// cancel a query whose context ends, as a program's may.
func newFixture(t *testing.T, server *pgtest.Server, settings string) *fixture {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	f := &fixture{T: t, ctx: ctx, replies: make(chan format.Reply, 10)}

	config, err := pgxpool.ParseConfig(pgtest.URL(server.Addr(), server.NewDatabase()) + settings)
	f.must(err)
	config.ConnConfig.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: time.Minute}
	}
	f.pool, err = pgxpool.NewWithConfig(ctx, config)
	f.must(err)
	t.Cleanup(f.pool.Close)

	life, end := context.WithCancelCause(context.Background())
	env := store.Env{Life: life, Fail: end, Log: slog.New(slog.DiscardHandler), OnReply: func(r format.Reply) { f.replies <- r }}
	f.Backend, err = Opener(f.pool)(ctx, store.Config{Namespace: "test", Partitions: 1}, env)
	f.must(err)
	t.Cleanup(func() {
		end(nil)
		f.Close()
	})
	f.claim, err = f.Claim(ctx, testKind, 0, "host", store.Holder{})
	f.must(err)
	return f
}

// step returns a write that creates the record of key, and runs statements.
func (f *fixture) step(key string, statements ...format.Statement) *store.Write {
	return &store.Write{Claim: f.claim, Kind: testKind, Key: key, Record: []byte(`"` + key + `"`), Statements: statements}
}

func statement(sql string, args ...any) format.Statement {
	return format.Statement{SQL: sql, Args: args}
}

func (f *fixture) exec(sql string) {
	f.Helper()
	_, err := f.pool.Exec(f.ctx, sql)
	f.must(err)
}

// hold runs sql in a transaction that stays open until release is called.
func (f *fixture) hold(sql string) (release func()) {
	f.Helper()
	tx, err := f.pool.BeginTx(f.ctx, pgx.TxOptions{})
	f.must(err)
	release = func() { _ = tx.Rollback(context.Background()) } // it may be called twice
	f.Cleanup(release)
	_, err = tx.Exec(f.ctx, sql)
	f.must(err)
	return release
}

func (f *fixture) count(sql string) (n int) {
	f.Helper()
	f.must(f.pool.QueryRow(f.ctx, sql).Scan(&n))
	return n
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}
