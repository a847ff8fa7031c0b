package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"sync/atomic"
)

// A collector writes the lines it is sent, each once. It is a bad peer on
// purpose: every connection ends in one of three faults.
type collector struct {
	out         io.Writer
	log         *log.Logger
	have        uint64 // bytes received
	connections atomic.Int64

	// idling is set when the input is done, and lines are sent only to give the
	// inspector something to show. They are not written.
	idling atomic.Bool
}

// A connection fails after some number of new lines, which grows so that a large
// file is not slow.
const fewestLines, mostLines = 3, 100_000

func (c *collector) serve(ctx context.Context, listener net.Listener) error {
	defer listener.Close()
	context.AfterFunc(ctx, func() { listener.Close() })
	out := bufio.NewWriterSize(c.out, 64<<10)
	for lines := fewestLines; ; lines = min(lines*3/2, mostLines) {
		conn, err := listener.Accept()
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return err
		}
		c.serveOne(ctx, conn, out, lines)
		if err := out.Flush(); err != nil { // it remembers any earlier error
			return err
		}
	}
}

func (c *collector) serveOne(ctx context.Context, conn net.Conn, out *bufio.Writer, lines int) {
	defer conn.Close()
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()
	n := c.connections.Add(1)
	err := c.receive(conn, out, lines)
	if errors.Is(err, errEnough) {
		c.misbehave(conn, n)
	}
}

var errEnough = errors.New("it is time for a fault")

// receive returns errEnough when it has written that many new lines, and gets another.
func (c *collector) receive(conn net.Conn, out *bufio.Writer, lines int) error {
	in := bufio.NewReaderSize(conn, 64<<10)
	var buffer []byte
	for {
		offset, line, err := readLine(in, buffer)
		if err != nil {
			return err
		}
		buffer = line

		if offset == c.have { // or else it is a repeat
			if lines == 0 {
				return errEnough
			}
			lines--
			c.have += uint64(len(line))
			if c.idling.Load() {
				lines = min(lines, 3*fewestLines) // so that the faults keep coming
			} else if _, err := out.Write(line); err != nil {
				return err
			}
		}

		// Acknowledge when the input pauses, and now and then if it does not.
		if in.Buffered() > 0 && lines%1024 != 0 {
			continue
		}
		if err := out.Flush(); err != nil {
			return err
		}
		if err := writeAck(conn, c.have); err != nil {
			return err
		}
	}
}

// misbehave ends the n'th connection. Errors do not matter, since it is ending anyway.
func (c *collector) misbehave(conn net.Conn, n int64) {
	switch n % 6 {
	case 2:
		c.log.Print("collector: falling silent")
	case 4:
		c.log.Print("collector: talking nonsense, to crash the link")
		_ = writeAck(conn, 1<<60)
	default:
		c.log.Print("collector: hanging up")
		return
	}
	_, _ = io.Copy(io.Discard, conn) // until the link gives up
}
