package worker

import (
	"errors"
	"fmt"

	"github.com/heddle-go/heddle/internal/hook/sched"
)

// ErrBacklog is the error of a [Conn.TryWrite] that would queue more than the
// limit: the peer is not reading fast enough.
var ErrBacklog = errors.New("worker: too much is queued for the connection")

const defaultBacklog = 1 << 20

// Write sends all of b, giving the worker up while the peer is not ready for it.
// The wait ends with the task's context, the write deadline or Close. The count
// then says how much was sent.
//
// The bytes of one Write or TryWrite are never mixed with another's, and follow
// those of every call that has returned.
func (c *Conn) Write(w *Task, b []byte) (int, error) {
	w.beginConnCall()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.beginWriteLocked(w); err != nil {
		return 0, err
	}
	n, err := c.sendAllLocked(w, b)
	c.endWriteLocked()
	return n, err
}

// CloseWrite waits until all that was written before has been sent, and then
// shuts the connection down for writing. The peer reads io.EOF, and can still
// send. The error wraps [errors.ErrUnsupported] if the adopted connection has no
// CloseWrite method.
func (c *Conn) CloseWrite(w *Task) error {
	w.beginConnCall()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.beginWriteLocked(w); err != nil {
		return err
	}
	err := c.sock.closeWrite(w)
	c.endWriteLocked()
	return err
}

// beginWriteLocked waits for any other Write, and then for what was queued before.
// Unless it fails, the caller has the socket's output to itself, and must call
// endWriteLocked. It unlocks c.mu while it waits.
func (c *Conn) beginWriteLocked(t *Task) error {
	for {
		if err := c.writeInterruptionLocked(t); err != nil {
			return err
		}
		if !c.writing {
			break
		}
		c.waitLocked(t, &c.out)
	}

	// From here on TryWrites queue behind this call, so they cannot starve it.
	c.writing = true
	c.ahead = len(c.queue)
	for c.ahead > 0 {
		c.waitLocked(t, &c.out)
		if err := c.writeInterruptionLocked(t); err != nil {
			c.endWriteLocked()
			return err
		}
	}
	return nil
}

// endWriteLocked lets whatever has waited for a Write go on.
func (c *Conn) endWriteLocked() {
	c.writing = false
	c.ahead = 0
	if len(c.queue) > 0 || c.out.hasWaiters() || c.state != connOpen {
		c.writableLocked()
	}
}

func (c *Conn) writeInterruptionLocked(t *Task) error {
	if err := c.interruptionLocked(t, &c.out); err != nil {
		return err
	}
	return c.writeErr
}

// sendAllLocked is the body of a Write. It unlocks c.mu while it waits.
func (c *Conn) sendAllLocked(t *Task, b []byte) (sent int, err error) {
	for sent < len(b) {
		n, err := c.sock.write(b[sent:], c.workerOf(t))
		sent += n
		t.chargeSocketCall(n)
		if err == nil {
			break
		}
		if err != errWouldBlock {
			c.failWritesLocked(err)
			return sent, err
		}
		c.waitLocked(t, &c.out)
		if err := c.interruptionLocked(t, &c.out); err != nil {
			sent += c.sock.abandonWrite(t)
			if sent == len(b) {
				break // it had all gone before the interruption, which may be the peer's answer
			}
			return sent, err
		}
	}
	return sent, nil
}

// TryWrite sends what it can of b at once, and queues a copy of the rest, which
// the pool sends when the peer is ready. It never waits, so it suits a machine's
// handler.
//
// It takes all of b or none. With nothing queued it takes any amount. Otherwise
// it returns [ErrBacklog] if the queue would grow past the limit that
// [Conn.SetBacklog] sets. Any other error means that c is closed or broken.
func (c *Conn) TryWrite(b []byte) error {
	sched.Enter()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state != connOpen {
		return c.closedError("write")
	}
	if c.exceedsBacklogLocked(b) {
		// The peer may have made room that no worker has heard of yet.
		c.writableLocked()
	}
	switch {
	case c.writeErr != nil:
		return c.writeErr
	case len(b) == 0:
		return nil
	case c.exceedsBacklogLocked(b):
		return ErrBacklog
	case c.writing || len(c.queue) > 0:
		c.queue = append(c.queue, b...) // whatever is ahead of it will see to it
		return nil
	case c.sock.keepsBuffer():
		c.queue = append(c.queue, b...)
		c.flushLocked()
		return nil
	}

	// The usual case copies nothing.
	n, err := c.sock.write(b, nil)
	if err == errWouldBlock {
		c.queue = append(c.queue, b[n:]...)
	} else if err != nil {
		c.failWritesLocked(err)
	}
	return c.writeErr
}

func (c *Conn) exceedsBacklogLocked(b []byte) bool {
	return len(c.queue) > 0 && len(b) > c.backlog-len(c.queue)
}

// SetBacklog sets how many bytes [Conn.TryWrite] may queue, beyond what the
// system itself buffers. It is 1 MiB at first. SetBacklog panics if n is negative.
func (c *Conn) SetBacklog(n int) {
	if n < 0 {
		panic(fmt.Sprintf("worker: SetBacklog with a negative limit (%d)", n))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.backlog = n
}

// writableLocked is how the socket reports that a write may no longer block.
func (c *Conn) writableLocked() {
	if c.state == connClosed {
		c.out.wakeAll() // a Write may still be waiting to have its buffer back
		return
	}
	c.flushLocked()
	c.out.wakeAll()
	if c.state == connClosing {
		c.closeIfFlushedLocked()
	}
}

// flushLocked sends what it can of the queue, up to the place of a Write that is
// in progress.
func (c *Conn) flushLocked() {
	due := c.queue
	if c.writing {
		due = due[:c.ahead]
	}
	if len(due) == 0 {
		return
	}
	n, err := c.sock.write(due, nil)
	if err != nil && err != errWouldBlock {
		c.failWritesLocked(err)
		return
	}
	// The bytes that remain are never moved, since the socket may be using them.
	// append leaves the sent ones behind when it next needs room.
	c.queue = dropFront(c.queue, n)
	c.ahead = max(0, c.ahead-n)
}

// failWritesLocked records that nothing more can be sent.
func (c *Conn) failWritesLocked(err error) {
	c.writeErr = err
	c.queue = nil
	c.ahead = 0
}
