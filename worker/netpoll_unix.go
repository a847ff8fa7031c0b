//go:build unix && !linux

package worker

import "os"

// A netpollTrigger makes Go poll the network, for which the runtime has no call.
// It waits for a byte in a pipe, which only Go's poller can deliver. Whatever else
// is ready is delivered by the same poll.
type netpollTrigger struct{ r, w *os.File }

// open makes the pipe if there is none, and returns a copy to wait on without the
// worker's lock. If no pipe can be had, waiting does nothing.
func (n *netpollTrigger) open() netpollTrigger {
	if n.r == nil {
		n.r, n.w, _ = os.Pipe()
	}
	return *n
}

// wait returns after Go has polled the network.
func (n netpollTrigger) wait() {
	if n.r == nil {
		return
	}
	// The writer gets this core once the reader has parked. Either can fail only
	// because the pool is stopping.
	go func() { _, _ = n.w.Write([]byte{0}) }()
	_, _ = n.r.Read(make([]byte, 1))
}

func (n *netpollTrigger) close() {
	if n.r != nil {
		n.r.Close()
		n.w.Close()
		*n = netpollTrigger{}
	}
}
