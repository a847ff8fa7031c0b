// Machines whose OnStop closes what a task is blocked on, and ones that set the task free in time.
package onstop

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/worker"
)

type Event struct{ conn net.Conn }

type (
	turn  = machine.Turn[int, Event]
	entry = machine.Entry[int, Event]
	step  = machine.Step[int, Event]
	emit  = func(Event) bool
)

func closeQuietly(c io.Closer) { _ = c.Close() }

type hanging struct {
	direct, scanned, handed, helped, deferred, scoped net.Conn
	wrapped                                           *client
	listener                                          net.Listener
	lines                                             chan string
}

type client struct{ raw net.Conn }

func (c *client) next() error { return json.NewDecoder(c.raw).Decode(new(any)) }
func (c *client) hangUp()     { c.raw.Close() }

func scan(r io.Reader) machine.Work[Event] {
	return func(context.Context, emit) {
		for lines := bufio.NewScanner(r); lines.Scan(); {
		}
	}
}

func (h *hanging) start(m entry) step {
	direct, helped, deferred, scoped, c, l, lines := h.direct, h.helped, h.deferred, h.scoped, h.wrapped, h.listener, h.lines
	m.Scope().Go(func(context.Context) error {
		_, err := io.ReadAll(scoped)
		return err
	})
	return m.Keep().StateTask(scan(h.scanned)).NamedTask("all", func(ctx context.Context, _ emit) {
		defer deferred.Close()
		for ctx.Err() == nil {
			direct.Read(nil)
			io.Copy(io.Discard, helped)
			deferred.Read(nil)
			c.next()
			l.Accept()
			<-lines
		}
	})
}

func (h *hanging) handle(m turn, ev Event) step {
	h.handed = ev.conn
	return m.Keep().StateTask(scan(ev.conn))
}

func (h *hanging) stop(context.Context, int, error) {
	h.direct.Close()       // want `^OnStop closes h.direct, which a task reads, but runs only once the task has returned: give it to Step.Own`
	h.scanned.Close()      // want `OnStop closes h.scanned`
	h.handed.Close()       // want `OnStop closes h.handed`
	closeQuietly(h.helped) // want `OnStop closes h.helped`
	h.scoped.Close()       // want `OnStop closes h.scoped`
	h.wrapped.hangUp()     // want `OnStop closes c.raw`
	h.listener.Close()     // want `OnStop closes h.listener`
	close(h.lines)         // want `OnStop closes h.lines.*select on its context`
	defer func() {
		h.deferred.Close() // want `OnStop closes h.deferred`
	}()
}

var Hanging = machine.Spec[int, hanging, Event]{Init: (*hanging).start, OnEvent: (*hanging).handle, OnStop: (*hanging).stop}

func Captured(conn net.Conn) machine.Spec[int, int, Event] {
	spec := machine.New(0, 0, func(_ *int, m turn, _ Event) step {
		return m.Keep().StateTask(func(context.Context, emit) { conn.Read(nil) })
	})
	spec.OnStop = func(*int, context.Context, int, error) { conn.Close() } // want `OnStop closes conn`
	return spec
}

func Indirect(listed, limited, once, unread net.Conn, byName map[string]net.Conn) machine.Spec[int, int, Event] {
	spec := machine.New(0, 0, func(_ *int, m turn, _ Event) step {
		return m.Keep().StateTask(func(context.Context, emit) {
			listed.Read(nil)
			io.ReadAll(&io.LimitedReader{R: limited, N: 80})
			once.Read(nil)
			byName["peer"].Read(nil)
		})
	})
	spec.OnStop = func(*int, context.Context, int, error) {
		for _, c := range []io.Closer{unread, listed} {
			c.Close() // want `OnStop closes c`
		}
		for _, c := range []io.Closer{unread} {
			c.Close()
		}
		for _, peer := range byName {
			peer.Close() // want `OnStop closes peer`
		}
		limited.Close() // want `OnStop closes limited`
		new(sync.Once).Do(func() {
			once.Close() // want `OnStop closes once`
		})
	}
	return spec
}

type cancellable interface {
	Read(context.Context) error
	Close() error
}

type sound struct {
	owned, exited, interrupted, watched, aside, written, unread net.Conn
	framed                                                      *worker.Conn
	stream                                                      cancellable
	file                                                        *os.File
	lines                                                       chan string
}

func (s *sound) start(m entry) step {
	s.file, _ = os.Open("input")
	c := *s
	s.unread.Read(nil)
	frames := worker.Frames(s.framed, bufio.ScanLines, 80, func([]byte, error) Event { return Event{} })
	return m.Keep().OwnNamed("conn", s.owned).Run(frames).StateTask(func(ctx context.Context, _ emit) {
		context.AfterFunc(ctx, func() { c.interrupted.SetReadDeadline(time.Now()) })
		go func() {
			<-ctx.Done()
			closeQuietly(c.watched)
		}()
		go c.aside.Read(nil)
		c.owned.Read(nil)
		c.exited.Read(nil)
		c.interrupted.Read(nil)
		io.Copy(c.written, c.watched)
		c.stream.Read(ctx)
		c.file.Read(nil)
		select {
		case <-c.lines:
		case <-ctx.Done():
		}
	})
}

var Sound = machine.Spec[int, sound, Event]{
	Init:    (*sound).start,
	OnEvent: func(_ *sound, m turn, _ Event) step { return m.Keep().CloseNamed("conn") },
	OnExit:  func(s *sound, _ context.Context, _ int) { s.exited.Close() },
	OnStop: func(s *sound, _ context.Context, _ int, _ error) {
		closeQuietly(s.owned)
		closeQuietly(s.exited)
		closeQuietly(s.interrupted)
		closeQuietly(s.watched)
		closeQuietly(s.aside)
		closeQuietly(s.written)
		closeQuietly(s.unread)
		closeQuietly(s.framed)
		closeQuietly(s.stream)
		closeQuietly(s.file)
		close(s.lines)
	},
}
