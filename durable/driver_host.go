package durable

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/host"
	"github.com/heddle-go/heddle/durable/internal/store"
	"github.com/heddle-go/heddle/durable/internal/store/memstore"
)

// A driverHost is what a [Driver] has in place of a host: it holds the one partition
// of a backend in memory, and handles its messages on the sender's goroutine.
type driverHost struct {
	name    string // of the kind
	env     cell.Env
	clock   time.Time
	backend store.Backend
	claim   store.Claim
	take    func() []store.Delivery // what waits in the inbox, without blocking
	newCell func(context.Context, *cell.Env, string) *cell.Cell

	keys        map[string]*driverKey // every key that has had a message
	busy        bool                  // the inbox is being worked on
	deadLetters int                   // how many there have been

	statements []Statement // those that have been committed

	afterCommit func() // set only by this package's tests
}

type driverKey struct {
	cell *cell.Cell
	tag  store.Tag

	// A record is written only when something is about to read it, so that a burst of
	// steps on a large machine does not encode it for each.
	unwritten bool
}

// must is for errors that the memory backend has only if the driver misuses it.
func must(err error) { check(err == nil, "the driver's storage failed: %v", err) }

func newDriverHost(kind string, log *slog.Logger) *driverHost {
	d := &driverHost{name: kind, clock: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), keys: map[string]*driverKey{}}
	ctx := context.Background()
	now := func() time.Time { return d.clock }
	env := store.Env{Life: ctx, Log: log}
	var err error
	d.backend, err = memstore.New(now).Connect(ctx, store.Config{Partitions: 1, Local: true}, env)
	must(err)
	d.claim, err = d.backend.Claim(ctx, kind, 0, "driver", store.Holder{})
	must(err)
	d.take = d.claim.(*memstore.Claim).Take

	info := d.backend.Info()
	d.env = cell.Env{
		Home: cell.DriverHome + info.ID, Limit: info.Limit, IDWindow: host.DefaultIDWindow, Now: now, Log: log,
		Calls: cell.NewCalls("driver."), Reply: func(r format.Reply) { d.env.Calls.Answer(r) },
		Post: func(_, key string, message []byte) { d.accept(key, message) },
	}
	return d
}

// A driverOutbox is the cell.Outbox of a Driver.
type driverOutbox struct{ host *driverHost }

func (o driverOutbox) Home() string                           { return o.host.env.Home }
func (o driverOutbox) Partition(string) int                   { return 0 }
func (o driverOutbox) InTransaction(ctx context.Context) bool { return store.TxOf(ctx) != nil }

func (o driverOutbox) Store(ctx context.Context, key string, message []byte, _ func(error)) error {
	if o.InTransaction(ctx) {
		return host.ErrNoDatabase
	}
	o.host.accept(key, message)
	return nil
}

func (o driverOutbox) Call(ctx context.Context, key string, _ *format.Message, encoded []byte, _ string) error {
	return o.Store(ctx, key, encoded, nil)
}

func (d *driverHost) write(w *store.Write) {
	d.backend.Write(context.Background(), []*store.Write{w})
	must(w.Err)
}

func (d *driverHost) read(r *store.Read) *store.Read {
	r.Kind = d.name
	d.backend.Read(context.Background(), []*store.Read{r})
	must(r.Err)
	return r
}

// encoded returns the key's stored record, or nil.
func (d *driverHost) encoded(key string) []byte {
	if k := d.keys[key]; k != nil && k.unwritten {
		w := &store.Write{Claim: d.claim, Kind: d.name, Key: key, Prev: k.tag}
		var err error
		w.Record, w.Summary, err = k.cell.Encode()
		must(err)
		d.write(w)
		k.tag, k.unwritten = w.Tag, false
	}
	return d.read(&store.Read{Key: key}).Data
}

func (d *driverHost) stored(key string) format.Record {
	data := d.encoded(key)
	if data == nil {
		return format.Record{}
	}
	rec, err := format.Decode[format.Record](data)
	must(err)
	return rec
}

func (d *driverHost) cell(key string) *cell.Cell {
	if d.keys[key] == nil {
		c := d.newCell(context.Background(), &d.env, key)
		c.Mu = new(sync.Mutex)
		c.Adopt(d.stored(key))
		d.keys[key] = &driverKey{cell: c, tag: d.read(&store.Read{Key: key}).Tag}
	}
	return d.keys[key].cell
}

func (d *driverHost) removeDeadLetter(id string, retry bool) error {
	w, err := host.RemovalOf(context.Background(), d.backend, d.name, id, retry)
	if err != nil {
		return err
	}
	d.write(w)
	d.drain()
	return nil
}

// run is accept for a message of the driver's own.
func (d *driverHost) run(key string, m format.Message) {
	encoded, err := cell.EncodeMessage(key, m, 2*d.env.Limit) // the key fitted with its first event
	must(err)
	d.accept(key, encoded)
}

// accept stores a message, and drains the inbox.
func (d *driverHost) accept(key string, message []byte) {
	d.write(&store.Write{Messages: []store.Message{{Kind: d.name, Key: key, Data: message}}})
	d.drain()
}

// drain handles all that is in the inbox, unless a callback has called it.
func (d *driverHost) drain() {
	if d.busy {
		return
	}
	d.busy = true
	defer func() { d.busy = false }()
	for taken := d.take(); len(taken) > 0; taken = d.take() {
		for _, stored := range taken {
			m, err := format.Decode[format.Message](stored.Data)
			must(err)
			delivery := cell.NewDelivery(&m, time.Unix(0, stored.Stored), d.clock)
			for done := false; !done; {
				done = d.advance(&delivery, stored.Position)
			}
		}
	}
}

// advance does one piece of the work for a message, and commits it.
func (d *driverHost) advance(delivery *cell.Delivery, position format.Position) (done bool) {
	key := string(delivery.Key)
	c := d.cell(key)
	c.Mu.Lock()
	defer c.Mu.Unlock()
	if c.NeedsID(delivery) {
		if data := d.read(&store.Read{Attachment: host.SpilledIDName(key, delivery.ID)}).Data; data != nil {
			spilled, err := format.Decode[format.SpilledID](data)
			must(err)
			delivery.Spent = &spilled.ID
		}
	}
	done = c.Advance(delivery)

	sealed := c.Seal(func() bool { return false })
	for _, w := range host.HistoryWrites(d.claim, d.name, &sealed) {
		d.write(w)
	}
	w, err := host.NewWrite(d.claim, d.name, key, &sealed)
	must(err)
	w.Replies, w.Statements = nil, nil
	for _, statement := range sealed.Statements {
		d.statements = append(d.statements, Statement(statement))
	}
	if done {
		w.Consumed = []format.Position{position}
	}
	for i := range w.DeadLetters {
		d.deadLetters++
		w.DeadLetters[i].ID = strconv.Itoa(d.deadLetters)
	}
	d.write(w)
	d.keys[key].unwritten = d.keys[key].unwritten || sealed.Changed

	for _, r := range sealed.Replies {
		d.env.Reply(r)
	}
	c.Release(sealed)
	if sealed.Changed && d.afterCommit != nil {
		d.afterCommit()
	}
	return done
}
