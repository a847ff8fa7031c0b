// Pairs that reach Unhandled only for some data, past much else.
package guarded

import (
	"context"
	"log"
	"strings"
	"sync"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/supervisor"
)

type State int

const (
	Closed State = iota
	Open
	Locked
)

type Event int

const (
	Push Event = iota
	GetCount
)

func (e Event) String() string {
	switch e {
	case Push:
		return "push"
	case GetCount:
		return "count"
	}
	return ""
}

type (
	Turn = machine.Turn[State, Event]
	Step = machine.Step[State, Event]
)

type door struct {
	mu    sync.Mutex
	names []string
	trail []Event
	limit int
}

func Start(ctx context.Context, limit int) error {
	return supervisor.Run(ctx, supervisor.Spec{Children: []supervisor.Child{
		machine.Supervised("door", func() machine.Spec[State, door, Event] {
			return machine.Spec[State, door, Event]{Data: door{limit: limit}, OnEvent: (*door).handle}
		}),
	}})
}

func (d *door) handle(m Turn, ev Event) Step {
	d.mu.Lock()
	defer d.mu.Unlock()
	log.Printf("%s in %d", ev.String(), m.State())
	d.trail = append(d.trail, ev)
	n := 0
	for _, name := range d.names {
		if strings.HasPrefix(name, "a") {
			n++
		}
	}
	switch {
	case ev == Push:
		return m.Transition((m.State() + 1) % 3)
	case m.State() == Open && n > d.limit, m.State() == Closed:
		return m.Keep()
	}
	return m.Unhandled() // want `^event GetCount in states Open and Locked can`
}
