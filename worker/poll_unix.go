//go:build unix

package worker

import "os"

// A poller makes Go poll the network, by waiting for something that only its
// poller can deliver. Whatever else is ready is delivered with it.
type poller struct{ r, w *os.File }

// open returns a poller to wait on. With no pipe to be had, it does nothing.
func (p *poller) open() poller {
	if p.r == nil {
		p.r, p.w, _ = os.Pipe()
	}
	return *p
}

func (p poller) wait() {
	if p.r == nil {
		return
	}
	// The writer gets this core once the reader has parked. Both fail only if the
	// pool is stopping.
	go func() { _, _ = p.w.Write([]byte{0}) }()
	_, _ = p.r.Read(make([]byte, 1))
}

func (p *poller) close() {
	if p.r != nil {
		p.r.Close()
		p.w.Close()
		*p = poller{}
	}
}
