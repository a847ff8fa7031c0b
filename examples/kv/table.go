package main

// A table is a hash table with linear probing. It stands in for a map because of
// prefetch: most of a command's time goes in waiting for memory, and a map can wait
// for only one key at a time.
//
// No free slot lies between an entry and its home, and at least a quarter are free.
type table struct {
	slots []entry
	used  int
	sink  uint32 // what prefetch has read, so that the compiler keeps the reads
}

// An entry is a key with its value, or a free slot. A pointer to one is valid until
// an entry is added or removed.
type entry struct {
	text   string // the key and then the value, so that one read of memory gets both
	keyLen uint32
	hash   uint32  // of the key; 0 only in a free slot
	expiry *expiry // nil if it has none
}

func (e *entry) key() string   { return e.text[:e.keyLen] }
func (e *entry) value() string { return e.text[e.keyLen:] }

func newTable() table { return table{slots: make([]entry, 8)} }

// home returns the slot where the search for a hash begins. It goes by the high bits,
// since the low ones have picked the shard.
func (t *table) home(hash uint32) int { return int(uint64(hash) * uint64(len(t.slots)) >> 32) }

// wrap returns i as an index of slots, whose length is a power of two.
func (t *table) wrap(i int) int { return i & (len(t.slots) - 1) }

// find returns the entry for key, or nil.
func (t *table) find(hash uint32, key []byte) *entry {
	for i := t.home(hash); t.slots[i].hash != 0; i = t.wrap(i + 1) {
		if e := &t.slots[i]; e.hash == hash && e.key() == string(key) {
			return e
		}
	}
	return nil
}

// add returns a blank entry for a key that has none.
func (t *table) add(hash uint32) *entry {
	if 4*t.used >= 3*len(t.slots) {
		t.grow()
	}
	i := t.home(hash)
	for t.slots[i].hash != 0 {
		i = t.wrap(i + 1)
	}
	t.used++
	t.slots[i].hash = hash
	return &t.slots[i]
}

func (t *table) grow() {
	old := t.slots
	*t = table{slots: make([]entry, 2*len(old))}
	for _, e := range old {
		if e.hash != 0 {
			*t.add(e.hash) = e
		}
	}
}

// remove frees e's slot. Later entries that a search would no longer reach move back.
func (t *table) remove(e *entry) {
	gap := t.home(e.hash)
	for &t.slots[gap] != e {
		gap = t.wrap(gap + 1)
	}
	for i := t.wrap(gap + 1); t.slots[i].hash != 0; i = t.wrap(i + 1) {
		fromHome, fromGap := t.wrap(i-t.home(t.slots[i].hash)), t.wrap(i-gap)
		if fromHome >= fromGap {
			t.slots[gap] = t.slots[i]
			gap = i
		}
	}
	t.slots[gap] = entry{}
	t.used--
}

// prefetch brings the entries with these hashes into the processor's cache. No round
// of either loop depends on the one before, so their waits for memory overlap.
func (t *table) prefetch(hashes []uint32) {
	var sum uint32
	for _, hash := range hashes {
		sum += t.slots[t.home(hash)].hash
	}
	for _, hash := range hashes {
		i := t.home(hash)
		for t.slots[i].hash != hash && t.slots[i].hash != 0 {
			i = t.wrap(i + 1)
		}
		if text := t.slots[i].text; text != "" {
			sum += uint32(text[0]) + uint32(text[len(text)-1])
		}
	}
	t.sink = sum
}
