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

	"github.com/heddle-go/heddle/durable/internal/cell"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/machine"
)

// A Driver tests a [Kind] with no server, goroutines or real time. It applies a
// host's rules to the same stored form. Tasks are recorded but not run:
// [Driver.Emit] and [Driver.EndTask] stand in for them.
//
// Its methods, and those of its refs, return when every machine is at rest. Use
// it from one goroutine.
type Driver[S comparable, D, E any] struct {
	env    cell.Env
	kind   *cell.TypedKind[S, D, E]
	sender *cell.Sender
	clock  time.Time
	queue  fifo.Queue[*cell.Delivery]
	busy   bool                  // the queue is being worked on
	cells  map[string]*cell.Cell // what a host has in memory

	// What a server stores. A record is encoded only when it is needed, so that a
	// burst of steps on a large machine does not encode it for each.
	seq       uint64
	records   map[string][]byte
	unencoded map[string]bool
	spilled   map[[2]string]format.ID
	dead      []deadLetterEntry
	deadCount int

	afterCommit func() // set only by this package's tests
}

type deadLetterEntry struct {
	id string
	format.DeadLetter
}

// driverLimit is the limit on sizes that a server has by default.
const driverLimit = 1<<20 - 64<<10

// NewDriver returns a driver that has no machines yet, or the error that [Host]
// would. Its clock starts at midnight UTC on 1 January 2000. It logs nothing:
// what goes wrong shows in [Driver.DeadLetters].
func NewDriver[S comparable, D, E any](k Kind[S, D, E]) (*Driver[S, D, E], error) {
	check(k.Spec != nil, "NewDriver with a nil Kind.Spec")
	d := &Driver[S, D, E]{
		clock: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC),
		cells: map[string]*cell.Cell{}, records: map[string][]byte{}, unencoded: map[string]bool{}, spilled: map[[2]string]format.ID{},
	}
	calls := cell.NewCalls("driver")
	out := driverOutbox{fmt.Sprintf("%p", d), d.accept}
	d.sender = &cell.Sender{Outbox: out, Kind: k.Name, Calls: calls, Limit: driverLimit}
	d.env = cell.Env{
		Home: out.home, Limit: driverLimit, IDWindow: defaultIDWindow, Now: d.Now, Calls: calls,
		Log:   slog.New(slog.DiscardHandler),
		Reply: func(r format.Reply) { calls.Answer(r) },
		Post:  func(_, _ string, message []byte) { d.accept(message) },
	}
	var err error
	d.kind, err = compile(k, d.sender)
	if err != nil {
		return nil, err
	}
	return d, nil
}

// A driverOutbox is the cell.Outbox of a Driver.
type driverOutbox struct {
	home   string
	accept func(message []byte)
}

func (o driverOutbox) Home() string         { return o.home }
func (o driverOutbox) Partition(string) int { return 0 }

func (o driverOutbox) Store(_ context.Context, _ string, message []byte, _ func(error)) error {
	o.accept(message)
	return nil
}

// Ref is [Fleet.Ref]. A call that is not answered at once would wait for ever in
// machine.Call, so use machine.Ask for those.
func (d *Driver[S, D, E]) Ref(key string) machine.Ref[E] { return d.kind.Ref(key) }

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
	return d.sender.Send(ctx, key, format.Message{Op: format.Delete}, nil)
}

// Load is [Fleet.Load].
func (d *Driver[S, D, E]) Load(key string) (Record[S, D], error) {
	return recordOf(d.kind, key, new(d.stored(key)))
}

// DeadLetters returns the dead letters so far, oldest first.
func (d *Driver[S, D, E]) DeadLetters() (all []DeadLetter) {
	for _, entry := range d.dead {
		all = append(all, deadLetter(entry.id, &entry.DeadLetter))
	}
	return all
}

// Retry is [Fleet.Retry].
func (d *Driver[S, D, E]) Retry(id string) error {
	dead, err := d.takeDeadLetter(id)
	if err != nil {
		return err
	}
	d.run(string(dead.Key), cell.RetryMessage(dead))
	return nil
}

// Discard is [Fleet.Discard].
func (d *Driver[S, D, E]) Discard(id string) error {
	dead, err := d.takeDeadLetter(id)
	if err != nil {
		return err
	}
	if m, needed := cell.DiscardMessage(dead); needed {
		d.run(string(dead.Key), m)
	}
	return nil
}

func (d *Driver[S, D, E]) takeDeadLetter(id string) (*format.DeadLetter, error) {
	i := slices.IndexFunc(d.dead, func(entry deadLetterEntry) bool { return entry.id == id })
	if i < 0 {
		return nil, fmt.Errorf("%w: dead letter %.80q", ErrNotFound, id)
	}
	dead := d.dead[i].DeadLetter
	d.dead = slices.Delete(d.dead, i, i+1)
	return &dead, nil
}

// Tasks returns the names of the key's tasks in the order started, with "" for a
// state task.
func (d *Driver[S, D, E]) Tasks(key string) (names []string) {
	for t := range d.cell(key).Tasks() {
		names = append(names, string(t.Name))
	}
	return names
}

