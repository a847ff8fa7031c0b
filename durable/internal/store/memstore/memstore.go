// Package memstore keeps a namespace in memory. It is the plainest statement of what
// a [store.Backend] does: one lock makes everything atomic and ordered.
//
// It starts no goroutine, waits only on channels, and lets no result depend on the
// order of a map. So it works inside testing/synctest and in simulations.
package memstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/durable/internal/store"
)

// Limit is the size limit on an event or a machine: that of a NATS server by default.
const Limit = 1<<20 - store.Headroom

// A DB is one namespace, which any number of engines can share.
type DB struct {
	id  string
	now func() time.Time

	// mu guards what follows, and all that it leads to. Callbacks run without it.
	mu         sync.Mutex
	partitions int    // 0 until the first Open
	serial     uint64 // numbers record versions, messages and claims
	kinds      map[string]*kind
	conns      []*Conn // that are open, in the order of opening
	opened     int
}

var databases atomic.Uint64

// New returns an empty namespace. It stamps messages by now, or by time.Now if that
// is nil.
func New(now func() time.Time) *DB {
	if now == nil {
		now = time.Now
	}
	return &DB{id: "memory" + strconv.FormatUint(databases.Add(1), 10), now: now, kinds: map[string]*kind{}}
}

type kind struct {
	partitions  []partition
	records     map[string]*record
	attachments map[store.AttachmentName]store.Attachment
	dead        []store.DeadLetter // oldest first
}

type record struct {
	data    []byte
	summary format.Summary
	version uint64
}

type partition struct {
	holder store.Holder
	claim  *Claim    // the holder's, or nil
	inbox  []message // by position
	wakes  []wake    // sorted
}

type message struct {
	store.Delivery
	key string
}

type wake struct {
	at  int64
	key string
}

func (w wake) compare(v wake) int { return cmp.Or(cmp.Compare(w.at, v.at), cmp.Compare(w.key, v.key)) }

// kind returns the named kind, which it creates if need be. The caller holds the lock.
func (db *DB) kind(name string) *kind {
	k := db.kinds[name]
	if k == nil {
		k = &kind{
			partitions: make([]partition, db.partitions), records: map[string]*record{},
			attachments: map[store.AttachmentName]store.Attachment{},
		}
		db.kinds[name] = k
	}
	return k
}

// view is kind for reading: it creates nothing. The caller holds the lock.
func (db *DB) view(name string) *kind {
	if k := db.kinds[name]; k != nil {
		return k
	}
	return &kind{}
}

func (k *kind) partitionOf(key string) *partition {
	return &k.partitions[format.Partition(key, len(k.partitions))]
}

// A Conn is one engine's way to a DB, and its [store.Backend].
type Conn struct {
	db   *DB
	env  store.Env
	info store.Info

	// Guarded by db.mu.
	crashed   bool
	fault     func(Op) Fault
	listeners []*listener
	watchers  []*watcher
}

var _ store.Backend = (*Conn)(nil)

