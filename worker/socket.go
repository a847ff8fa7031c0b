package worker

import (
	"errors"
	"net"
	"sync"
)

// A socket is a connection whose reads and writes never wait. When one of them
// returns errWouldBlock, the socket later calls its Conn's readableLocked or
// writableLocked. It may also call them for no reason.
//
// The Conn's lock guards a socket, and is held for each method. Only the two that
// take a *Task may unlock it for a while, and they are called with Conn.writing set.
type socket interface {
	// These two never change, and need no lock.
	localAddr() net.Addr
	remoteAddr() net.Addr

	// read returns some bytes or an error, and never both. If it would block, the
	// report should come from worker on. With nil, any worker will do.
	read(b []byte, on *worker) (int, error)

	// write returns how much it has sent, and errWouldBlock if the rest must wait.
	// The next write must then begin with that rest, unless abandonWrite is called.
	write(b []byte, on *worker) (int, error)

	// keepsBuffer reports whether write goes on using b after errWouldBlock.
	keepsBuffer() bool

	// abandonWrite returns once the socket has let go of the last write's buffer,
	// with how much more of it was sent.
	abandonWrite(t *Task) int

	// closeWrite shuts the connection down for writing.
	closeWrite(t *Task) error

	// awaitsAck reports whether the peer is known not to have all that was sent.
	awaitsAck() bool

	// close is the last call, but for abandonWrite. The socket takes its Conn out of
	// the pool's set when nothing is left of it, now or later.
	close()
}

var errWouldBlock = errors.New("worker: the socket is not ready")

// A readBuffer is borrowed for as long as there is input to work on, so that a
// quiet connection needs none.
type readBuffer [32 << 10]byte

var readBuffers = sync.Pool{New: func() any { return new(readBuffer) }}

func getReadBuffer() *readBuffer  { return readBuffers.Get().(*readBuffer) }
func putReadBuffer(b *readBuffer) { readBuffers.Put(b) }
