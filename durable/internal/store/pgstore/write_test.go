//go:build linux

package pgstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/testonly/pgtest"
)

func TestWrites(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "fsync=off")
	t.Run("StatementsFailAlone", func(t *testing.T) { testStatementsFailAlone(t, server) })
	t.Run("AMigrationRejectsNothing", func(t *testing.T) {
		testAMigrationRejectsNothing(t, server, "cache_statement")
		testAMigrationRejectsNothing(t, server, "cache_describe")
	})
	t.Run("ARejectionNamesItsStatement", func(t *testing.T) { testARejectionNamesItsStatement(t, server) })
	t.Run("LargeBatchesAreSplit", func(t *testing.T) { testLargeBatchesAreSplit(t, server) })
	t.Run("ANewKindWaitsForTheDisk", func(t *testing.T) { testANewKindWaitsForTheDisk(t, server) })

	// This comes last, since it leaves the server unable to commit.
	t.Run("ACommitThatNoStandbyHasIsInDoubt", func(t *testing.T) { testMissingStandby(t, server) })
}

// A kind's id is remembered, so messages would be stored under one that a crash had lost.
func testANewKindWaitsForTheDisk(t *testing.T, server *pgtest.Server) {
	f := newFixture(t, server, "&synchronous_commit=off")
	f.exec(`ALTER TABLE heddle.kinds ADD CHECK (current_setting('synchronous_commit') = 'on') NOT VALID`)
	w := &store.Write{Messages: []store.Message{{Kind: "new", Key: "k", Data: []byte("{}")}}}
	f.Write(f.ctx, []*store.Write{w})
	f.must(w.Err)
}

func testMissingStandby(t *testing.T, server *pgtest.Server) {
	f := newFixture(t, server, "")
	f.exec(`ALTER SYSTEM SET synchronous_standby_names = 'absent'`)
	server.Restart()
	f.pool.Reset()
	f.Backend.(*backend).db.Reset()

	// A restart ends every claim, and a new one could not be committed.
	w := &store.Write{
		Messages: []store.Message{{Kind: testKind, Key: "k", Data: []byte("{}")}},
		Replies:  []format.Reply{{To: f.Info().Address + "1", Body: []byte("1")}},
	}
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	written := make(chan struct{})
	go func() {
		defer close(written)
		f.Write(ctx, []*store.Write{w})
	}()
	for f.count(`SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`) == 0 {
		f.exec(`SELECT pg_sleep(0.005)`)
	}
	cancel()
	<-written

	if !errors.Is(w.Err, errInDoubt) {
		t.Errorf("the write gave %v", w.Err)
	}
	if len(f.replies) != 1 || (<-f.replies).Err == nil {
		t.Error("the caller was not told")
	}
}

func testLargeBatchesAreSplit(t *testing.T, server *pgtest.Server) {
	f := newFixture(t, server, "")
	var writes []*store.Write
	var reads []*store.Read
	for i := range 2*maxReads + 1 {
		w := f.step(fmt.Sprint(i))
		w.Messages = []store.Message{{Kind: testKind, Key: w.Key, Data: make([]byte, maxCommitBytes/(2*maxReads))}}
		writes = append(writes, w)
		reads = append(reads, &store.Read{Kind: testKind, Key: w.Key})
	}
	f.Write(f.ctx, writes)
	f.Read(f.ctx, reads)
	for i, r := range reads {
		f.must(errors.Join(writes[i].Err, r.Err))
		if !bytes.Equal(r.Data, writes[i].Record) {
			t.Errorf("key %s has the record %s", r.Key, r.Data)
		}
	}
	if n := f.count(`SELECT count(DISTINCT xmin::text) FROM heddle.records`); n != 2 {
		t.Errorf("they took %d transactions, want 2", n)
	}
}
