//go:build linux

package postgres_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/postgres"
	"github.com/heddle-go/heddle/internal/testonly/pgtest"
	"github.com/heddle-go/heddle/machine"
)

func viewShowsEverything(db *database) {
	type set struct {
		To    string
		Value []byte // JSON, exactly as it is to be stored
		Reply machine.Reply[bool]
	}
	type box struct{ Value json.RawMessage }
	f, err := durable.Host(db.open(db.pool, durable.Namespace("shop")), durable.Kind[string, box, set]{
		Name: "box",
		Spec: func(string) machine.Spec[string, box, set] {
			return machine.New("", box{}, func(b *box, m machine.Turn[string, set], ev set) machine.Step[string, set] {
				b.Value = ev.Value
				ev.Reply.Send(true)
				return m.Transition(ev.To)
			})
		},
	})
	db.must(err)

	longKey := strings.Repeat("k", 20_000)
	deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	for _, c := range []struct{ key, shownKey, value, shownValue string }{
		{"plain", "plain", `{"n":1.5,"s":"é"}`, `{"n": 1.5, "s": "é"}`},
		{"", "", `"\\u0000"`, `"\\u0000"`},
		{"nul\x00", "nul\uFFFD", `{"a\u0000":"\u0000"}`, "{\"a\uFFFD\": \"\uFFFD\"}"},
		{"bad\xff", "bad\uFFFD", "\"\xff\"", "\"\uFFFD\""},
		{"halves", "halves", `"\ud83d \ude00 \ud83d\ude00"`, "\"\uFFFD \uFFFD 😀\""},
		{"numbers", "numbers", `[1e999999,1e3,"1e999999"]`, "[\"\uFFFD\", 1000, \"1e999999\"]"},
		{longKey, longKey, deep, deep},
	} {
		_, err := machine.Call(db.ctx, f.Ref(c.key), func(r machine.Reply[bool]) set { return set{"full\x00", []byte(c.value), r} })
		db.must(err)
		got := db.column(`SELECT concat_ws('|', namespace, kind, key, state, data -> 'Value') FROM heddle.machines WHERE key_bytes = $1`, []byte(c.key))
		db.equal(got, "shop|box|"+c.shownKey+"|\"full\uFFFD\"|"+c.shownValue)

		record, err := f.Load(db.ctx, c.key)
		db.must(err)
		db.equal(record.State+string(record.Data.Value), "full\x00"+c.value)
	}

	info, err := f.Describe(db.ctx, "plain")
	db.must(err)
	db.equal(db.column(`SELECT concat_ws(' ', revision, final, (extract(epoch FROM created) * 1e6)::bigint,
		(extract(epoch FROM entered) * 1e6)::bigint, (extract(epoch FROM updated) * 1e6)::bigint)
		FROM heddle.machines WHERE key = 'plain'`),
		fmt.Sprint(info.Revision, " f ", info.Created.UnixMicro(), info.Entered.UnixMicro(), info.Updated.UnixMicro()))
}

func schemaByHand(db *database) {
	role := "role_" + db.name
	db.exec("CREATE ROLE " + role + " LOGIN")
	limited := db.connect(db.server.Addr(), "&user="+role)

	db.wantError(postgres.Check(db.ctx, db.pool), "no Heddle schema")
	db.equal(db.column("SELECT count(*) FROM pg_namespace WHERE nspname = 'heddle'"), "0")
	_, err := postgres.Open(db.scope(), limited)
	db.wantError(err, "lacks the privilege to create it")

	db.exec(postgres.Schema())
	db.must(postgres.Check(db.ctx, db.pool))
	db.wantError(postgres.Check(db.ctx, limited), "USAGE on schema heddle")

	db.exec("GRANT USAGE ON SCHEMA heddle TO " + role)
	db.exec("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA heddle TO " + role)
	db.exec("REVOKE DELETE ON heddle.inbox FROM " + role)
	_, err = postgres.Open(db.scope(), limited)
	db.wantError(err, "DELETE on heddle.inbox")

	db.exec("GRANT DELETE ON heddle.inbox TO " + role)
	f := db.host(limited)
	db.send(db.ctx, f, "k", "a")
	db.wantLines(f, "k", "a")
}

