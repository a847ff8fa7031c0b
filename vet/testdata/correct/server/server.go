// A method value of a struct that outlives the call which built the Spec.
package server

import (
	"context"
	"log"

	"github.com/heddle-go/heddle/machine"
	"github.com/heddle-go/heddle/task"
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
	Pull
	Key
)

type (
	Turn = machine.Turn[State, Event]
	Step = machine.Step[State, Event]
)

type door struct{ uses int }

type Server struct {
	scope *task.Scope
	armed bool
}

func New(ctx context.Context) *Server {
	s := &Server{scope: task.Open(ctx)}
	var spec machine.Spec[State, door, Event]
	spec.State, spec.OnEvent = Closed, s.handle
	machine.Start(s.scope, spec)
	return s
}

func (s *Server) Arm()         { s.armed = true }
func (s *Server) Close() error { return s.scope.Close() }

func (s *Server) handle(d *door, m Turn, ev Event) Step {
	if s.armed {
		return m.Transition(Locked)
	}
	if ev >= Push && ev <= Key {
		return m.Transition(Open)
	}
	log.Fatalf("no such event: %d", ev)
	return m.Unhandled()
}
