package durable

import (
	"context"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/durable/internal/store/embedded"
)

// StoredTasks returns how many tasks the key's record lists, or -1.
func StoredTasks[S comparable, D, E any](ctx context.Context, f *Fleet[S, D, E], key string) int {
	rec, err := f.engine.Load(ctx, f.kind.Name(), key)
	if err != nil {
		return -1
	}
	return len(rec.Tasks)
}

// Stored returns the key's record.
func (d *Driver[S, D, E]) Stored(key string) []byte { return d.encoded(key) }

// Deliver handles l as if it had been read from an inbox.
func (d *Driver[S, D, E]) Deliver(l *format.Message) { d.run(string(l.Key), *l) }

// AfterCommit has f called whenever a step has been stored.
func (d *Driver[S, D, E]) AfterCommit(f func()) { d.afterCommit = f }

// Plant makes data the key's stored record.
func (d *Driver[S, D, E]) Plant(key string, data []byte) {
	d.Crash()
	_, summary, _ := format.Summarize(data)
	d.write(&store.Write{Claim: d.claim, Kind: d.name, Key: key, Prev: d.read(&store.Read{Key: key}).Tag, Record: data, Summary: summary})
	delete(d.keys, key)
	d.cell(key)
	d.Crash()
}

// SetMaxStall is for a process that has yet to start an engine.
func SetMaxStall(seconds int) { embedded.MaxStall = seconds }

// ActivityResult returns the message by which the key's first activity ends with ev.
func ActivityResult[S comparable, D, E any](d *Driver[S, D, E], key string, ev E) format.Message {
	m, err := d.kind.ResultMessage(key, d.stored(key).Tasks[0], ev)
	check(err == nil, "%v", err)
	m.Key = []byte(key)
	return m
}

// StoreIn makes a new Driver keep its machines in the only partition of a kind of
// another backend.
func (d *Driver[S, D, E]) StoreIn(ctx context.Context, backend store.Backend, kind string) {
	claim, err := backend.Claim(ctx, kind, 0, "driver", store.Holder{})
	must(err)
	delivered := make(chan []store.Delivery, 64)
	go func() {
		_ = claim.Follow(ctx, func(page []store.Delivery) { delivered <- page }) // until ctx ends
		claim.Release(ctx)
	}()
	d.name, d.backend, d.claim = kind, backend, claim
	d.take = func() (all []store.Delivery) {
		must(backend.Poll(ctx, []store.Claim{claim}))
		must(claim.CaughtUp(ctx))
		for len(delivered) > 0 {
			all = append(all, <-delivered...)
		}
		for i := range all {
			all[i].Stored = d.clock.UnixNano()
		}
		return all
	}
}
