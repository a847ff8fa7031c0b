package worker

import (
	"net"
	"sync"
	"time"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// Closing a Conn that has something left to send:
//
//  1. Close makes every call fail, and leaves the socket open.
//  2. The queue is sent as usual. Input is read and thrown away meanwhile, since
//     the peer may be writing before it reads.
//  3. When the queue is empty, the kernel may still hold much of it. If the peer
//     sent one more byte to a closed socket, the kernel would reset the connection
//     and drop that. So the socket stays open until all has been acknowledged. No
//     event says when that is, so a timer checks.
//  4. The socket is closed then, or at the time limit.
const (
	lingerLimit     = 5 * time.Second
	cancelledLinger = time.Second // what is left of it once the pool's scope is cancelled
	ackCheckEvery   = 10 * time.Millisecond
)

// A linger is the timers of a Conn that is closing. The Conn's lock guards it.
type linger struct {
	limit    *time.Timer // step 4
	ackCheck *time.Timer // step 3; made on demand
	hadQueue bool        // if not, Close waits only for a Write to notice it
}

// Close ends the connection, and returns at once. Reads, writes and Frames fail
// with [net.ErrClosed] from then on, those that are waiting included. What
// TryWrite has queued is still sent, for up to five seconds, and the pool waits
// for that when it stops. If the pool's scope is cancelled, it waits one second.
//
// Close may be called from any goroutine, and more than once. It always returns
// nil. A machine can leave it to Step.Own.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state != connOpen {
		return nil
	}
	c.state = connClosing
	c.unread = nil
	c.in.clearDeadline()
	c.out.clearDeadline()
	c.wakeLocked(&c.in)
	c.wakeLocked(&c.out)

	if len(c.queue) == 0 && !c.writing {
		c.closeSocketLocked()
		return nil
	}
	c.linger = &linger{limit: sched.AfterFunc(lingerLimit, timerWho, c.abort), hadQueue: len(c.queue) > 0}
	c.discardInputLocked()
	return nil
}

// isClosed reports whether Close has been called.
func (c *Conn) isClosed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state != connOpen
}

func (c *Conn) closedError(op string) error { return c.opError(op, net.ErrClosed) }

// discardInputLocked is step 2. It reads a bounded amount, and more input brings
// it here again.
func (c *Conn) discardInputLocked() {
	if !c.linger.hadQueue {
		return
	}
	buf := getReadBuffer()
	defer putReadBuffer(buf)
	for range maxDiscardReads {
		if _, err := c.tryReadLocked(buf[:], nil); err != nil {
			return
		}
	}
}

// maxDiscardReads bounds the work of throwing input away, at one time.
const maxDiscardReads = 32

// closeIfFlushedLocked is step 3.
func (c *Conn) closeIfFlushedLocked() {
	if len(c.queue) > 0 || c.writing {
		return
	}
	l := c.linger
	broken := c.writeErr != nil
	switch {
	case broken || !l.hadQueue || !c.sock.awaitsAck():
		c.closeSocketLocked()
	case l.ackCheck == nil:
		l.ackCheck = sched.AfterFunc(ackCheckEvery, timerWho, c.checkAck)
	default:
		l.ackCheck.Reset(ackCheckEvery)
	}
}

func (c *Conn) checkAck() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state == connClosing {
		c.closeIfFlushedLocked()
	}
}

// abort closes the socket now, whatever is left to send.
func (c *Conn) abort() {
	c.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state == connClosing {
		c.closeSocketLocked()
	}
}

// closeSocketLocked is step 4.
func (c *Conn) closeSocketLocked() {
	c.state = connClosed
	c.queue = nil
	c.ahead = 0
	if l := c.linger; l != nil {
		l.limit.Stop()
		if l.ackCheck != nil {
			l.ackCheck.Stop()
		}
	}
	c.sock.close()
}

// A connSet is the Conns of a pool whose sockets still hold a descriptor or a
// goroutine. Its lock comes after a Conn's.
type connSet struct {
	mu       sync.Mutex // guards all below
	conns    list.List[*Conn]
	stopping bool          // the pool is stopping, so none may be added
	emptied  chan struct{} // if set, is closed when the last is removed
	hurry    *time.Timer   // aborts those that remain; see hurryUp
}

// add lists c, or reports false if the pool is stopping.
func (s *connSet) add(c *Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping {
		return false
	}
	s.conns.PushBack(&c.inPool)
	return true
}

// remove is called once for each Conn, when nothing is left of its socket.
func (s *connSet) remove(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns.Remove(&c.inPool)
	if s.conns.Front() != nil {
		return
	}
	if s.hurry != nil {
		s.hurry.Stop()
	}
	if s.emptied != nil {
		close(s.emptied)
		s.emptied = nil
	}
}

// refuseMore makes add fail from now on, and reports whether it is the first call.
func (s *connSet) refuseMore() (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first = !s.stopping
	s.stopping = true
	return first
}

func (s *connSet) snapshot() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	var conns []*Conn
	for e := range s.conns.All() {
		conns = append(conns, e.Value)
	}
	return conns
}

// closeAll closes every Conn, and waits until each has sent its queue or given up.
// It follows refuseMore.
func (s *connSet) closeAll() {
	for _, c := range s.snapshot() {
		c.Close()
	}
	emptied := make(chan struct{})
	s.mu.Lock()
	if s.conns.Front() == nil {
		close(emptied)
	} else {
		s.emptied = emptied
	}
	s.mu.Unlock()
	g := sched.Wait("waits for its Conns to close", sched.Who{})
	<-emptied
	g.Resume()
}

// hurryUp makes closeAll give up soon. It follows refuseMore.
func (s *connSet) hurryUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hurry != nil || s.conns.Front() == nil {
		return
	}
	s.hurry = sched.AfterFunc(cancelledLinger, timerWho, func() {
		for _, c := range s.snapshot() {
			c.abort()
		}
	})
}
