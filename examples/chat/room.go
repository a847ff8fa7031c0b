package main

import (
	"time"

	"github.com/heddle-go/heddle/machine"
)

// A room puts its members' lines in one order, and publishes them to its topic. It
// never waits for a member, so a slow one holds up nobody else.
type room struct {
	lines   *machine.Topic[line]
	members map[int]bool // by session
	idle    time.Duration
}

// A line is what a room publishes.
type line struct {
	text string // with its newline; or "" for the mark that a member has left
	left int    // that member
}

type roomState string

const (
	empty    roomState = "Empty"
	occupied roomState = "Occupied"
)

type roomEvent interface{ roomEvent() }

type (
	// join is answered with a subscription to all that is said from then on.
	join struct {
		session int
		reply   machine.Reply[machine.Source[sessionEvent]]
	}
	say struct {
		text  string
		reply machine.Reply[struct{}]
	}
	headcount struct{ reply machine.Reply[int] }
	leave     struct{ session int }
	unused    struct{}
)

func (join) roomEvent()      {}
func (say) roomEvent()       {}
func (headcount) roomEvent() {}
func (leave) roomEvent()     {}
func (unused) roomEvent()    {}

type roomStep = machine.Step[roomState, roomEvent]

func (c config) newRoom(string) machine.Spec[roomState, room, roomEvent] {
	spec := machine.New(empty, room{machine.NewTopic[line](c.backlog), map[int]bool{}, c.roomIdle}, (*room).handle)
	spec.Label = "room"
	spec.OnEnter = (*room).enter
	return spec
}

func (r *room) enter(m machine.Entry[roomState, roomEvent], _ roomState) roomStep {
	if m.State() == empty {
		return m.Keep().StateTimeout(r.idle, unused{})
	}
	return m.Keep()
}

func (r *room) handle(m machine.Turn[roomState, roomEvent], ev roomEvent) roomStep {
	switch ev := ev.(type) {
	case join:
		r.members[ev.session] = true
		ev.reply.Send(machine.Subscribe(r.lines, asHeard))
		return m.Transition(occupied)
	case say:
		r.lines.Publish(line{text: ev.text})
		ev.reply.Send(struct{}{})
		return m.Keep()
	case headcount:
		ev.reply.Send(len(r.members))
		return m.Keep()
	case leave:
		delete(r.members, ev.session)
		r.lines.Publish(line{left: ev.session})
		if len(r.members) == 0 {
			return m.Transition(empty)
		}
		return m.Keep()
	case unused:
		// Stop would lose a join that has just been accepted. With StopIfIdle, that
		// either keeps this room or goes to a new one of the same name.
		return m.StopIfIdle().StateTimeout(r.idle, unused{})
	}
	return m.Unhandled()
}
