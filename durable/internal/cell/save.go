package cell

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/heddle-go/heddle/durable/internal/codec"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/machine"
)

// The next step must see the same machine whether or not this one stays in
// memory. JSON changes some values: it separates two pointers to one object, and
// forgets a time's location. So whatever a step leaves for a later one is
// encoded, and then replaced by what decoding that gives. This also shows that
// it can be read back, before it is committed.

// save completes the result of a step that has left the machine at rest.
func (in *typedInstance[S, D, E]) save(j *job) error {
	r := in.result
	r.version = in.kind.def.Version
	r.reason = format.FaultOf(in.m.Reason())
	r.upgrade, in.upgrade = in.upgrade, nil
	if err := in.saveState(); err != nil {
		return err
	}
	if err := in.saveData(); err != nil {
		return err
	}
	if r.final {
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
	if err := in.saveParents(); err != nil {
		return err
	}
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

// saveParents encodes the state's ancestors, which storage indexes the machine by.
func (in *typedInstance[S, D, E]) saveParents() (err error) {
	if e := in.m.Engine; e.Nested() && (in.parents == nil || in.result.entered) {
		in.parents, err = in.kind.encodeParents(in.hierarchy().Path(e.State()))
	}
	in.result.parents = in.parents
	return err
}

// encodeParents returns all of path but its leaf, innermost first, or nil for none.
func (k *TypedKind[S, D, E]) encodeParents(path []S) (json.RawMessage, error) {
	var parents []json.RawMessage
	for _, state := range slices.Backward(path[:len(path)-1]) {
		encoded, err := k.EncodeState(state)
		if err != nil {
			return nil, err
		}
		parents = append(parents, encoded)
	}
	if parents == nil {
		return nil, nil
	}
	return json.Marshal(parents)
}

func (in *typedInstance[S, D, E]) saveData() (err error) {
	c, r := in.kind.data, in.result
	r.data, r.calls, err = encode(c, in.m.Data, in.cell.env.Calls.Export)
	in.data = r.data
	if err != nil || c.IsExact(r.data) {
		return err
	}
	data := new(D)
	if err := c.Reload(r.data, data, in.m.Data); err != nil {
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
		err = c.Reload(encoded, data, &spec.Data)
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
	in.m.SetSpec(spec)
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
	e, r := in.m.Engine, in.result
	timers := e.Timers(nil, 0)
	unnamed := slotsOf(timers)
	for _, slot := range in.unnamed {
		if !slices.Contains(unnamed, slot) {
			r.cancelledTimers = append(r.cancelledTimers, slot)
		}
	}
	in.unnamed = unnamed

	if j.timer.Slot().Kind == format.NamedTimer {
		in.timeoutNames = append(in.timeoutNames, string(j.timer.Name))
	}
	slices.Sort(in.timeoutNames)
	for _, name := range slices.Compact(in.timeoutNames) {
		if t, armed := e.NamedTimer(name); armed {
			timers = append(timers, t)
		} else {
			r.cancelledTimers = append(r.cancelledTimers, format.TimerSlot{Kind: format.NamedTimer, Name: format.Name(name)})
		}
	}

	slices.SortFunc(timers, func(a, b engine.Timer[E]) int { return cmp.Compare(a.Gen, b.Gen) })
	for _, t := range timers {
		if t.Gen <= in.generation {
			continue // it was armed by an earlier step
		}
		stored, err := in.encodeTimer(t, &j.timer)
		if err != nil {
			return err
		}
		r.armedTimers = append(r.armedTimers, stored)
	}
	return nil
}

// encodeTimer encodes t, which the step has armed. fired is what began the step.
func (in *typedInstance[S, D, E]) encodeTimer(t engine.Timer[E], fired *format.Timer) (stored format.Timer, err error) {
	stored = storedTimer(t)
	// The engine arms an Every again before it does anything else for its tick.
	if fired.Kind == format.EveryTimer && t.Gen == in.generation+1 {
		stored.ID = fired.ID
	}
	stored.Event, err = in.kind.encodeEvent(t.Event, in.cell.env.Calls.Export)
	return stored, err
}

func slotsOf[E any](timers []engine.Timer[E]) (slots []format.TimerSlot) {
	for _, t := range timers {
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

func engineKind(t *format.Timer) engine.Kind { return engine.Kind(slices.Index(timerKinds[:], t.Kind)) }

// storedTimer returns t without its event.
func storedTimer[E any](t engine.Timer[E]) format.Timer {
	return format.Timer{Kind: timerKinds[t.Kind], Name: format.Name(t.Name), Level: t.Level, Deadline: int64(t.Deadline), After: int64(t.After)}
}
