package intern_test

import (
	"strconv"
	"sync"
	"testing"

	"github.com/heddle-go/heddle/internal/container/intern"
)

func key(i int) []byte { return strconv.AppendInt(nil, int64(i), 10) }

func TestKeysAreNumberedInTheOrderFirstSeen(t *testing.T) {
	var table intern.Table
	for round := range 2 {
		for i := range 5000 {
			id, added := table.Add(key(i))
			if int(id) != i || added != (round == 0) || string(table.Key(id)) != string(key(i)) {
				t.Fatalf("round %d: Add(%d) = %d, %v", round, i, id, added)
			}
		}
	}
	if _, ok := table.Find(nil); ok || table.Len() != 5000 {
		t.Errorf("found the empty key among %d", table.Len())
	}
}

func TestACopyIsASnapshotThatOthersMayRead(t *testing.T) {
	var table intern.Table
	var readers sync.WaitGroup
	defer readers.Wait()
	for i := range 2000 {
		if table.Add(key(i)); i%100 != 0 {
			continue
		}
		snapshot := table
		readers.Go(func() {
			for j := range 2000 {
				if id, ok := snapshot.Find(key(j)); ok != (j <= i) || ok && int(id) != j {
					t.Errorf("snapshot %d: Find(%d) = %d, %v", i, j, id, ok)
				}
			}
		})
	}
}
