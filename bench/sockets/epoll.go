//go:build linux && !386

package main

import (
	"io"
	"iter"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// serveEpoll is the floor for a coroutine for each connection: one epoll set, and
// nothing else. It has no deadlines, cancellation, fairness or partial writes.
func serveEpoll(listener net.Listener) error {
	set, err := syscall.EpollCreate1(0)
	if err != nil {
		return err
	}
	var sockets [1 << 14]atomic.Pointer[bareSocket] // by descriptor

	// While it is idle, the loop is parked in Go's own poller.
	if err := syscall.SetNonblock(set, true); err != nil {
		return err
	}
	file := os.NewFile(uintptr(set), "epoll")
	defer file.Close()
	parker, err := file.SyscallConn()
	if err != nil {
		return err
	}
	events := make([]syscall.EpollEvent, 256)
	runReady := func(uintptr) (done bool) {
		for {
			n, _ := syscall.EpollWait(set, events, 0)
			if n <= 0 {
				return false
			}
			for _, ev := range events[:n] {
				sockets[ev.Fd].Load().resume()
			}
		}
	}
	go func() { _ = parker.Read(runReady) }()

	for {
		s, err := acceptBare(listener)
		if err != nil {
			return err
		}
		sockets[s.fd].Store(s)
		err = syscall.EpollCtl(set, syscall.EPOLL_CTL_ADD, s.fd, &syscall.EpollEvent{Events: syscall.EPOLLIN, Fd: int32(s.fd)})
		if err != nil {
			return err
		}
	}
}

// A bareSocket is a descriptor, and the coroutine that serves it.
type bareSocket struct {
	fd      int
	empty   bool // the last read left nothing, so the next waits first
	resume  func() (struct{}, bool)
	suspend func(struct{}) bool
}

func acceptBare(listener net.Listener) (*bareSocket, error) {
	conn, err := listener.Accept()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return nil, err
	}
	s := new(bareSocket)
	_ = raw.Control(func(fd uintptr) { s.fd, err = syscall.Dup(int(fd)) })
	s.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
		s.suspend = yield
		_ = converse(s)
		syscall.Close(s.fd)
	})
	return s, err
}

func (s *bareSocket) call(number uintptr, b []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(number, uintptr(s.fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), 0, 0, 0)
	return int(n), errno
}

func (s *bareSocket) Read(b []byte) (int, error) {
	for {
		if s.empty {
			s.suspend(struct{}{})
		}
		n, errno := s.call(syscall.SYS_RECVFROM, b)
		s.empty = n < len(b)
		switch {
		case errno == syscall.EAGAIN:
		case errno != 0 || n == 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
}

func (s *bareSocket) Write(b []byte) (int, error) {
	n, errno := s.call(syscall.SYS_SENDTO, b)
	if errno != 0 {
		return 0, errno
	}
	return n, nil
}
