// A zero that stands for no value counts once the program uses it as one.
package unspecified

import (
	"example.com/machines/shared/pb"
	"github.com/heddle-go/heddle/machine"
)

var Unset = machine.Spec[pb.DoorState, int, pb.Speed]{
	OnEvent: func(_ *int, m machine.Turn[pb.DoorState, pb.Speed], s pb.Speed) machine.Step[pb.DoorState, pb.Speed] {
		switch {
		case s == pb.Speed_SLOW:
			return m.Transition(pb.DoorState_DOOR_STATE_OPEN)
		case m.State() == pb.DoorState_DOOR_STATE_OPEN:
			return m.Transition(pb.DoorState_DOOR_STATE_SHUT)
		case m.State() == pb.DoorState_DOOR_STATE_SHUT && s == pb.Speed_FAST:
			return m.Keep()
		}
		return m.Unhandled() // want `^events Speed_UNKNOWN_SPEED and Speed_FAST in state DoorState_DOOR_STATE_UNSPECIFIED can` `^event Speed_UNKNOWN_SPEED in state DoorState_DOOR_STATE_SHUT can`
	},
}

func Send(to machine.Ref[pb.Speed]) { to.TrySend(pb.Speed_UNKNOWN_SPEED) }
