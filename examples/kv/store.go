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

	entries  map[string]entry
	expiring expiryHeap
	hasWork  *worker.Chan[struct{}] // wakes the sweeper when expiring is no longer empty
}

type entry struct {
	value  string
	expiry *expiry // nil if it has none
}

type expiry struct {
	key       string
	at        int64 // in Unix milliseconds
	heapIndex int
}

// expires returns when e does, or noExpiry.
func (e entry) expires() int64 {
	if e.expiry == nil {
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
			entries: make(map[string]entry),
			hasWork: worker.NewBoundedChan[struct{}](1),
		})
	}
	for i, sh := range st.shards {
		worker.Go(s, pool.At(i), func(w *worker.Task) error { return sh.runErrands(w, st) })
		worker.Go(s, pool.At(i), sh.sweep)
	}
	return st
}

// indexOf returns the number of the shard that has key.
func (st *store) indexOf(key []byte) int {
	if len(st.shards) == 1 {
		return 0
	}
	return int(maphash.Bytes(st.seed, key) % uint64(len(st.shards)))
}

func (st *store) shardOf(key []byte) *shard { return st.shards[st.indexOf(key)] }

func (sh *shard) runErrands(w *worker.Task, st *store) error {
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

// get returns the entry for key, unless there is none or it has expired.
func (sh *shard) get(key []byte) (e entry, found bool) {
	e, found = sh.entries[string(key)]
	if e.expiry != nil && now() > e.expiry.at {
		sh.remove(e.expiry.key, e)
		return entry{}, false
	}
	return e, found
}

// put gives key a value and an expiry. old is what get has just returned for it.
func (sh *shard) put(key []byte, old entry, value []byte, expires int64) {
	// With both in one string, a read that has compared the key has the value in the
	// processor's cache too. Cache misses are most of what a command costs.
	both := string(key) + string(value)
	sh.store(both[:len(key)], entry{both[len(key):], old.expiry}, expires)
}

// store replaces the entry for key, whose expiry e has, and changes that to expires.
func (sh *shard) store(key string, e entry, expires int64) {
	if e.expiry != nil {
		heap.Remove(&sh.expiring, e.expiry.heapIndex)
		e.expiry = nil
	}
	if expires != noExpiry {
		e.expiry = &expiry{key: key, at: expires}
		heap.Push(&sh.expiring, e.expiry)
		if len(sh.expiring) == 1 {
			sh.hasWork.TrySend(struct{}{})
		}
	}
	sh.entries[key] = e
}

func (sh *shard) remove(key string, e entry) {
	if e.expiry != nil {
		heap.Remove(&sh.expiring, e.expiry.heapIndex)
	}
	delete(sh.entries, key)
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
		key := sh.expiring[0].key
		sh.remove(key, sh.entries[key])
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
