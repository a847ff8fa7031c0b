package natsstore

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// A rig is a Store with one partition, which a test can reach into.
type rig struct {
	*testing.T
	*Store
	ctx     context.Context
	replies chan format.Reply
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	r := &rig{T: t, ctx: ctx, replies: make(chan format.Reply, 10)}
	nc, err := nats.Connect(startServer(t, &server.Options{}).ClientURL(), nats.Timeout(time.Minute))
	r.ok(err)
	t.Cleanup(nc.Close)
	env := store.Env{Life: ctx, Log: slog.New(slog.DiscardHandler), OnReply: func(reply format.Reply) { r.replies <- reply }}
	r.Store, err = Open(ctx, nc, store.Config{Namespace: "n", Partitions: 1}, env, Options{})
	r.ok(err)
	t.Cleanup(r.Close)
	t.Cleanup(cancel)
	return r
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) take() *claim {
	last, err := r.Holder(r.ctx, "k", 0)
	r.ok(err)
	c, err := r.Claim(r.ctx, "k", 0, "host", last)
	r.ok(err)
	r.Cleanup(func() { die(c) })
	return c.(*claim)
}

// die lets go of a claim without tidying up.
func die(c store.Claim) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	c.Release(ended)
}

func (r *rig) create(c *claim, key string, replies ...format.Reply) error {
	rec := format.Record{Stamp: format.Now, Key: []byte(key), Wake: 1}
	data, err := json.Marshal(&rec)
	r.ok(err)
	w := &store.Write{Claim: c, Kind: "k", Key: key, Record: data, Summary: rec.Summary(), Replies: replies}
	r.Write(r.ctx, []*store.Write{w})
	return w.Err
}

func (r *rig) due(c *claim) (keys int, err error) {
	_, err = c.Due(r.ctx, math.MinInt64, 1, func(string) { keys++ })
	return keys, err
}

func TestTheNextHolderSendsTheRepliesOfOneThatDied(t *testing.T) {
	r := newRig(t)
	c := r.take()
	c.stopUpkeep() // or a checkpoint might say that they have been sent
	r.ok(r.create(c, "a", format.Reply{To: r.info.Address + "1"}))
	<-r.replies
	die(c)

	c = r.take()
	_, err := r.due(c)
	r.ok(err)
	if len(r.replies) != 1 {
		t.Fatalf("%d replies were sent again", len(r.replies))
	}
	c.Release(r.ctx)
	_, err = r.due(r.take())
	r.ok(err)
	if len(r.replies) != 1 {
		t.Fatal("a reply was sent again after an orderly release")
	}
}

func TestAnIndexThatHasLostAPageIsRebuilt(t *testing.T) {
	r := newRig(t)
	c := r.take()
	r.ok(errors.Join(r.create(c, "a"), r.create(c, "b")))
	c.Release(r.ctx)
	r.ok(r.purge(r.ctx, c.page(0), 0))

	if _, err := r.due(r.take()); !errors.Is(err, errDamagedIndex) {
		t.Fatalf("got %v", err)
	}
	if keys, err := r.due(r.take()); keys != 2 || err != nil {
		t.Fatalf("got %d keys and %v", keys, err)
	}
}

// A commit of one message cannot check its record as well as its claim.
func TestNoCommitFollowsOneThatHasVanished(t *testing.T) {
	r := newRig(t)
	c := r.take()
	c.stopUpkeep()
	r.ok(r.create(c, "a"))
	r.ok(r.purge(r.ctx, r.recordSubject("k", "a"), 0))
	time.Sleep(2 * restartTime)
	if err := r.create(c, "b"); !errors.Is(err, store.ErrConflict) {
		t.Fatalf("got %v", err)
	}
}

func TestAnInboxTakesOnlyPacksThatFollowOn(t *testing.T) {
	for _, c := range []struct {
		name               string
		trimmed            bool
		seq, previous      uint64
		time               int64
		queued, consistent bool
	}{
		{"the next", false, 20, 10, 200, true, true},
		{"after a gap", false, 20, 15, 200, false, true},
		{"one that was read already", false, 10, 5, 100, false, true},
		{"the first of an emptied inbox", true, 20, 0, 200, true, true},
		{"the first, though the inbox is not empty", false, 20, 0, 200, false, true},
		{"a new one with an old number", false, 8, 5, 200, false, false},
		{"one that skips the last", false, 20, 5, 200, false, false},
	} {
		in := inbox{last: 10, lastTime: 100, known: 10, upTo: 10}
		if c.trimmed {
			in.trimming = 10
		}
		consistent := in.arrive(message{seq: c.seq, time: c.time}, c.previous)
		if queued := len(in.queue) == 1; queued != c.queued || consistent != c.consistent {
			t.Errorf("%s: queued is %v, and consistent %v", c.name, queued, consistent)
		}
	}
}
