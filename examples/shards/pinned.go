package main

import (
	"net"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// A shard's counts belong to one worker. Any task pinned there may use them.
type shard struct {
	counts map[string]int
	inbox  *worker.Chan[errand] // for tasks on other workers
}

// An errand asks a shard to count some of a session's keys.
type errand struct {
	session *session
	which   []int
	done    task.Resolver[struct{}]
}

func (sh *shard) count(s *session, which []int) {
	for _, i := range which {
		sh.counts[s.keys[i]]++
		s.counts[i] = sh.counts[s.keys[i]]
	}
}

// run does errands until the scope is cancelled.
func (sh *shard) run(w *worker.Task) error {
	for e, err := sh.inbox.Recv(w); err == nil; e, err = sh.inbox.Recv(w) {
		sh.count(e.session, e.which)
		e.done.Resolve(struct{}{})
	}
	return nil
}

// pinnedServer puts a shard on each worker, and deals connections out to them.
func pinnedServer(s *task.Scope, pool *worker.Pool) server {
	shards := make([]*shard, pool.Workers())
	for i := range shards {
		shards[i] = &shard{map[string]int{}, worker.NewChan[errand]()}
		worker.Go(s, pool.At(i), shards[i].run)
	}
	accepted := 0
	return func(s *task.Scope, conn net.Conn) {
		accepted++
		worker.Go(s, pool.At(accepted%len(shards)), func(w *worker.Task) error {
			session := newSession(w.Context(), conn)
			defer w.Block(session.close)
			for {
				var open bool
				w.Block(func() { open = session.exchange() })
				if !open || !answer(w, shards, session) {
					return nil
				}
			}
		})
	}
}

// answer counts the keys of this worker's shard itself, and sends one errand to
// each other shard. It reports false if the scope is cancelled.
func answer(w *worker.Task, shards []*shard, s *session) bool {
	parts := make([][]int, len(shards))
	for i, key := range s.keys {
		n := shardOf(key, len(shards))
		parts[n] = append(parts[n], i)
	}
	var pending []*task.Future[struct{}]
	for n, which := range parts {
		if n != w.Worker() && which != nil {
			f, done := task.NewFuture[struct{}]()
			shards[n].inbox.TrySend(errand{s, which, done}) // it is unbounded, and never closed
			pending = append(pending, f)
		}
	}
	shards[w.Worker()].count(s, parts[w.Worker()])
	for _, f := range pending {
		if _, err := worker.Await(w.Context(), w, f); err != nil {
			return false
		}
	}
	return true
}
