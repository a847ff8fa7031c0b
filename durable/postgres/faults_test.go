//go:build linux

package postgres_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"flag"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/postgres"
	"github.com/heddle-go/heddle/internal/testonly/pgtest"
)

var rounds = flag.Int("faults", 1, "how many times to restart the server and kill its sessions")

// commitsInDoubt uses no ids and makes no second try, so only the backend can get
// each event, statement and reply through exactly once.
func commitsInDoubt(db *database) {
	db.exec("CREATE TABLE lines (text text)")
	proxy := db.server.StartProxy(db.T)
	f := db.host(db.connect(proxy.Addr(), "&default_query_exec_mode=simple_protocol"))

	var want []string
	for _, cut := range []pgtest.Cut{pgtest.LoseCommit, pgtest.LoseAnswer, pgtest.DelayCommit} {
		sent, called := fmt.Sprint("sent", cut), fmt.Sprint("called", cut)
		want = append(want, sent, called)
		afterCut := func() {
			if !proxy.HasCut() {
				db.Fatal("no connection was cut")
			}
			if cut == pgtest.DelayCommit {
				proxy.Release()
			}
		}

		proxy.CutNext(cut, hex.EncodeToString([]byte(sent)))
		db.must(f.Ref("k").Send(db.ctx, note{Text: sent, SQL: insertLine}))
		afterCut()

		proxy.CutNext(cut, "'"+called+"'") // as the statement's argument, so in the step's commit
		lines, err := call(db.ctx, f, "k", note{Text: called, SQL: insertLine})
		db.must(err)
		afterCut()
		db.equal(strings.Join(lines, " "), strings.Join(want, " "))
	}
	db.wantLines(f, "k", strings.Join(want, " "))
	db.equal(db.column("SELECT count(*) FROM lines"), fmt.Sprint(len(want)))
}

// A workload has callers who each add numbered lines to a journal of their own,
// and repeat a call under its id until it is known to have taken effect.
type workload struct {
	db      *database
	fleets  []*fleet
	done    [8]atomic.Int64 // by each caller
	stop    atomic.Bool
	callers sync.WaitGroup
}

// startWorkload runs two hosts and a client, all connected to addr.
func startWorkload(db *database, addr string) *workload {
	db.exec("CREATE TABLE lines (text text)")
	db.pool = db.connect(addr, "&target_session_attrs=read-write")
	w := &workload{db: db, fleets: []*fleet{db.host(db.pool), db.host(db.pool), db.client(db.pool)}}
	for caller := range w.done {
		w.callers.Go(func() { w.runCaller(caller) })
	}
	db.Cleanup(w.end)
	return w
}

func (w *workload) runCaller(caller int) {
	key := fmt.Sprint("caller", caller)
	for n := 0; !w.stop.Load() && w.db.ctx.Err() == nil; {
		text := fmt.Sprint(key, "-", n)
		ctx, cancel := context.WithTimeout(durable.WithID(w.db.ctx, text), 3*time.Second)
		_, err := call(ctx, w.fleets[n%len(w.fleets)], key, note{Text: text, SQL: insertLine})
		cancel()
		if err == nil || errors.Is(err, durable.ErrDuplicate) {
			n++
			w.done[caller].Add(1)
		}
	}
}

// awaitProgress returns once every caller has made a few more calls.
func (w *workload) awaitProgress() {
	w.db.Helper()
	start := time.Now()
	defer func() { w.db.Logf("progress after %v", time.Since(start).Round(time.Millisecond)) }()
	for caller := range w.done {
		goal := w.done[caller].Load() + 4
		for w.done[caller].Load() < goal {
			select {
			case <-w.db.ctx.Done():
				w.db.Fatalf("caller %d is stuck", caller)
			case <-time.After(5 * time.Millisecond):
			}
		}
	}
}

func (w *workload) end() {
	w.stop.Store(true)
	w.callers.Wait()
}

// check wants each acknowledged line once and in order, in its journal and in the
// program's table. A caller's last call may have taken effect unacknowledged.
func (w *workload) check() {
	w.end()
	db := w.db
	db.pool.Reset()
	for caller := range w.done {
		key := fmt.Sprint("caller", caller)
		lines, err := call(db.ctx, w.fleets[0], key, note{})
		db.must(err)
		if extra := len(lines) - int(w.done[caller].Load()); extra < 0 || extra > 1 {
			db.Errorf("%s has %d lines, of %d acknowledged", key, len(lines), w.done[caller].Load())
		}
		for n, line := range lines {
			db.equal(line, fmt.Sprint(key, "-", n))
		}
		db.equal(db.column(`SELECT text FROM lines WHERE text LIKE $1 ORDER BY split_part(text, '-', 2)::int`, key+"-%"), strings.Join(lines, " "))
	}
}

