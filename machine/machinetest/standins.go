package machinetest

import (
	"cmp"
	"context"
	"io"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/internal/value/deep"
	"github.com/heddle-go/heddle/machine"
)

// A Conn stands in for a connection, or for any other [io.Closer]. It is plain
// data, so a search gives each branch a copy, and an Invariant can ask whether it
// has been closed. It never blocks. The zero Conn is open, and ready for use from
// any goroutine.
type Conn struct {
	Name string // for transcripts, and as its remote address

	// Input is what Read has yet to return. After that comes [io.EOF].
	Input string

	// WriteErr, if set, is what Write fails with.
	WriteErr error

	// Discard makes Write keep nothing. A search of a machine that can go on
	// writing has no end otherwise.
	Discard bool

	mu      sync.Mutex // guards Input, once the Conn is in use, and the fields below
	written []byte
	closes  int
}

var _ net.Conn = (*Conn)(nil)

// Read takes from Input. After Close it fails with [net.ErrClosed].
func (c *Conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closes > 0:
		return 0, net.ErrClosed
	case c.Input == "":
		return 0, io.EOF
	}
	n := copy(p, c.Input)
	c.Input = c.Input[n:]
	return n, nil
}

// Write keeps p for Written. After Close it fails with [net.ErrClosed].
func (c *Conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closes > 0:
		return 0, net.ErrClosed
	case c.WriteErr != nil:
		return 0, c.WriteErr
	case !c.Discard:
		c.written = append(c.written, p...)
	}
	return len(p), nil
}

// Close closes c. A second call fails with [net.ErrClosed].
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closes > 0 {
		c.closes = 2 // counting further would give a search no end
		return net.ErrClosed
	}
	c.closes = 1
	return nil
}

// Written returns all that has been written.
func (c *Conn) Written() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(c.written)
}

// Closed reports whether Close has been called.
func (c *Conn) Closed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closes > 0
}

// ClosedTwice reports whether Close has been called more than once.
func (c *Conn) ClosedTwice() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closes > 1
}

// String names c, and says if it is closed.
func (c *Conn) String() string {
	text := "Conn"
	if c.Name != "" {
		text += " " + strconv.Quote(c.Name)
	}
	if c.Closed() {
		text += " (closed)"
	}
	return text
}

// LocalAddr returns the address "local".
func (c *Conn) LocalAddr() net.Addr { return address("local") }

// RemoteAddr returns Name as an address, or "remote" if that is empty.
func (c *Conn) RemoteAddr() net.Addr { return address(cmp.Or(c.Name, "remote")) }

// SetDeadline does nothing, since nothing blocks.
func (c *Conn) SetDeadline(time.Time) error { return nil }

// SetReadDeadline does nothing.
func (c *Conn) SetReadDeadline(time.Time) error { return nil }

// SetWriteDeadline does nothing.
func (c *Conn) SetWriteDeadline(time.Time) error { return nil }

type address string

func (address) Network() string  { return "machinetest" }
func (a address) String() string { return string(a) }

// NewChan returns a channel with room for size values, which a search copies into
// each branch with what it holds and whether it is closed. It is an ordinary channel
// otherwise. Nothing but the machine's callbacks uses those copies, so a send or a
// receive that has to wait waits for ever.
//
// For a channel that the machine makes itself, tag the field:
//
//	done chan struct{} `machinetest:"copy"`
func NewChan[T any](size int) chan T {
	ch := make(chan T, size)
	deep.AllowChan(ch)
	return ch
}

// A Process stands in for another machine, where the one under test watches it with
// [machine.ExitOf] or stops it. It stops as soon as it is told to. A search gives
// each branch a copy. A live machine can watch one too, but cannot be linked to it.
// Its methods may be called from any goroutine.
type Process struct {
	notLive

	mu      sync.Mutex // guards the fields below
	stopped bool
	reason  error
	done    chan struct{} `machinetest:"copy"` // closed once it has stopped
}

var _ machine.Process = (*Process)(nil)

// NewProcess returns a Process that is running.
func NewProcess() *Process { return &Process{notLive: newNotLive(), done: make(chan struct{})} }

func (p *Process) end(reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stopped {
		p.stopped, p.reason = true, reason
		close(p.done)
	}
}

// Stop stops p normally, unless it has stopped, and returns its exit reason.
func (p *Process) Stop(context.Context) error {
	p.end(nil)
	return p.Err()
}

// Exit stops p with a reason, unless it has stopped. A nil reason does nothing.
func (p *Process) Exit(reason error) {
	if reason != nil {
		p.end(reason)
	}
}

// Kill is Exit with [machine.ErrKilled].
func (p *Process) Kill() { p.end(machine.ErrKilled) }

// Done returns a channel that is closed once p has stopped.
func (p *Process) Done() <-chan struct{} { return p.done }

// Stopped reports whether p has stopped, and why.
func (p *Process) Stopped() (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stopped, p.reason
}

// Err returns the exit reason, which is nil while p runs and after a normal stop.
func (p *Process) Err() error {
	_, reason := p.Stopped()
	return reason
}

// Wait waits for p to stop and returns its exit reason, unless ctx ends first.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.done:
	case <-ctx.Done():
	}
	if stopped, reason := p.Stopped(); stopped {
		return reason
	}
	return abort.Check(ctx)
}

// String says whether p has stopped.
func (p *Process) String() string {
	if stopped, _ := p.Stopped(); stopped {
		return "Process (stopped)"
	}
	return "Process"
}
