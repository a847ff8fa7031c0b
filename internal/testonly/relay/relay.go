// Package relay is a TCP proxy on loopback, through which a test can slow a
// connection down or cut it.
package relay

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Relay forwards each connection that it accepts to one address.
type Relay struct {
	listener net.Listener
	rate     atomic.Int64 // bytes a second in each direction, or 0 for no limit
	cut      atomic.Pointer[func() bool]
}

// Start returns a relay to address, which lasts as long as the test.
func Start(t testing.TB, address string) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := &Relay{listener: listener}
	var conns []net.Conn // the accepting goroutine's own, until it has ended
	var accepting, copying sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", address)
			if err != nil {
				client.Close()
				continue
			}
			conns = append(conns, client, server)
			copying.Go(func() { r.copy(server, client) })
			copying.Go(func() { r.copy(client, server) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		for _, c := range conns {
			c.Close()
		}
		copying.Wait()
	})
	return r
}

// Addr returns the address to connect to.
func (r *Relay) Addr() string { return r.listener.Addr().String() }

// Limit sets the speed of each direction, in bytes a second.
func (r *Relay) Limit(rate int64) { r.rate.Store(rate) }

// CutWhen has the relay ask cut, from any goroutine, before it forwards each piece of
// data. If that says so, the data is lost and the connection closed. cut may be nil.
func (r *Relay) CutWhen(cut func() bool) { r.cut.Store(&cut) }

func (r *Relay) copy(to, from net.Conn) {
	defer to.Close()
	defer from.Close()
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		if cut := r.cut.Load(); err != nil || cut != nil && *cut != nil && (*cut)() {
			return
		}
		if rate := r.rate.Load(); rate > 0 {
			time.Sleep(time.Duration(int64(n) * int64(time.Second) / rate))
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
