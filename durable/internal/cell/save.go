package cell

import (
	"maps"
	"slices"

	"github.com/heddle-go/heddle/durable/internal/codec"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/machine"
)

// The next step must see the same machine whether or not this one stays in
// memory. JSON changes some values: it separates two pointers to one object, and
// forgets a time's location. So whatever a step leaves for a later one is
// encoded, and then replaced by the result of decoding that. This also shows that
// it can be read back, before it is committed.

// save completes the result of a step that has left the machine at rest.
func (in *typedInstance[S, D, E]) save(j *job) error {
	r := in.result
	r.version = in.kind.def.Version
	r.reason = format.FaultOf(in.reason)
	if err := in.saveState(); err != nil {
		return err
	}
	if err := in.saveData(); err != nil {
		return err
	}
	if r.final {
		r.endedTasks = append(r.endedTasks, slices.Sorted(maps.Keys(in.taskGens))...)
		r.startedTasks = nil
		return nil
	}
	if err := in.savePostponed(); err != nil {
		return err
	}
	if err := in.saveTimers(j); err != nil {
		return err
	}
	r.startedTasks = slices.DeleteFunc(r.startedTasks, func(t startedTask) bool {
		_, isLive := in.taskGens[t.stored.ID]
		return !isLive
	})
	in.m.Engine.Trim()
	return nil
}

func (in *typedInstance[S, D, E]) saveState() error {
	c := in.kind.state
	state := in.m.Engine.State()
	encoded, _, err := encode(c, &state, in.cell.env.Calls.Export)
	if err != nil {
		return err
	}
	in.state = encoded
	in.result.state = encoded
	if c.IsExact(encoded) {
		return nil
	}
	var decoded S
	if err := codec.ReadBack(encoded, &decoded); err != nil {
		return encodingError(c, err)
	}
	// The engine cannot be given another state, so the instance must go.
	in.result.reload = decoded != state
	return nil
}

func (in *typedInstance[S, D, E]) saveData() (err error) {
	c, r := in.kind.data, in.result
	r.data, r.calls, err = encode(c, in.m.Data, in.cell.env.Calls.Export)
	if err != nil || c.IsExact(r.data) {
		return err
	}
	data := new(D)
	if err := codec.ReadBack(r.data, data); err != nil {
		return encodingError(c, err)
	}
	spec := in.spec
	if c.NeedsGraft() && !r.final {
		// The step may have changed what the last Spec put in the data.
		spec, err = in.kind.spec(in.cell.key)
		if err != nil {
			return err
		}
	}
	in.setData(spec, data)
	return nil
}

// initialData returns a copy of the Spec's data that shares nothing stored with
// it, since the Specs of several keys may have one map.
func (in *typedInstance[S, D, E]) initialData(spec *machine.Spec[S, D, E]) (*D, error) {
	c := in.kind.data
	encoded, err := c.Encode(&spec.Data)
	data := new(D)
	if err == nil {
		err = codec.ReadBack(encoded, data)
	}
	if err != nil {
		return nil, encodingError(c, err)
	}
	return data, nil
}

// setData makes data, which has just been decoded, the machine's.
func (in *typedInstance[S, D, E]) setData(spec *machine.Spec[S, D, E], data *D) {
	if in.kind.data.NeedsGraft() {
		codec.Graft(data, &spec.Data)
	}
	var none D
	spec.Data = none // it need not be kept alive
	in.spec = spec
	in.m.Data = data
	in.tickets = in.kind.data.Tickets(data)
}

// savePostponed looks at all the postponed events only if the step has done so.
func (in *typedInstance[S, D, E]) savePostponed() error {
	r := in.result
	changed := in.newPostponed
	if r.replayed || in.migratedEvents {
		r.replayed = true
		in.migratedEvents = false
		in.postponed = 0
		changed = nil
		for it := range in.m.Engine.Held() {
			changed = append(changed, originOf(&it))
		}
	}
	for _, o := range changed {
		stored, err := in.kind.encodeEvent(o.event, in.cell.env.Calls.Export)
		if err != nil {
			return err
		}
		stored.Origin = o.stored.Origin
		o.event, o.tickets, err = in.kind.decodeEvent(&stored)
		if err != nil {
			return err
		}
		o.stored, o.isStored, o.index = stored, true, in.postponed
		in.postponed++
		r.postponed = append(r.postponed, stored)
	}
	return nil
}

// saveTimers finds the timeouts that have gone, and encodes the new ones. A
// timeout's event is decoded from its stored form when it fires.
func (in *typedInstance[S, D, E]) saveTimers(j *job) error {
	e, r := &in.m.Engine, in.result
	r.migratedTimers, in.migratedTimers = in.migratedTimers, nil

	names := in.timeoutNames
	fired := &j.timer
	isTick := fired.Kind == format.EveryTimer && !slices.Contains(names, string(fired.Name))
	if fired.Slot().Kind == format.NamedTimer {
		names = append(names, string(fired.Name))
	}
	for _, name := range names {
		if !e.HasTimeout(name) {
			r.cancelledTimers = append(r.cancelledTimers, format.TimerSlot{Kind: format.NamedTimer, Name: format.Name(name)})
		}
	}
	before := in.unnamed
	in.unnamed = in.unnamedSlots()
	for _, slot := range before {
		if !slices.Contains(in.unnamed, slot) {
			r.cancelledTimers = append(r.cancelledTimers, slot)
		}
	}

	for _, t := range e.ArmedSince(in.generation, names) {
		stored := storedTimer(t)
		if isTick && stored.Slot() == fired.Slot() {
			// It is the same Every as before, with a new deadline.
			stored.ID = fired.ID
			stored.Event = fired.Event
			if fired.Event.Version == r.version {
				r.armedTimers = append(r.armedTimers, stored)
				continue
			}
		}
		var err error
		stored.Event, err = in.kind.encodeEvent(t.Event, in.cell.env.Calls.Export)
		if err != nil {
			return err
		}
		r.armedTimers = append(r.armedTimers, stored)
	}
	return nil
}

// unnamedSlots returns the slots of the state and event timeouts that are armed.
func (in *typedInstance[S, D, E]) unnamedSlots() (slots []format.TimerSlot) {
	for _, t := range in.m.Engine.Timers(nil, 0) {
		stored := storedTimer(t)
		slots = append(slots, stored.Slot())
	}
	return slots
}

// timerKinds has the stored name of each engine.Kind.
var timerKinds = [...]string{
	engine.OfState: format.StateTimer,
	engine.OfQuiet: format.EventTimer,
	engine.Named:   format.NamedTimer,
	engine.Every:   format.EveryTimer,
}

// storedTimer returns t without its event.
func storedTimer[E any](t engine.Timer[E]) format.Timer {
	return format.Timer{Kind: timerKinds[t.Kind], Name: format.Name(t.Name), Deadline: int64(t.Deadline), After: int64(t.After)}
}
