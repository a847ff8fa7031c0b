package cell

import (
	"slices"

	"github.com/heddle-go/heddle/durable/internal/codec"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/engine"
)

// After a failed step the machine is usually loaded again, at a cost that grows with
// all that it holds, so a burst of failures would take quadratic time. But most steps
// fail in the handler of their first event, before anything has been applied. Only the
// data and two timeouts can then have changed, and those are put back instead.

// noteConsumed remembers the timeouts that offering an event is about to use up: the
// event timeout, and the one that is firing, which is zero if none is.
func (in *typedInstance[S, D, E]) noteConsumed(firing *format.Timer) {
	e := in.m.Engine
	in.consumed = slices.DeleteFunc(e.Timers(nil, 0), func(t engine.Timer[E]) bool {
		isFiring := firing.Kind == format.StateTimer && t.Level == in.levelOf(firing)
		return t.Kind == engine.OfState && !isFiring
	})
	if firing.Slot().Kind != format.NamedTimer {
		return
	}
	if t, armed := e.NamedTimer(string(firing.Name)); armed {
		in.consumed = append(in.consumed, t)
	}
}

func (in *typedInstance[S, D, E]) isReusable() bool {
	if !in.untouched || in.data == nil {
		return false
	}
	e := in.m.Engine
	// A turn that has ended otherwise than as Unhandled has had its step applied, at
	// least in part.
	if e.Turns() != in.firstTurn && !in.isUnhandled {
		return false
	}
	// A state that passes the event to its parent may have actions performed.
	hasActed := e.Generation() != in.generation || e.Pending() > 0 || in.refusal != nil || e.Owns() ||
		len(in.timeoutNames)+len(in.result.endedTasks) > 0
	return !hasActed && in.hasAllUnnamed()
}

// hasAllUnnamed reports whether every stored state timeout is armed or was consumed.
func (in *typedInstance[S, D, E]) hasAllUnnamed() bool {
	have := slotsOf(in.m.Engine.Timers(slices.Clone(in.consumed), 0))
	return !slices.ContainsFunc(in.unnamed, func(slot format.TimerSlot) bool { return !slices.Contains(have, slot) })
}

// undo precedes the run after one that failed. If it fails too, the instance is not
// reusable.
func (in *typedInstance[S, D, E]) undo() error {
	in.untouched = false
	in.hand = nil
	in.m.Engine.Undo(in.consumed)
	spec, err := in.kind.spec(in.cell.key)
	if err != nil {
		return err
	}
	data := new(D)
	if err := codec.ReadBack(in.data, data); err != nil {
		return encodingError(in.kind.data, err)
	}
	in.setData(spec, data)
	return nil
}
