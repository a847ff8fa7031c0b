package durable_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

type Counter struct{ Total int }

type Add struct {
	N     int
	Reply machine.Reply[int]
}

func (c *Counter) handle(m machine.Turn[string, Add], ev Add) machine.Step[string, Add] {
	if ev.N < 0 {
		return m.Unhandled()
	}
	c.Total += ev.N
	ev.Reply.Send(c.Total)
	return m.Keep()
}

var counters = durable.Kind[string, Counter, Add]{
	Name: "counter",
	Spec: func(key string) machine.Spec[string, Counter, Add] {
		return machine.New("counting", Counter{}, (*Counter).handle)
	},
}

func count(ctx context.Context, dir string) error {
	return task.Run(ctx, func(s *task.Scope) error {
		engine, err := durable.Embedded(s, dir)
		if err != nil {
			return err
		}
		fleet, err := durable.Host(engine, counters)
		if err != nil {
			return err
		}
		total, err := machine.Call(s.Context(), fleet.Ref("runs"), func(r machine.Reply[int]) Add { return Add{1, r} })
		fmt.Println(total)
		return err
	})
}

func tempDir() (dir string, remove func()) {
	dir, err := os.MkdirTemp("", "durable")
	if err != nil {
		log.Fatal(err)
	}
	return dir, func() { _ = os.RemoveAll(dir) }
}

// Each run finds the counter as the last one left it.
func ExampleEmbedded() {
	dir, remove := tempDir()
	defer remove()
	for range 3 {
		if err := count(context.Background(), dir); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// 1
	// 2
	// 3
}

// One process runs the machines, and another only calls them.
func ExampleConnect() {
	dir, remove := tempDir()
	defer remove()
	srv, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: dir})
	if err != nil {
		log.Fatal(err)
	}
	srv.Start()
	defer srv.Shutdown()
	srv.ReadyForConnections(time.Minute)

	nc, err := nats.Connect(srv.ClientURL(), nats.MaxReconnects(-1), nats.Timeout(time.Minute))
	if err != nil {
		log.Fatal(err)
	}
	defer nc.Close()
	err = task.Run(context.Background(), func(s *task.Scope) error {
		engine, err := durable.Connect(s, nc, durable.Namespace("shop"))
		if err != nil {
			return err
		}
		if _, err := durable.Host(engine, counters); err != nil {
			return err
		}
		fleet, err := durable.Client(engine, counters)
		if err != nil {
			return err
		}
		total, err := machine.Call(s.Context(), fleet.Ref("a"), func(r machine.Reply[int]) Add { return Add{5, r} })
		fmt.Println(total)
		return err
	})
	fmt.Println(err)
	// Output:
	// 5
	// <nil>
}

// withEngine runs body on an embedded engine whose directory is then removed.
func withEngine(body func(ctx context.Context, engine *durable.Engine) error) {
	dir, remove := tempDir()
	defer remove()
	err := task.Run(context.Background(), func(s *task.Scope) error {
		engine, err := durable.Embedded(s, dir, durable.Partitions(1))
		if err != nil {
			return err
		}
		return body(s.Context(), engine)
	}, task.Logger(slog.New(slog.DiscardHandler)))
	if err != nil {
		fmt.Println(err)
	}
}

// Machines that send to their own kind get their Refs from a Client, through a
// field that is not stored.
func ExampleHost() {
	type Wallet struct {
		Coins int
		Ref   func(key string) machine.Ref[Add] `json:"-"`
	}
	withEngine(func(ctx context.Context, engine *durable.Engine) error {
		wallets := durable.Kind[string, Wallet, Add]{Name: "wallet"}
		peers, err := durable.Client(engine, wallets)
		if err != nil {
			return err
		}
		wallets.Spec = func(key string) machine.Spec[string, Wallet, Add] {
			return machine.New("open", Wallet{Ref: peers.Ref}, func(w *Wallet, m machine.Turn[string, Add], ev Add) machine.Step[string, Add] {
				if key == "treasury" {
					w.Coins += ev.N
					ev.Reply.Send(w.Coins)
					return m.Keep()
				}
				// The tax and the rest commit as one. The treasury gets the call too.
				w.Coins += ev.N - 1
				if err := w.Ref("treasury").Send(m.Context(), Add{1, ev.Reply}); err != nil {
					panic(err) // which commits nothing
				}
				return m.Keep()
			})
		}
		if _, err := durable.Host(engine, wallets); err != nil {
			return err
		}
		taxes, err := machine.Call(ctx, peers.Ref("a"), func(r machine.Reply[int]) Add { return Add{10, r} })
		if err != nil {
			return err
		}
		rec, err := peers.Load(ctx, "a")
		fmt.Println(rec.Data.Coins, taxes)
		return err
	})
	// Output: 9 1
}

func ExampleWithID() {
	withEngine(func(ctx context.Context, engine *durable.Engine) error {
		fleet, err := durable.Host(engine, counters)
		if err != nil {
			return err
		}
		for range 3 {
			if err := fleet.Ref("a").Send(durable.WithID(ctx, "payment-17"), Add{N: 5}); err != nil {
				return err
			}
		}
		total, err := machine.Call(ctx, fleet.Ref("a"), func(r machine.Reply[int]) Add { return Add{0, r} })
		fmt.Println(total)
		return err
	})
	// Output: 5
}

func ExampleFleet_DeadLetters() {
	withEngine(func(ctx context.Context, engine *durable.Engine) error {
		fleet, err := durable.Host(engine, counters)
		if err != nil {
			return err
		}
		_, _ = machine.Call(ctx, fleet.Ref("a"), func(r machine.Reply[int]) Add { return Add{-1, r} })
		for dead, err := range fleet.DeadLetters(ctx) {
			if err != nil {
				return err
			}
			fmt.Println(dead.Key, bytes.Contains(dead.Event.Body, []byte(`"N":-1`)))
			if err := fleet.Discard(ctx, dead.ID); err != nil {
				return err
			}
		}
		return nil
	})
	// Output: a true
}

// Version 1 renames a field, so it says how to read what version 0 stored.
func ExampleKind_migration() {
	type Tally struct{ Sum int }
	tallies := durable.Kind[string, Tally, Add]{
		Name:    "counter",
		Version: 1,
		Migrate: func(from int, old durable.Snapshot) (durable.Snapshot, error) {
			old.Data = bytes.Replace(old.Data, []byte(`"Total"`), []byte(`"Sum"`), 1)
			return old, nil
		},
	}
	withEngine(func(ctx context.Context, engine *durable.Engine) error {
		before, err := durable.Host(engine, counters)
		if err != nil {
			return err
		}
		if _, err := machine.Call(ctx, before.Ref("a"), func(r machine.Reply[int]) Add { return Add{5, r} }); err != nil {
			return err
		}
		after, err := durable.Client(engine, tallies)
		if err != nil {
			return err
		}
		rec, err := after.Load(ctx, "a")
		fmt.Println(rec.Data.Sum)
		return err
	})
	// Output: 5
}

func ExampleDriver() {
	d, err := durable.NewDriver(counters)
	if err != nil {
		log.Fatal(err)
	}
	_ = d.Send("a", Add{N: 1}, Add{N: 2})
	d.Crash()
	_ = d.Send("a", Add{N: -1}, Add{N: 3})
	rec, err := d.Load("a")
	fmt.Println(rec.Data.Total, len(d.DeadLetters()), err)
	// Output: 6 1 <nil>
}
