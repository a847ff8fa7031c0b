// Package intern numbers byte strings in the order first seen, compactly and
// with nothing for the garbage collector to scan.
package intern

import (
	"bytes"
	"hash/maphash"
	"sync/atomic"
)

// A Table is a set of keys. The zero Table is empty.
//
// One goroutine adds to it. A copy that this goroutine has made is a snapshot,
// which others may read meanwhile: keys never move or change, and the copy
// ignores slots that were filled after it was made.
type Table struct {
	// slots is a hash table with linear probing, at most three quarters full. A
	// slot is 0 if it is free. Otherwise its upper half is the hash of a key, and
	// its lower half is that key's number plus one.
	slots []atomic.Uint64

	keys []byte // all of them, end to end
	ends []int  // by number: where that key ends in keys
}

var seed = maphash.MakeSeed()

func hash(key []byte) uint32 { return uint32(maphash.Bytes(seed, key)) }

// Len returns the number of keys.
func (t *Table) Len() int { return len(t.ends) }

// Size returns about how many bytes the table holds. It depends only on the keys.
func (t *Table) Size() int { return 8*len(t.slots) + 8*len(t.ends) + len(t.keys) }

// Key returns the key with that number, which the caller must not change.
func (t *Table) Key(id uint32) []byte {
	start := 0
	if id > 0 {
		start = t.ends[id-1]
	}
	return t.keys[start:t.ends[id]:t.ends[id]]
}

// Find returns the number of key, if it has one.
func (t *Table) Find(key []byte) (id uint32, ok bool) {
	if len(t.slots) == 0 {
		return 0, false
	}
	h, mask := hash(key), uint32(len(t.slots)-1)
	for i := h & mask; ; i = (i + 1) & mask {
		slot := t.slots[i].Load()
		if slot == 0 {
			return 0, false
		}
		id := uint32(slot) - 1
		inSnapshot := int(id) < len(t.ends)
		if uint32(slot>>32) == h && inSnapshot && bytes.Equal(t.Key(id), key) {
			return id, true
		}
	}
}

// Add returns the number of key, and reports whether it is new.
func (t *Table) Add(key []byte) (id uint32, added bool) {
	if id, ok := t.Find(key); ok {
		return id, false
	}
	return t.Append(key), true
}

// Append is Add for a key that is known to be new.
func (t *Table) Append(key []byte) uint32 {
	if len(t.ends) >= len(t.slots)/4*3 {
		t.grow()
	}
	t.keys = append(t.keys, key...)
	t.ends = append(t.ends, len(t.keys))
	t.place(uint64(hash(key))<<32 | uint64(len(t.ends)))
	return uint32(len(t.ends) - 1)
}

// grow moves the slots to a table of twice the size. Snapshots keep the old one.
func (t *Table) grow() {
	old := t.slots
	t.slots = make([]atomic.Uint64, max(16, 2*len(old)))
	for i := range old {
		slot := old[i].Load()
		if slot != 0 {
			t.place(slot)
		}
	}
}

// place stores slot in the first free place from where its hash points.
func (t *Table) place(slot uint64) {
	mask := uint32(len(t.slots) - 1)
	i := uint32(slot>>32) & mask
	for t.slots[i].Load() != 0 {
		i = (i + 1) & mask
	}
	t.slots[i].Store(slot)
}

// Values numbers comparable values in the order first seen. The zero Values is empty.
type Values[T comparable] struct {
	List []T // by number
	ids  map[T]uint32
}

// Has reports whether v has a number.
func (s *Values[T]) Has(v T) bool {
	_, ok := s.ids[v]
	return ok
}

// Add returns the number of v.
func (s *Values[T]) Add(v T) uint32 {
	id, ok := s.ids[v]
	if !ok {
		if s.ids == nil {
			s.ids = make(map[T]uint32)
		}
		id = uint32(len(s.List))
		s.ids[v] = id
		s.List = append(s.List, v)
	}
	return id
}
