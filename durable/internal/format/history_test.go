package format

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestAHistoryKeepsItsLastChangesAndLeavesNothingBehind(t *testing.T) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		var h History
		var model []uint64
		stored := map[string][]byte{}
		commit := func(deleted bool, changes []Change, keep int) {
			next := h
			parts, err := next.Update("key", deleted, changes, keep)
			if err != nil {
				t.Fatal(err)
			}
			for _, p := range parts {
				stored[p.Name] = p.Data
				if p.Data == nil {
					delete(stored, p.Name)
				}
			}
			// Until the record is stored, the old one must read as it did.
			checkHistory(t, &h, stored, model)
			if deleted || keep == 0 {
				model = nil
			}
			for _, c := range changes {
				model = append(model, c.Revision)
			}
			if len(changes) > 0 {
				model = model[max(len(model)-keep, 0):]
			}
			data, err := json.Marshal(next)
			h = History{}
			if err != nil || json.Unmarshal(data, &h) != nil || len(data) > maxRecentBytes+512 {
				t.Fatalf("seed %d: the record's part takes %d bytes: %v", seed, len(data), err)
			}
		}
		var revision uint64
		keep := 40
		for range 40 {
			if r.IntN(10) == 0 {
				keep = []int{0, 1, 16, 17, 40}[r.IntN(5)]
			}
			changes := make([]Change, r.IntN(1+r.IntN(24)))
			for i := range changes {
				revision++
				changes[i] = Change{Revision: revision, To: json.RawMessage("1")}
				if r.IntN(30) == 0 {
					changes[i].Note = strings.Repeat("x", 7<<10)
				}
			}
			commit(r.IntN(20) == 0, changes, keep)
		}
		commit(true, nil, keep)
		for range 10 {
			commit(false, nil, keep)
		}
		if h.HasAttachments() || len(stored) > 0 {
			t.Errorf("seed %d: a deleted history leaves %d attachments, and is %+v", seed, len(stored), h)
		}
	}
}

func checkHistory(t *testing.T, h *History, stored map[string][]byte, want []uint64) {
	t.Helper()
	var got []uint64
	err := h.Read("key", func(name string) ([]byte, error) { return stored[name], nil }, func(c Change) bool {
		got = append(got, c.Revision)
		return true
	})
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %v and %v, want %v", got, err, want)
	}
}

func TestAShortHistoryNeedsNoAttachments(t *testing.T) {
	var h History
	for range 100 {
		parts, err := h.Update("key", false, []Change{{To: json.RawMessage("1")}}, chunkLength)
		if err != nil || len(parts) > 0 {
			t.Fatalf("got %d attachments and %v", len(parts), err)
		}
	}
}
