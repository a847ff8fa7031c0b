package main

import (
	"context"
	"encoding/json"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func init() {
	const cas = "key-value compare-and-set"
	for _, fsync := range []bool{true, false} {
		setting, target := ", no fsync", 2.5
		if fsync {
			setting, target = ", fsync", 1
		}
		many, lone := durableLoad{256, 10_000, 2, fsync}, durableLoad{1, 1, 1000, fsync}
		rows = append(rows,
			row{group: durables, work: "Durable event, 256 senders over 10,000 keys" + setting, target: target, metric: perEvent,
				ours: many.run(durableSends), baseline: contender{cas, many.run(kvUpdates)}},
			row{group: durables, work: "Lone durable Call" + setting, target: 4, metric: perEvent,
				ours: lone.run(durableCalls), baseline: contender{cas, lone.run(kvUpdates)}},
			row{group: durables, work: "Durable event with history" + setting, target: 1.33, metric: perEvent,
				ours: many.run(durableSendsWithHistory), baseline: contender{"the same with none", many.run(durableSends)}})
	}
}

const perEvent = "ns/event"

// A durableLoad adds 1 to each of some counters a number of times, on a new
// server on loopback. Each sender has keys of its own, so the baseline never has
// to read a key or try again.
type durableLoad struct {
	senders, keys, passes int
	fsync                 bool
}

// counters is one way to keep them. add returns after the commit, if confirm is
// set, of this addition and so of all before it. read is a key's stored count.
type counters struct {
	add  func(ctx context.Context, key int, confirm bool) error
	read func(ctx context.Context, key int) (int, error)
}

func (l durableLoad) run(open func(b *testing.B, s *task.Scope, nc *nats.Conn, keys int) counters) func(*testing.B) {
	return func(b *testing.B) {
		nc := natsServer(b, l.fsync)
		must(b, task.Run(b.Context(), func(s *task.Scope) error {
			c := open(b, s, nc, l.keys)
			add := func(passes int) {
				l.sweep(b, passes, func(ctx context.Context, key, pass int) error { return c.add(ctx, key, pass == passes-1) })
			}
			add(1) // every key exists before the clock starts
			start := time.Now()
			add(b.N * l.passes)
			b.ReportMetric(float64(time.Since(start))/float64(b.N*l.passes*l.keys), perEvent)

			var total atomic.Int64
			l.sweep(b, 1, func(ctx context.Context, key, _ int) error {
				n, err := c.read(ctx, key)
				total.Add(int64(n))
				return err
			})
			expect(b, int(total.Load()), (1+b.N*l.passes)*l.keys)
			return nil
		}))
	}
}

func (l durableLoad) sweep(b *testing.B, passes int, visit func(ctx context.Context, key, pass int) error) {
	must(b, task.Run(b.Context(), func(s *task.Scope) error {
		for sender := range l.senders {
			s.Go(func(ctx context.Context) error {
				for pass := range passes {
					for key := sender; key < l.keys; key += l.senders {
						if err := visit(ctx, key, pass); err != nil {
							return err
						}
					}
				}
				return nil
			})
		}
		return nil
	}))
}

func natsServer(b *testing.B, fsync bool) *nats.Conn {
	srv, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: b.TempDir(), SyncAlways: fsync,
	})
	must(b, err)
	srv.Start()
	b.Cleanup(func() {
		srv.Shutdown()
		srv.WaitForShutdown()
	})
	if !srv.ReadyForConnections(time.Minute) {
		b.Fatal("the NATS server did not start")
	}
	nc, err := nats.Connect(srv.ClientURL())
	must(b, err)
	b.Cleanup(nc.Close)
	return nc
}

type (
	storedCount struct{ N int }
	storedAdd   struct {
		Reply machine.Reply[int] `json:",omitzero"`
	}
)

func durableSends(b *testing.B, s *task.Scope, nc *nats.Conn, _ int) counters {
	return durableCounters(b, s, nc, 0)
}

func durableSendsWithHistory(b *testing.B, s *task.Scope, nc *nats.Conn, _ int) counters {
	return durableCounters(b, s, nc, 20)
}

// durableCounters confirms with a Call, and otherwise sends. Each key keeps that many
// steps of history.
func durableCounters(b *testing.B, s *task.Scope, nc *nats.Conn, history int) counters {
	e, err := durable.Connect(s, nc)
	must(b, err)
	f, err := durable.Host(e, durable.Kind[int, storedCount, storedAdd]{
		Name: "counter", History: history,
		Spec: func(string) machine.Spec[int, storedCount, storedAdd] {
			return machine.New(0, storedCount{}, func(c *storedCount, m machine.Turn[int, storedAdd], ev storedAdd) machine.Step[int, storedAdd] {
				c.N++
				ev.Reply.Send(c.N)
				return m.Keep()
			})
		},
	})
	must(b, err)
	return counters{
		add: func(ctx context.Context, key int, confirm bool) error {
			if !confirm {
				return f.Ref(strconv.Itoa(key)).Send(ctx, storedAdd{})
			}
			_, err := machine.Call(ctx, f.Ref(strconv.Itoa(key)), func(r machine.Reply[int]) storedAdd { return storedAdd{r} })
			return err
		},
		read: func(ctx context.Context, key int) (int, error) {
			rec, err := f.Load(ctx, strconv.Itoa(key))
			return rec.Data.N, err
		},
	}
}

func durableCalls(b *testing.B, s *task.Scope, nc *nats.Conn, keys int) counters {
	c := durableSends(b, s, nc, keys)
	return counters{func(ctx context.Context, key int, _ bool) error { return c.add(ctx, key, true) }, c.read}
}

func kvUpdates(b *testing.B, _ *task.Scope, nc *nats.Conn, keys int) counters {
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(time.Minute))
	must(b, err)
	kv, err := js.CreateKeyValue(b.Context(), jetstream.KeyValueConfig{Bucket: "counters"})
	must(b, err)
	counts, revisions := make([]storedCount, keys), make([]uint64, keys)
	return counters{
		add: func(ctx context.Context, key int, _ bool) error {
			counts[key].N++
			data, err := json.Marshal(counts[key])
			if err == nil {
				revisions[key], err = kv.Update(ctx, strconv.Itoa(key), data, revisions[key])
			}
			return err
		},
		read: func(ctx context.Context, key int) (int, error) {
			var c storedCount
			entry, err := kv.Get(ctx, strconv.Itoa(key))
			if err == nil {
				err = json.Unmarshal(entry.Value(), &c)
			}
			return c.N, err
		},
	}
}
