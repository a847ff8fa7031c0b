package main

import (
	"container/heap"
	"hash/maphash"
	"time"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// A store is all the keys, spread over one shard for each worker. Its own fields
// never change.
type store struct {
	seed   maphash.Seed
	shards []*shard // shard i belongs to worker i
}

// A shard is some of the keys. Its worker runs one task at a time, so any task that
// is pinned there may use it directly, unless it is lent. Other tasks ask through
// the inbox.
type shard struct {
	inbox *worker.Chan[errand]
	lent  bool // to a session, on any worker, which has the fields below to itself

	entries  table
	expiring expiryHeap
	hasWork  *worker.Chan[struct{}] // wakes the sweeper when expiring is no longer empty
}

type expiry struct {
	key       []byte
	hash      uint32
	at        int64 // in Unix milliseconds
	heapIndex int
}

// expires returns when e does, or noExpiry. e may be nil.
func (e *entry) expires() int64 {
	if e == nil || e.expiry == nil {
		return noExpiry
	}
	return e.expiry.at
}

const noExpiry = 0

func now() int64 { return time.Now().UnixMilli() }

// An errand asks a shard either to run some requests, or to lend itself.
type errand struct {
	requests []request
	indexes  []int                   // of the requests that are for this shard
	returned *task.Future[struct{}]  // if set, the shard is lent until this settles
	done     task.Resolver[struct{}] // the requests have their replies, or the loan has begun
}

// startStore starts the tasks of an empty store. They run until s is cancelled.
func startStore(s *task.Scope, pool *worker.Pool) *store {
	st := &store{seed: maphash.MakeSeed()}
	for range pool.Workers() {
		st.shards = append(st.shards, &shard{
			inbox:   worker.NewChan[errand](),
			entries: newTable(),
			hasWork: worker.NewBoundedChan[struct{}](1),
		})
	}
	for i, sh := range st.shards {
		worker.Go(s, pool.At(i), func(w *worker.Task) error { return sh.serveInbox(w, st) })
		worker.Go(s, pool.At(i), sh.sweep)
	}
	return st
}

// hash returns the hash of key, which is never 0.
func (st *store) hash(key []byte) uint32 { return max(1, uint32(maphash.Bytes(st.seed, key))) }

// indexOf returns the number of the shard that has the keys with that hash.
func (st *store) indexOf(hash uint32) int { return int(hash % uint32(len(st.shards))) }

func (st *store) shardOf(hash uint32) *shard { return st.shards[st.indexOf(hash)] }

func (sh *shard) serveInbox(w *worker.Task, st *store) error {
	for {
		e, err := sh.inbox.Recv(w)
		if err != nil {
			return err
		}
		for _, i := range e.indexes {
			e.requests[i].run(st)
		}
		sh.lent = e.returned != nil
		e.done.Resolve(struct{}{})
		if sh.lent {
			if _, err := worker.Await(w.Context(), w, e.returned); err != nil {
				return err
			}
			sh.lent = false
		}
	}
}

// send gives the shard an errand, and returns the future of its done.
func (sh *shard) send(e errand) *task.Future[struct{}] {
	var done *task.Future[struct{}]
	done, e.done = task.NewFuture[struct{}]()
	sh.inbox.TrySend(e) // it has no limit, and is never closed
	return done
}

// get returns the entry for key, or nil if there is none or it has expired.
func (st *store) get(key []byte) *entry {
	hash := st.hash(key)
	sh := st.shardOf(hash)
	e := sh.entries.find(hash, key)
	if e != nil && e.expiry != nil && now() > e.expiry.at {
		sh.remove(e)
		return nil
	}
	return e
}

// put gives key a value and an expiry. e is what get has just returned for it.
func (st *store) put(key []byte, e *entry, value []byte, expires int64) {
	if e == nil {
		hash := st.hash(key)
		e = st.shardOf(hash).entries.add(hash)
	}
	e.text = string(key) + string(value)
	e.keyLen = uint32(len(key))
	if expires != e.expires() {
		st.shardOf(e.hash).setExpiry(e, expires)
	}
}

// setExpiry makes e expire at that time, or never if it is noExpiry.
func (sh *shard) setExpiry(e *entry, at int64) {
	if e.expiry != nil {
		heap.Remove(&sh.expiring, e.expiry.heapIndex)
		e.expiry = nil
	}
	if at != noExpiry {
		e.expiry = &expiry{key: []byte(e.key()), hash: e.hash, at: at}
		heap.Push(&sh.expiring, e.expiry)
		if len(sh.expiring) == 1 {
			sh.hasWork.TrySend(struct{}{})
		}
	}
}

func (sh *shard) remove(e *entry) {
	sh.setExpiry(e, noExpiry)
	sh.entries.remove(e)
}

const (
	sweepEvery   = 100 * time.Millisecond
	sweepPerTurn = 500
)

// sweep frees the expired keys that nobody asks for. While no key has an expiry,
// it does not even wake.
func (sh *shard) sweep(w *worker.Task) error {
	for {
		if _, err := sh.hasWork.Recv(w); err != nil {
			return err
		}
		for sh.lent || len(sh.expiring) > 0 {
			pause := sweepEvery
			if !sh.lent {
				removed := sh.removeExpired(sweepPerTurn)
				if removed == sweepPerTurn {
					pause = 0 // there may be more, but let the sessions run first
				}
			}
			if err := w.Sleep(pause); err != nil {
				return err
			}
		}
	}
}

// removeExpired removes up to limit keys, and returns how many.
func (sh *shard) removeExpired(limit int) int {
	removed := 0
	for t := now(); removed < limit && len(sh.expiring) > 0 && t > sh.expiring[0].at; removed++ {
		soonest := sh.expiring[0]
		sh.remove(sh.entries.find(soonest.hash, soonest.key))
	}
	return removed
}

// An expiryHeap is a heap.Interface with the soonest to expire first.
type expiryHeap []*expiry

func (h expiryHeap) Len() int           { return len(h) }
func (h expiryHeap) Less(i, j int) bool { return h[i].at < h[j].at }

func (h expiryHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex = i
	h[j].heapIndex = j
}

func (h *expiryHeap) Push(x any) {
	e := x.(*expiry)
	e.heapIndex = len(*h)
	*h = append(*h, e)
}

func (h *expiryHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return e
}
