package sim

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/heddle-go/heddle/internal/container/fifo"
	"github.com/heddle-go/heddle/internal/container/list"
	"github.com/heddle-go/heddle/internal/hook/sched"
)

// bufferSize is how much may be written to a connection, and not yet read, before
// a Write waits.
const bufferSize = 64 << 10

// In a simulation a connection carries a burst in no time, and then 10 MB a second.
// Without a limit, two ends that never stop talking would keep time from passing.
const (
	timePerByte = 100 * time.Nanosecond
	burstTime   = 25 * time.Millisecond // what a burst would take at that rate
	overhead    = 64                    // the bytes that each write costs besides its data
)

// These are the verbs by which the watchdog and the story know a Write and a Close.
const (
	writeVerb = "writes"
	closeVerb = "closes its connection to"
)

// A conn is one end of a connection. network.mu guards all that can change.
//
// Only Read and Write park. Programs call the other methods under their own locks,
// as net/http does.
type conn struct {
	network       *network
	link          *link
	entry         list.Element[*conn] // in link.conns, until it is closed
	peer          *conn
	local, remote endpoint
	id            uint64 // from which the keys of its faults are made

	// What the peer has written and this end has not read, oldest first.
	inbox     fifo.Queue[*segment]
	inboxSize int

	// The peer's Close, once it has been called. Writes fail when that has arrived.
	peerClosed *segment

	sentUntil time.Time // when what it has written would have been sent, with no burst

	reads, writes               uint64
	readDeadline, writeDeadline time.Time
	readable, writable          signal

	writing     bool // a Write is waiting for room, and others must not come between its parts
	writeClosed bool
	closed      bool
	wasReset    bool // reads fail once the inbox is empty, and writes at once
}

// A segment is data on its way, or the end of the data.
type segment struct {
	data []byte // nil for the end
	due  time.Time
	cuts int // the link's, when it was written
}

// newConnection returns both ends of a connection. The caller holds nw.mu.
func newConnection(nw *network, from, to endpoint) (client, server *conn) {
	l := nw.link(from.host, to.host)
	client = &conn{network: nw, link: l, local: from, remote: to, id: mix(1, nw.dials)}
	server = &conn{network: nw, link: l, local: to, remote: from, id: mix(2, nw.dials)}
	client.peer, server.peer = server, client
	for _, c := range []*conn{client, server} {
		c.entry.Value = c
		l.conns.PushBack(&c.entry)
	}
	return client, server
}

func (c *conn) LocalAddr() net.Addr  { return c.local.addr() }
func (c *conn) RemoteAddr() net.Addr { return c.remote.addr() }

