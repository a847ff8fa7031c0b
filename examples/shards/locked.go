package main

import (
	"context"
	"net"
	"sync"

	"github.com/heddle-go/heddle/task"
)

type lockedShard struct {
	mu     sync.Mutex
	counts map[string]int
}

// lockedServer is the usual Go: a goroutine for each connection.
func lockedServer(n int) server {
	shards := make([]*lockedShard, n)
	for i := range shards {
		shards[i] = &lockedShard{counts: map[string]int{}}
	}
	return func(s *task.Scope, conn net.Conn) {
		s.Go(func(ctx context.Context) error {
			session := newSession(ctx, conn)
			defer session.close()
			for session.exchange() {
				for i, key := range session.keys {
					sh := shards[shardOf(key, n)]
					sh.mu.Lock()
					sh.counts[key]++
					session.counts[i] = sh.counts[key]
					sh.mu.Unlock()
				}
			}
			return nil
		})
	}
}
