//go:build linux

package main

// These rows take orders through create, pay and ship, each step acknowledged once
// it is on disk. The baseline is the least that any engine on PostgreSQL could do:
// one statement for each step.

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/durable/postgres"
	"github.com/heddle-go/heddle/internal/testonly/pgtest"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

const (
	perOrder = "ns/order"

	// hostVariable makes this program a host of orders, for the database that it names.
	hostVariable = "HEDDLE_BENCH_HOST"
)

func init() {
	if url := os.Getenv(hostVariable); url != "" {
		if err := hostOrders(url); err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	}
	for _, load := range []struct {
		orderLoad
		name                 string
		onPostgres, embedded float64 // the targets
	}{
		{orderLoad{clients: 1, orders: 400}, "1 client", 2, 3},
		{orderLoad{clients: 64, orders: 3000}, "64 clients", 1, 1},
	} {
		add := func(engine string, target float64, open orderOpener) {
			rows = append(rows, row{
				group: durables, work: "Orders, " + load.name + ", " + engine, target: target, metric: perOrder,
				ours: load.run(open), baseline: contender{"one SQL statement a step", load.run(ordersInSQL)},
			})
		}
		add("PostgreSQL", load.onPostgres, ordersOnPostgres)
		add("PostgreSQL, hosted by another process", 0, ordersElsewhere)
		add("Embedded", load.embedded, ordersEmbedded)
	}
}

// An orderOpener returns what takes one order through all its steps.
type orderOpener func(b *testing.B, s *task.Scope) func(ctx context.Context, id string) error

type orderLoad struct{ clients, orders int }

func (l orderLoad) run(open orderOpener) func(*testing.B) {
	return func(b *testing.B) {
		must(b, task.Run(b.Context(), func(s *task.Scope) error {
			order := open(b, s)
			place := func(n int) {
				_, err := task.Map(s.Context(), make([]struct{}, n), l.clients, func(ctx context.Context, _ struct{}) (struct{}, error) {
					return struct{}{}, order(ctx, rand.Text())
				})
				must(b, err)
			}
			syscall.Sync()       // or the first commits would wait for the new server's files
			place(l.orders / 10) // connections are made, and statements prepared
			start := time.Now()
			place(b.N * l.orders)
			b.ReportMetric(float64(time.Since(start))/float64(b.N*l.orders), perOrder)
			return nil
		}))
	}
}

// newPostgres starts a server with the default settings, and so with fsync.
func newPostgres(b *testing.B) *pgxpool.Pool {
	server := pgtest.Start(b)
	pool, err := pgxpool.New(b.Context(), pgtest.URL(server.Addr(), "postgres")+"&pool_max_conns=32")
	must(b, err)
	b.Cleanup(pool.Close)
	return pool
}

func ordersInSQL(b *testing.B, _ *task.Scope) func(context.Context, string) error {
	pool := newPostgres(b)
	_, err := pool.Exec(b.Context(), "CREATE TABLE orders (id text PRIMARY KEY, state text, pay_by timestamptz)")
	must(b, err)
	return func(ctx context.Context, id string) error {
		for _, statement := range []string{
			"INSERT INTO orders VALUES ($1, 'unpaid', now() + interval '1 hour')",
			"UPDATE orders SET state = 'paid', pay_by = NULL WHERE id = $1",
			"UPDATE orders SET state = 'shipped' WHERE id = $1",
		} {
			if _, err := pool.Exec(ctx, statement, id); err != nil {
				return err
			}
		}
		return nil
	}
}

type orderEvent struct {
	To    string
	Reply machine.Reply[string]
}

var orderKind = durable.Kind[string, int, orderEvent]{
	Name: "order",
	Spec: func(string) machine.Spec[string, int, orderEvent] { return machine.New("new", 0, handleOrder) },
}

func handleOrder(_ *int, m machine.Turn[string, orderEvent], ev orderEvent) machine.Step[string, orderEvent] {
	ev.Reply.Send(ev.To)
	if ev.To == "unpaid" {
		return m.Transition(ev.To).StateTimeout(time.Hour, orderEvent{To: "expired"})
	}
	return m.Transition(ev.To)
}

func ordersThrough(fleet *durable.Fleet[string, int, orderEvent]) func(context.Context, string) error {
	return func(ctx context.Context, id string) error {
		for _, to := range []string{"unpaid", "paid", "shipped"} {
			_, err := machine.Call(ctx, fleet.Ref(id), func(r machine.Reply[string]) orderEvent { return orderEvent{to, r} })
			if err != nil {
				return err
			}
		}
		return nil
	}
}

func ordersEmbedded(b *testing.B, s *task.Scope) func(context.Context, string) error {
	engine, err := durable.Embedded(s, b.TempDir())
	must(b, err)
	fleet, err := durable.Host(engine, orderKind)
	must(b, err)
	return ordersThrough(fleet)
}

func ordersOnPostgres(b *testing.B, s *task.Scope) func(context.Context, string) error {
	engine, err := postgres.Open(s, newPostgres(b))
	must(b, err)
	fleet, err := durable.Host(engine, orderKind)
	must(b, err)
	return ordersThrough(fleet)
}

// ordersElsewhere calls a host in a process of its own.
func ordersElsewhere(b *testing.B, s *task.Scope) func(context.Context, string) error {
	pool := newPostgres(b)
	startOrderHost(b, pool.Config().ConnString())
	engine, err := postgres.Open(s, pool)
	must(b, err)
	fleet, err := durable.Client(engine, orderKind)
	must(b, err)
	return ordersThrough(fleet)
}

func startOrderHost(b *testing.B, url string) {
	program, err := os.Executable()
	must(b, err)
	host := exec.Command(program)
	host.Env = append(os.Environ(), hostVariable+"="+url)
	host.Stderr = os.Stderr
	input, err := host.StdinPipe()
	must(b, err)
	output, err := host.StdoutPipe()
	must(b, err)
	must(b, host.Start())
	b.Cleanup(func() {
		must(b, input.Close())
		must(b, host.Wait())
	})
	_, err = bufio.NewReader(output).ReadString('\n')
	must(b, err)
}

// hostOrders prints a line when it is ready, and runs until its input is closed.
func hostOrders(url string) error {
	pool, err := pgxpool.New(context.Background(), url)
	if err != nil {
		return err
	}
	defer pool.Close()
	return task.Run(context.Background(), func(s *task.Scope) error {
		engine, err := postgres.Open(s, pool)
		if err != nil {
			return err
		}
		if _, err := durable.Host(engine, orderKind); err != nil {
			return err
		}
		fmt.Println("ready")
		_, err = io.Copy(io.Discard, os.Stdin)
		return err
	})
}
