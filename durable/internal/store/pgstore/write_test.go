//go:build linux

package pgstore

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/internal/testonly/pgtest"
)

func TestWrites(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "fsync=off")
	t.Run("StatementsFailAlone", func(t *testing.T) { testStatementsFailAlone(t, server) })
	t.Run("AMigrationRejectsNothing", func(t *testing.T) { testAMigrationRejectsNothing(t, server) })
	t.Run("ARejectionNamesItsStatement", func(t *testing.T) { testARejectionNamesItsStatement(t, server) })
	t.Run("LargeBatchesAreSplit", func(t *testing.T) { testLargeBatchesAreSplit(t, server) })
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
