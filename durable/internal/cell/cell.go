package cell

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/hook/observe"
	"github.com/heddle-go/heddle/machine"
)

// An Env is what surrounds the cells of one host or Driver. Its functions may be
// called from any goroutine.
type Env struct {
	Home     string // as [Outbox.Home]
	Limit    int    // the size of the largest message
	IDWindow time.Duration
	Now      func() time.Time
	Log      *slog.Logger
	Observer observe.DurableObserver // or nil
	Calls    *Calls

	// Reply sends a result to its caller, in whatever process that is.
	Reply func(format.Reply)

	// Post stores a message for a key of any kind. It does not wait, and the
	// message is lost if the host dies first.
	Post func(kind, key string, message []byte)
}

// A Delivery is a message that is ready to be handled.
type Delivery struct {
	*format.Message

	// Spent is the message's id as it was spilled from the record, or nil. The
	// owner sets it if [Cell.NeedsID] says so.
	Spent *format.ID

	storedAt int64 // by the clock of storage
	dueBy    int64 // deadlines up to this come before the message
}

// NewDelivery places m among the key's deadlines: behind those that came before
// it was stored, as long as they have also come by the host's own clock.
func NewDelivery(m *format.Message, stored, now time.Time) Delivery {
	dueBy := min(max(stored.UnixNano(), m.At), now.UnixNano())
	return Delivery{Message: m, storedAt: stored.UnixNano(), dueBy: dueBy}
}

// A Cell is the record of one key, and the rules that change it.
type Cell struct {
	env      *Env
	settings *Settings
	kind     cellKind
	ctx      context.Context
	key      string

	// Mu guards the fields below, and the owner holds it to call any method.
	// Advance releases it while the user's code runs, so that earlier steps can be
	// sealed and committed meanwhile. Whenever it is free, rec, contents and effects
	// are those after a whole number of steps. The owner sets it before any use.
	Mu sync.Locker

	rec      format.Record // its Machine is zero: see contents
	contents contents
	effects  effects // since the last Seal

	// Only Advance uses these.
	instance instance        // contents, decoded; or nil
	message  *format.Message // the one that it has begun, or nil
	failure  failure         // of the tries at that message's next step
	loadErr  error           // why contents could not be decoded, for the latest message
}

// Adopt gives the cell its stored record, which is zero if there is none.
func (c *Cell) Adopt(rec format.Record) {
	c.contents = newContents(rec.Machine)
	c.rec = rec
	c.rec.Stamp = format.Now
	c.rec.Key = []byte(c.key)
	c.rec.Machine = format.Machine{}
}

// Record returns the record as of the latest step. It is valid until the next.
func (c *Cell) Record() format.Record {
	rec := c.rec
	rec.Machine = c.contents.flatten()
	return rec
}

// TooNew returns why d must be left for a newer host, or nil.
func (c *Cell) TooNew(d *Delivery) error {
	version := max(c.contents.Version, d.Version)
	if version > c.settings.Version {
		return newerVersion(version, c.settings.Version)
	}
	return nil
}

// Advance does one piece of the work for d, and reports whether that was the last.
// A piece has at most one step. If a callback calls runtime.Goexit, the cell is
// left locked and consistent, and another goroutine can go on with d.
func (c *Cell) Advance(d *Delivery) (done bool) {
	if c.message != d.Message {
		// Each message gets its own tries, even if the owner gave up on the last.
		c.message = d.Message
		c.failure, c.loadErr = failure{}, nil
	}
	done = c.advance(d)
	if done {
		c.effects.messages++
		c.message = nil
	}
	return done
}

