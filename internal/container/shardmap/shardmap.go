// Package shardmap is a map for many goroutines, made for finding one key among a
// hundred thousand that are not in the cache.
//
// Such a lookup is all waiting for memory. A Go map waits twice, for a group's control
// word and then for the slot, and sync.Map four or five times. Here a key's slot is found
// from its hash alone, so there is one wait. The map also shrinks as it empties, which a
// Go map does not.
package shardmap

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
)

// A Map is a set of hash tables, each with a lock. The zero Map is empty.
type Map[K comparable, V any] struct {
	shards [1 << shardBits]shard[K, V]
	len    atomic.Int64
}

const shardBits = 4

// A shard is a hash table with linear probing: a key is in the slot that its hash names
// or a later one, with no empty slot in between.
type shard[K comparable, V any] struct {
	mu    sync.Mutex   // guards slots and used
	slots []slot[K, V] // its length is 0 or a power of two, and some are always empty
	used  int
	_     [24]byte // so that each lock has a cache line to itself
}

type slot[K comparable, V any] struct {
	hash  uint64 // 0 if the slot is empty
	key   K
	value V
}

var seed = maphash.MakeSeed()

// locate panics, as a map would, if key's type cannot be compared.
func (m *Map[K, V]) locate(key K) (s *shard[K, V], hash uint64) {
	hash = max(1, maphash.Comparable(seed, key))
	return &m.shards[hash>>(64-shardBits)], hash
}

// Len returns the number of keys.
func (m *Map[K, V]) Len() int { return int(m.len.Load()) }

// Load returns the value of key, and whether it has one.
func (m *Map[K, V]) Load(key K) (value V, ok bool) {
	s, hash := m.locate(key)
	s.mu.Lock()
	if s.used > 0 {
		found := &s.slots[s.find(hash, key)]
		value, ok = found.value, found.hash != 0
	}
	s.mu.Unlock()
	return value, ok
}

// Store sets the value of key.
func (m *Map[K, V]) Store(key K, value V) {
	s, hash := m.locate(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used >= len(s.slots)/8*5 {
		s.resize(max(8, 2*len(s.slots)))
	}
	i := s.find(hash, key)
	if s.slots[i].hash == 0 {
		s.used++
		m.len.Add(1)
	}
	s.slots[i] = slot[K, V]{hash, key, value}
}

// Delete removes key.
func (m *Map[K, V]) Delete(key K) {
	s, hash := m.locate(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used == 0 {
		return
	}
	i := s.find(hash, key)
	if s.slots[i].hash == 0 {
		return
	}
	s.empty(i)
	s.used--
	m.len.Add(-1)
	if len(s.slots) > 8 && s.used < len(s.slots)/8 {
		s.resize(len(s.slots) / 2)
	}
}

// find returns the index of key's slot, or else of the empty one where it would go.
func (s *shard[K, V]) find(hash uint64, key K) uint64 {
	mask := uint64(len(s.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		if at := &s.slots[i]; at.hash == 0 || at.hash == hash && at.key == key {
			return i
		}
	}
}

// empty empties a slot. A later key whose search passes through the gap would be lost
// behind it, so that moves into the gap, and leaves a new one.
func (s *shard[K, V]) empty(gap uint64) {
	mask := uint64(len(s.slots) - 1)
	for i := (gap + 1) & mask; s.slots[i].hash != 0; i = (i + 1) & mask {
		pastHome, pastGap := (i-s.slots[i].hash)&mask, (i-gap)&mask
		if pastHome >= pastGap {
			s.slots[gap] = s.slots[i]
			gap = i
		}
	}
	s.slots[gap] = slot[K, V]{}
}

func (s *shard[K, V]) resize(size int) {
	old := s.slots
	s.slots = make([]slot[K, V], size)
	for _, entry := range old {
		if entry.hash != 0 {
			s.slots[s.find(entry.hash, entry.key)] = entry
		}
	}
}
