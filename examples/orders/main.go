// Orders is an HTTP order service whose orders, and their payment deadlines,
// survive being killed. With -nats, any number of copies share the work.
//
//	go run ./examples/orders [-addr HOST:PORT] [-pay-within DURATION] [-dir DIR | -nats URL]
//
//	PUT  /orders/{id}         {"item": "loom", "cents": 12000}
//	GET  /orders/{id}
//	POST /orders/{id}/pay     and ship, cancel, refund
//
// A request with an Idempotency-Key header is safe to repeat.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats.go"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "`address` to listen on")
	dir := flag.String("dir", "orders-data", "`directory` to keep the orders in")
	url := flag.String("nats", "", "keep the orders on the JetStream at this `URL` instead")
	payWithin := flag.Duration("pay-within", time.Minute, "how long a new order may stay unpaid")
	flag.Parse()
	if err := run(*addr, *dir, *url, *payWithin); err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		os.Exit(1)
	}
}

func run(addr, dir, url string, payWithin time.Duration) error {
	if payWithin <= 0 {
		return fmt.Errorf("-pay-within is %v: it must be positive", payWithin)
	}
	open := func(s *task.Scope) (*durable.Engine, error) { return durable.Embedded(s, dir) }
	if url != "" {
		nc, err := nats.Connect(url, nats.MaxReconnects(-1))
		if err != nil {
			return fmt.Errorf("-nats: %w", err)
		}
		defer nc.Close()
		open = func(s *task.Scope) (*durable.Engine, error) { return durable.Connect(s, nc) }
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return task.Run(ctx, func(s *task.Scope) error {
		engine, err := open(s)
		if err != nil {
			return err
		}
		fleet, err := durable.Host(engine, orders)
		if err != nil {
			return err
		}
		return serve(s, addr, api{fleet, payWithin}.routes())
	})
}

// serve returns when the scope is cancelled and the requests in progress have
// been answered. The engine, being a service, stops only after that.
func serve(s *task.Scope, addr string, h http.Handler) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Printf("listening on http://%s\n", listener.Addr())
	srv := &http.Server{Handler: h, ReadTimeout: answerLimit}
	s.Go(func(context.Context) error {
		if err := srv.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	<-s.Context().Done()
	return srv.Shutdown(context.WithoutCancel(s.Context()))
}