func (c *Cell) advance(d *Delivery) (done bool) {
	if c.needsLoad(d) {
		c.load()
		return false
	}
	isDue := c.Deadline() <= d.dueBy
	// An upgrade would change the revision that a Force names, and that does its work.
	isForce := d.Op == format.Force && !isDue
	if c.instance != nil && c.instance.needsUpgrade() && !isForce {
		c.upgrade()
		return false
	}
	if isDue {
		c.meetDeadline()
		return false
	}

	done = c.apply(d)
	c.effects.clock = d.storedAt
	if done && c.mustBeRecorded(d.Op) {
		c.markChanged()
	}
	if done && c.effects.savepoint != nil {
		c.effects.savepoint.endsMessage = true
	}
	return done
}

// mustBeRecorded reports whether the record must show that a message is done. That
// costs a write, which is saved for those that did nothing and would do nothing
// again.
func (c *Cell) mustBeRecorded(op format.Op) bool {
	switch op {
	case format.Wake:
		return false
	case format.Resume, format.Done, format.Lost, format.Discard, format.Answer, format.Attempt, format.Failed:
		return c.effects.changed
	}
	return true
}

// apply does what d asks for, once earlier deadlines have been dealt with.
func (c *Cell) apply(d *Delivery) (done bool) {
	if spent := c.findID(d); spent != nil {
		switch {
		case d.Op != format.Answer:
			c.answerRepeat(*spent, d)
		case d.Final:
			c.freeID(d.ID)
		default:
			c.keepAnswer(*spent, d.Reply)
		}
		return true
	}
	switch d.Op {
	case format.Handle:
		return c.handle(d)
	case format.Retry:
		return c.retry(d)
	case format.Resume:
		return c.resume()
	case format.Lost:
		c.markLost(d.Task)
		return c.resume()
	case format.Force:
		return c.force(d)
	case format.Attempt:
		c.countAttempt(d)
	case format.Failed:
		c.attemptFailed(d)
	case format.Restart:
		c.retryActivity(d.Task)
	case format.Delete:
		c.spendID(d)
		c.delete()
	case format.Wake:
		c.wake(d)
	case format.Done:
		c.markReturned(d.Task)
	case format.Discard:
		c.forgetDeadLetter(d.Message)
	}
	return true
}

// handle gives the machine an event, from a sender or from a task.
func (c *Cell) handle(d *Delivery) (done bool) {
	task, isWanted := c.contents.tasks.get(d.Task)
	isCancelled := d.Task != "" && !isWanted
	isRepeat := isWanted && d.Op == format.Handle && task.hasEmitted(d.N)
	if isRepeat || isCancelled && !c.contents.isRunning() {
		return true
	}

	j := job{cause: byEvent, event: d.Event, delivery: d}
	var err error
	switch {
	case c.loadErr != nil:
		err = c.loadErr
	case c.contents.Final:
		err = stoppedError(c.contents.Err.Err())
	case !c.contents.Exists():
		// Init is a step of its own. The event's step comes with the next piece.
		_, err = c.try(job{cause: byInit, event: d.Event})
	case isCancelled:
		j.cause = byDrop
		done, err = c.try(j)
	default:
		j.event = c.routeCall(d.Event)
		done, err = c.try(j)
	}
	if err != nil {
		c.deadLetterMessage(d.Message, err)
		done = true
	}
	if done {
		c.countEmit(d.Message)
	}
	return done
}

// delete removes the machine. It runs no callback.
func (c *Cell) delete() {
	err := fmt.Errorf("%w: the key was deleted", machine.ErrStopped)
	m := c.contents.flatten()
	c.failCalls(m.Calls, err)
	for _, ev := range m.Postponed {
		c.failCalls(ev.Calls, err)
	}
	for _, t := range m.Timers {
		c.failCalls(t.Event.Calls, err)
	}
	for t := range c.contents.tasks.all() {
		c.failCalls(t.Activity.Calls, err)
		c.stop(&t)
	}
	c.contents = contents{}
	c.instance, c.loadErr = nil, nil
	c.effects.deleted = true
	c.effects.history = nil
	c.markChanged()
}

func (c *Cell) now() int64 { return c.env.Now().UnixNano() }
