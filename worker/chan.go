package worker

import (
	"errors"
	"fmt"
	"sync"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/container/list"
)

// ErrClosed is the error of a Send to a closed [Chan], and of a Recv from one
// that is closed and drained.
var ErrClosed = errors.New("worker: channel is closed")

// A Chan is a first-in, first-out channel whose waits give the worker up. Any
// number of tasks may send and receive, on any workers of any pools.
//
// Once a task's context has ended, its Send and Recv return that cancellation
// and leave the Chan as it was, whether or not they would have had to wait.
type Chan[T any] struct {
	capacity int // 0 is none

	mu        sync.Mutex // guards all below
	closed    bool
	values    fifo.Queue[T]
	receivers list.List[*Task]
	senders   list.List[sender[T]] // only while it is full

	_ cacheLine // inboxes for different workers tend to be made in one loop
}

// A sender waits for room. Whoever takes it off the list accepts or refuses its
// value.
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
	if w.enter(); w.scope.Err() != nil {
		return abort.Check(w.scope)
	}
	c.mu.Lock()
	switch {
	case c.closed:
		c.mu.Unlock()
		return ErrClosed
	case c.full():
		return c.awaitRoom(w, v)
	}
	c.add(v)
	c.mu.Unlock()
	return nil
}

// awaitRoom is called with the lock held, and releases it.
func (c *Chan[T]) awaitRoom(w *Task, v T) error {
	e := &list.Element[sender[T]]{Value: sender[T]{task: w, v: v}}
	c.senders.PushBack(e)
	for e.Listed() && w.scope.Err() == nil {
		c.mu.Unlock()
		w.park(w.Context())
		c.mu.Lock()
	}
	cancelled := c.senders.Remove(e)
	c.mu.Unlock()
	if cancelled {
		return abort.Check(w.scope)
	}
	return e.Value.err
}

// TrySend adds v unless the Chan is full or closed, and reports whether it did.
// It never waits, and may be called from any goroutine.
func (c *Chan[T]) TrySend(v T) bool {
	c.mu.Lock()
	ok := !c.closed && !c.full()
	if ok {
		c.add(v)
	}
	c.mu.Unlock()
	return ok
}

// Recv removes the oldest value, waiting until there is one. Its error is the
// task's cancellation, or [ErrClosed] once the Chan is closed and drained.
func (c *Chan[T]) Recv(w *Task) (v T, err error) {
	w.enter()
	for {
		c.mu.Lock()
		c.receivers.Remove(&w.link)
		switch {
		case w.scope.Err() != nil:
			if c.values.Len() > 0 {
				c.wakeReceiver() // in case this one was woken for that value
			}
			c.mu.Unlock()
			return v, abort.Check(w.scope)
		case c.values.Len() > 0:
			v = c.values.Pop()
			if e := c.senders.Front(); e != nil {
				c.add(e.Value.v)
				c.answer(e, nil)
			}
			c.mu.Unlock()
			return v, nil
		case c.closed:
			c.mu.Unlock()
			return v, ErrClosed
		}
		w.link.Value = w
		c.receivers.PushBack(&w.link)
		c.mu.Unlock()
		w.park(w.Context())
	}
}

// Close refuses further values, those of waiting senders included. What the
// Chan holds can still be received. Close may be called from any goroutine, and
// more than once.
func (c *Chan[T]) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for c.senders.Front() != nil {
		c.answer(c.senders.Front(), ErrClosed)
	}
	for c.receivers.Front() != nil {
		c.wakeReceiver()
	}
}

func (c *Chan[T]) full() bool { return c.capacity > 0 && c.values.Len() >= c.capacity }

func (c *Chan[T]) add(v T) {
	c.values.Push(v)
	c.wakeReceiver()
}

func (c *Chan[T]) wakeReceiver() {
	if e := c.receivers.Front(); e != nil {
		c.receivers.Remove(e)
		e.Value.wake()
	}
}

func (c *Chan[T]) answer(e *list.Element[sender[T]], err error) {
	c.senders.Remove(e)
	e.Value.err = err
	e.Value.task.wake()
}
