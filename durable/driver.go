package durable

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/machine"
)

// A Driver tests a [Kind] with no server, goroutines or real time. It applies a
// host's rules to the same stored form. Tasks are recorded but not run:
// [Driver.Emit] stands in for them.
//
// Its methods, and those of its refs, return when every machine is at rest. Use
// it from one goroutine.
type Driver[S comparable, D, E any] struct {
	world  world
	kind   *kind[S, D, E]
	office *office[E]
	clock  time.Time
	queue  []*letter
	busy   bool
	cells  map[string]*cell[S, D, E] // what a host has in memory

	// What a server stores.
	seq     uint64
	records map[string][]byte
	spilled map[[2]string]int64
	dead    []DeadLetter

	afterCommit func() // set only by this package's tests
}

// driverLimit is the limit on sizes that a server has by default.
const driverLimit = 1<<20 - 64<<10

// NewDriver returns a driver that has no machines yet, or the error that [Host]
// would. Its clock starts at midnight UTC on 1 January 2000. It logs nothing:
// what goes wrong shows in [Driver.DeadLetters].
func NewDriver[S comparable, D, E any](k Kind[S, D, E]) (*Driver[S, D, E], error) {
	check(k.Spec != nil, "NewDriver with a nil Kind.Spec")
	compiled, err := compile(k)
	if err != nil {
		return nil, err
	}
	d := &Driver[S, D, E]{
		kind: compiled, clock: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC),
		cells: map[string]*cell[S, D, E]{}, records: map[string][]byte{}, spilled: map[[2]string]int64{},
	}
	calls := newSwitchboard("driver")
	d.world = world{
		limit: driverLimit, idWindow: defaultIDWindow, now: d.Now, calls: calls,
		reply: func(r format.Reply) { calls.answer(r) }, log: slog.New(slog.DiscardHandler),
	}
	d.office = &office[E]{pigeonhole{fmt.Sprintf("%p", d), d.accept}, compiled.encodeEvent, calls, driverLimit}
	d.world.home = d.office.home()
	return d, nil
}

// A pigeonhole is the carrier of a Driver.
type pigeonhole struct {
	id     string
	accept func(letter []byte) error
}

func (p pigeonhole) home() string        { return p.id }
func (p pigeonhole) inbox(string) string { return "" }

func (p pigeonhole) carry(_ context.Context, _ string, letter []byte, _ func(error)) error {
	return p.accept(letter)
}

// Ref is [Fleet.Ref]. A call that is not answered at once would wait for ever in
// machine.Call, so use machine.Ask for those.
func (d *Driver[S, D, E]) Ref(key string) machine.Ref[E] { return ref[E]{d.office, key} }

// Send sends events to key, one at a time.
func (d *Driver[S, D, E]) Send(key string, evs ...E) error {
	for _, ev := range evs {
		if err := d.Ref(key).Send(context.Background(), ev); err != nil {
			return err
		}
	}
	return nil
}

// Delete is [Fleet.Delete].
func (d *Driver[S, D, E]) Delete(ctx context.Context, key string) error {
	return d.office.post(ctx, key, format.Letter{Op: format.Delete}, nil)
}

// Load is [Fleet.Load].
func (d *Driver[S, D, E]) Load(key string) (Record[S, D], error) {
	return d.kind.record(key, new(d.stored(key)))
}

// DeadLetters returns the dead letters so far, oldest first.
func (d *Driver[S, D, E]) DeadLetters() []DeadLetter { return slices.Clone(d.dead) }

// Tasks returns the names of the key's tasks in the order started, with "" for a
// state task.
func (d *Driver[S, D, E]) Tasks(key string) (names []string) {
	for _, t := range d.stored(key).Tasks {
		names = append(names, string(t.Name))
	}
	return names
}

