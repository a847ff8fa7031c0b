package workers

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"

	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

func firstLine(conn net.Conn) string {
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return line
}

func WaitsForSockets(w *worker.Task, c *worker.Conn, b []byte) {
	plain := c.For(nil)
	plain.Read(b)                 // want `^plain.Read waits for a socket without the task, and holds the worker meanwhile: use For with`
	fmt.Fprintln(c.For(nil), "a") // want `^fmt.Fprintln waits for a socket`
	firstLine(plain)              // want `^firstLine waits for a socket`
	c.Write(nil, b)               // want `^c.Write waits for a socket.*pass the task`
	lines := bufio.NewScanner(plain)
	for lines.Scan() { // want `^lines.Scan waits for a socket`
	}
}

func SharesSockets(s *task.Scope, w *worker.Task, c *worker.Conn, b []byte) {
	bound := c.For(w)
	out := bufio.NewWriter(bound)
	go io.Copy(io.Discard, bound)                            // want `^another goroutine uses a connection that is bound to the \*worker.Task w`
	go firstLine(bound)                                      // want `another goroutine uses`
	s.Go(func(context.Context) error { return out.Flush() }) // want `another goroutine uses`
	go func() { c.For(w).Read(b) }()                         // want `another goroutine captures`
}

func UsesSocketsWell(s *task.Scope, w *worker.Task, c, peer *worker.Conn, b []byte) {
	bound, plain := c.For(w), peer.For(nil)
	firstLine(bound)
	c.Read(w, b)
	c.TryWrite(b)
	go firstLine(plain)
	go io.Copy(plain, c.For(nil))
	w.Block(func() { plain.Write(b) })
	context.AfterFunc(w.Context(), func() { bound.Close() })
	defer plain.Close()
	worker.Go(s, w.Here(), func(w *worker.Task) error {
		_, err := io.Copy(c.For(w), peer.For(w))
		return err
	})
	if w == nil {
		plain.Read(b)
	}
}

func RacesWithCleanup(w *worker.Task, dial func(context.Context) (net.Conn, error)) {
	task.FirstWithCleanup(w.Context(), func(net.Conn) {}, dial) // want `task.FirstWithCleanup waits`
}
