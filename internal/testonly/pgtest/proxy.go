//go:build linux

package pgtest

import (
	"bytes"
	"io"
	"net"
	"sync"
	"testing"
	"time"
)

// A Cut says how a Proxy breaks a connection that carries a commit.
type Cut int

const (
	// LoseCommit closes the connection before the server has the commit.
	LoseCommit Cut = iota + 1

	// LoseAnswer lets the server commit, and closes the connection before the client hears.
	LoseAnswer

	// DelayCommit closes the client's side at once, and passes the commit on only
	// at Proxy.Release.
	DelayCommit
)

// A Proxy stands between clients and a server, and can leave a commit in doubt.
// The clients must use the simple protocol, in which a transaction that is sent
// as a batch is one message.
type Proxy struct {
	listener net.Listener
	release  chan struct{}
	answered chan struct{}

	mu     sync.Mutex
	cut    Cut    // guarded by mu; what to do next, or 0
	marker []byte // guarded by mu; what the commit to cut contains
}

// StartProxy runs a proxy to s until the test ends.
func (s *Server) StartProxy(t testing.TB) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{listener: listener, release: make(chan struct{}), answered: make(chan struct{}, 1)}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, s.Addr())
		}
	}()
	return p
}

// Addr returns the proxy's host and port.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// CutNext cuts the next message to the server that contains marker.
func (p *Proxy) CutNext(cut Cut, marker string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = cut
	p.marker = []byte(marker)
}

// HasCut reports whether the cut that CutNext asked for has been made.
func (p *Proxy) HasCut() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cut == 0
}

// Release passes on the commit that DelayCommit holds, and waits for the server's answer.
func (p *Proxy) Release() {
	p.release <- struct{}{}
	<-p.answered
}

func (p *Proxy) takeCut(message []byte) Cut {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cut == 0 || !bytes.Contains(message, p.marker) {
		return 0
	}
	cut := p.cut
	p.cut = 0
	return cut
}

// serve relays one connection. An error on either side ends it.
func (p *Proxy) serve(client net.Conn, addr string) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()

	// Once the client's side is closed, this ends at the server's next answer.
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		defer client.Close()
		_, _ = io.Copy(struct{ io.Writer }{client}, server) // the wrapper rules out splice, which would not read first
	}()

	buffer := make([]byte, 1<<20)
	for {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		cut := p.takeCut(buffer[:n])
		if cut == LoseCommit {
			return
		}
		if cut == 0 {
			_, _ = server.Write(buffer[:n])
			continue
		}

		// The client is told only when it is to find out: before a delayed commit
		// arrives, or after one whose answer is lost.
		_ = client.SetWriteDeadline(longAgo)
		if cut == DelayCommit {
			client.Close()
			<-p.release
		}
		_, _ = server.Write(buffer[:n])
		<-copied
		if cut == DelayCommit {
			p.answered <- struct{}{}
		}
		return
	}
}

// longAgo is a deadline that makes every write fail.
var longAgo = time.Unix(1, 0)
