package worker

import (
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// An epoller is the poller of one worker on Linux. It is two epoll sets:
//
//	Go's poller  watches  gate  which watches  set  which watches  the sockets.
//
// The gate exists to be muted. Go's poller cannot be told to ignore a descriptor,
// and adding the set to it anew takes time for each socket in the set.
type epoller struct {
	worker   *worker
	set      int
	gate     int
	gateFile *os.File // owns gate, and puts it in Go's poller
	gateConn syscall.RawConn

	// Guarded by worker.mu.
	muted       bool
	interrupted bool // gateFile has a deadline in the past

	// waiting is set under worker.mu before the standby waits, and cleared when
	// it can no longer park. While it is clear, an interruption needs to do nothing.
	waiting atomic.Bool

	// The holder and the standby may poll at the same time, so each has a batch.
	polled, awaited eventBatch
	attempts        int                // polls in the present wait; the standby's
	tryPoll         func(uintptr) bool // p.pollForStandby, made once

	// An event names its socket by a slot, since the kernel cannot hold a pointer.
	// mu guards the two fields below, and no other lock is taken under it.
	mu        sync.Mutex
	slots     []*epollSocket // nil where free
	freeSlots []int32
}

type eventBatch struct {
	n      int
	ready  []readySocket // empty, except during deliver
	events [256]syscall.EpollEvent
}

type readySocket struct {
	socket *epollSocket
	conn   *Conn
	events uint32
}

// openEpoller returns w's poller, making it if need be. The caller has a Conn that
// is in the pool's set, so the worker has not stopped.
func (w *worker) openEpoller() (*epoller, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.poller == nil {
		p, err := newEpoller(w)
		if err != nil {
			return nil, err
		}
		w.installPollerLocked(p)
	}
	return w.poller.(*epoller), nil
}

func newEpoller(w *worker) (*epoller, error) {
	set, err := syscall.EpollCreate1(syscall.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	p := &epoller{worker: w, set: set}
	p.tryPoll = p.pollForStandby
	if err := p.openGate(); err != nil {
		p.closeLocked()
		return nil, err
	}
	return p, nil
}

func (p *epoller) openGate() (err error) {
	p.gate, err = syscall.EpollCreate1(syscall.EPOLL_CLOEXEC)
	if err != nil {
		return err
	}
	// os.NewFile gives Go's poller only a descriptor that is non-blocking. Setting
	// a deadline fails unless that has worked.
	_ = syscall.SetNonblock(p.gate, true)
	p.gateFile = os.NewFile(uintptr(p.gate), "epoll")
	if err := p.gateFile.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	p.gateConn, err = p.gateFile.SyscallConn()
	if err != nil {
		return err
	}
	return syscall.EpollCtl(p.gate, syscall.EPOLL_CTL_ADD, p.set, &syscall.EpollEvent{Events: syscall.EPOLLIN})
}

func (p *epoller) closeLocked() {
	if p.gateFile != nil {
		p.gateFile.Close()
	}
	syscall.Close(p.set)
}

// add puts s in the set, and returns its slot.
func (p *epoller) add(s *epollSocket) (int32, error) {
	slot := p.takeSlot(s)
	err := syscall.EpollCtl(p.set, syscall.EPOLL_CTL_ADD, int(s.fd), &syscall.EpollEvent{Events: s.events, Fd: slot})
	if err != nil {
		p.freeSlot(slot)
		return noSlot, err
	}
	return slot, nil
}

// modify applies s.events, and brings an event if s is ready for any of them.
func (p *epoller) modify(s *epollSocket) error {
	return syscall.EpollCtl(p.set, syscall.EPOLL_CTL_MOD, int(s.fd), &syscall.EpollEvent{Events: s.events, Fd: s.slot})
}

func (p *epoller) remove(s *epollSocket) {
	_ = syscall.EpollCtl(p.set, syscall.EPOLL_CTL_DEL, int(s.fd), nil) // it is there, so this cannot fail
	p.freeSlot(s.slot)
}

func (p *epoller) takeSlot(s *epollSocket) int32 {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.freeSlots) - 1
	if last < 0 {
		p.slots = append(p.slots, s)
		return int32(len(p.slots) - 1)
	}
	slot := p.freeSlots[last]
	p.freeSlots = p.freeSlots[:last]
	p.slots[slot] = s
	return slot
}

func (p *epoller) freeSlot(slot int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.slots[slot] = nil
	p.freeSlots = append(p.freeSlots, slot)
}

// poll fills b with the events that are ready now. With no timeout the call cannot
// wait, and not even a signal fails it.
//
// When a whole program is idle, Go's sysmon thread sleeps until the next timer or
// ordinary system call. Woken by a call, it then runs every 20 µs for a while, which
// costs a server that is often briefly idle a tenth of its CPU. A raw call leaves it
// asleep. But it is sysmon that preempts a task which computes, so a raw call is
// right only while the monitor's timer is there to wake it.
func (p *epoller) poll(b *eventBatch) {
	set, events, size := uintptr(p.set), unsafe.Pointer(&b.events), uintptr(len(b.events))
	var n uintptr
	if p.worker.pool.monitor.armed.Load() {
		n, _, _ = syscall.RawSyscall6(syscall.SYS_EPOLL_PWAIT, set, uintptr(events), size, 0, 0, 0)
	} else {
		n, _, _ = syscall.Syscall6(syscall.SYS_EPOLL_PWAIT, set, uintptr(events), size, 0, 0, 0)
	}
	b.n = max(int(n), 0)
}

// deliver passes the events in b to their sockets.
func (p *epoller) deliver(b *eventBatch) {
	// Among thousands of sockets, each lookup waits for memory. In a loop of their own,
	// those waits overlap.
	p.mu.Lock()
	for _, ev := range b.events[:b.n] {
		if s := p.slots[ev.Fd]; s != nil {
			b.ready = append(b.ready, readySocket{s, s.conn, ev.Events})
		}
	}
	p.mu.Unlock()

	for i, r := range b.ready {
		b.ready[i] = readySocket{}
		r.conn.mu.Lock()
		r.socket.deliverLocked(r.events)
		r.conn.mu.Unlock()
	}
	b.ready = b.ready[:0]
	b.n = 0
}

func (p *epoller) pollLocked()    { p.poll(&p.polled) }
func (p *epoller) deliverPolled() { p.deliver(&p.polled) }

func (p *epoller) prepareWaitLocked() {
	if p.interrupted {
		p.interrupted = false
		_ = p.gateFile.SetReadDeadline(time.Time{}) // openGate has checked that it works
	}
	p.waiting.Store(true)
}

func (p *epoller) wait() (parked bool) {
	// Read calls tryPoll, and parks until the gate is readable each time that it
	// reports false. Its only error here is an interruption.
	p.attempts = 0
	_ = p.gateConn.Read(p.tryPoll)
	p.waiting.Store(false)
	foundAtOnce := p.attempts == 1 && p.awaited.n > 0
	p.deliver(&p.awaited)
	return !foundAtOnce
}

func (p *epoller) pollForStandby(uintptr) (done bool) {
	p.attempts++
	p.poll(&p.awaited)
	return p.awaited.n > 0
}

func (p *epoller) interruptLocked() {
	if p.waiting.Load() && !p.interrupted {
		p.interrupted = true
		_ = p.gateFile.SetReadDeadline(time.Unix(1, 0))
	}
}

// setMutedLocked stops or starts the gate's watch of the set.
func (p *epoller) setMutedLocked(muted bool) {
	if muted == p.muted {
		return
	}
	p.muted = muted
	var watch syscall.EpollEvent
	if !muted {
		watch.Events = syscall.EPOLLIN
	}
	_ = syscall.EpollCtl(p.gate, syscall.EPOLL_CTL_MOD, p.set, &watch) // it is there, so this cannot fail
	if !muted {
		// A parked standby must poll for what it has missed. The kernel would not
		// wake it for that if the gate had been ready before it was muted.
		p.interruptLocked()
	}
}
