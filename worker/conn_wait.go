package worker

import (
	"os"
	"sync"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// Every wait on a Conn is the same loop, under the Conn's lock:
//
//  1. Check for cancellation, Close and the deadline.
//  2. Try the socket. If it would block, ask it to report when that may change.
//  3. Wait among the direction's waiters, all of whom are woken by any change.

// A direction is the waiters and the deadline of either reads or writes. The
// Conn's lock guards it.
type direction struct {
	tasks      list.List[*Task]
	goroutines *sync.Cond // made on demand
	deadline   *deadline  // made on demand
}

type deadline struct {
	at     time.Time // zero if there is none
	passed bool
	timer  *time.Timer // made on demand, and running while at is in the future
}

// What a call on a socket counts for against turnBudget. It is a system call,
// which takes far longer than a call on a Chan, and longer still with many bytes.
const (
	stepsPerSocketCall = 16
	bytesPerStep       = 4096
)

// beginConnCall is beginCall for a task that may be nil.
func (t *Task) beginConnCall() {
	sched.Enter()
	if t != nil {
		t.beginCall()
	}
}

// chargeSocketCall counts a system call that moved n bytes, so that a connection
// which is always ready soon has to let others run. t may be nil.
func (t *Task) chargeSocketCall(n int) {
	if t != nil {
		t.steps += stepsPerSocketCall + n/bytesPerStep
	}
}

// interruptionLocked is step 1: it returns why a call by t may not go on, or nil.
func (c *Conn) interruptionLocked(t *Task, d *direction) error {
	switch {
	case t != nil && t.scope.Err() != nil:
		return abort.Check(t.scope)
	case c.state != connOpen:
		return c.closedError(c.opName(d))
	case d.deadline != nil && d.deadline.passed:
		return c.opError(c.opName(d), os.ErrDeadlineExceeded)
	}
	return nil
}

func (c *Conn) opName(d *direction) string {
	if d == &c.in {
		return "read"
	}
	return "write"
}

// workerOf returns the worker that should poll the socket for t, or nil if any
// will do.
func (c *Conn) workerOf(t *Task) *worker {
	if t == nil || t.pool != c.pool {
		return nil
	}
	return t.home.Load()
}

// waitLocked is step 3. It also returns when t is cancelled, and may return for no
// reason. Like sync.Cond.Wait, it unlocks c.mu while it waits.
//
// Cancellation wakes a task only once. So a caller that does not check for it, and
// waits again, does not spin.
func (c *Conn) waitLocked(t *Task, d *direction) {
	if t == nil {
		if d.goroutines == nil {
			d.goroutines = sync.NewCond(&c.mu)
		}
		g := sched.Current()
		g.Block("waits for", sched.Who{Kind: "Conn", ID: c})
		d.goroutines.Wait()
		if g.Simulated() {
			c.mu.Unlock()
			g.Resume()
			c.mu.Lock()
		}
		return
	}
	d.tasks.PushBack(&t.listWait)
	c.mu.Unlock()
	announceWait("waits for", "Conn", c)
	t.park()
	c.mu.Lock()
	d.tasks.Remove(&t.listWait)
}

// hasWaiters reports false only if nobody waits in waitLocked.
func (d *direction) hasWaiters() bool { return d.tasks.Front() != nil || d.goroutines != nil }

// wakeAll wakes those that wait in waitLocked.
func (d *direction) wakeAll() {
	for e := d.tasks.Front(); e != nil; e = d.tasks.Front() {
		d.tasks.Remove(e)
		e.Value.wake()
	}
	if d.goroutines != nil {
		d.goroutines.Broadcast()
	}
}

// wakeLocked wakes everything that waits in one direction, Frames included.
func (c *Conn) wakeLocked(d *direction) {
	d.wakeAll()
	if d == &c.in {
		for e := range c.framers.All() {
			e.Value.wakeLocked()
		}
	}
}

// SetDeadline sets the deadlines of both reads and writes.
func (c *Conn) SetDeadline(t time.Time) error {
	if err := c.setDeadline(&c.in, t); err != nil {
		return err
	}
	return c.setDeadline(&c.out, t)
}

// SetReadDeadline makes every read fail from t on, those that are waiting and
// [Frames] included, until the deadline is set again. The zero Time is none.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setDeadline(&c.in, t) }

// SetWriteDeadline is [Conn.SetReadDeadline] for Write. It does not affect
// TryWrite, which never waits.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(&c.out, t) }

func (c *Conn) setDeadline(d *direction, at time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state != connOpen {
		return c.closedError("set")
	}
	if at.IsZero() {
		d.clearDeadline()
		return nil
	}
	if d.deadline == nil {
		d.deadline = new(deadline)
	}
	d.deadline.at = at
	c.checkDeadlineLocked(d)
	return nil
}

// checkDeadlineLocked wakes the waiters if the deadline has passed, and otherwise
// sets its timer. It goes by the clock, so a timer that fires late for an earlier
// deadline does no harm.
func (c *Conn) checkDeadlineLocked(d *direction) {
	dl := d.deadline
	if dl.at.IsZero() {
		return
	}
	left := time.Until(dl.at)
	dl.passed = left <= 0
	switch {
	case dl.passed:
		c.wakeLocked(d)
	case dl.timer != nil:
		dl.timer.Reset(left)
	default:
		dl.timer = sched.AfterFunc(left, timerWho, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.checkDeadlineLocked(d)
		})
	}
}

func (d *direction) clearDeadline() {
	dl := d.deadline
	if dl == nil {
		return
	}
	dl.at = time.Time{}
	dl.passed = false
	if dl.timer != nil {
		dl.timer.Stop()
	}
}