// Emit has the key's task of that name emit ev. It fails with [ErrNotFound] if
// there is no such task.
func (d *Driver[S, D, E]) Emit(key, task string, ev E) error {
	t, err := d.findTask(key, task)
	if err != nil {
		return err
	}
	m, err := d.kind.EmitMessage(t, ev)
	if err != nil {
		return err
	}
	return d.sender.Send(context.Background(), key, m, nil)
}

// EndTask has the key's task of that name return. Until then a [Driver.Crash]
// loses it, even if it has emitted its result. It fails with [ErrNotFound] if
// there is no such task.
func (d *Driver[S, D, E]) EndTask(key, task string) error {
	t, err := d.findTask(key, task)
	if err != nil {
		return err
	}
	d.run(key, format.Message{Op: format.Done, Task: t.ID})
	return nil
}

func (d *Driver[S, D, E]) findTask(key, name string) (format.Task, error) {
	for t := range d.cell(key).Tasks() {
		if string(t.Name) == name {
			return t, nil
		}
	}
	return format.Task{}, fmt.Errorf("%w: key %.80q has no task %.80q", ErrNotFound, key, name)
}

// Now returns the time on the driver's clock.
func (d *Driver[S, D, E]) Now() time.Time { return d.clock }

// Advance moves the clock on, stopping at each deadline to handle its timeout.
func (d *Driver[S, D, E]) Advance(by time.Duration) {
	check(by >= 0, "Advance(%v) is negative", by)
	end := d.clock.Add(by)
	for {
		key, at := d.firstDeadline()
		if at == math.MaxInt64 || time.Unix(0, at).After(end) {
			d.clock = end
			return
		}
		d.clock = time.Unix(0, max(at, d.clock.UnixNano())).UTC()
		d.run(key, format.Message{Op: format.Wake, At: at})
	}
}

func (d *Driver[S, D, E]) firstDeadline() (first string, at int64) {
	at = math.MaxInt64
	for key := range d.records {
		deadline := d.cell(key).Deadline()
		if deadline < at || deadline == at && key < first {
			first, at = key, deadline
		}
	}
	return first, at
}

// Crash loses all that has not been stored, as the death of a host does, and
// then has a new host take over: it calls Resume for each machine that had tasks.
// Callers are elsewhere, and go on waiting.
func (d *Driver[S, D, E]) Crash() {
	for key := range d.unencoded {
		d.encoded(key)
	}
	clear(d.cells)
	for _, key := range slices.Sorted(maps.Keys(d.records)) {
		if len(d.stored(key).Tasks) > 0 {
			d.run(key, format.Message{Op: format.Resume})
		}
	}
}

// encoded returns the key's stored record, or nil.
func (d *Driver[S, D, E]) encoded(key string) []byte {
	if d.unencoded[key] {
		data, err := d.cells[key].Encode()
		check(err == nil, "the driver cannot encode a record: %v", err)
		d.records[key] = data
		delete(d.unencoded, key)
	}
	return d.records[key]
}

func (d *Driver[S, D, E]) stored(key string) format.Record {
	data := d.encoded(key)
	if data == nil {
		return format.Record{}
	}
	rec, err := format.Decode[format.Record](data)
	check(err == nil, "the driver wrote a record that it cannot read: %v", err)
	return rec
}

func (d *Driver[S, D, E]) cell(key string) *cell.Cell {
	c := d.cells[key]
	if c == nil {
		c = d.kind.NewCell(context.Background(), &d.env, key)
		c.Adopt(d.stored(key), 0)
		d.cells[key] = c
	}
	return c
}

func (d *Driver[S, D, E]) accept(encoded []byte) {
	batch, err := format.Decode[format.Batch](format.EncodeBatch(encoded))
	check(err == nil, "the driver wrote a message that it cannot read: %v", err)
	d.run(string(batch.Messages[0].Key), batch.Messages[0])
}

// run queues m and, unless it was sent by a callback, handles all that is queued.
func (d *Driver[S, D, E]) run(key string, m format.Message) {
	m.Key = []byte(key)
	d.seq++
	d.queue.Push(new(cell.NewDelivery(&m, format.Position{d.seq}, d.clock, d.clock)))
	if d.busy {
		return
	}
	d.busy = true
	defer func() { d.busy = false }()
	for d.queue.Len() > 0 {
		delivery := d.queue.Pop()
		for done := false; !done; {
			done = d.advance(delivery)
		}
	}
}

// advance does one piece of the work for a message, and commits it.
func (d *Driver[S, D, E]) advance(delivery *cell.Delivery) (done bool) {
	key := string(delivery.Key)
	c := d.cell(key)
	c.Mu.Lock()
	defer c.Mu.Unlock()
	if id, ok := d.spilled[[2]string{key, delivery.ID}]; ok {
		delivery.Spent = &id
	}
	done = c.Advance(delivery)
	commit := c.Seal(0)
	if commit.Changed {
		d.records[key] = nil
		d.unencoded[key] = true
	}
	for _, id := range commit.SpilledIDs {
		d.spilled[[2]string{key, id.ID}] = id
	}
	for _, dead := range commit.Dead {
		d.deadCount++
		d.dead = append(d.dead, deadLetterEntry{strconv.Itoa(d.deadCount), dead})
	}
	for _, m := range commit.Mail {
		d.accept(m.Message)
	}
	c.Release(commit)
	if commit.Changed && d.afterCommit != nil {
		d.afterCommit()
	}
	return done
}