// Emit has the key's task of that name emit ev. It fails with [ErrNotFound] if
// there is no such task.
func (d *Driver[S, D, E]) Emit(key, task string, ev E) error {
	for _, t := range d.stored(key).Tasks {
		if string(t.Name) == task {
			stored, _, err := d.kind.encodeEvent(ev, d.world.calls.export)
			if err != nil {
				return err
			}
			return d.office.post(context.Background(), key, format.Letter{Event: stored, Task: t.ID, N: t.Emitted + 1}, nil)
		}
	}
	return fmt.Errorf("%w: key %.80q has no task %.80q", ErrNotFound, key, task)
}

// Now returns the time on the driver's clock.
func (d *Driver[S, D, E]) Now() time.Time { return d.clock }

// Advance moves the clock on, stopping at each deadline to handle its timeout.
func (d *Driver[S, D, E]) Advance(by time.Duration) {
	check(by >= 0, "Advance(%v) is negative", by)
	end := d.clock.Add(by)
	for {
		first, at := "", int64(math.MaxInt64)
		for key := range d.records {
			if deadline := d.cell(key).deadline(); deadline < at || deadline == at && key < first {
				first, at = key, deadline
			}
		}
		if at == math.MaxInt64 || time.Unix(0, at).After(end) {
			d.clock = end
			return
		}
		d.clock = time.Unix(0, max(at, d.clock.UnixNano())).UTC()
		d.run(&format.Letter{Key: []byte(first), Op: format.Wake, At: at})
	}
}

// Crash loses all that has not been stored, as the death of a host does, and
// then has a new host take over: it calls Resume for each machine that had tasks.
// Callers are elsewhere, and go on waiting.
func (d *Driver[S, D, E]) Crash() {
	clear(d.cells)
	for _, key := range slices.Sorted(maps.Keys(d.records)) {
		if len(d.stored(key).Tasks) > 0 {
			d.run(&format.Letter{Key: []byte(key), Op: format.Resume})
		}
	}
}

func (d *Driver[S, D, E]) stored(key string) (rec format.Record) {
	if data := d.records[key]; data != nil {
		var err error
		rec, err = format.Decode[format.Record](data)
		check(err == nil, "the driver wrote a record that it cannot read: %v", err)
	}
	return rec
}

func (d *Driver[S, D, E]) cell(key string) *cell[S, D, E] {
	c := d.cells[key]
	if c == nil {
		c = &cell[S, D, E]{world: &d.world, kind: d.kind, ctx: context.Background(), key: key, self: d.Ref(key)}
		c.adopt(d.stored(key))
		d.cells[key] = c
	}
	return c
}

func (d *Driver[S, D, E]) accept(encoded []byte) error {
	pack, err := format.Decode[format.Pack](format.Enclose(encoded))
	if err == nil {
		d.run(&pack.Letters[0])
	}
	return err
}

// run queues l and, unless it was sent by a callback, handles all that is queued.
func (d *Driver[S, D, E]) run(l *format.Letter) {
	d.seq++
	d.queue = append(d.queue, new(newLetter(l, format.Position{d.seq}, d.clock, d.clock)))
	if d.busy {
		return
	}
	d.busy = true
	defer func() { d.busy = false }()
	for len(d.queue) > 0 {
		if d.step(d.queue[0]) {
			d.queue = d.queue[1:]
		}
	}
}

// step does one piece of the work for l, and commits it.
func (d *Driver[S, D, E]) step(l *letter) (done bool) {
	key := string(l.Key)
	c := d.cell(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	l.seen = d.spilled[[2]string{key, l.ID}] > l.stored
	done = c.advance(l)
	out, err := c.seal(0)
	check(err == nil, "the driver cannot encode a record: %v", err)
	if out.record != nil {
		d.records[key] = out.record
	}
	for _, id := range out.spill {
		d.spilled[[2]string{key, id.ID}] = id.Until
	}
	for _, dead := range out.dead {
		d.dead = append(d.dead, deadLetter(strconv.Itoa(len(d.dead)+1), &dead))
	}
	for _, m := range out.mail {
		check(d.accept(m.letter) == nil, "the driver wrote a letter that it cannot read")
	}
	if c.release(&out); out.record != nil && d.afterCommit != nil {
		d.afterCommit()
	}
	return done
}
