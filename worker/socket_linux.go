package worker

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// An epollSocket is a non-blocking descriptor in the epoll set of one worker.
//
// The set is edge-triggered, so a socket that nobody reads costs nothing. Its
// events are only hints that a call is worth making: errors and the end of the
// input are always learnt from that call, after all the data before them. So an
// event that comes late, twice, or for a connection since closed does no harm.
type epollSocket struct {
	conn *Conn
	addrPair
	poller *epoller // that has it, or else will have it by default
	fd     int32
	slot   int32  // its number in poller, or noSlot if it is in no set
	events uint32 // that poller watches it for
	isTCP  bool

	// drained means that a read would block, and that an event will say when it
	// would not. With trustShortReads, a read that does not fill its buffer is
	// enough to know that, which saves one system call in three.
	drained         bool
	trustShortReads bool
}

const (
	noSlot = -1

	edgeTriggered = 1 << 31 // syscall.EPOLLET is negative on some systems

	// After one of these, a short read does not mean that the next would block: the
	// end of the input, an error or the data after an urgent byte may be waiting,
	// with no further event to announce it.
	hangUpEvents = syscall.EPOLLRDHUP | syscall.EPOLLHUP | syscall.EPOLLERR | syscall.EPOLLPRI

	readEvents  = syscall.EPOLLIN | hangUpEvents
	writeEvents = syscall.EPOLLOUT | syscall.EPOLLHUP | syscall.EPOLLERR

	// maxTransfer bounds the bytes in one system call, and so the time.
	maxTransfer = 512 << 10
)

// newSocket makes the socket of c.
func newSocket(c *Conn, nc net.Conn) (socket, error) {
	// The types are matched exactly. A wrapper may have a descriptor too, but also
	// buffers or counts what passes through it.
	var raw syscall.Conn
	isTCP := false
	switch nc := nc.(type) {
	case *net.TCPConn:
		raw = nc
		isTCP = true
	case *net.UnixConn:
		if addr := nc.LocalAddr(); addr != nil && addr.Network() == "unix" {
			raw = nc
		}
	}
	if raw == nil {
		return newPortableSocket(c, nc)
	}

	// With no descriptor to spare for these two steps, the client is still served.
	poller, err := c.pool.defaultPollingWorker().openEpoller()
	if err != nil {
		return newPortableSocket(c, nc)
	}
	fd, err := duplicate(raw)
	if errors.Is(err, syscall.EMFILE) {
		return newPortableSocket(c, nc)
	} else if err != nil {
		return nil, err
	}
	// This takes the socket out of Go's poller, which would wake a thread for it.
	nc.Close()

	s := &epollSocket{conn: c, addrPair: addrsOf(nc), poller: poller, fd: int32(fd), isTCP: isTCP, slot: noSlot}
	s.trustShortReads = isTCP // a Unix socket also stops short at a message that carries descriptors
	return s, nil
}

// duplicate returns a new, non-blocking descriptor for c's socket.
func duplicate(c syscall.Conn) (int, error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return 0, err
	}
	var fd uintptr
	var errno syscall.Errno
	err = raw.Control(func(original uintptr) {
		fd, _, errno = syscall.Syscall(syscall.SYS_FCNTL, original, syscall.F_DUPFD_CLOEXEC, 0)
	})
	if err != nil {
		return 0, err
	}
	if errno != 0 {
		return 0, os.NewSyscallError("fcntl", errno)
	}
	if err := syscall.SetNonblock(int(fd), true); err != nil {
		syscall.Close(int(fd))
		return 0, os.NewSyscallError("fcntl", err)
	}
	return int(fd), nil
}

func (s *epollSocket) read(b []byte, on *worker) (int, error) {
	b = b[:min(len(b), maxTransfer)]
	for !s.drained {
		n, errno := sysRead(int(s.fd), b)
		switch {
		case errno == syscall.EINTR:
		case errno == syscall.EAGAIN:
			s.drained = true
		case errno != 0:
			return 0, s.sysError("read", "read", errno)
		case n == 0:
			return 0, io.EOF
		default:
			s.drained = s.trustShortReads && n < len(b)
			return n, nil
		}
	}
	if err := s.watch(on, 0); err != nil {
		return 0, s.sysError("read", "epoll_ctl", err)
	}
	return 0, errWouldBlock
}

