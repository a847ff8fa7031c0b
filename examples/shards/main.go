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
	"errors"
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
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "shards:", err)
		os.Exit(1)
	}
}

// A server starts to handle a connection, in a scope that is cancelled when the
// load is over. It closes the connection.
type server func(s *task.Scope, conn net.Conn)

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
		pinned, err := measure(s.Context(), l, func(s *task.Scope) server { return pinnedServer(s, pool) })
		if err != nil {
			return fmt.Errorf("workers: %w", err)
		}
		locked, err := measure(s.Context(), l, func(*task.Scope) server { return lockedServer(pool.Workers()) })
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
func measure(ctx context.Context, l load, start func(*task.Scope) server) (result, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return result{}, err
	}
	defer listener.Close()
	return task.RunValue(ctx, func(s *task.Scope) (result, error) {
		defer s.Cancel("the load is over")
		context.AfterFunc(s.Context(), func() { listener.Close() })
		serve := start(s)
		s.Go(func(context.Context) error {
			for {
				conn, err := listener.Accept()
				if errors.Is(err, net.ErrClosed) {
					return nil
				} else if err != nil {
					return err
				}
				serve(s, conn)
			}
		})
		return l.run(s.Context(), listener.Addr().String())
	})
}
