package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"net"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
)

// State is where the link to the collector stands.
type State string

const (
	Connecting State = "Connecting"
	Ready      State = "Ready"
	Sending    State = "Sending" // a batch awaits its acknowledgement
	Backoff    State = "Backoff"
)

// Event is anything that happens to the link.
type Event interface{ event() }

type (
	// Ship asks for Text, which starts at Offset in the input, to be delivered.
	Ship struct {
		Offset uint64
		Text   []byte
		Done   machine.Reply[struct{}]
	}
	Dialed struct{ Conn net.Conn }
	Acked  struct{ Offset uint64 } // the collector has everything before Offset
	Lost   struct{ Err error }
	Silent struct{}
	Retry  struct{}
)

func (Ship) event()   {}
func (Dialed) event() {}
func (Acked) event()  {}
func (Lost) event()   {}
func (Silent) event() {}
func (Retry) event()  {}

// Link is the machine's data. It needs no queue of things to send again: a Ship
// stays postponed until it is acknowledged, and is replayed in each new state.
type Link struct {
	addr        string
	say         *log.Logger
	conn        net.Conn
	sent, acked uint64
	failures    int // since the last acknowledgement
}

type (
	turn = machine.Turn[State, Event]
	step = machine.Step[State, Event]
)

const silence = 200 * time.Millisecond

var backoff = supervisor.Backoff{Min: 5 * time.Millisecond, Max: time.Second, Jitter: 0.2}

func newLink(name *machine.Name[Event], addr string, say *log.Logger) machine.Spec[State, Link, Event] {
	spec := machine.New(Connecting, Link{addr: addr, say: say}, (*Link).handle)
	spec.Name = name
	spec.OnEnter = (*Link).enter
	spec.OnDrop = func(_ *Link, ev Event) {
		if late, ok := ev.(Dialed); ok {
			late.Conn.Close()
		}
	}
	return spec
}

func (l *Link) handle(m turn, ev Event) step {
	state := m.State()
	switch ev := ev.(type) {
	case Ship:
		return l.ship(m, ev)
	case Dialed:
		if state == Connecting {
			l.conn = ev.Conn
			return m.Transition(Ready).NamedTask("acks", readAcks(ev.Conn))
		}
	case Acked:
		if state == Sending {
			return l.acknowledge(m, ev.Offset)
		}
	case Silent:
		if state == Sending {
			l.say.Printf("link: nothing heard for %v", silence)
			return m.Transition(Backoff)
		}
	case Lost:
		l.say.Printf("link: %v", ev.Err)
		return m.Transition(Backoff)
	case Retry:
		if state == Backoff {
			return m.Transition(Connecting)
		}
	default:
		return m.Unhandled()
	}
	return m.Keep()
}

func (l *Link) ship(m turn, s Ship) step {
	end := s.Offset + uint64(len(s.Text))
	switch {
	case l.acked >= end:
		s.Done.Send(struct{}{})
		return m.Keep()
	case m.State() == Ready:
		l.sent = end
		return m.PostponeInto(Sending).StateTask(write(l.conn, s, l.acked))
	case m.State() == Sending:
		return m.Postpone().EventTimeout(silence, Silent{})
	}
	return m.Postpone() // the link is down
}

func (l *Link) acknowledge(m turn, offset uint64) step {
	if offset > l.sent {
		return m.Fail(fmt.Errorf("the collector acknowledged %d bytes of %d", offset, l.sent))
	}
	if l.acked, l.failures = offset, 0; l.acked == l.sent {
		return m.Transition(Ready)
	}
	return m.Keep().EventTimeout(silence, Silent{})
}

func (l *Link) enter(m machine.Entry[State, Event], from State) step {
	if from != m.State() && m.State() != Sending && (from != Sending || m.State() != Ready) { // not for every batch
		l.say.Printf("link: %s -> %s", from, m.State())
	}
	switch m.State() {
	case Connecting:
		return m.Keep().StateTask(dial(l.addr))
	case Backoff:
		l.failures++
		return m.Keep().CancelTask("acks").StateTimeout(backoff.Delay(l.failures-1), Retry{})
	}
	return m.Keep()
}

func dial(addr string) machine.Work[Event] {
	return func(ctx context.Context, emit func(Event) bool) {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr); err != nil {
			emit(Lost{err})
		} else {
			emit(Dialed{conn})
		}
	}
}

// write sends the lines of s that lie beyond acked, in one Write, so that they
// cannot mingle with those of a cancelled task that is still sending repeats.
func write(conn net.Conn, s Ship, acked uint64) machine.Work[Event] {
	return func(context.Context, func(Event) bool) {
		wire, offset := make([]byte, 0, 2*len(s.Text)), max(s.Offset, acked)
		for line := range bytes.Lines(s.Text[offset-s.Offset:]) {
			wire = appendLine(wire, offset, line)
			offset += uint64(len(line))
		}
		_, _ = conn.Write(wire) // readAcks reports a failure, and closing conn interrupts it
	}
}

// readAcks owns the connection, which closes when the task ends or is cancelled.
func readAcks(conn net.Conn) machine.Work[Event] {
	return func(ctx context.Context, emit func(Event) bool) {
		defer conn.Close()
		context.AfterFunc(ctx, func() { conn.Close() })
		for {
			offset, err := readAck(conn)
			if err != nil {
				emit(Lost{fmt.Errorf("connection lost: %w", err)})
				return
			}
			if !emit(Acked{offset}) {
				return
			}
		}
	}
}