func (c *conn) opError(op string, err error) error {
	if err == nil || err == io.EOF {
		return err
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

func (c *conn) wakeAll() {
	c.readable.broadcast()
	c.writable.broadcast()
}

func hasPassed(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

func (c *conn) Read(p []byte) (n int, err error) {
	g := current()
	g.Enter()
	c.network.await(g, "waits to read from", c.remote.String(), nil, func(now time.Time) wait {
		var next time.Time // when the first segment arrives
		if c.inbox.Len() > 0 {
			next = c.link.arrival(c.inbox.At(0))
		}
		switch {
		case c.closed || c.network.down:
			err = net.ErrClosed
		case hasPassed(c.readDeadline, now):
			err = os.ErrDeadlineExceeded
		case len(p) == 0:
		case c.inbox.Len() == 0 && c.wasReset:
			err = syscall.ECONNRESET
		case !hasPassed(next, now):
			return wait{c.readable.channel(), earliest(next, c.readDeadline)}
		case c.inbox.At(0).data == nil:
			err = io.EOF
		default:
			n = c.take(g, p, now)
		}
		return wait{}
	})
	if err != nil {
		g.note("reads from "+c.remote.String(), errorDetail{err})
	} else {
		g.note("reads", newDataDetail(p[:n], "from", c.remote))
	}
	return n, c.opError("read", err)
}

// take moves data that has arrived, of which there is some, into p.
func (c *conn) take(g *goroutine, p []byte, now time.Time) (n int) {
	if most := min(len(p), len(c.inbox.At(0).data)); most > 1 {
		c.reads++
		f := c.network.fault(g, readOperation, mix(c.id, 2*c.reads), c.link)
		if f != 0 {
			p = p[:1+f.share(most-1)]
		}
	}
	for n < len(p) && c.inbox.Len() > 0 {
		s := c.inbox.At(0)
		if s.data == nil || now.Before(c.link.arrival(s)) {
			break
		}
		copied := copy(p[n:], s.data)
		n += copied
		s.data = s.data[copied:]
		if len(s.data) == 0 {
			c.inbox.Pop()
		}
	}
	c.inboxSize -= n
	c.peer.writable.broadcast()
	return n
}

func (c *conn) Write(p []byte) (n int, err error) {
	g := current()
	if g != nil && g.run.seed&steadyWrites == 0 {
		g.Yield(writeVerb, sched.Who{})
	}
	var f fault
	begun := false
	c.network.await(g, "waits to write to", c.remote.String(), nil, func(now time.Time) wait {
		err = c.writeError(now)
		if err == nil && !begun && !c.writing && len(p) > 0 {
			begun = true
			c.writing = true
			c.writes++
			f = c.network.fault(g, writeOperation, mix(c.id, 2*c.writes+1), c.link)
		}
		if err == nil && begun {
			var sent int
			sent, err = c.send(p[n:], f, now)
			n += sent
		}
		if err == nil && n < len(p) {
			err = c.writeError(now) // the part that was sent may have met a reset
		}
		if err == nil && n < len(p) {
			until := c.writeDeadline
			if begun && c.peerClosed != nil {
				until = earliest(until, c.link.arrival(c.peerClosed))
			}
			return wait{c.writable.channel(), until}
		}
		if begun {
			c.writing = false
			c.writable.broadcast()
		}
		return wait{}
	})
	if err != nil {
		g.note("writes to "+c.remote.String(), errorDetail{err})
	} else {
		g.note("writes", newDataDetail(p, "to", c.remote))
	}
	return n, c.opError("write", err)
}

// writeError returns why c cannot be written to, or nil.
func (c *conn) writeError(now time.Time) error {
	switch {
	case c.closed || c.network.down:
		return net.ErrClosed
	case hasPassed(c.writeDeadline, now):
		return os.ErrDeadlineExceeded
	case c.wasReset:
		return syscall.ECONNRESET
	case c.writeClosed:
		return syscall.EPIPE
	}
	return nil
}

// send writes as much of p as there is room for, with the fault f.
func (c *conn) send(p []byte, f fault, now time.Time) (n int, err error) {
	// As with TCP, the first write to a peer that has closed seems to succeed. The
	// peer answers it with a reset.
	if c.peerClosed != nil && !now.Before(c.link.arrival(c.peerClosed)) {
		c.writeClosed = true
		return min(len(p), bufferSize), nil
	}
	n = min(len(p), bufferSize-c.peer.inboxSize)
	switch f.kind() {
	case resetBefore:
		c.reset()
		return 0, syscall.ECONNRESET
	case resetInFlight:
		c.deliver(p[:min(n, f.share(len(p)))], now)
		c.reset()
	case resetAfter:
		c.deliver(p[:n], now)
		c.reset()
	default:
		c.deliver(p[:n], c.transmit(n, now).Add(f.delay()))
	}
	return n, nil
}

// transmit returns when n more bytes will have been sent.
func (c *conn) transmit(n int, now time.Time) time.Time {
	if n == 0 || !c.network.simulated {
		return now
	}
	if c.sentUntil.Before(now) {
		c.sentUntil = now
	}
	c.sentUntil = c.sentUntil.Add(time.Duration(n+overhead) * timePerByte)
	// Whole milliseconds, so that data arrives in batches and takes fewer steps.
	return now.Add(max(0, c.sentUntil.Sub(now)-burstTime).Truncate(time.Millisecond))
}

func (c *conn) deliver(data []byte, due time.Time) {
	if len(data) > 0 {
		c.peer.inboxSize += len(data)
		c.push(&segment{data: bytes.Clone(data), due: due, cuts: c.link.cuts})
	}
}

// push sends s after all that was sent before, however late that is.
func (c *conn) push(s *segment) {
	inbox := &c.peer.inbox
	if n := inbox.Len(); n > 0 && s.due.Before(inbox.At(n-1).due) {
		s.due = inbox.At(n - 1).due
	}
	inbox.Push(s)
	if inbox.Len() == 1 {
		c.peer.readable.broadcast()
	}
}

// reset breaks the connection at both ends. What has arrived can still be read, and
// what is on its way is lost.
func (c *conn) reset() {
	now := time.Now()
	for _, end := range []*conn{c, c.peer} {
		var arrived fifo.Queue[*segment]
		for end.inbox.Len() > 0 && !now.Before(c.link.arrival(end.inbox.At(0))) {
			arrived.Push(end.inbox.Pop())
		}
		end.inbox = arrived
		end.wasReset = true
		end.wakeAll()
	}
}

// CloseWrite ends the stream to the peer, as net.TCPConn's does.
func (c *conn) CloseWrite() error {
	return c.change("close", func() {
		c.endStream()
		c.writable.broadcast()
	})
}

func (c *conn) endStream() {
	if !c.writeClosed && !c.wasReset {
		c.push(&segment{due: time.Now(), cuts: c.link.cuts})
	}
	c.writeClosed = true
}

func (c *conn) Close() error {
	err := c.change("close", func() {
		c.endStream()
		c.closed = true
		c.link.conns.Remove(&c.entry)
		c.peer.peerClosed = &segment{due: time.Now(), cuts: c.link.cuts}
		c.peer.writable.broadcast()
		c.wakeAll()
	})
	if err == nil {
		current().note(closeVerb, textDetail(c.remote.String()))
	}
	return err
}

func (c *conn) SetDeadline(t time.Time) error {
	return c.change("set", func() {
		c.readDeadline, c.writeDeadline = t, t
		c.wakeAll()
	})
}

func (c *conn) SetReadDeadline(t time.Time) error {
	return c.change("set", func() {
		c.readDeadline = t
		c.readable.broadcast()
	})
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	return c.change("set", func() {
		c.writeDeadline = t
		c.writable.broadcast()
	})
}

// change calls fn under network.mu, unless c is closed.
func (c *conn) change(op string, fn func()) error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if c.closed {
		return c.opError(op, net.ErrClosed)
	}
	fn()
	return nil
}

// A dataDetail is the start of what was read or written.
type dataDetail struct {
	start     string
	size      int
	direction string
	remote    endpoint
}

func newDataDetail(data []byte, direction string, remote endpoint) dataDetail {
	const most = 32
	return dataDetail{string(data[:min(len(data), most)]), len(data), direction, remote}
}

// text shows the data only if it is text. Other data, such as TLS's, may well differ
// from one run to the next.
func (d dataDetail) text() string {
	data := count(d.size, "byte", "bytes")
	isControl := func(r rune) bool { return r < ' ' && r != '\n' && r != '\r' && r != '\t' }
	if utf8.ValidString(d.start) && !strings.ContainsFunc(d.start, isControl) {
		data = strconv.Quote(d.start)
		if d.size > len(d.start) {
			data += "…"
		}
	}
	return fmt.Sprintf(" %s %s %s", data, d.direction, printable(d.remote.String()))
}
