// Package shardmap is a map for many goroutines, which gives back its memory as it
// empties. sync.Map does both too, but boxes its keys and takes several more cache
// misses to find one among a hundred thousand.
package shardmap

import (
	"hash/maphash"
	"maps"
	"sync"
	"sync/atomic"
)

// A Map is a set of ordinary maps, each with a lock. The zero Map is empty.
type Map[K comparable, V any] struct {
	shards [16]shard[K, V]
	len    atomic.Int64
}

type shard[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]V  // guarded by mu
	peak    int      // guarded by mu; the most that entries has held
	_       [40]byte // so that each lock has a cache line to itself
}

var seed = maphash.MakeSeed()

// shardOf panics, as a map would, if key's type cannot be compared.
func (m *Map[K, V]) shardOf(key K) *shard[K, V] {
	return &m.shards[maphash.Comparable(seed, key)%uint64(len(m.shards))]
}

// Len returns the number of keys.
func (m *Map[K, V]) Len() int { return int(m.len.Load()) }

// Load returns the value of key, and whether it has one.
func (m *Map[K, V]) Load(key K) (V, bool) {
	s := m.shardOf(key)
	s.mu.Lock()
	v, ok := s.entries[key]
	s.mu.Unlock()
	return v, ok
}

// Store sets the value of key.
func (m *Map[K, V]) Store(key K, v V) {
	s := m.shardOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries == nil {
		s.entries = make(map[K]V)
	}
	before := len(s.entries)
	s.entries[key] = v
	m.len.Add(int64(len(s.entries) - before))
	s.peak = max(s.peak, len(s.entries))
}

// Delete removes key.
func (m *Map[K, V]) Delete(key K) {
	s := m.shardOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.entries)
	delete(s.entries, key)
	m.len.Add(int64(len(s.entries) - before))

	// A Go map never shrinks, so one that is mostly empty is copied. The deletions
	// that emptied it pay for that.
	const small = 8
	if s.peak > small && len(s.entries) < s.peak/4 {
		smaller := make(map[K]V, len(s.entries))
		maps.Copy(smaller, s.entries)
		s.entries, s.peak = smaller, len(smaller)
	}
}
