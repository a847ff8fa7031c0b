package worker

import (
	"syscall"
	"testing"
	"time"
)

// This pins what poller_linux.go assumes of Go and the kernel: that Go's poller
// takes an epoll set, and hears through it of a set within. The first round leaves
// the gate marked as ready, after which unmuting alone would wake nobody.
func TestStandbyHearsOfEventsThatCameWhileMuted(t *testing.T) {
	w := newWorker(new(Pool), 0)
	p, err := newEpoller(w)
	if err != nil {
		t.Fatal("Go's poller does not take an epoll set: ", err)
	}
	defer p.closeLocked()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer syscall.Close(fds[0])
	defer syscall.Close(fds[1])
	s := &epollSocket{conn: new(Conn), fd: int32(fds[0]), poller: p, slot: noSlot}
	if err := s.watch(nil, 0); err != nil {
		t.Fatal(err)
	}

	for _, mute := range []bool{false, true, false} {
		p.setMutedLocked(mute)
		p.prepareWaitLocked()
		woken := make(chan struct{})
		go func() {
			p.wait()
			close(woken)
		}()
		awaitState(t, "worker.(*epoller).wait(", "[IO wait", waiting)
		if _, err := syscall.Write(fds[1], []byte{0}); err != nil {
			t.Fatal(err)
		}
		p.setMutedLocked(false)
		select {
		case <-woken:
		case <-time.After(30 * time.Second):
			t.Fatalf("the standby was not woken, with mute %v", mute)
		}
		p.pollLocked()
	}
}
