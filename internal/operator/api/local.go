package api

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"sync"
)

// Local returns a client of a handler in this process, which opens no port.
// stop ends the requests in progress, and waits for the handler to return from them.
func Local(handler http.Handler) (c *Client, stop func()) {
	listener := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	var running sync.WaitGroup // Serve, and each connection
	server := &http.Server{
		Handler: handler,
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				running.Add(1)
			case http.StateClosed:
				running.Done()
			}
		},
	}
	running.Go(func() { _ = server.Serve(listener) }) // it fails only by being closed
	transport := &http.Transport{DialContext: listener.dial}
	stop = func() {
		_ = server.Close()
		running.Wait()
		transport.CloseIdleConnections()
	}
	return &Client{URL: &url.URL{Scheme: "http", Host: "local", Path: "/"}, Transport: transport}, stop
}

// A pipeListener accepts the connections that its dial makes.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "local", Net: "pipe"} }
