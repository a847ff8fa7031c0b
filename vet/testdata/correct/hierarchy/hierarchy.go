// Nested states, whose parents answer for them.
package hierarchy

import (
	"context"
	"io"
	"time"

	"github.com/heddle-go/heddle/machine"
)

type State int

const (
	Offline State = iota
	Dialing
	Resting
	Connected
	Ready
	Busy
	Sending
	Flushing
	Draining
)

type Event interface{ event() }

type (
	Send      struct{ Urgent bool }
	Quit      struct{}
	dialed    struct{ conn io.ReadCloser }
	acked     struct{}
	lost      struct{}
	rested    struct{}
	keepAlive struct{}
	stalled   struct{}
)

func (Send) event()      {}
func (Quit) event()      {}
func (dialed) event()    {}
func (acked) event()     {}
func (lost) event()      {}
func (rested) event()    {}
func (keepAlive) event() {}
func (stalled) event()   {}

type (
	turn  = machine.Turn[State, Event]
	entry = machine.Entry[State, Event]
	step  = machine.Step[State, Event]
)

type link struct {
	conn   io.ReadCloser
	paused bool
}

var states = machine.NewHierarchy(map[State][]State{
	Offline:   {Dialing, Resting},
	Connected: {Ready, Busy, Draining},
	Busy:      {Sending, Flushing},
})

func Spec() machine.Spec[State, link, Event] {
	spec := machine.New(Offline, link{}, (*link).handle)
	spec.Hierarchy = states
	spec.OnEnter = (*link).enter
	spec.OnExit = func(l *link, _ context.Context, s State) { l.paused = s == Busy }
	spec.OnShutdown = func(_ *link, m entry) step {
		if m.In(Busy) {
			return m.Transition(Draining)
		}
		return m.Stop()
	}
	return spec
}

func dial(_ context.Context, emit func(Event) bool) { emit(dialed{}) }

func read(conn io.Reader) machine.Work[Event] {
	return func(_ context.Context, emit func(Event) bool) {
		for {
			if _, err := conn.Read(nil); err != nil || !emit(acked{}) {
				emit(lost{})
				return
			}
		}
	}
}

func (l *link) enter(m entry, _ State) step {
	switch m.State() {
	case Dialing:
		return m.Keep().StateTask(dial)
	case Resting:
		return m.Keep().StateTimeout(time.Second, rested{})
	case Connected:
		return m.Keep().Own(l.conn).StateTask(read(l.conn)).StateTimeout(time.Minute, keepAlive{})
	case Busy:
		if l.paused && m.Leaf() == Sending {
			return m.Transition(Flushing)
		}
	}
	return m.Keep()
}

func (l *link) handle(m turn, ev Event) step {
	switch m.State() {
	case Dialing:
		if d, ok := ev.(dialed); ok {
			l.conn = d.conn
			return m.Transition(Connected)
		}
	case Resting:
		if ev == (rested{}) {
			return m.Transition(Dialing)
		}
	case Ready:
		if s, ok := ev.(Send); ok && s.Urgent {
			return m.Transition(Sending).In(Busy).StateTimeout(time.Second, stalled{})
		}
	case Draining:
		if ev == (acked{}) {
			return m.Stop()
		}
	case Busy:
		switch ev.(type) {
		case acked:
			return m.Transition(Ready)
		case stalled:
			return m.Reenter()
		}
	case Offline:
		switch ev.(type) {
		case Send:
			return m.Postpone()
		case Quit:
			return m.StopIfIdle()
		}
	case Connected:
		return l.connected(m, ev)
	}
	return m.Unhandled()
}

func (l *link) connected(m turn, ev Event) step {
	switch ev := ev.(type) {
	case Send:
		// Ready has taken the urgent ones.
		if !ev.Urgent || !m.In(Ready) {
			return m.Postpone()
		}
	case acked:
		if m.Leaf() == Ready {
			return m.Keep()
		}
	case keepAlive:
		return m.Keep().StateTimeout(time.Minute, keepAlive{})
	case lost:
		return m.Transition(Resting)
	case Quit:
		return m.Stop()
	}
	return m.Unhandled()
}
