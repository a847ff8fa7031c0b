package worker

import (
	"errors"
	"io"
	"net"
	"time"

	"github.com/heddle-go/heddle/internal/hook/sched"
)

// A portableSocket makes any net.Conn into a socket. Each read or write is made by
// a goroutine, and would block until that has returned. The next call collects the
// result.
//
// A read is never interrupted: if its caller gives up, the result waits for the
// next. A write uses its caller's memory, so it is interrupted with a deadline.
type portableSocket struct {
	conn *Conn
	nc   net.Conn
	addrPair

	goroutines int // that are using nc; the socket is gone when it is closed and has none

	reading  bool   // a goroutine is reading into buf
	buf      []byte // small until a read fills it
	received []byte // the part of buf that has yet to be collected
	readErr  error  // comes after received

	writing  bool // a goroutine is writing
	written  int  // by the last goroutine, and not yet collected
	writeErr error
}

const (
	minPortableRead  = 2 << 10
	maxPortableRead  = 64 << 10
	maxPortableWrite = 64 << 10 // so that a long queue is seen to shrink

	// interruptLimit is how long a write may ignore its deadline, before the
	// connection is closed to end it. A TLS handshake that is reading does that.
	interruptLimit = time.Second

	maxEmptyReads = 100
)

func newPortableSocket(c *Conn, nc net.Conn) (socket, error) {
	// Any other error only says that nc has no deadlines, or that its peer has gone.
	err := nc.SetDeadline(time.Time{})
	if errors.Is(err, net.ErrClosed) {
		return nil, err
	}
	return &portableSocket{conn: c, nc: nc, addrPair: addrsOf(nc)}, nil
}

// start calls op on a new goroutine, and then its result under the Conn's lock.
func (s *portableSocket) start(op func() (record func())) {
	c := s.conn
	s.goroutines++
	sched.Go(sched.Who{Kind: "Conn", ID: c}, func() {
		record := op()
		sched.Enter()
		c.mu.Lock()
		defer c.mu.Unlock()
		record()
		s.goroutines--
		if s.goroutines == 0 && c.state == connClosed {
			c.pool.conns.remove(c)
		}
	})
}

func (s *portableSocket) read(b []byte, _ *worker) (int, error) {
	switch {
	case len(s.received) > 0:
		n := copy(b, s.received)
		s.received = s.received[n:]
		return n, nil
	case s.readErr != nil:
		return 0, s.readErr
	case !s.reading:
		s.startRead()
	}
	return 0, errWouldBlock
}

func (s *portableSocket) startRead() {
	if s.buf == nil {
		s.buf = make([]byte, minPortableRead)
	}
	buf := s.buf
	s.reading = true
	s.start(func() func() {
		n, err := readSome(s.nc, buf)
		return func() {
			s.reading = false
			s.received = buf[:n]
			s.readErr = err
			s.resizeBuffer(n)
			s.conn.readableLocked()
		}
	})
}

// resizeBuffer suits the next read's buffer to a read of n bytes.
func (s *portableSocket) resizeBuffer(n int) {
	switch size := len(s.buf); {
	case n == size && size < maxPortableRead:
		s.buf = make([]byte, 2*size)
	case n < minPortableRead && size > minPortableRead:
		s.buf = nil
	}
}

// readSome is r.Read, but returns bytes or an error even if r sometimes does not.
func readSome(r io.Reader, buf []byte) (int, error) {
	for range maxEmptyReads {
		n, err := r.Read(buf)
		if n > 0 || err != nil {
			return n, err
		}
	}
	return 0, io.ErrNoProgress
}

func (s *portableSocket) write(b []byte, _ *worker) (int, error) {
	if s.writing {
		return 0, errWouldBlock
	}
	n, err := s.collectWrite()
	if err != nil || n == len(b) {
		return n, err
	}
	s.startWrite(b[n:min(len(b), n+maxPortableWrite)])
	return n, errWouldBlock
}

func (s *portableSocket) startWrite(b []byte) {
	s.writing = true
	s.start(func() func() {
		n, err := s.nc.Write(b)
		return func() {
			s.writing = false
			s.written = n
			s.writeErr = err
			s.conn.writableLocked()
		}
	})
}

// collectWrite returns the result of the last goroutine's write, once.
func (s *portableSocket) collectWrite() (int, error) {
	n, err := s.written, s.writeErr
	s.written = 0
	s.writeErr = nil
	return n, err
}

func (s *portableSocket) keepsBuffer() bool { return true }

func (s *portableSocket) abandonWrite(t *Task) int {
	c := s.conn
	if s.writing {
		lastResort := sched.AfterFunc(interruptLimit, timerWho, func() { s.nc.Close() })
		s.setWriteDeadline(time.Unix(1, 0))
		for s.writing {
			c.waitLocked(t, &c.out)
		}
		lastResort.Stop()
		s.setWriteDeadline(time.Time{})
	}
	n, _ := s.collectWrite() // an error that is not our own doing will come again
	return n
}

// setWriteDeadline unlocks the Conn's lock while it calls the user's connection.
func (s *portableSocket) setWriteDeadline(t time.Time) {
	s.conn.mu.Unlock()
	defer s.conn.mu.Lock()
	_ = s.nc.SetWriteDeadline(t) // if it has no deadlines, interruptLimit applies
}

func (s *portableSocket) closeWrite(t *Task) error {
	c := s.conn
	halfCloser, ok := s.nc.(interface{ CloseWrite() error })
	if !ok {
		return c.opError("close", errors.ErrUnsupported)
	}
	// It may wait, as TLS does to send its last record, so it is run as a write is.
	s.writing = true
	s.start(func() func() {
		err := halfCloser.CloseWrite()
		return func() {
			s.writing = false
			s.writeErr = err
			c.out.wakeAll()
		}
	})
	for s.writing {
		c.waitLocked(t, &c.out)
		if err := c.interruptionLocked(t, &c.out); err != nil {
			s.abandonWrite(t)
			return err
		}
	}
	_, err := s.collectWrite()
	return err
}

func (s *portableSocket) awaitsAck() bool { return false }

// close uses a goroutine because Close too may wait, as that of TLS does.
func (s *portableSocket) close() {
	s.start(func() func() {
		s.nc.Close()
		return func() {
			s.buf = nil
			s.received = nil
		}
	})
}