func newerSchemaIsRefused(db *database) {
	db.exec(postgres.Schema())
	db.exec("UPDATE heddle.schema_version SET version = 99")
	_, err := postgres.Open(db.scope(), db.pool)
	if !errors.Is(err, durable.ErrNewer) {
		db.Errorf("got %v", err)
	}
	db.wantError(err, "99")
	db.equal(db.column("SELECT count(*) FROM heddle.namespaces"), "0")
}

func schemaRace(db *database) {
	var opening sync.WaitGroup
	for range 4 {
		scope := db.scope()
		opening.Go(func() {
			if _, err := postgres.Open(scope, db.pool); err != nil {
				db.Error(err)
			}
		})
	}
	opening.Wait()
	db.equal(db.column("SELECT count(*) FROM heddle.namespaces"), "1")
}

var writeFixture = flag.String("write-fixture", "", "dump a database of the current schema to this new `file`")

// fixtureOpens loads a dump of the schema's first version. That file is never
// rewritten: a later version adds a fixture of its own.
func fixtureOpens(db *database) {
	if *writeFixture != "" {
		dumpFixture(db)
		return
	}
	dump, err := os.ReadFile("testdata/schema1.sql")
	db.must(err)
	db.server.Exec(db.name, string(dump))

	f := db.host(db.pool)
	db.wantLines(f, "handled", "a b")
	db.wantLines(f, "key\x00\xff", "c")
	db.wantLines(f, "waiting", "d e")
	for dead, err := range f.DeadLetters(db.ctx) {
		db.must(err)
		db.exec("CREATE TABLE lines (text text)")
		db.must(f.Retry(db.ctx, dead.ID))
	}
	db.wantLines(f, "dead", "f")
	db.equal(db.column(`SELECT data FROM heddle.machines WHERE key = 'waiting'`), `{"Lines": ["d", "e"]}`)
}

func dumpFixture(db *database) {
	scope := db.scope()
	engine, err := postgres.Open(scope, db.pool)
	db.must(err)
	f, err := durable.Host(engine, journals)
	db.must(err)
	db.send(db.ctx, f, "handled", "a", "b")
	db.send(db.ctx, f, "key\x00\xff", "c")
	_, err = call(db.ctx, f, "dead", note{Text: "f", SQL: insertLine})
	db.wantError(err, "lines")
	db.wantLines(f, "handled", "a b")
	db.wantLines(f, "key\x00\xff", "c")
	db.must(scope.Close())
	db.send(db.ctx, db.client(db.pool), "waiting", "d", "e")

	dump, err := exec.Command("pg_dump", "--inserts", "--no-owner", pgtest.URL(db.server.Addr(), db.name)).Output()
	db.must(err)
	var kept bytes.Buffer
	for line := range bytes.Lines(dump) {
		if line[0] != '\\' && line[0] != '\n' && !bytes.HasPrefix(line, []byte("--")) { // psql's commands, and headings
			kept.Write(line)
		}
	}
	db.must(os.WriteFile(*writeFixture, kept.Bytes(), 0o644))
}

func TestProgramsWithoutThisPackageCompileNoPgx(t *testing.T) {
	const module = "github.com/heddle-go/heddle/"
	importsPgx := func(pkg string) bool {
		out, err := exec.Command("go", "list", "-deps", module+pkg).Output()
		if err != nil {
			t.Fatal(err)
		}
		return bytes.Contains(out, []byte("github.com/jackc/"))
	}
	for pkg, want := range map[string]bool{"durable": false, "inspect": false, "otelheddle": false, "durable/postgres": true} {
		if got := importsPgx(pkg); got != want {
			t.Errorf("%s compiles pgx: %v", pkg, got)
		}
	}
}
