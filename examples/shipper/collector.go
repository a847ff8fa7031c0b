package main

import (
	"bufio"
	"context"
	"io"
	"log"
	"net"
	"sync/atomic"
)

// A collector writes the lines it is sent, each once. It is a bad peer on
// purpose: every connection ends in one of three faults.
type collector struct {
	out         io.Writer
	say         *log.Logger
	have        uint64 // bytes written
	connections atomic.Int64
}

func (c *collector) serve(ctx context.Context, listener net.Listener) error {
	defer listener.Close()
	context.AfterFunc(ctx, func() { listener.Close() })
	out := bufio.NewWriterSize(c.out, 64<<10)
	for patience := 3; ; patience = min(patience*3/2, 100_000) {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		n := c.connections.Add(1)
		stop := context.AfterFunc(ctx, func() { conn.Close() })
		if err = c.receive(conn, out, patience); err == nil {
			c.misbehave(conn, n)
		}
		stop()
		conn.Close()
		if err := out.Flush(); err != nil {
			return err
		}
	}
}

// receive returns nil when it has written patience new lines.
func (c *collector) receive(conn net.Conn, out *bufio.Writer, patience int) error {
	in := bufio.NewReaderSize(conn, 64<<10)
	var room []byte
	for {
		offset, line, err := readLine(in, room)
		if err != nil {
			return err
		}
		room = line
		if offset == c.have { // or else it is a repeat
			if patience--; patience < 0 {
				return nil
			}
			if _, err := out.Write(line); err != nil {
				return err
			}
			c.have += uint64(len(line))
		}
		if in.Buffered() > 0 && patience%1024 != 0 {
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

// misbehave ends the n'th connection. It no longer matters whether that works.
func (c *collector) misbehave(conn net.Conn, n int64) {
	switch n % 6 {
	case 2:
		c.say.Print("collector: falling silent")
	case 4:
		c.say.Print("collector: talking nonsense, to crash the link")
		_ = writeAck(conn, 1<<60)
	default:
		c.say.Print("collector: hanging up")
		return
	}
	_, _ = io.Copy(io.Discard, conn) // until the link gives up
}
