package main

import (
	"net"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// A shard's counts belong to one worker. That runs one task at a time, so any task
// that is pinned there may use them with no lock.
type shard struct {
	counts map[string]int
	inbox  *worker.Chan[request] // for tasks on other workers
}

// A request asks a shard to count some of a batch's keys.
type request struct {
	batch   *batch
	indexes []int // of those keys; no other shard touches their counts
	done    task.Resolver[struct{}]
}

func (sh *shard) count(b *batch, indexes []int) {
	for _, i := range indexes {
		key := b.keys[i]
		sh.counts[key]++
		b.counts[i] = sh.counts[key]
	}
}

// serveInbox answers requests until the scope is cancelled.
func (sh *shard) serveInbox(w *worker.Task) error {
	for {
		r, err := sh.inbox.Recv(w)
		if err != nil {
			return nil // being cancelled is how it ends
		}
		sh.count(r.batch, r.indexes)
		r.done.Resolve(struct{}{})
	}
}

// servePinned puts a shard on each worker, and deals the connections out to them.
func servePinned(s *task.Scope, listener net.Listener, pool *worker.Pool) {
	shards := make([]*shard, pool.Workers())
	for i := range shards {
		shards[i] = &shard{counts: map[string]int{}, inbox: worker.NewChan[request]()}
		worker.Go(s, pool.At(i), shards[i].serveInbox)
	}
	worker.Serve(s, listener, pool.Pinned, func(w *worker.Task, conn *worker.Conn) error {
		return converse(conn.For(w), func(b *batch) error { return countBatch(w, shards, b) })
	})
}

// countBatch counts the keys of this worker's shard itself, and sends one request
// to each other shard that has some.
func countBatch(w *worker.Task, shards []*shard, b *batch) error {
	byShard := make([][]int, len(shards))
	for i, key := range b.keys {
		n := shardOf(key, len(shards))
		byShard[n] = append(byShard[n], i)
	}

	own := w.Worker()
	var pending []*task.Future[struct{}]
	for n, indexes := range byShard {
		if n != own && len(indexes) > 0 {
			counted, done := task.NewFuture[struct{}]()
			shards[n].inbox.TrySend(request{b, indexes, done}) // it has no limit, and is never closed
			pending = append(pending, counted)
		}
	}
	shards[own].count(b, byShard[own])

	for _, counted := range pending {
		if _, err := worker.Await(w.Context(), w, counted); err != nil {
			return err
		}
	}
	return nil
}