func (s *epollSocket) write(b []byte, on *worker) (int, error) {
	n, errno := sysWrite(int(s.fd), b[:min(len(b), maxTransfer)])
	if errno != 0 && errno != syscall.EAGAIN && errno != syscall.EINTR {
		return 0, s.sysError("write", "write", errno)
	}
	if n == len(b) {
		return n, nil
	}
	if s.conn.in.tasks.Front() != nil || s.conn.framers.Front() != nil {
		on = nil // the socket stays with its reader
	}
	// There may be room still, after maxTransfer. The event then comes at once, and
	// others have had their turns by the time it is handled.
	if err := s.watch(on, syscall.EPOLLOUT); err != nil {
		return n, s.sysError("write", "epoll_ctl", err)
	}
	return n, errWouldBlock
}

func (s *epollSocket) sysError(op, call string, err error) error {
	return s.conn.opError(op, os.NewSyscallError(call, err))
}

// watch makes sure that the socket is in an epoll set: that of worker on, unless on
// is nil. That is how a socket follows its task from one worker to another.
//
// extra is more events to watch for from now on. Adding a socket to a set, or
// naming extra, brings an event at once if the socket is ready.
func (s *epollSocket) watch(on *worker, extra uint32) error {
	target := s.poller
	if on != nil && on != target.worker {
		// If on can have no set, the present one still wakes the task.
		p, err := on.openEpoller()
		if err == nil {
			target = p
		}
	}
	s.events |= readEvents | edgeTriggered | extra

	if target == s.poller && s.slot != noSlot {
		if extra == 0 {
			return nil
		}
		return target.modify(s)
	}
	slot, err := target.add(s)
	if err != nil {
		return err
	}
	s.leavePoller()
	s.poller = target
	s.slot = slot
	return nil
}

func (s *epollSocket) leavePoller() {
	if s.slot != noSlot {
		s.poller.remove(s)
		s.slot = noSlot
	}
}

// deliverLocked passes on events from a poller.
func (s *epollSocket) deliverLocked(events uint32) {
	c := s.conn
	if events&hangUpEvents != 0 {
		s.trustShortReads = false
	}
	if events&readEvents != 0 {
		s.drained = false
		c.readableLocked()
	}
	if events&writeEvents != 0 {
		c.writableLocked()
	}
}

func (s *epollSocket) keepsBuffer() bool      { return false }
func (s *epollSocket) abandonWrite(*Task) int { return 0 }

func (s *epollSocket) closeWrite(*Task) error {
	if err := syscall.Shutdown(int(s.fd), syscall.SHUT_WR); err != nil {
		return s.sysError("close", "shutdown", err)
	}
	return nil
}

func (s *epollSocket) awaitsAck() bool {
	// A Unix socket has put what it sent in the peer's own buffer.
	if !s.isTCP {
		return false
	}
	// After a reset the count below never falls, and the socket has no peer.
	if _, err := syscall.Getpeername(int(s.fd)); err != nil {
		return false
	}
	var unacknowledged int32
	_, _, errno := syscall.Syscall(syscall.SYS_IOCTL, uintptr(s.fd), syscall.TIOCOUTQ, uintptr(unsafe.Pointer(&unacknowledged)))
	return errno == 0 && unacknowledged > 0
}

func (s *epollSocket) close() {
	// Closing alone would leave it in the set while a child process has a copy.
	s.leavePoller()

	// Closing with input unread resets the connection, and the kernel then drops
	// what it has not sent yet.
	buf := getReadBuffer()
	for range maxDiscardReads {
		n, _ := sysRead(int(s.fd), buf[:])
		if n < len(buf) {
			break
		}
	}
	putReadBuffer(buf)

	syscall.Close(int(s.fd))
	s.fd = -1
	s.conn.pool.conns.remove(s.conn)
}
