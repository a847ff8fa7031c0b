// Machines by key, with sources, a shutdown, and a stop when idle.
package keyed

import (
	"bufio"
	"time"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
	"github.com/heddle-go/heddle/worker"
)

type State int

const (
	Greeting State = iota
	Talking
	Leaving
)

type Event interface{ event() }

type (
	Say   struct{}
	hello struct{ name string }
	news  struct{ text string }
	alert struct{}
	idle  struct{}
)

func (Say) event()   {}
func (hello) event() {}
func (news) event()  {}
func (alert) event() {}
func (idle) event()  {}

type (
	turn = machine.Turn[State, Event]
	step = machine.Step[State, Event]
)

func Sessions(s *task.Scope, conns map[string]*worker.Conn, topic *machine.Topic[string]) *machine.Keyed[string, Event] {
	return machine.NewKeyed(s, func(key string) machine.Spec[State, int, Event] {
		return machine.Spec[State, int, Event]{
			Label: "session " + key,
			Init: func(_ *int, m machine.Entry[State, Event]) step {
				greeting := worker.Frames(conns[key], bufio.ScanLines, 80, func(line []byte, _ error) Event { return hello{string(line)} })
				alerts := machine.Subscribe(topic, func(string, int, bool) Event { return alert{} })
				return m.Keep().Run(greeting).RunNamed("alerts", alerts)
			},
			OnShutdown: func(_ *int, m machine.Entry[State, Event]) step {
				return m.Transition(Leaving).StateTimeout(time.Second, idle{})
			},
			OnEvent: func(_ *int, m turn, ev Event) step {
				switch s := m.State(); ev.(type) {
				case hello:
					if s == Greeting {
						return m.Transition(Talking).Run(machine.Subscribe(topic, asNews))
					}
				case news, alert:
					if s == Talking {
						return m.Keep()
					}
				case idle:
					if s == Leaving {
						return m.StopIfIdle().StateTimeout(time.Second, idle{})
					}
				case Say:
					return m.Postpone() // want `^event Say is postponed in state Leaving, which can never be left$`
				}
				return m.Unhandled() // want `^event alert in states Greeting and Leaving can reach Unhandled$`
			},
		}
	})
}

func asNews(text string, _ int, _ bool) Event { return news{text} }

func Listens(w *worker.Task, topic *machine.Topic[string]) {
	for range topic.All(w.Context()) { // want `^Topic.All waits on a context`
	}
}
