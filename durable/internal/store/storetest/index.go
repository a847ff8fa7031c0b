package storetest

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// testIndex makes random changes under claims that end in both ways, and after each
// round compares every answer with a model.
func testIndex(f *fixture) {
	const keys, times = 1200, 50 // more keys than a backend is likely to list at once
	p, reader := f.main, f.open()
	states := []string{"a", "a", "a", "a", "a", "a", "a", "a", "a", "a", "a", "a", "a", "a", "b", "b", strings.Repeat("long", 100), ""}
	model := map[string]machine{}
	r := rand.New(rand.NewPCG(1, 1))
	for round, orderly := range []bool{true, false, true} {
		h := f.claim(p, 0)
		changed := numbers(0, keys)
		if round > 0 {
			changed = slices.DeleteFunc(changed, func(string) bool { return r.IntN(12) > 0 })
		}
		var reads []*store.Read
		for _, key := range changed {
			reads = append(reads, &store.Read{Kind: kind, Key: key, Claim: h.Claim})
		}
		for chunk := range slices.Chunk(reads, 400) {
			p.Read(f.ctx, chunk)
			var writes []*store.Write
			for _, read := range chunk {
				f.ok(read.Err)
				m := machine{State: states[r.IntN(len(states))], Data: read.Key, Entered: 1 + r.Int64N(times)}
				if r.IntN(8) == 0 {
					m.Wake, m.Tasks = 1+r.Int64N(times), m.State != "" && r.IntN(2) == 0
				}
				model[read.Key] = m
				writes = append(writes, replacing(read, m))
			}
			p.Write(f.ctx, writes)
			for _, w := range writes {
				f.ok(w.Err)
			}
		}
		f.checkDue(h, model)
		if round == 1 {
			f.checkCatalog(reader, model)
		}
		h.stop(orderly)
	}
	f.checkDue(f.claim(reader, 0), model)
	f.checkCatalog(reader, model)

	all := collect(f, reader.Find(f.ctx, kind, store.Query{}))
	f.equal("all machines", keysOf(all), inOrder(model, func(machine) bool { return true }))
	f.equal("keys", slices.Sorted(slices.Values(collect(f, reader.Keys(f.ctx, kind)))), slices.Sorted(slices.Values(keysOf(all))))
	rest := collect(f, reader.Find(f.ctx, kind, store.Query{After: all[len(all)-10].Place}))
	f.equal("the last page", keysOf(rest), keysOf(all[len(all)-9:]))

	kinds, err := reader.Kinds(f.ctx)
	f.ok(err)
	f.equal("kinds", kinds, []string{kind})
	f.equal("the machines of another kind", len(collect(f, reader.Find(f.ctx, "other", store.Query{}))), 0)
}

func keysOf(found []store.Found) (keys []string) {
	for _, v := range found {
		keys = append(keys, dataOf(v.Data))
	}
	return keys
}

// where returns, sorted, the keys whose machines match.
func where(model map[string]machine, match func(machine) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(key string) bool { return !match(model[key]) })
}

// inOrder is where, in the order of Find.
func inOrder(model map[string]machine, match func(machine) bool) []string {
	keys := where(model, func(m machine) bool { return m.State != "" && match(m) })
	places := map[string]store.Place{}
	for _, key := range keys {
		places[key] = store.Place{Entered: model[key].Entered, Digest: format.Digest(key)}
	}
	slices.SortFunc(keys, func(a, b string) int { return places[a].Compare(places[b]) })
	return keys
}

func (f *fixture) checkCatalog(p *process, model map[string]machine) {
	f.Helper()
	want := map[format.Group]int{}
	for key, m := range model {
		if m.State != "" {
			want[m.record(key).Summary().Group]++
		}
	}
	counts, err := p.Count(f.ctx, kind)
	f.ok(err)
	f.equal("counts", counts, want)

	notA := func(g format.Group) bool { return g.State != `"a"` }
	found := collect(f, p.Find(f.ctx, kind, store.Query{Match: notA, EnteredBefore: 20}))
	f.equal("by state and time", keysOf(found), inOrder(model, func(m machine) bool { return m.State != "a" && m.Entered < 20 }))
}

func (f *fixture) checkDue(h *holder, model map[string]machine) {
	f.Helper()
	found := map[string]bool{}
	note := func(key string) { found[key] = true }
	f.ok(h.WithTasks(f.ctx, note))
	f.equal("keys with tasks", slices.Sorted(maps.Keys(found)), where(model, func(m machine) bool { return m.Tasks }))

	for _, window := range [][2]int64{{math.MinInt64, 10}, {10, 20}, {45, 1000}} {
		from, to := window[0], window[1]
		clear(found)
		next, err := h.Due(f.ctx, from, to, note)
		f.ok(err)
		isDue := func(m machine) bool { return m.Wake != 0 && from < m.Wake && m.Wake <= to }
		f.equal("keys that are due", slices.Sorted(maps.Keys(found)), where(model, isDue))
		first := int64(math.MaxInt64)
		for _, m := range model {
			if m.Wake > to {
				first = min(first, m.Wake)
			}
		}
		if next <= to || next > first {
			f.Fatalf("after %d the next is %d, and Due says %d", to, first, next)
		}
	}
}
