//go:build linux

package postgres_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/postgres"
	"github.com/heddle-go/heddle/internal/testonly/pgtest"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

// A journal is a machine that keeps the text of each note that it is sent.
type journal struct{ Lines []string }

// A note adds its Text, if it has any, and runs its SQL with that as the argument.
type note struct {
	Text  string
	SQL   string
	Reply machine.Reply[[]string]
}

type (
	turn  = machine.Turn[string, note]
	step  = machine.Step[string, note]
	fleet = durable.Fleet[string, journal, note]
)

func (j *journal) handle(m turn, ev note) step {
	if ev.SQL != "" {
		if err := postgres.Exec(m.Context(), ev.SQL, ev.Text); err != nil {
			ev.Reply.Fail(err)
			return m.Keep()
		}
	}
	if ev.Text != "" {
		j.Lines = append(j.Lines, ev.Text)
	}
	ev.Reply.Send(slices.Clone(j.Lines))
	return m.Keep()
}

var journals = journalsWith((*journal).handle)

func journalsWith(handle func(*journal, turn, note) step) durable.Kind[string, journal, note] {
	return durable.Kind[string, journal, note]{
		Name: "journal",
		Spec: func(string) machine.Spec[string, journal, note] { return machine.New("open", journal{}, handle) },
	}
}

// A database is a test's own, with the program's pool of four connections.
type database struct {
	*testing.T
	ctx    context.Context // ends long after any wait should have
	server *pgtest.Server
	name   string
	pool   *pgxpool.Pool
}

func newDatabase(t *testing.T, server *pgtest.Server) *database {
	ctx, cancel := context.WithTimeout(context.Background(), 90*time.Second)
	t.Cleanup(cancel)
	db := &database{T: t, ctx: ctx, server: server, name: server.NewDatabase()}
	db.pool = db.connect(server.Addr(), "")
	return db
}

// connect returns another pool. settings are added to its URL.
func (db *database) connect(addr, settings string) *pgxpool.Pool {
	pool, err := pgxpool.New(db.ctx, pgtest.URL(addr, db.name)+"&pool_max_conns=4"+settings)
	db.must(err)
	db.Cleanup(pool.Close)
	return pool
}

// scope returns one that is closed when the test ends, if not before.
func (db *database) scope() *task.Scope {
	s := task.Open(context.Background(), task.Logger(slog.New(slog.DiscardHandler)))
	db.Cleanup(func() { db.must(s.Close()) })
	return s
}

func (db *database) open(pool *pgxpool.Pool, opts ...durable.Option) *durable.Engine {
	db.Helper()
	engine, err := postgres.Open(db.scope(), pool, opts...)
	db.must(err)
	return engine
}

// host and client each stand for a process of their own.
func (db *database) host(pool *pgxpool.Pool) *fleet {
	db.Helper()
	f, err := durable.Host(db.open(pool), journals)
	db.must(err)
	return f
}

func (db *database) client(pool *pgxpool.Pool) *fleet {
	db.Helper()
	f, err := durable.Client(db.open(pool), journals)
	db.must(err)
	return f
}

func (db *database) exec(sql string, args ...any) {
	db.Helper()
	_, err := db.pool.Exec(db.ctx, sql, args...)
	db.must(err)
}

// column returns the one column of a query, as text with spaces between the rows.
func (db *database) column(sql string, args ...any) string {
	db.Helper()
	rows, _ := db.pool.Query(db.ctx, "SELECT c::text FROM ("+sql+") q(c)", args...)
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	db.must(err)
	return strings.Join(texts, " ")
}

func (db *database) begin() pgx.Tx {
	db.Helper()
	tx, err := db.pool.Begin(db.ctx)
	db.must(err)
	db.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

func (db *database) send(ctx context.Context, f *fleet, key string, texts ...string) {
	db.Helper()
	for _, text := range texts {
		db.must(f.Ref(key).Send(ctx, note{Text: text}))
	}
}

func call(ctx context.Context, f *fleet, key string, n note) ([]string, error) {
	return machine.Call(ctx, f.Ref(key), func(r machine.Reply[[]string]) note {
		n.Reply = r
		return n
	})
}

// wantLines checks a journal, after every event that has been stored for it.
func (db *database) wantLines(f *fleet, key, want string) {
	db.Helper()
	lines, err := call(db.ctx, f, key, note{})
	db.must(err)
	db.equal(strings.Join(lines, " "), want)
}

func (db *database) must(err error) {
	db.Helper()
	if err != nil {
		db.Fatal(err)
	}
}

func (db *database) equal(got, want string) {
	db.Helper()
	if got != want {
		db.Errorf("got %q, want %q", got, want)
	}
}

func (db *database) wantError(err error, words string) {
	db.Helper()
	if err == nil || errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), words) {
		db.Errorf("got the error %v, want one with %q", err, words)
	}
}
