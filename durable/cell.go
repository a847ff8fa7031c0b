package durable

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/machine"
)

// A world is what surrounds the cells of a host or a Driver.
type world struct {
	home     string
	limit    int
	idWindow time.Duration
	now      func() time.Time
	reply    func(format.Reply)
	calls    *switchboard
	log      *slog.Logger
}

// A letter is one that has been read from an inbox.
type letter struct {
	*format.Letter
	pos    format.Position
	stored int64 // when, by the server's clock
	by     int64 // timeouts that are due by this precede it
	seen   bool  // its id is among those that were spilled from the record
}

// newLetter places l among the key's timeouts: behind those whose deadline came
// before it was stored. None is early by the host's own clock, now.
func newLetter(l *format.Letter, pos format.Position, stored, now time.Time) letter {
	return letter{Letter: l, pos: pos, stored: stored.UnixNano(), by: min(max(stored.UnixNano(), l.At), now.UnixNano())}
}

// A cell applies letters to one key's record. It does no I/O and starts no
// goroutine: its owner calls advance, and in time seal, and commits the result.
type cell[S comparable, D, E any] struct {
	*world
	kind *kind[S, D, E]
	ctx  context.Context // for callbacks
	key  string
	self machine.Ref[E]

	// mu guards what follows. The owner holds it, and the cell lets go of it
	// while callbacks run, so that earlier steps can be committed meanwhile.
	mu        sync.Mutex
	rec       format.Record      // as of the latest step
	fx        effects[E]         // since the latest seal
	running   map[string]bool    // the ids of the tasks that were started here
	marked    bool               // storage lists the key as having tasks
	inherited uint64             // the sequence number of rec as read, until its replies are sent or replaced
	failure   failure            // of attempts at the step in hand
	live      *instance[S, D, E] // rec, decoded; or nil
	broken    error              // why it cannot be decoded
	brokenAt  format.Position    // for which letter that was tried
}

// maxTries is how often a callback may panic over one event.
const maxTries = 3

type failure struct {
	tries   int
	err     error // not nil once it is time to give up
	culprit *origin
}

func (c *cell[S, D, E]) adopt(rec format.Record) {
	c.rec, c.marked = rec, len(rec.Tasks) > 0
	c.rec.Stamp, c.rec.Key = format.Now, []byte(c.key)
}

// tooNew returns why l must be left for a newer host, or nil.
func (c *cell[S, D, E]) tooNew(l *letter) error {
	if v := max(c.rec.Version, l.Version); v > c.kind.Version {
		return newerVersion(v, c.kind.Version)
	}
	return nil
}

// advance does one piece of the work for l, and reports whether that was the
// last. If a callback calls runtime.Goexit, it can be called again all the same.
func (c *cell[S, D, E]) advance(l *letter) (done bool) {
	if l.pos[0] < c.inherited {
		// The record's writer left this letter, so it may have died before replying.
		c.fx.replies, c.inherited = append(c.fx.replies, c.rec.Replies...), 0
	}
	if !c.rec.Cursor.Before(l.pos) {
		return true
	}
	if c.brokenAt != l.pos {
		c.broken = nil
	}
	due := len(c.rec.Timers) > 0 && c.rec.Timers[0].Deadline <= l.by
	if c.live == nil && c.broken == nil && c.runs() && (due || l.Op != format.Delete && l.Op != format.Wake) {
		c.brokenAt = l.pos
		c.load()
		return false
	}
	if due && c.broken == nil {
		c.expire(l.by)
		return false
	}
	if done = c.apply(l); done && l.Op != format.Wake && (c.fx.dirty || l.Op == format.Handle || l.Op == format.Delete) {
		c.rec.Cursor, c.fx.dirty, c.fx.forget = l.pos, true, false
	}
	c.fx.clock = l.stored
	return done
}

// runs reports whether there is a machine that has not stopped.
func (c *cell[S, D, E]) runs() bool { return c.rec.Exists() && !c.rec.Final }

func (c *cell[S, D, E]) apply(l *letter) (done bool) {
	if l.ID != "" && (l.seen || slices.ContainsFunc(c.rec.IDs, func(id format.ID) bool { return id.ID == l.ID && id.Until > l.stored })) {
		c.fx.refuse(l.Calls, ErrDuplicate)
		return true
	}
	switch done = true; l.Op {
	case format.Handle:
		done = c.deliver(l)
	case format.Delete:
		c.delete()
	case format.Wake:
		c.woken(l)
	case format.Done:
		c.finish(l.Task)
	case format.Lost:
		if c.running[l.Task] {
			delete(c.running, l.Task)
			c.fx.cancel = append(c.fx.cancel, l.Task)
		}
		fallthrough
	case format.Resume:
		done = c.resume()
	}
	if done && l.ID != "" {
		c.rec.IDs = append(c.rec.IDs, format.ID{ID: l.ID, Until: later(l.stored, c.idWindow)})
	}
	return done
}

