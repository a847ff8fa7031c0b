package machine_test

import (
	"context"
	"fmt"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
)

type Mode string

const (
	Open     Mode = "Open"
	Flushing Mode = "Flushing"
)

// A Packet is a text to publish, or else the acknowledgement of one.
type Packet struct {
	Text string
	Ack  bool
}

// window is how many texts may await their acknowledgements at once.
const window = 8

type Publisher struct {
	queue    []string // texts that are waiting for room in the window
	inFlight int
	acked    int
}

func (p *Publisher) handle(m machine.Turn[Mode, Packet], ev Packet) machine.Step[Mode, Packet] {
	if ev.Ack {
		p.inFlight--
		p.acked++
	} else {
		p.queue = append(p.queue, ev.Text)
	}
	next := m.Keep()
	for len(p.queue) > 0 && p.inFlight < window {
		next = next.NamedTask(p.queue[0], transmit(p.queue[0]))
		p.queue = p.queue[1:]
		p.inFlight++
	}
	if m.State() == Flushing && p.inFlight == 0 {
		return m.Stop()
	}
	return next
}

func (p *Publisher) shutdown(m machine.Entry[Mode, Packet]) machine.Step[Mode, Packet] {
	if p.inFlight == 0 {
		return m.Stop()
	}
	return m.Transition(Flushing)
}

// transmit stands in for a round trip to a broker.
func transmit(text string) machine.Work[Packet] {
	return func(ctx context.Context, emit func(Packet) bool) {
		if task.Sleep(ctx, time.Millisecond) == nil {
			emit(Packet{Text: text, Ack: true})
		}
	}
}

// A publisher that keeps a window of texts in flight, and waits for their
// acknowledgements when it is asked to stop.
func Example_gracefulShutdown() {
	spec := machine.New(Open, Publisher{}, (*Publisher).handle)
	spec.OnShutdown = (*Publisher).shutdown
	spec.ShutdownTimeout = 30 * time.Second
	spec.OnStop = func(p *Publisher, _ context.Context, _ Mode, reason error) {
		fmt.Println(p.acked, "acknowledged, exit reason", reason)
	}

	err := task.Run(context.Background(), func(s *task.Scope) error {
		publisher, err := machine.Start(s, spec)
		for i := 0; i < 100 && err == nil; i++ {
			err = publisher.Send(s.Context(), Packet{Text: fmt.Sprint("reading ", i)})
		}
		return err // the end of the scope asks the machine to stop
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output: 100 acknowledged, exit reason <nil>
}
