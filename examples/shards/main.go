// Shards is a counter service on loopback TCP, written twice: with a shard pinned
// to each worker, and with a goroutine for each connection and a mutex for each
// shard. It loads both, checks their totals, and prints how they did.
//
//	go run ./examples/shards [-conns N] [-keys N] [-batch N] [-time D]
//
// A request is a key on a line. The reply is how often that key has been seen.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"text/tabwriter"
	"time"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

func main() {
	var l load
	flag.IntVar(&l.conns, "conns", 32, "client connections")
	flag.IntVar(&l.keys, "keys", 1000, "distinct keys")
	flag.IntVar(&l.batch, "batch", 16, "requests that a client sends before it reads the replies")
	flag.DurationVar(&l.length, "time", time.Second, "how long to load each server")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := compare(ctx, os.Stdout, l)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "shards:", err)
		os.Exit(1)
	}
}

// A server starts to serve a listener, in a scope that is cancelled when the load
// is over.
type server func(s *task.Scope, listener net.Listener)

// compare measures both servers, and prints a row for each.
func compare(ctx context.Context, out io.Writer, l load) error {
	if err := l.check(); err != nil {
		return err
	}
	return task.Run(ctx, func(s *task.Scope) error {
		pool, err := worker.Start(s, worker.Config{})
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%d shards, %d connections, %d keys, batches of %d\n\n", pool.Workers(), l.conns, l.keys, l.batch)
		pinned, err := measure(s.Context(), l, func(s *task.Scope, listener net.Listener) {
			servePinned(s, listener, pool)
		})
		if err != nil {
			return fmt.Errorf("workers: %w", err)
		}
		locked, err := measure(s.Context(), l, func(s *task.Scope, listener net.Listener) {
			serveLocked(s, listener, pool.Workers())
		})
		if err != nil {
			return fmt.Errorf("mutexes: %w", err)
		}
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
		fmt.Fprintln(table, "server\trequests\tper second\tp50\tp90\tp99\tp99.9\ttotals\t")
		pinned.print(table, "workers")
		locked.print(table, "mutexes")
		return table.Flush()
	})
}

// measure runs one server for as long as the load lasts.
func measure(ctx context.Context, l load, start server) (result, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return result{}, err
	}
	defer listener.Close()
	return task.RunValue(ctx, func(s *task.Scope) (result, error) {
		defer s.Cancel("the load is over")
		start(s, listener)
		return l.run(s.Context(), listener.Addr().String())
	})
}
