//go:build linux

package pgstore

import (
	"database/sql/driver"
	"errors"
	"testing"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/testonly/pgtest"
)

type panickingArgument struct{}

func (panickingArgument) Value() (driver.Value, error) { panic("no value") }

func testStatementsFailAlone(t *testing.T, server *pgtest.Server) {
	for _, mode := range []string{"cache_statement", "exec"} {
		f := newFixture(t, server, "&default_query_exec_mode="+mode)
		f.exec(`CREATE TABLE altered (n int); CREATE TABLE deferred (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
		release := f.hold(`LOCK TABLE altered; INSERT INTO deferred VALUES (1)`)

		for _, test := range []struct {
			name      string
			statement format.Statement
			isBusy    bool
		}{
			{"too few arguments", statement(`SELECT $1::text, $2::text`, "a"), false},
			{"an argument that panics", statement(`SELECT $1::text`, panickingArgument{}), false},
			{"an extension's error", statement(`DO $$ BEGIN RAISE SQLSTATE 'XX000'; END $$`), false},
			{"a role that cannot commit", statement(`SET LOCAL ROLE pg_monitor`), false},
			{"a locked table", statement(`INSERT INTO altered VALUES (1)`), true},
			{"a deferred check that waits", statement(`INSERT INTO deferred VALUES (1)`), true},
			{"a broken connection", statement(`SELECT pg_terminate_backend(pg_backend_pid())`), true},
		} {
			bad := f.step(test.name, test.statement)
			good := f.step("beside "+test.name, statement(`SELECT 1`))
			f.Write(f.ctx, []*store.Write{bad, good})

			_, isRejected := errors.AsType[*store.RejectedError](bad.Err)
			if isRejected == test.isBusy || errors.Is(bad.Err, store.ErrBusy) != test.isBusy {
				t.Errorf("%s, %s: got %v, rejected %v", mode, test.name, bad.Err, isRejected)
			}
			if good.Err != nil {
				t.Fatalf("%s, %s: the other write failed: %v", mode, test.name, good.Err)
			}
		}
		release()
	}
}

func testAMigrationRejectsNothing(t *testing.T, server *pgtest.Server, mode string) {
	f := newFixture(t, server, "&default_query_exec_mode="+mode)
	f.exec(`CREATE TABLE lines (n int)`)
	insert := statement(`INSERT INTO lines VALUES (1) RETURNING *`)
	for _, key := range []string{"a", "b", "c", "d", "e", "f"} { // more than there are connections
		w := f.step(key, insert)
		for w.Err = store.ErrBusy; errors.Is(w.Err, store.ErrBusy); {
			f.Write(f.ctx, []*store.Write{w})
		}
		f.must(w.Err)
		f.exec(`ALTER TABLE lines ADD COLUMN ` + key + ` int`)
	}
}

func testARejectionNamesItsStatement(t *testing.T, server *pgtest.Server) {
	f := newFixture(t, server, "")
	for _, sql := range []string{`SELECT 1/(count(*) - 1)`, `SELECT FROM nowhere`} {
		w := f.step("k", statement(`SELECT 1`), statement(sql), statement(`SELECT 2`))
		f.Write(f.ctx, []*store.Write{w})
		failed, ok := errors.AsType[*format.StatementError](w.Err)
		if !ok || failed.Index != 1 {
			t.Errorf("%s: got %#v", sql, failed)
		}
	}
}
