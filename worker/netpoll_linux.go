package worker

import (
	"os"
	"syscall"
	"unsafe"
)

// A netpollTrigger makes Go poll the network, for which the runtime has no call.
// It signals an eventfd and waits for that to be readable, which only Go's poller
// can deliver. Whatever else is ready is delivered by the same poll.
type netpollTrigger struct{ event *eventFile }

type eventFile struct {
	file      *os.File
	conn      syscall.RawConn
	signalled bool               // in the present wait
	step      func(uintptr) bool // signalOnce, made once
}

// open makes the eventfd if there is none, and returns a copy to wait on without
// the worker's lock. If none can be had, waiting does nothing.
func (n *netpollTrigger) open() netpollTrigger {
	if n.event != nil {
		return *n
	}
	fd, _, errno := syscall.RawSyscall(syscall.SYS_EVENTFD2, 0, syscall.O_CLOEXEC|syscall.O_NONBLOCK, 0)
	if errno == 0 {
		e := &eventFile{file: os.NewFile(fd, "eventfd")}
		e.conn, _ = e.file.SyscallConn() // it fails only for a nil file
		e.step = e.signalOnce
		n.event = e
	}
	return *n
}

// wait returns after Go has polled the network. Only a worker's holder calls it.
func (n netpollTrigger) wait() {
	if e := n.event; e != nil {
		e.signalled = false
		_ = e.conn.Read(e.step) // it fails only because the pool is stopping
	}
}

// signalOnce is called as the wait begins, and again when the file is readable. The
// counter need never be read, since Go's poller reports each write. The system call
// is a raw one for the reason that epoller.poll gives.
func (e *eventFile) signalOnce(fd uintptr) (done bool) {
	if e.signalled {
		return true
	}
	e.signalled = true
	one := uint64(1)
	_, _, errno := syscall.RawSyscall(syscall.SYS_WRITE, fd, uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
	return errno != 0
}

func (n *netpollTrigger) close() {
	if n.event != nil {
		n.event.file.Close()
		n.event = nil
	}
}
