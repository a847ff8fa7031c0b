// Orders is an HTTP order service whose orders, payments and deadlines survive being
// killed. Its payment provider is a stand-in that often fails. With -nats or
// -postgres, any number of copies share the work.
//
//	go run ./examples/orders [-addr HOST:PORT] [-pay-within DURATION] [-dir DIR | -nats URL | -postgres URL]
//
//	PUT  /orders/{id}            {"item": "loom", "cents": 12000}
//	GET  /orders/{id}            ?until=STATE waits for that state
//	POST /orders/{id}/pay        and ship, cancel, refund
//	GET  /orders/{id}/history
//	GET  /orders                 ?state=STATE&older=DURATION&after=NEXT
//	GET  /counts
//
// A request with an Idempotency-Key header is safe to repeat, and gets the same answer.
//
// With -inspect, a page shows the orders by state, each one's history, and the dead
// letters. With -inspect-writes it can repair them too.
//
// With -admin, the command heddle durable can look at the orders, repair them and back
// them up while the program runs.
//
// With -telemetry, it logs the spans of each request, from HTTP to the payment provider,
// and GET /metrics gives the backlog, commit times, retries and dead letters.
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
	"github.com/heddle-go/heddle/durable/postgres"
	"github.com/heddle-go/heddle/inspect"
	"github.com/heddle-go/heddle/task"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go"
)

// A config is what the flags say.
type config struct {
	inspectAddr   string
	inspectWrites bool
	telemetry     bool

	addr, adminAddr           string
	dir, natsURL, postgresURL string
	payWithin                 time.Duration
}

func main() {
	var c config
	flag.StringVar(&c.addr, "addr", "127.0.0.1:8080", "`address` to listen on")
	flag.StringVar(&c.adminAddr, "admin", "", "`address` to serve heddle durable on; it has no authentication, so keep it private")
	flag.StringVar(&c.inspectAddr, "inspect", "", "`address` to serve the inspector on; it has no authentication either")
	flag.BoolVar(&c.inspectWrites, "inspect-writes", false, "let the inspector retry and discard dead letters, and force states")
	flag.BoolVar(&c.telemetry, "telemetry", false, "log spans, and serve metrics at /metrics")
	flag.StringVar(&c.dir, "dir", "orders-data", "`directory` to keep the orders in")
	flag.StringVar(&c.natsURL, "nats", "", "keep the orders on the JetStream at this `URL` instead")
	flag.StringVar(&c.postgresURL, "postgres", "", "keep the orders in the PostgreSQL database at this `URL` instead")
	flag.DurationVar(&c.payWithin, "pay-within", time.Minute, "how long a new order may stay unpaid")
	flag.Float64Var(&payments.failureRate, "flaky", 0.25, "the `fraction` of requests that the payment provider fails")
	flag.Int64Var(&payments.cardLimit, "card-limit", 0, "decline charges of more than this many `cents`; 0 is no limit")
	flag.IntVar(&charge.Attempts, "attempts", charge.Attempts, "how often to try a charge before the order goes to review")
	flag.Parse()
	if err := run(c); err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		os.Exit(1)
	}
}

func run(c config) error {
	switch {
	case c.payWithin <= 0:
		return fmt.Errorf("-pay-within is %v: it must be positive", c.payWithin)
	case c.natsURL != "" && c.postgresURL != "":
		return errors.New("give one of -nats and -postgres, not both")
	case !(0 <= payments.failureRate && payments.failureRate <= 1):
		return fmt.Errorf("-flaky is %v: it must be from 0 to 1", payments.failureRate)
	}
	open, disconnect, err := dial(c)
	if err != nil {
		return err
	}
	defer disconnect()
	var observer telemetry
	var instrument task.Option
	if c.telemetry {
		observer, instrument = newTelemetry()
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
		if err := serveOperators(s, c, engine); err != nil {
			return err
		}
		routes := api{fleet, c.payWithin}.routes()
		if c.telemetry {
			routes = observer.wrap(routes)
		}
		return serve(s, "listening", c.addr, routes)
	}, instrument)
}

// An opener makes an engine.
type opener func(*task.Scope) (*durable.Engine, error)

// dial connects to the server that keeps the orders, if there is one.
func dial(c config) (open opener, disconnect func(), err error) {
	switch {
	case c.natsURL != "":
		nc, err := nats.Connect(c.natsURL, nats.MaxReconnects(-1))
		if err != nil {
			return nil, nil, fmt.Errorf("-nats: %w", err)
		}
		return func(s *task.Scope) (*durable.Engine, error) { return durable.Connect(s, nc) }, nc.Close, nil
	case c.postgresURL != "":
		pool, err := pgxpool.New(context.Background(), c.postgresURL)
		if err != nil {
			return nil, nil, fmt.Errorf("-postgres: %w", err)
		}
		return func(s *task.Scope) (*durable.Engine, error) { return postgres.Open(s, pool) }, pool.Close, nil
	}
	return func(s *task.Scope) (*durable.Engine, error) { return durable.Embedded(s, c.dir) }, func() {}, nil
}

// serveOperators serves the inspector and heddle durable, if the flags ask for them.
func serveOperators(s *task.Scope, c config, engine *durable.Engine) error {
	if c.inspectAddr != "" {
		var writes inspect.Option
		if c.inspectWrites {
			writes = inspect.AllowWrites()
		}
		if err := serve(s, "inspector", c.inspectAddr, inspect.Handler(s, writes)); err != nil {
			return err
		}
	}
	if c.adminAddr == "" {
		return nil
	}
	return serve(s, "admin", c.adminAddr, durable.AdminHandler(engine, durable.AllowWrites()))
}

// serve starts tasks that serve h until the scope is cancelled, and then answer the
// requests in progress. The engine, being a service, stops only after that.
func serve(s *task.Scope, what, addr string, h http.Handler) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Printf("%s on http://%s\n", what, listener.Addr())
	srv := &http.Server{Handler: h, ReadTimeout: answerLimit}
	s.Go(func(context.Context) error {
		if err := srv.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	s.Go(func(ctx context.Context) error {
		<-ctx.Done()
		return srv.Shutdown(context.WithoutCancel(ctx))
	})
	return nil
}
