package machine_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

type Phase int

const (
	Dialing Phase = iota
	Online
	Resting
)

func (p Phase) String() string { return [...]string{"Dialing", "Online", "Resting"}[p] }

type Event interface{ event() }

type (
	Write struct {
		Line  string
		Reply machine.Reply[int]
	}
	Dialed struct {
		Conn io.WriteCloser
		Err  error
	}
	Rested struct{}
)

func (Write) event()  {}
func (Dialed) event() {}
func (Rested) event() {}

type Uplink struct {
	dial func(context.Context) (io.WriteCloser, error)
	conn io.WriteCloser // while Online
}

type (
	Turn  = machine.Turn[Phase, Event]
	Entry = machine.Entry[Phase, Event]
	Step  = machine.Step[Phase, Event]
)

func (u *Uplink) handle(m Turn, ev Event) Step {
	switch ev := ev.(type) {
	case Write:
		return u.write(m, ev)
	case Dialed:
		if ev.Err != nil {
			return m.Transition(Resting)
		}
		u.conn = ev.Conn
		return m.Transition(Online).Own(ev.Conn)
	case Rested:
		return m.Transition(Dialing)
	}
	return m.Unhandled()
}

func (u *Uplink) write(m Turn, w Write) Step {
	if m.State() != Online {
		return m.Postpone()
	}
	n, err := fmt.Fprintln(u.conn, w.Line)
	if err != nil {
		return m.PostponeInto(Resting)
	}
	w.Reply.Send(n)
	return m.Keep()
}

func (u *Uplink) enter(m Entry, from Phase) Step {
	fmt.Println(from, "->", m.State())
	switch m.State() {
	case Dialing:
		dial := u.dial // a task must not touch the data
		return m.Keep().StateTask(func(ctx context.Context, emit func(Event) bool) {
			conn, err := dial(ctx)
			emit(Dialed{conn, err})
		})
	case Resting:
		return m.Keep().StateTimeout(10*time.Millisecond, Rested{})
	}
	return m.Keep()
}

func (u *Uplink) drop(ev Event) {
	if d, ok := ev.(Dialed); ok && d.Err == nil {
		d.Conn.Close()
	}
}

// A connection that dials in the background, holds writes back until it is up,
// and rests between attempts.
func Example_uplink() {
	spec := machine.New(Dialing, Uplink{dial: secondTimeLucky()}, (*Uplink).handle)
	spec.OnEnter = (*Uplink).enter
	spec.OnDrop = (*Uplink).drop

	err := task.Run(context.Background(), func(s *task.Scope) error {
		uplink, err := machine.Start(s, spec)
		if err != nil {
			return err
		}
		n, err := machine.Call(s.Context(), uplink, func(r machine.Reply[int]) Event {
			return Write{"hello", r}
		})
		fmt.Println(n, "bytes")
		return err
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// Dialing -> Dialing
	// Dialing -> Resting
	// Resting -> Dialing
	// Dialing -> Online
	// hello
	// 6 bytes
	// closed
}

// secondTimeLucky stands in for a network.
func secondTimeLucky() func(context.Context) (io.WriteCloser, error) {
	tries := 0
	return func(context.Context) (io.WriteCloser, error) {
		if tries++; tries == 1 {
			return nil, errors.New("connection refused")
		}
		return console{os.Stdout}, nil
	}
}

type console struct{ io.Writer }

func (console) Close() error {
	fmt.Println("closed")
	return nil
}
