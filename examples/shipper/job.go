package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"time"

	"github.com/heddle-go/heddle/abort"
	"github.com/heddle-go/heddle/examples/internal/inspector"
	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
	"github.com/heddle-go/heddle/task"
)

type job struct {
	in       io.Reader
	out, log io.Writer
	page     string  // where to serve the inspector, if anywhere
	network  network // nil is the real one
}

// A network is the real one, or a simulation's.
type network interface {
	Listen(network, address string) (net.Listener, error)
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

type realNetwork struct{ net.Dialer }

func (*realNetwork) Listen(network, address string) (net.Listener, error) {
	return net.Listen(network, address)
}

// run ships the input. Cancelling interrupt only stops the reading: what has
// been read is still delivered.
func (j job) run(interrupt context.Context) error {
	logger := log.New(j.log, "", 0)
	if j.network == nil {
		j.network = new(realNetwork)
	}
	return task.Run(context.WithoutCancel(interrupt), func(s *task.Scope) error {
		if j.page != "" {
			url, err := inspector.Serve(s, j.page)
			if err != nil {
				return err
			}
			logger.Printf("inspector: %s (Ctrl-C to exit)", url)
		}
		listener, err := j.network.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		sink := &collector{out: j.out, log: logger}
		s.Service(func(ctx context.Context) error { return sink.serve(ctx, listener) })

		// Each restart gets a fresh Spec, and senders keep using the one name.
		name := machine.NewName[Event]("link")
		sup, err := supervisor.Start(s, supervisor.Spec{
			Label:     "uplink",
			Tolerance: supervisor.Tolerance{Restarts: 10, Within: time.Second},
			Children: []supervisor.Child{machine.Supervised("link", func() machine.Spec[State, Link, Event] {
				return newLink(name, j.network, listener.Addr().String(), logger)
			})},
		})
		if err != nil {
			return err
		}

		lines, size, err := feed(s.Context(), interrupt, j.in, name, logger)
		if err != nil {
			return err
		}
		logger.Printf("shipped %d lines, %d reconnects, %d restarts",
			lines, max(0, sink.connections.Load()-1), sup.Children()[0].Restarts)
		if j.page != "" {
			sink.idling.Store(true)
			keepMoving(abort.Any(interrupt, s.Context()), name, size)
		}
		return nil
	}, task.Label("shipper"))
}

// keepMoving ships a line now and then until ctx ends, so that the inspector has
// something to show. If the link is gone for good, its scope has the error.
func keepMoving(ctx context.Context, link *machine.Name[Event], offset uint64) {
	text := []byte("still here\n")
	for {
		if err := task.Sleep(ctx, 400*time.Millisecond); err != nil {
			return
		}
		if err := ship(ctx, link, offset, text); err != nil {
			return
		}
		offset += uint64(len(text))
	}
}

// feed hands the input to the link a batch at a time, which bounds the memory.
func feed(ctx, interrupt context.Context, in io.Reader, link *machine.Name[Event], logger *log.Logger) (lines int, offset uint64, err error) {
	scanner := bufio.NewScanner(in)
	scanner.Buffer(make([]byte, maxBatch), maxBatch)
	scanner.Split(wholeLines)
	read := func(context.Context) ([]byte, error) {
		if !scanner.Scan() {
			return nil, scanner.Err()
		}
		return bytes.Clone(scanner.Bytes()), nil
	}

	wanted, shown := abort.Any(interrupt, ctx), time.Now()
	midLine := false // the last batch ended within a line, which has been counted
	for wanted.Err() == nil {
		// Nothing can interrupt a read from a terminal, so no scope may wait for it.
		text, err := task.Detach(ctx, read).Await(wanted)
		if err != nil && wanted.Err() == nil {
			return lines, offset, err
		}
		if text == nil {
			break
		}
		if err := ship(ctx, link, offset, text); err != nil {
			return lines, offset, err
		}
		offset += uint64(len(text))

		// Each line is counted where it starts.
		lines += bytes.Count(text[:len(text)-1], []byte("\n"))
		if !midLine {
			lines++
		}
		midLine = text[len(text)-1] != '\n'
		if time.Since(shown) > time.Second/2 {
			logger.Printf("progress: %d lines, %d bytes", lines, offset)
			shown = time.Now()
		}
	}
	return lines, offset, abort.Check(ctx)
}

// ship returns once the collector has text, however often the link crashes.
func ship(ctx context.Context, link *machine.Name[Event], offset uint64, text []byte) error {
	for {
		_, err := machine.Call(ctx, link, func(r machine.Reply[struct{}]) Event { return Ship{offset, text, r} })
		if !errors.Is(err, machine.ErrStopped) && !errors.Is(err, machine.ErrNoHolder) {
			return err
		}
		if err := task.Sleep(ctx, time.Millisecond); err != nil { // for the supervisor to replace it
			return fmt.Errorf("the link is gone: %w", err)
		}
	}
}

const maxBatch = 256 << 10

// wholeLines splits off all the lines that have arrived, or else a piece of one
// too long to hold.
func wholeLines(data []byte, atEOF bool) (int, []byte, error) {
	n := bytes.LastIndexByte(data, '\n') + 1
	if n == 0 && (atEOF || len(data) == maxBatch) {
		n = len(data)
	}
	if n == 0 {
		return 0, nil, nil
	}
	return n, data[:n], nil
}
