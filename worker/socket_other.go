//go:build !linux

package worker

import "net"

// newSocket makes the socket of c. Only Linux has a poller of our own.
func newSocket(c *Conn, nc net.Conn) (socket, error) { return newPortableSocket(c, nc) }
