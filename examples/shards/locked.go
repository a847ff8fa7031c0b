package main

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/heddle-go/heddle/task"
)

type lockedShard struct {
	mu     sync.Mutex // guards counts
	counts map[string]int
}

// serveLocked is the usual Go: a goroutine for each connection, and a mutex for
// each shard.
func serveLocked(s *task.Scope, listener net.Listener, n int) {
	shards := make([]*lockedShard, n)
	for i := range shards {
		shards[i] = &lockedShard{counts: map[string]int{}}
	}
	serveOnGoroutines(s, listener, func(b *batch) error {
		for i, key := range b.keys {
			sh := shards[shardOf(key, n)]
			sh.mu.Lock()
			sh.counts[key]++
			b.counts[i] = sh.counts[key]
			sh.mu.Unlock()
		}
		return nil
	})
}

// serveOnGoroutines does by hand what worker.Serve does for the other server. Package
// net knows nothing of contexts, so a wait is cancelled by closing what it waits for.
func serveOnGoroutines(s *task.Scope, listener net.Listener, count func(*batch) error) {
	context.AfterFunc(s.Context(), func() { listener.Close() })
	s.Go(func(context.Context) error {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return nil
			} else if err != nil {
				return err
			}
			s.Go(func(ctx context.Context) error {
				defer conn.Close()
				stop := context.AfterFunc(ctx, func() { conn.Close() })
				defer stop()
				_ = converse(conn, count) // a client that leaves is no failure of the server
				return nil
			})
		}
	})
}
