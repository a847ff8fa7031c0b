package worker

import (
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/task"
)

// How the files about sockets fit together:
//
//	conn_*.go   What a Conn promises: waits, deadlines, the order of writes, and
//	            closing. This part is the same on every system.
//	frame*.go   Reading for a machine.
//	socket*.go  Reads and writes that never wait, in two forms: system calls on
//	            Linux, and goroutines everywhere else.
//	poller*.go  Each worker's epoll set, and who polls it when.
//	serve.go    The accept loop.

// A Conn is a network connection that a pool has taken over. A task that waits
// for it gives up only its turn on its worker, and [Frames] feeds a machine from
// it with no goroutine.
//
// Its methods may be called from any number of tasks and goroutines at once.
// Those that take a *Task accept nil, and then block the calling goroutine in the
// ordinary way.
//
// Errors are as in package net: [io.EOF], or a [*net.OpError] that may wrap
// [net.ErrClosed] or [os.ErrDeadlineExceeded]. Once a task's context has ended,
// its calls return that cancellation, and others may go on using the Conn.
type Conn struct {
	pool   *Pool
	sock   socket              // fixed once Adopt has returned
	inPool list.Element[*Conn] // guarded by the lock of pool.conns

	// mu guards the fields below and those of sock. It is held during each system
	// call, none of which waits. So no call can use a descriptor that Close has
	// given back, whose number may belong to another connection by then.
	mu      sync.Mutex
	state   connState
	writing bool // a Write is in progress, and others wait for it

	in      direction
	framers list.List[*framer] // if there are any, only the first may read
	unread  []byte             // read from sock by a Frames that has stopped; comes before the rest
	readErr error              // sock has returned it, so it ends every read after unread

	// Bytes go out in this order: queue[:ahead], then those of the Write in
	// progress, then the rest of queue. Whenever mu is free and some of them could
	// go, sock is being watched for room.
	out      direction
	queue    []byte // accepted by TryWrite, and not yet sent; nil if there is none
	ahead    int    // 0 unless writing
	backlog  int    // the limit on queue
	writeErr error  // sock has returned it, so it fails every write; queue is nil

	linger *linger // set if Close could not finish at once
}

// A connState only ever advances.
type connState uint8

const (
	connOpen    connState = iota
	connClosing           // Close was called: calls fail, and the queue is being sent
	connClosed            // the socket has been closed
)

// Adopt takes over c, which the caller must not use again. Set any socket options
// first. Deadlines are cleared. The pool closes the Conn when it stops, if
// nothing has done so before.
//
// On Linux, a *net.TCPConn or a stream *net.UnixConn is then polled by the workers
// themselves. Any other connection behaves the same, but costs a goroutine for
// each read or write that is waiting.
//
// Adopt fails if c is a socket that is closed, or with [task.ErrEnded] if the
// pool has stopped. It has then closed c.
func (p *Pool) Adopt(c net.Conn) (*Conn, error) {
	if c == nil {
		panic("worker: Adopt with a nil net.Conn")
	}
	conn := &Conn{pool: p, backlog: defaultBacklog}
	conn.inPool.Value = conn
	if err := conn.open(c); err != nil {
		c.Close()
		return nil, fmt.Errorf("worker: Adopt: %w", err)
	}
	return conn, nil
}

// open lists c in its pool, and gives it a socket made from nc.
func (c *Conn) open(nc net.Conn) error {
	// Once c is listed, a pool that stops may close it. The lock makes that wait
	// until there is a socket.
	c.mu.Lock()
	defer c.mu.Unlock()
	listed := c.pool.conns.add(c)
	if !listed {
		return task.ErrEnded
	}
	sock, err := newSocket(c, nc)
	if err != nil {
		c.state = connClosed
		c.pool.conns.remove(c)
		return err
	}
	c.sock = sock
	return nil
}

// LocalAddr returns the address of this end of the connection.
func (c *Conn) LocalAddr() net.Addr { return c.sock.localAddr() }

// RemoteAddr returns the address of the other end.
func (c *Conn) RemoteAddr() net.Addr { return c.sock.remoteAddr() }

// String names the connection by its peer. It also keeps fmt from reading the
// fields, which would be a data race.
func (c *Conn) String() string {
	if c == nil || c.sock == nil {
		return "worker.Conn(none)" // a test may use one that was never adopted as a placeholder
	}
	return fmt.Sprintf("worker.Conn(%v)", c.RemoteAddr())
}

// For returns c as a net.Conn whose reads and writes are those of w, for packages
// such as bufio and crypto/tls. Only w's own function may read or write with it.
// With a nil w, any goroutine may, and waits in the ordinary way.
//
// The result shares c's deadlines, closing it closes c, and it has the method
// CloseWrite() error.
func (c *Conn) For(w *Task) net.Conn { return &boundConn{c, w} }

// A boundConn is a Conn together with the task that uses it.
type boundConn struct {
	conn *Conn
	task *Task
}

func (b *boundConn) Read(p []byte) (int, error)         { return b.conn.Read(b.task, p) }
func (b *boundConn) Write(p []byte) (int, error)        { return b.conn.Write(b.task, p) }
func (b *boundConn) CloseWrite() error                  { return b.conn.CloseWrite(b.task) }
func (b *boundConn) Close() error                       { return b.conn.Close() }
func (b *boundConn) LocalAddr() net.Addr                { return b.conn.LocalAddr() }
func (b *boundConn) RemoteAddr() net.Addr               { return b.conn.RemoteAddr() }
func (b *boundConn) SetDeadline(t time.Time) error      { return b.conn.SetDeadline(t) }
func (b *boundConn) SetReadDeadline(t time.Time) error  { return b.conn.SetReadDeadline(t) }
func (b *boundConn) SetWriteDeadline(t time.Time) error { return b.conn.SetWriteDeadline(t) }

// opError describes err as package net would.
func (c *Conn) opError(op string, err error) error {
	e := &net.OpError{Op: op, Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
	if e.Source != nil {
		e.Net = e.Source.Network()
	}
	return e
}