func (c *cell[S, D, E]) deliver(l *letter) (done bool) {
	task := c.taskIndex(l.Task)
	stale := l.Task != "" && task < 0
	if stale && !c.runs() || task >= 0 && l.N <= c.rec.Tasks[task].Emitted {
		return true
	}
	var err error
	switch {
	case c.broken != nil:
		err = c.broken
	case c.rec.Final:
		err = stopped(c.rec.Err.Err())
	case !c.rec.Exists():
		if done, err = c.try(func(in *instance[S, D, E]) error { return in.create(l.Event) }); err == nil {
			return false
		}
	case stale:
		done, err = c.try(func(in *instance[S, D, E]) error { return in.discard(l.Event) })
	default:
		done, err = c.try(func(in *instance[S, D, E]) error { return in.receive(l.Event) })
	}
	if err != nil {
		c.bury(l.Event, err)
		done = true
	}
	if task = c.taskIndex(l.Task); done && task >= 0 {
		c.rec.Tasks[task].Emitted = l.N
	}
	return done
}

func stopped(reason error) error {
	if reason == nil {
		return machine.ErrStopped
	}
	return fmt.Errorf("%w: %w", machine.ErrStopped, reason)
}

// bury makes ev a dead letter, and fails its calls.
func (c *cell[S, D, E]) bury(ev format.Event, err error) {
	c.fx.refuse(ev.Calls, err)
	c.fx.dead = append(c.fx.dead, format.DeadLetter{
		Stamp: format.Now, Key: c.rec.Key, Event: ev, Err: *format.FaultOf(err), Time: c.now().UnixNano(),
	})
	c.fx.bytes, c.fx.dirty = c.fx.bytes+ev.Size()+len(c.key), true
}

// expire handles the first timeout.
func (c *cell[S, D, E]) expire(by int64) {
	_, err := c.try(func(in *instance[S, D, E]) error { return in.expire(by) })
	if err == nil {
		return
	}
	t := c.rec.Timers[0]
	c.bury(t.Event, err)
	c.rec.Timers, c.live = c.rec.Timers[1:], nil
	if t.Kind == "every" {
		t.Deadline = later(c.now().UnixNano(), time.Duration(t.After))
		i, _ := slices.BinarySearchFunc(c.rec.Timers, t.Deadline, func(u format.Timer, deadline int64) int {
			if u.Deadline <= deadline {
				return -1
			}
			return 1
		})
		c.rec.Timers = slices.Insert(c.rec.Timers, i, t)
	}
}

// woken deals with a wake-up once the timeouts that were due have been handled.
// It is harmless to repeat, and so does not move the cursor.
func (c *cell[S, D, E]) woken(l *letter) {
	if c.rec.Wake == 0 || l.At < c.rec.Wake {
		return
	}
	if !c.rec.Exists() && !c.fx.dirty && c.keepUntil() <= l.stored {
		c.fx.forget = true
	}
	if len(c.rec.Timers) > 0 || !c.rec.Exists() {
		c.fx.dirty = true
	}
	c.rec.Wake = 0
}

func (c *cell[S, D, E]) delete() {
	err := fmt.Errorf("%w: the key was deleted", machine.ErrStopped)
	c.fx.refuse(c.rec.Calls, err)
	for _, ev := range c.rec.Postponed {
		c.fx.refuse(ev.Calls, err)
	}
	for _, t := range c.rec.Timers {
		c.fx.refuse(t.Event.Calls, err)
	}
	c.replace(format.Machine{})
	c.live, c.broken = nil, nil
}

// replace makes m the machine, and cancels the tasks that it no longer has.
func (c *cell[S, D, E]) replace(m format.Machine) {
	c.rec.Machine, c.fx.dirty, c.fx.forget = m, true, false
	if len(c.running) == 0 {
		return
	}
	kept := make(map[string]bool, len(m.Tasks))
	for _, t := range m.Tasks {
		kept[t.ID] = true
	}
	for id := range c.running {
		if !kept[id] {
			delete(c.running, id)
			c.fx.cancel = append(c.fx.cancel, id)
		}
	}
}

func (c *cell[S, D, E]) taskIndex(id string) int {
	if id == "" {
		return -1
	}
	return slices.IndexFunc(c.rec.Tasks, func(t format.Task) bool { return t.ID == id })
}

func (c *cell[S, D, E]) finish(id string) {
	if i := c.taskIndex(id); i >= 0 {
		c.rec.Tasks = slices.Delete(c.rec.Tasks, i, i+1)
		c.replace(c.rec.Machine)
		if c.live != nil {
			c.live.finish(id)
		}
	}
}

// resume gives Kind.Resume the tasks that are recorded but were not started here.
func (c *cell[S, D, E]) resume() (done bool) {
	lost := slices.DeleteFunc(slices.Clone(c.rec.Tasks), func(t format.Task) bool { return c.running[t.ID] })
	if len(lost) == 0 {
		return true
	}
	err := c.broken
	if err == nil {
		done, err = c.try(func(in *instance[S, D, E]) error { return in.resume(lost) })
	}
	if err != nil {
		c.log.Error("durable tasks not resumed until the key next moves", "key", logKey(c.key), "error", err)
	}
	return done || err != nil
}

func logKey(key string) string { return key[:min(len(key), 200)] }
