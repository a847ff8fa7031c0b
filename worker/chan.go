package worker

import (
	"errors"
	"fmt"
	"sync"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// ErrClosed is the error of a Send to a closed [Chan], and of a Recv from one
// that is closed and drained.
var ErrClosed = errors.New("worker: channel is closed")

// A Chan is a first-in, first-out channel whose waits give the worker up. Any
// number of tasks may send and receive, on any workers of any pools.
//
// Once a task's context has ended, its Send and Recv return that cancellation
// and leave the Chan as it was, whether or not they would have had to wait. It
// can still drain the Chan with [Chan.TryRecv].
type Chan[T any] struct {
	capacity int // 0 if there is no limit

	// mu guards the fields below. Whenever it is free:
	//   - senders is empty unless the Chan is full;
	//   - for each value, a receiver has been woken or none is waiting;
	//   - nobody waits on a closed Chan.
	mu        sync.Mutex
	closed    bool
	values    fifo.Queue[T]
	receivers list.List[*Task]
	senders   list.List[sender[T]]

	_ cacheLine // inboxes for different workers tend to be made in one loop
}

// A sender waits for room. Whoever takes it off the list accepts its value, or
// refuses it by setting err.
type sender[T any] struct {
	task *Task
	v    T
	err  error
}

// NewChan returns a Chan with no limit on the values it holds.
func NewChan[T any]() *Chan[T] { return new(Chan[T]) }

// NewBoundedChan returns a Chan that holds up to capacity values. It panics if
// that is less than 1.
func NewBoundedChan[T any](capacity int) *Chan[T] {
	if capacity < 1 {
		panic(fmt.Sprintf("worker: NewBoundedChan with capacity %d: it must be at least 1", capacity))
	}
	return &Chan[T]{capacity: capacity}
}

// Send adds v, waiting in turn while the Chan is full. If it returns an error,
// [ErrClosed] or the task's cancellation, v was not added.
func (c *Chan[T]) Send(w *Task, v T) error {
	w.beginCall()
	if w.pool.simulated {
		sched.Yield("sends to", sched.Who{Kind: "Chan", ID: c})
	}
	if w.scope.Err() != nil {
		return abort.Check(w.scope)
	}
	var err error
	c.mu.Lock()
	switch {
	case c.closed:
		err = ErrClosed
	case c.fullLocked():
		err = c.sendWhenRoomLocked(w, v)
	default:
		c.addLocked(v)
	}
	c.mu.Unlock()
	return err
}

// sendWhenRoomLocked waits in line until a receiver accepts v. Like
// sync.Cond.Wait, it unlocks c.mu while it waits.
func (c *Chan[T]) sendWhenRoomLocked(w *Task, v T) error {
	e := &list.Element[sender[T]]{Value: sender[T]{task: w, v: v}}
	c.senders.PushBack(e)
	for e.Listed() && w.scope.Err() == nil {
		c.mu.Unlock()
		announceWait("waits for room in", "Chan", c)
		w.park()
		c.mu.Lock()
	}
	unanswered := c.senders.Remove(e)
	if unanswered {
		return abort.Check(w.scope)
	}
	return e.Value.err
}

// TrySend adds v unless the Chan is full or closed, and reports whether it did.
// It never waits, and may be called from any goroutine.
func (c *Chan[T]) TrySend(v T) bool {
	sched.Enter()
	c.mu.Lock()
	ok := !c.closed && !c.fullLocked()
	if ok {
		c.addLocked(v)
	}
	c.mu.Unlock()
	return ok
}

// Recv removes the oldest value, waiting until there is one. Its error is the
// task's cancellation, or [ErrClosed] once the Chan is closed and drained.
func (c *Chan[T]) Recv(w *Task) (v T, err error) {
	w.beginCall()
	if w.pool.simulated {
		sched.Yield("receives from", sched.Who{Kind: "Chan", ID: c})
	}
	for {
		c.mu.Lock()
		c.receivers.Remove(&w.listWait) // it is still listed if something else woke it
		switch {
		case w.scope.Err() != nil:
			if c.values.Len() > 0 {
				c.wakeReceiverLocked() // in case this task was woken for that value
			}
			c.mu.Unlock()
			return v, abort.Check(w.scope)
		case c.values.Len() > 0:
			v = c.takeLocked()
			c.mu.Unlock()
			return v, nil
		case c.closed:
			c.mu.Unlock()
			return v, ErrClosed
		}
		c.receivers.PushBack(&w.listWait)
		c.mu.Unlock()
		announceWait("waits for a value from", "Chan", c)
		w.park()
	}
}

// TryRecv removes the oldest value, and reports false if there is none. It never
// waits, and may be called from any goroutine, a cancelled task included. To be
// sure of every value that was accepted, call Close and then TryRecv until it
// reports false.
func (c *Chan[T]) TryRecv() (v T, ok bool) {
	sched.Enter()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values.Len() == 0 {
		return v, false
	}
	return c.takeLocked(), true
}

// Close refuses further values, those of waiting senders included. What the
// Chan holds can still be received. Close may be called from any goroutine, and
// more than once.
func (c *Chan[T]) Close() {
	sched.Enter()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for c.senders.Front() != nil {
		c.answerSenderLocked(ErrClosed)
	}
	for c.receivers.Front() != nil {
		c.wakeReceiverLocked()
	}
}

func (c *Chan[T]) fullLocked() bool { return c.capacity > 0 && c.values.Len() >= c.capacity }

func (c *Chan[T]) addLocked(v T) {
	c.values.Push(v)
	c.wakeReceiverLocked()
}

// takeLocked removes the oldest value, and gives its room to a waiting sender.
func (c *Chan[T]) takeLocked() T {
	v := c.values.Pop()
	if first := c.senders.Front(); first != nil {
		c.addLocked(first.Value.v)
		c.answerSenderLocked(nil)
	}
	return v
}

// wakeReceiverLocked wakes the receiver that has waited longest, if there is one.
func (c *Chan[T]) wakeReceiverLocked() {
	if first := c.receivers.Front(); first != nil {
		c.receivers.Remove(first)
		first.Value.wake()
	}
}

// answerSenderLocked ends the wait of the first sender, whose Send returns err.
func (c *Chan[T]) answerSenderLocked(err error) {
	first := c.senders.Front()
	c.senders.Remove(first)
	first.Value.err = err
	first.Value.task.wake()
}
