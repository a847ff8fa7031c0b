package main

import (
	"bytes"
	"context"
	"errors"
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
	Connected  State = "Connected" // it owns the connection and its reader
	Ready      State = "Ready"
	Sending    State = "Sending" // a batch awaits its acknowledgement
	Backoff    State = "Backoff"
)

var hierarchy = machine.NewHierarchy(map[State][]State{Connected: {Ready, Sending}})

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
	Retry  struct{}
)

func (Ship) event()   {}
func (Dialed) event() {}
func (Acked) event()  {}
func (Lost) event()   {}
func (Retry) event()  {}

// Link is the machine's data. It needs no queue of things to send again: a Ship
// stays postponed until it is acknowledged, and is replayed in each new state.
type Link struct {
	network     network
	addr        string
	log         *log.Logger
	conn        net.Conn
	sent, acked uint64
	failures    int // since the last acknowledgement
}

type (
	turn = machine.Turn[State, Event]
	step = machine.Step[State, Event]
)

const silence = 200 * time.Millisecond

var (
	errSilent = errors.New("nothing heard from the collector")
	backoff   = supervisor.Backoff{Min: 5 * time.Millisecond, Max: time.Second, Jitter: 0.2}
)

func newLink(name *machine.Name[Event], nw network, addr string, logger *log.Logger) machine.Spec[State, Link, Event] {
	spec := machine.New(Connecting, Link{network: nw, addr: addr, log: logger}, (*Link).handle)
	spec.Name = name
	spec.Hierarchy = hierarchy
	spec.OnEnter = (*Link).enter
	spec.OnDrop = func(_ *Link, ev Event) {
		if late, ok := ev.(Dialed); ok {
			late.Conn.Close()
		}
	}
	return spec
}

func (l *Link) handle(m turn, ev Event) step {
	switch m.State() {
	case Ready:
		if batch, ok := ev.(Ship); ok {
			return l.ship(m, batch)
		}
		return m.Unhandled() // Connected is asked next
	case Sending:
		if ack, ok := ev.(Acked); ok {
			return l.acknowledge(m, ack.Offset)
		}
		return m.Unhandled()
	}

	switch ev := ev.(type) {
	case Ship:
		return m.Postpone()
	case Dialed:
		l.conn = ev.Conn
		return m.Transition(Connected).Own(ev.Conn).StateTask(readAcks(ev.Conn))
	case Lost:
		l.log.Printf("link: %v", ev.Err)
		return m.Transition(Backoff)
	case Retry:
		return m.Transition(Connecting)
	case Acked:
		return m.Keep() // it repeats the last one
	}
	return m.Unhandled()
}

func (l *Link) ship(m turn, s Ship) step {
	end := s.Offset + uint64(len(s.Text))
	if l.acked >= end {
		s.Done.Send(struct{}{})
		return m.Keep()
	}
	l.sent = end
	return m.PostponeInto(Sending).StateTask(write(l.conn, s, l.acked)).StateTimeout(silence, Lost{errSilent})
}

func (l *Link) acknowledge(m turn, offset uint64) step {
	if offset > l.sent {
		return m.Fail(fmt.Errorf("the collector acknowledged %d bytes of %d", offset, l.sent))
	}
	l.acked, l.failures = offset, 0
	if l.acked == l.sent {
		return m.Transition(Ready)
	}
	return m.Keep().StateTimeout(silence, Lost{errSilent})
}

func (l *Link) enter(m machine.Entry[State, Event], from State) step {
	if from != m.State() && m.State() != Ready && m.State() != Sending { // not for every batch
		l.log.Printf("link: %s -> %s", from, m.State())
	}
	switch m.State() {
	case Connecting:
		return m.Keep().StateTask(dial(l.network, l.addr))
	case Backoff:
		l.failures++
		return m.Keep().StateTimeout(backoff.Delay(l.failures-1), Retry{})
	}
	return m.Keep()
}

func dial(nw network, addr string) machine.Work[Event] {
	return func(ctx context.Context, emit func(Event) bool) {
		conn, err := nw.DialContext(ctx, "tcp", addr)
		if err != nil {
			emit(Lost{err})
			return
		}
		emit(Dialed{conn})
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

// readAcks ends when the connection fails, or when leaving Connected closes it.
func readAcks(conn net.Conn) machine.Work[Event] {
	return func(_ context.Context, emit func(Event) bool) {
		offset, err := readAck(conn)
		for ; err == nil; offset, err = readAck(conn) {
			emit(Acked{offset})
		}
		emit(Lost{fmt.Errorf("connection lost: %w", err)})
	}
}
