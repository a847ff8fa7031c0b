package embedded

import (
	"errors"
	"net"
	"sync"

	"github.com/nats-io/nats.go"
)

// pipes are the connections to the server. One that has deadlocked reads no more, and a
// client that is writing to it holds a lock which all its other methods need, Close
// included. Only closing the pipe itself lets the engine stop.
type pipes struct {
	server nats.InProcessConnProvider // set before the first connection

	mu     sync.Mutex // guards what follows
	conns  []net.Conn
	closed bool
}

var errPipesClosed = errors.New("the embedded server has failed")

// InProcessConn implements [nats.InProcessConnProvider].
func (p *pipes) InProcessConn() (net.Conn, error) {
	conn, err := p.server.InProcessConn()
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		_ = conn.Close() // closing a pipe cannot fail
		return nil, errPipesClosed
	}
	p.conns = append(p.conns, conn)
	return conn, nil
}

// close breaks every connection, and refuses new ones. It never blocks.
func (p *pipes) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, conn := range p.conns {
		_ = conn.Close()
	}
}
