package worker

import (
	"errors"
	"io"
	"syscall"
)

// Read reads up to len(b) bytes, giving the worker up until there are some. The
// wait ends with the task's context, the read deadline or Close, and no bytes are
// lost by that. After the peer's last byte, the error is [io.EOF].
//
// While a [Frames] is running on c, Read waits for it to stop.
func (c *Conn) Read(w *Task, b []byte) (int, error) {
	w.beginConnCall()
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		if err := c.interruptionLocked(w, &c.in); err != nil {
			return 0, err
		}
		if len(b) == 0 {
			return 0, nil
		}
		if c.framers.Front() == nil {
			n, err := c.tryReadLocked(b, c.workerOf(w))
			if err != errWouldBlock {
				w.chargeSocketCall(n)
				return n, err
			}
		}
		c.waitLocked(w, &c.in)
	}
}

// tryReadLocked returns either bytes or an error, and never waits. If the error is
// errWouldBlock, the readers will be woken when that may have changed, by worker
// on unless that is nil. b must not be empty.
func (c *Conn) tryReadLocked(b []byte, on *worker) (int, error) {
	if len(c.unread) > 0 {
		n := copy(b, c.unread)
		c.unread = dropFront(c.unread, n)
		return n, nil
	}
	if c.readErr != nil {
		return 0, c.readErr
	}
	n, err := c.sock.read(b, on)
	if err == nil || err == errWouldBlock {
		return n, err
	}
	if err == io.EOF && errors.Is(c.writeErr, syscall.ECONNRESET) {
		// The kernel reports a reset once, and a write got it. This is no clean end.
		err = c.opError("read", syscall.ECONNRESET)
	}
	c.readErr = err
	return 0, err
}

// dropFront returns b without its first n bytes. If nothing is left it returns
// nil, so that an idle connection keeps no memory.
func dropFront(b []byte, n int) []byte {
	if n == len(b) {
		return nil
	}
	return b[n:]
}

// readableLocked is how the socket reports that a read may no longer block.
func (c *Conn) readableLocked() {
	switch c.state {
	case connOpen:
		c.wakeLocked(&c.in)
	case connClosing:
		c.discardInputLocked()
	}
}