// Open is a [store.Opener].
func (db *DB) Open(ctx context.Context, cfg store.Config, env store.Env) (store.Backend, error) {
	c, err := db.Connect(ctx, cfg, env)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Connect is Open, for a caller that will crash the Conn or inject faults.
// cfg.Local promises that there will be no other.
func (db *DB) Connect(ctx context.Context, cfg store.Config, env store.Env) (*Conn, error) {
	if err := abort.Check(ctx); err != nil {
		return nil, err
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.partitions == 0 {
		if env.MustExist {
			return nil, fmt.Errorf("%w: %q", store.ErrNoNamespace, cfg.Namespace)
		}
		db.partitions = cmp.Or(cfg.Partitions, store.DefaultPartitions)
	}
	if cfg.Partitions != 0 && cfg.Partitions != db.partitions {
		return nil, fmt.Errorf("durable: Partitions(%d), but namespace %q was created with %d", cfg.Partitions, cfg.Namespace, db.partitions)
	}
	db.opened++
	c := &Conn{db: db, env: env, info: store.Info{
		ID: db.id, Partitions: db.partitions, Limit: Limit, Exclusive: cfg.Local,
		Address: "memory." + strconv.Itoa(db.opened) + ".",
	}}
	db.conns = append(db.conns, c)
	return c, nil
}

// Info implements [store.Backend].
func (c *Conn) Info() store.Info { return c.info }

// Close implements [store.Backend].
func (c *Conn) Close() { c.Crash() }

// Crash makes c as good as dead: from now on nothing that it does is stored or
// heard, and it hears nothing.
func (c *Conn) Crash() {
	db := c.db
	db.mu.Lock()
	defer db.mu.Unlock()
	c.crashed = true
	db.conns = slices.DeleteFunc(slices.Clone(db.conns), func(other *Conn) bool { return other == c })
}

// An Op is a class of operation, for [Conn.Inject].
type Op int

const (
	OpRead  Op = iota // anything that changes nothing
	OpWrite           // one store.Write
	OpClaim
)

// A Fault is what goes wrong with an operation.
type Fault int

const (
	NoFault    Fault = iota
	Refuse           // it fails, and has no effect
	LoseAnswer       // it has its effect, and fails
)

// ErrInjected is the error of an operation that met a Fault, or of a crashed Conn.
var ErrInjected = errors.New("memstore: injected fault")

// Inject has choose decide the fate of each operation of c, or of none if it is nil.
// It is called with the DB locked.
func (c *Conn) Inject(choose func(Op) Fault) {
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	c.fault = choose
}

// begin returns whether an operation is to have its effect, and the error that it
// must return in any case. The caller holds the lock.
func (c *Conn) begin(ctx context.Context, op Op) (proceed bool, err error) {
	if c.env.Life.Err() != nil {
		return false, context.Cause(c.env.Life)
	}
	if err := abort.Check(ctx); err != nil {
		return false, err
	}
	fault := NoFault
	if c.crashed {
		fault = Refuse
	} else if c.fault != nil {
		fault = c.fault(op)
	}
	if fault == NoFault {
		return true, nil
	}
	return fault == LoseAnswer, ErrInjected
}

// reading runs read with the DB locked, unless the operation fails.
func (c *Conn) reading(ctx context.Context, read func()) error {
	c.db.mu.Lock()
	defer c.db.mu.Unlock()
	_, err := c.begin(ctx, OpRead)
	if err == nil {
		read()
	}
	return err
}

// Read implements [store.Backend].
func (c *Conn) Read(ctx context.Context, reads []*store.Read) {
	for _, r := range reads {
		r.Data, r.Tag = nil, store.Tag{}
		r.Err = c.reading(ctx, func() {
			k := c.db.view(r.Kind)
			if r.Attachment != (store.AttachmentName{}) {
				if a := k.attachments[r.Attachment]; !c.db.hasExpired(a) {
					r.Data = a.Data
				}
			} else if rec := k.records[r.Key]; rec != nil {
				r.Data, r.Tag.Version = rec.data, rec.version
			}
		})
	}
}

func (db *DB) hasExpired(a store.Attachment) bool {
	return a.Expires != 0 && a.Expires < db.now().UnixNano()
}

// Write implements [store.Backend].
func (c *Conn) Write(ctx context.Context, writes []*store.Write) {
	for _, w := range writes {
		w.Tag = store.Tag{}
		var notices []func()
		notices, w.Err = c.write(ctx, w)
		for _, notify := range notices {
			notify()
		}
	}
}

// write returns the callbacks that are owed, to be called without the lock.
func (c *Conn) write(ctx context.Context, w *store.Write) (notices []func(), err error) {
	db := c.db
	db.mu.Lock()
	defer db.mu.Unlock()
	proceed, err := c.begin(ctx, OpWrite)
	if !proceed {
		return nil, err
	}
	if refusal := db.check(w); refusal != nil {
		return nil, cmp.Or(err, refusal)
	}
	if w.Claim != nil || w.Discard != "" {
		notices = db.writeOwn(db.kind(w.Kind), w)
	}
	for _, m := range w.Messages {
		db.append(m, db.now().UnixNano())
	}
	for _, r := range w.Replies {
		notices = append(notices, db.route(r)...)
	}
	return notices, err
}

// check returns why w must not be stored. The caller holds the lock.
func (db *DB) check(w *store.Write) error {
	if len(w.Statements) > 0 {
		return &store.RejectedError{Err: errors.New("durable: this engine has no SQL database")}
	}
	if w.Claim != nil && !w.Claim.(*Claim).isLatest() {
		return store.ErrConflict
	}
	k := db.view(w.Kind)
	var version uint64
	if rec := k.records[w.Key]; rec != nil {
		version = rec.version
	}
	if (w.Record != nil || w.Remove) && version != w.Prev.Version {
		return store.ErrConflict
	}
	if w.Discard != "" && k.deadIndex(w.Discard) < 0 {
		return store.ErrConflict
	}
	return nil
}

// writeOwn stores the parts of w that belong to its own kind. The caller holds the lock.
func (db *DB) writeOwn(k *kind, w *store.Write) (notices []func()) {
	if w.Record != nil || w.Remove {
		w.Tag.Version = db.setRecord(k, w.Key, w.Record, w.Summary)
		notices = db.watchersOf(w.Kind, w.Key)
	}
	if len(w.Consumed) > 0 {
		w.Claim.(*Claim).partition.remove(w.Consumed)
	}
	for _, a := range w.Attachments {
		if a.Data == nil {
			delete(k.attachments, a.AttachmentName)
		} else {
			k.attachments[a.AttachmentName] = a
		}
	}
	if w.Discard != "" {
		i := k.deadIndex(w.Discard)
		k.dead = slices.Delete(k.dead, i, i+1)
	}
	k.dead = append(k.dead, w.DeadLetters...)
	return notices
}

func (k *kind) deadIndex(id string) int {
	return slices.IndexFunc(k.dead, func(d store.DeadLetter) bool { return d.ID == id })
}

// setRecord stores or removes a record, and returns its version. The caller holds the lock.
func (db *DB) setRecord(k *kind, key string, data []byte, summary format.Summary) uint64 {
	p := k.partitionOf(key)
	if old := k.records[key]; old != nil && old.summary.Wake != 0 {
		i, _ := slices.BinarySearchFunc(p.wakes, wake{old.summary.Wake, key}, wake.compare)
		p.wakes = slices.Delete(p.wakes, i, i+1)
	}
	if data == nil {
		delete(k.records, key)
		return 0
	}
	if summary.Wake != 0 {
		w := wake{summary.Wake, key}
		i, _ := slices.BinarySearchFunc(p.wakes, w, wake.compare)
		p.wakes = slices.Insert(p.wakes, i, w)
	}
	db.serial++
	k.records[key] = &record{data, summary, db.serial}
	return db.serial
}

// append adds a message to its inbox. The caller holds the lock.
func (db *DB) append(m store.Message, stored int64) {
	p := db.kind(m.Kind).partitionOf(m.Key)
	db.serial++
	p.inbox = append(p.inbox, message{store.Delivery{Position: format.Position{db.serial}, Stored: stored, Data: m.Data}, m.Key})
	if p.claim != nil {
		p.claim.notify()
	}
}

// search returns the index of the first message that is not before serial.
func (p *partition) search(serial uint64) (i int, found bool) {
	return slices.BinarySearchFunc(p.inbox, serial, func(m message, serial uint64) int { return cmp.Compare(m.Position[0], serial) })
}

func (p *partition) remove(positions []format.Position) {
	for _, position := range positions {
		// Messages are mostly consumed from the front, so that is the part to move.
		if i, found := p.search(position[0]); found {
			copy(p.inbox[1:i+1], p.inbox[:i])
			p.inbox[0] = message{}
			p.inbox = p.inbox[1:]
		}
	}
}
