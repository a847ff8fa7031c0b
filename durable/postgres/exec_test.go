//go:build linux

package postgres_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/postgres"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

const insertLine = "INSERT INTO lines VALUES ($1)"

func failingStatementCostsOneStep(db *database) {
	db.exec(`CREATE TABLE lines (text text CHECK (text <> 'refused') UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
	client := db.client(db.pool) // the events wait, and so are batched
	bad := []note{
		{Text: "refused", SQL: insertLine},
		{Text: "0a", SQL: insertLine}, // a duplicate, which is found only at the commit
		{Text: "x", SQL: "INSERT INTO nowhere VALUES ($1)"},
		{Text: "x", SQL: "SELECT $1::text, $2::text"},
	}
	db.exec(insertLine, "0a")
	for i, n := range bad {
		key := fmt.Sprint(i + 1)
		for _, n := range []note{{Text: key + "a", SQL: insertLine}, n, {Text: key + "b", SQL: insertLine}} {
			db.must(client.Ref(key).Send(db.ctx, n))
		}
	}

	f := db.host(db.pool)
	for i := range bad {
		key := fmt.Sprint(i + 1)
		db.wantLines(f, key, key+"a "+key+"b")
	}
	db.equal(db.column("SELECT text FROM lines ORDER BY text"), "0a 1a 1b 2a 2b 3a 3b 4a 4b")
	dead := 0
	for _, err := range f.DeadLetters(db.ctx) {
		db.must(err)
		dead++
	}
	if dead != len(bad) {
		db.Errorf("%d dead letters, want %d", dead, len(bad))
	}

	_, err := call(db.ctx, f, "caller", bad[0])
	db.wantError(err, "check constraint")
	db.wantLines(f, "caller", "")
}

func postponedStatementFailsAlone(db *database) {
	db.exec(`CREATE TABLE lines (text text CHECK (text <> 'refused'))`)
	f, err := durable.Host(db.open(db.pool), journalsWith(func(j *journal, m turn, ev note) step {
		switch {
		case ev.Text == "begin":
			j.handle(m, ev)
			return m.Transition("begun")
		case m.State() == "open":
			return m.Postpone()
		}
		return j.handle(m, ev)
	}))
	db.must(err)
	for _, text := range []string{"a", "refused", "b", "begin"} {
		db.must(f.Ref("k").Send(db.ctx, note{Text: text, SQL: insertLine}))
	}
	db.wantLines(f, "k", "begin a b")
	db.equal(db.column("SELECT text FROM lines ORDER BY text"), "a b begin")
}

func statementWaitsAlone(db *database) {
	db.exec(`CREATE TABLE stock AS SELECT 'loom' AS item, 0 AS sold`)
	warned := make(chan struct{})
	warn := sync.OnceFunc(func() { close(warned) })
	log := slog.NewTextHandler(io.Discard, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Value.String() == "durable key waits for its statement" {
			warn()
		}
		return a
	}})
	s := task.Open(context.Background(), task.Logger(slog.New(log)))
	defer func() { db.must(s.Close()) }()
	engine, err := postgres.Open(s, db.pool)
	db.must(err)
	f, err := durable.Host(engine, journals)
	db.must(err)
	tx := db.begin()
	_, err = tx.Exec(db.ctx, "UPDATE stock SET sold = sold + 10")
	db.must(err)

	db.must(f.Ref("waits").Send(db.ctx, note{Text: "loom", SQL: "UPDATE stock SET sold = sold + 1 WHERE item = $1"}))
	for db.column("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") == "0" {
		db.exec("SELECT pg_sleep(0.005)")
	}
	for i := range 64 { // enough keys to share a partition with the one that waits
		db.wantLines(f, fmt.Sprint(i), "")
	}
	select {
	case <-warned:
	case <-db.ctx.Done():
		db.Fatal("the wait was not logged")
	}
	db.must(tx.Commit(db.ctx))
	db.wantLines(f, "waits", "loom")
	db.equal(db.column("SELECT sold FROM stock"), "11")
}

func statementCopiesArguments(db *database) {
	db.exec(`CREATE TABLE copies (a bytea, b int[], c jsonb, d text)`)
	f, err := durable.Host(db.open(db.pool), journalsWith(func(_ *journal, m turn, ev note) step {
		a, b, c, d := []byte("a"), []int{1}, map[string][]int{"k": {1}}, "d"
		if err := postgres.Exec(m.Context(), "INSERT INTO copies VALUES ($1, $2, $3, $4)", a, b, c, &d); err != nil {
			ev.Reply.Fail(err)
		}
		a[0], b[0], c["k"][0], d = 'z', 9, 9, "z"
		ev.Reply.Send(nil)
		return m.Keep()
	}))
	db.must(err)
	db.wantLines(f, "k", "")
	db.equal(db.column("SELECT concat_ws(' ', encode(a, 'escape'), b, c, d) FROM copies"), `a {1} {"k": [1]} d`)
}

func misusedExec(db *database) {
	db.wantError(postgres.Exec(db.ctx, "SELECT 1"), "step")

	kept := make(chan context.Context, 1)
	f, err := durable.Host(db.open(db.pool), journalsWith(func(j *journal, m turn, ev note) step {
		if ev.SQL == "" {
			kept <- m.Context()
		}
		return j.handle(m, ev)
	}))
	db.must(err)
	db.wantLines(f, "k", "")
	db.wantError(postgres.Exec(<-kept, "SELECT 1"), "step")

	_, err = call(db.ctx, f, "k", note{SQL: "COMMIT"})
	db.wantError(err, "transaction")

	embedded, err := durable.Embedded(db.scope(), db.TempDir())
	db.must(err)
	elsewhere, err := durable.Host(embedded, journals)
	db.must(err)
	_, err = call(db.ctx, elsewhere, "k", note{SQL: insertLine})
	db.wantError(err, "not on PostgreSQL")
}

func TestExecTakesOneWholeStatement(t *testing.T) {
	for refusal, statements := range map[string][]string{
		"": {
			"SELECT 1;", "SELECT 1; -- done", "/* a */ SELECT CASE WHEN true THEN $1::text /* b; */ END",
			`SELECT ';', 'it''s; so', "a;b", '\', E'\';', e'''\';'`, "DO $$ BEGIN NULL; END $$",
			"SELECT $é$ $$; $é$, a$b$, $1", "SET LOCAL app.tenant = 'transaction'", "SELECT date'\\'",
		},
		"must not control": {
			"COMMIT", " /* undo */ rollback;", "-- why\nEND", "/* a /* b */ */ COMMIT", "-- why\rCOMMIT",
			"PREPARE /**/ TRANSACTION 'x'", "SET TRANSACTION READ ONLY",
		},
		"more than one": {"SELECT 1; COMMIT", "; COMMIT", `SELECT '\'; COMMIT`, "SELECT a$$; COMMIT; SELECT a$$"},
		"does not end":  {"SELECT 'a", `SELECT "a`, `SELECT E'\'`, "SELECT $a$ $b$", "SELECT /* /* */", "SELECT /*/"},
		"empty":         {" ", ";", "-- nothing"},
		"STDIN":         {"COPY lines FROM stdin"},
	} {
		for _, sql := range statements {
			d, err := durable.NewDriver(journals)
			if err != nil {
				t.Fatal(err)
			}
			_, err = machine.Call(t.Context(), d.Ref("k"), func(r machine.Reply[[]string]) note { return note{SQL: sql, Reply: r} })
			if (err == nil) != (refusal == "") || !strings.Contains(fmt.Sprint(err), refusal) {
				t.Errorf("%q gave %v, want %q", sql, err, refusal)
			}
		}
	}
}

func TestTheDriverRecordsStatements(t *testing.T) {
	d, err := durable.NewDriver(journals)
	if err != nil {
		t.Fatal(err)
	}
	if err := d.Send("k", note{Text: "a", SQL: insertLine}); err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(d.Statements()), "[{"+insertLine+" [a]}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