func TestHostsRideOutRestartsKilledSessionsAndAFailover(t *testing.T) {
	t.Parallel()
	primary := pgtest.Start(t, "fsync=off") // only processes crash, so the kernel's cache is as good as a disk
	db := newDatabase(t, primary)
	var cancel context.CancelFunc
	db.ctx, cancel = context.WithTimeout(context.Background(), time.Duration(*rounds+1)*time.Minute)
	defer cancel()
	standby := primary.StartStandby()
	w := startWorkload(db, primary.Addr()+","+standby.Addr())
	w.awaitProgress()

	for range *rounds {
		primary.Exec("postgres", "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '"+db.name+"'")
		w.awaitProgress()
		primary.Restart()
		w.awaitProgress()
	}
	primary.Crash()
	standby.Promote()
	w.awaitProgress()
	w.check()
}

func throughPgBouncer(db *database) {
	db.exec("CREATE TABLE lines (text text)")
	pooler := db.server.StartPgBouncer(db.T)
	preparing := db.connect(pooler, "") // as pgx does by default, which this pooler cannot serve
	db.host(preparing)
	db.must(postgres.Check(db.ctx, preparing))
	db.pool = db.connect(pooler, "&default_query_exec_mode=exec")
	client := db.client(db.pool)

	waited := make(chan error, 1)
	go func() {
		_, err := client.Wait(db.ctx, "k", func(r durable.Record[string, journal]) bool { return len(r.Data.Lines) == 2 })
		waited <- err
	}()
	tx := db.begin()
	db.send(postgres.WithTx(db.ctx, tx), client, "k", "a")
	db.must(tx.Commit(db.ctx))
	_, err := call(db.ctx, client, "k", note{Text: "b", SQL: insertLine})
	db.must(err)
	db.must(<-waited)
	db.wantLines(client, "k", "a b")
	db.equal(db.column("SELECT text FROM lines"), "b")
	db.equal(db.column("SELECT count(*) FROM pg_listening_channels()"), "0")
	db.equal(db.column("SELECT count(*) FROM pg_prepared_statements"), "0")
}

func backupMovesBetweenBackends(db *database) {
	copyInto := func(to, from *durable.Engine) *fleet {
		var file bytes.Buffer
		db.must(from.Backup(db.ctx, &file))
		db.must(to.Restore(db.ctx, &file))
		f, err := durable.Host(to, journals)
		db.must(err)
		return f
	}
	first := db.open(db.pool)
	client, err := durable.Client(first, journals)
	db.must(err)
	db.send(db.ctx, client, "k\x00", "a", "b") // they are still in the inbox

	embedded, err := durable.Embedded(db.scope(), db.TempDir())
	db.must(err)
	onNATS := copyInto(embedded, first)
	db.send(durable.WithID(db.ctx, "once"), onNATS, "k\x00", "c")
	db.wantLines(onNATS, "k\x00", "a b c")

	back := copyInto(db.open(db.pool, durable.Namespace("back"), durable.Partitions(3)), embedded)
	db.send(durable.WithID(db.ctx, "once"), back, "k\x00", "c")
	db.wantLines(back, "k\x00", "a b c")
}

// tablesDoNotGrow turns autovacuum off for the inbox, which every event passes
// through, and waits for the engine to clear its dead rows.
func tablesDoNotGrow(db *database) {
	f := db.host(db.pool)
	db.exec("ALTER TABLE heddle.inbox SET (autovacuum_enabled = false)")
	db.exec(`INSERT INTO heddle.inbox (partition_id, format, key, data) SELECT -1, 0, '', '' FROM generate_series(1, 5000)`)
	db.exec("DELETE FROM heddle.inbox")
	for db.column("SELECT pg_stat_get_vacuum_count('heddle.inbox'::regclass)") == "0" {
		db.send(db.ctx, f, "k", "")
		db.exec("SELECT pg_sleep(0.1)")
	}
	db.wantLines(f, "k", "")
	db.equal(db.column("SELECT count(*) FROM heddle.inbox"), "0")
}
