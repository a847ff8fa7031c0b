//go:build linux && !386

package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"runtime"

	"github.com/panjf2000/gnet/v2"
	"github.com/panjf2000/gnet/v2/pkg/logging"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

// serve runs one server until the process is killed.
func serve(name, addr string) error {
	go reportMemory()
	if name == "gnet" {
		return gnet.Run(new(gnetServer), "tcp://"+addr, gnet.WithLogLevel(logging.ErrorLevel), gnet.WithLogPath(os.DevNull))
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	switch name {
	case "goroutines":
		return serveGoroutines(listener)
	case "epoll":
		return serveEpoll(listener)
	case "tasks":
		return withPool(func(s *task.Scope, pool *worker.Pool) {
			worker.Serve(s, listener, pool.Pinned, func(w *worker.Task, c *worker.Conn) error { return converse(c.For(w)) })
		})
	case "machines":
		return withPool(func(s *task.Scope, pool *worker.Pool) { worker.Accept(s, listener, pool.Pinned, startSession) })
	}
	return fmt.Errorf("there is no server named %q", name)
}

// reportMemory answers each line of input with the bytes of live heap and stack.
func reportMemory() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		runtime.GC()
		runtime.GC() // empties sync.Pools
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		fmt.Println(stats.HeapAlloc + stats.StackInuse)
	}
}

func withPool(start func(*task.Scope, *worker.Pool)) error {
	return task.Run(context.Background(), func(s *task.Scope) error {
		pool, err := worker.Start(s, worker.Config{})
		if err == nil {
			start(s, pool)
		}
		return err
	})
}

func serveGoroutines(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			_ = converse(conn)
		}()
	}
}

// A batch is a machine's event: the requests that arrived together, or nil at the end.
type batch []byte

func splitBatch(in []byte, _ bool) (advance int, frame []byte, err error) {
	for {
		_, size := parse(in[advance:])
		if size == 0 && advance == 0 {
			return 0, nil, nil
		} else if size == 0 {
			return advance, in[:advance], nil
		}
		advance += size
	}
}

func copyBatch(frame []byte, _ error) batch { return append(batch(nil), frame...) }

// startSession gives a connection to a machine of its own.
func startSession(conns *task.Scope, at worker.Place, c *worker.Conn) error {
	spec := machine.New(0, c, func(c **worker.Conn, m machine.Turn[int, batch], requests batch) machine.Step[int, batch] {
		if requests == nil {
			return m.Stop()
		}
		replies, _ := respond(make([]byte, 0, len(requests)), requests)
		if err := (*c).TryWrite(replies); err != nil {
			return m.Fail(err)
		}
		return m.Keep()
	})
	spec.Init = func(c **worker.Conn, m machine.Entry[int, batch]) machine.Step[int, batch] {
		return m.Keep().Own(*c).Run(worker.Frames(*c, splitBatch, 64<<10, copyBatch))
	}
	spec.On = at
	_, err := machine.Start(conns, spec)
	return err
}

type gnetServer struct {
	gnet.BuiltinEventEngine
	out []byte // there is one event loop
}

func (g *gnetServer) OnTraffic(c gnet.Conn) gnet.Action {
	in, _ := c.Peek(c.InboundBuffered())
	var used int
	g.out, used = respond(g.out[:0], in)
	_, _ = c.Discard(used)
	if _, err := c.Write(g.out); err != nil {
		return gnet.Close
	}
	return gnet.None
}
