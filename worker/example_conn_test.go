//go:build !js

package worker_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"os"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

func listenLocally() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	return listener
}

// talkTo sends text as a client, and prints all that comes back.
func talkTo(listener net.Listener, text string) {
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, text)
	_ = conn.(*net.TCPConn).CloseWrite()
	_, _ = io.Copy(os.Stdout, conn)
}

func shout(w *worker.Task, c *worker.Conn) error {
	lines := bufio.NewScanner(c.For(w))
	for lines.Scan() {
		reply := append(bytes.ToUpper(lines.Bytes()), '\n')
		if _, err := c.Write(w, reply); err != nil {
			return err
		}
	}
	return lines.Err()
}

// Each connection is a task, written as if it had a goroutine.
func ExampleServe() {
	withPool(func(s *task.Scope, pool *worker.Pool) {
		listener := listenLocally()
		defer listener.Close()
		worker.Serve(s, listener, pool.Unpinned, shout)
		talkTo(listener, "hello\nworld\n")
	})
	// Output:
	// HELLO
	// WORLD
}

type line struct {
	text string
	err  error
}

func asLine(frame []byte, err error) line { return line{string(frame), err} }

type counter struct {
	conn  *worker.Conn
	lines int
}

func count(d *counter, m machine.Turn[int, line], ev line) machine.Step[int, line] {
	if ev.err != nil {
		return m.Stop()
	}
	d.lines++
	if err := d.conn.TryWrite(fmt.Appendln(nil, d.lines, ev.text)); err != nil {
		return m.Fail(err) // the peer is not reading, or has gone
	}
	return m.Keep()
}

func startCounter(conns *task.Scope, at worker.Place, c *worker.Conn) error {
	spec := machine.New(0, counter{conn: c}, count)
	spec.Init = func(d *counter, m machine.Entry[int, line]) machine.Step[int, line] {
		return m.Keep().Own(d.conn).Run(worker.Frames(d.conn, bufio.ScanLines, 1024, asLine))
	}
	spec.On = at
	_, err := machine.Start(conns, spec)
	return err
}

// Each connection is a machine, with no goroutine and no buffer while it is quiet.
func ExampleFrames() {
	withPool(func(s *task.Scope, pool *worker.Pool) {
		listener := listenLocally()
		defer listener.Close()
		worker.Accept(s, listener, pool.Pinned, startCounter)
		talkTo(listener, "hello\nworld\n")
	})
	// Output:
	// 1 hello
	// 2 world
}
