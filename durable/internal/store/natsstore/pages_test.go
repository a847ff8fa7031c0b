package natsstore

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/heddle-go/heddle/durable/internal/format"
)

// Keys move to the end of the index, and a few stay behind, as orders do.
func TestPagesHoldWhatASetWouldAndDoNotPileUp(t *testing.T) {
	const pageSize = 600
	r := rand.New(rand.NewPCG(1, 1))
	dir, stored, model := &directory{}, map[uint64][]byte{}, map[string]bool{}
	load := func(i int) []string {
		entries, ok := decodePage(dir.pages[i], stored[dir.pages[i].id])
		if !ok {
			t.Fatalf("page %d does not match its directory", i)
		}
		return entries
	}
	var recent []string
	for round := range 200 {
		edits := map[string]bool{}
		for _, e := range recent {
			if r.IntN(30) > 0 {
				edits[e] = false
			}
		}
		recent = nil
		for n := range r.IntN(60) {
			s := format.Summary{Group: format.Group{State: "1"}, Entered: int64(round), Wake: r.Int64N(3)}
			recent = append(recent, entriesOf(format.Digest(strconv.Itoa(100*round+n)), s)...)
		}
		for _, e := range recent {
			edits[e] = true
		}
		touched, loaded := map[int]bool{}, map[int][]string{}
		for e, present := range edits {
			model[e] = present
			if len(dir.pages) > 0 {
				touched[dir.locate(e)] = true
			}
		}
		for _, i := range dir.withSmallNeighbours(touched, pageSize) {
			loaded[i] = load(i)
		}
		next, writes := dir.apply(edits, loaded, pageSize)
		dir = decodeDirectory(message{data: next.encode()})
		for _, w := range writes {
			stored[w.id] = w.data
		}
	}

	maps.DeleteFunc(model, func(_ string, present bool) bool { return !present })
	maps.DeleteFunc(stored, func(_ uint64, data []byte) bool { return data == nil })
	var all []string
	size, machines := 0, uint64(0)
	for i, page := range dir.pages {
		all = append(all, load(i)...)
		size += page.size
	}
	for _, e := range all {
		if prefixOf(e) != "" {
			machines++
		}
	}
	if !slices.Equal(all, slices.Sorted(maps.Keys(model))) || machines != dir.machines {
		t.Errorf("the pages have %d of %d entries, and count %d of %d machines", len(all), len(model), dir.machines, machines)
	}
	if len(stored) != len(dir.pages) || len(dir.pages) > 4*size/pageSize {
		t.Errorf("%d bytes take %d pages, and %d are stored", size, len(dir.pages), len(stored))
	}
}

func FuzzPages(f *testing.F) {
	entries := entriesOf(format.Digest("a"), format.Summary{Group: format.Group{State: "1"}, Wake: 1, Tasks: true})
	f.Add(encodePage(0, entries))
	f.Add((&directory{pages: []pageRef{{first: entries[0]}, {first: entries[2]}}}).encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		found, _ := decodePage(pageRef{}, data)
		for _, p := range decodeDirectory(message{data: data}).pages {
			found = append(found, p.first)
		}
		for _, e := range found {
			if prefix := prefixOf(e); prefix != "" {
				groupOf(prefix)
				placeOf(e)
			}
		}
	})
}
