// Kv is a key-value server that speaks Redis's protocol. Each worker owns a shard
// of the keys and serves a share of the connections, and there are no locks.
//
//	go run ./examples/kv [-addr 127.0.0.1:6380]
//
// redis-cli, redis-benchmark and client libraries work with it. It has PING, ECHO,
// GET, SET, SETNX, MGET, MSET, DEL, EXISTS, INCR, EXPIRE, TTL and QUIT, and answers
// them as Redis 7 does. It keeps everything in memory, and asks for no password.
//
// A request goes from session.go through parse.go to commands.go, which runs it on
// the shards of store.go and table.go. Its answer is written by reply.go.
package main

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:6380", "`address` to listen on")
	flag.Parse()
	if err := listenAndServe(*addr); err != nil {
		fmt.Fprintln(os.Stderr, "kv:", err)
		os.Exit(1)
	}
}

func listenAndServe(addr string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	defer listener.Close()
	fmt.Println("listening on", listener.Addr())
	return serve(ctx, listener, worker.Config{})
}

// serve runs the server until ctx ends.
func serve(ctx context.Context, listener net.Listener, config worker.Config) error {
	err := task.Run(ctx, func(s *task.Scope) error {
		pool, err := worker.Start(s, config)
		if err != nil {
			return err
		}
		keys := startStore(s, pool)
		worker.Serve(s, listener, pool.Pinned, func(w *worker.Task, conn *worker.Conn) error {
			return newSession(w, conn, keys).run()
		})
		return nil
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}
