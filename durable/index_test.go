package durable_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/host"
	"github.com/heddle-go/heddle/durable/internal/store"
)

var indexedKeys = flag.Int("indexed", 1_000_000, "among how many keys BenchmarkQueries looks")

// BenchmarkQueries looks for 100 machines that are spread evenly through the storage
// of an embedded engine. The first of each query finds the server's cache cold.
func BenchmarkQueries(b *testing.B) {
	const matches = 100
	dir, ctx, n := b.TempDir(), b.Context(), *indexedKeys
	e, s := embed(b, dir, durable.Partitions(32))
	long := time.Now().Add(-time.Hour)
	start := time.Now()
	ok(b, (*host.Handle)(e).Engine().Backend().Import(ctx, func(yield func(store.Item, error) bool) {
		for i := range n {
			rec := format.Record{Stamp: format.Now, Key: fmt.Append(nil, "order", i), Revision: 1}
			rec.State, rec.Data, rec.Entered = []byte(`"open"`), []byte(`{"Balance":12000}`), start.UnixNano()+int64(i)
			switch i % (n / matches) {
			case 0:
				rec.State = []byte(`"frozen"`)
			case 1:
				rec.Entered = long.UnixNano()
			}
			data, err := json.Marshal(&rec)
			if !yield(store.Item{Type: store.RecordItem, Kind: "account", Key: string(rec.Key), Data: data}, err) {
				return
			}
		}
	}))
	b.Log("restored in", time.Since(start))

	// A deadline fires only once its partition's index has been built.
	start = time.Now()
	f := hostBank(b, e, nil)
	for partition, i := 0, 0; partition < 32; i++ {
		if key := fmt.Sprint("probe", i); format.Partition(key, 32) == partition {
			send(b, f.Ref(key), remind{After: time.Millisecond, Text: "due"})
			for rec, _ := f.Load(ctx, key); len(rec.Data.Log) == 0; rec, _ = f.Load(ctx, key) {
				time.Sleep(50 * time.Millisecond)
			}
			partition++
		}
	}
	time.Sleep(3 * time.Second) // for the last checkpoints
	b.Log("indexed in", time.Since(start))
	shut(b, s)
	start = time.Now()
	e, _ = embed(b, dir, durable.Partitions(32))
	f = client(b, e)
	b.Log("opened in", time.Since(start))

	list := func(q durable.Query[string]) func(*testing.B) {
		return func(b *testing.B) {
			found := 0
			for _, err := range f.List(ctx, q) {
				ok(b, err)
				found++
			}
			equal(b, found, matches)
		}
	}
	for _, query := range []struct {
		name string
		run  func(*testing.B)
	}{
		{"ListByState", list(durable.Query[string]{States: []string{"frozen"}})},
		{"ListByTime", list(durable.Query[string]{EnteredBefore: long.Add(time.Second)})},
		{"Count", func(b *testing.B) {
			counts, err := f.Count(ctx)
			ok(b, err)
			equal(b, counts["frozen"], matches)
		}},
	} {
		b.Run(query.name, func(b *testing.B) {
			start := time.Now()
			query.run(b)
			first := time.Since(start)
			for b.Loop() {
				query.run(b)
			}
			b.ReportMetric(float64(first.Milliseconds()), "ms/first")
		})
	}
}
