// The zero that every protobuf enum begins with is neither a state nor an event.
package protobuf

import (
	"errors"
	"log"

	"example.com/machines/shared/pb"
	"github.com/heddle-go/heddle/machine"
)

type (
	turn = machine.Turn[pb.DoorState, *pb.Command]
	step = machine.Step[pb.DoorState, *pb.Command]
)

var Spec = machine.New(pb.DoorState_DOOR_STATE_SHUT, 0, func(_ *int, m turn, c *pb.Command) step {
	log.Print(pb.Command_Kind_name[int32(c.GetKind())])
	if m.State() == pb.DoorState_DOOR_STATE_UNSPECIFIED {
		return m.Unhandled()
	}
	switch c.GetKind() {
	case pb.Command_KIND_OPEN:
		switch c.GetSpeed() {
		case pb.Speed_SLOW, pb.Speed_FAST:
			return m.Transition(pb.DoorState_DOOR_STATE_OPEN)
		}
	case pb.Command_KIND_SHUT:
		return m.Transition(pb.DoorState_DOOR_STATE_SHUT)
	}
	return m.Unhandled()
})

type Verb int32

const (
	Verb_ACTION_UNSPECIFIED Verb = iota
	Verb_ACTION_GO
	Verb_ACTION_WAIT
)

func ParseVerb(text string) (Verb, error) {
	if text == "go" {
		return Verb_ACTION_GO, nil
	}
	return Verb_ACTION_UNSPECIFIED, errors.New("no such verb")
}

var Verbs = machine.New(0, 0, func(_ *int, m machine.Turn[int, Verb], v Verb) machine.Step[int, Verb] {
	if v == Verb_ACTION_GO || v == Verb_ACTION_WAIT {
		return m.Keep()
	}
	return m.Unhandled()
})
