package cell

import (
	"slices"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/engine"
)

func (in *typedInstance[S, D, E]) restore(m *format.Machine) ([]undecodable, error) {
	spec, err := in.kind.spec(in.cell.key)
	if err != nil {
		return nil, err
	}
	state, data, err := in.kind.DecodeMachine(m)
	if err != nil {
		return nil, err
	}
	in.state = m.State
	if m.Version != in.kind.def.Version {
		in.state, _, err = encode(in.kind.state, &state, in.cell.env.Calls.Export)
		if err != nil {
			return nil, err
		}
	}
	in.reset(spec, &data)

	snapshot := engine.Snapshot[S, E]{State: state}
	if rejects := in.restorePostponed(m.Postponed, &snapshot); len(rejects) > 0 {
		return rejects, nil
	}
	if rejects := in.restoreTimers(m.Timers, &snapshot); len(rejects) > 0 {
		return rejects, nil
	}
	in.restoreTasks(m.Tasks, &snapshot)
	in.m.Engine.Restore(&snapshot)
	in.unnamed = in.unnamedSlots()
	return nil, nil
}

// restorePostponed stops at as many undecodable events as one commit can take.
func (in *typedInstance[S, D, E]) restorePostponed(events []format.Event, into *engine.Snapshot[S, E]) (rejects []undecodable) {
	in.postponed = len(events)
	for i := 0; i < len(events) && len(rejects) < maxCommitWrites; i++ {
		ev, tickets, err := in.kind.decodeEvent(&events[i])
		if err != nil {
			rejects = append(rejects, undecodable{index: i, err: err})
			continue
		}
		o := newOrigin(ev, tickets, events[i])
		o.wasPostponed, o.isStored, o.index = true, true, i
		into.Postponed = append(into.Postponed, o.item())
		in.migratedEvents = in.migratedEvents || events[i].Version != in.kind.def.Version
	}
	return rejects
}

// restoreTimers is like restorePostponed.
func (in *typedInstance[S, D, E]) restoreTimers(timers []format.Timer, into *engine.Snapshot[S, E]) (rejects []undecodable) {
	migrated := slices.Clone(timers)
	for i := 0; i < len(timers) && len(rejects) < maxCommitWrites; i++ {
		t := &timers[i]
		var ev E
		var err error
		if !t.Fired {
			ev, _, err = in.kind.decodeEvent(&t.Event)
		}
		if err == nil && !t.Fired && t.Event.Version != in.kind.def.Version {
			migrated[i].Event, err = in.kind.encodeEvent(ev, in.cell.env.Calls.Export)
			in.migratedTimers = migrated
		}
		if err != nil {
			rejects = append(rejects, undecodable{timer: t, err: err})
			continue
		}
		into.Timers = append(into.Timers, engine.Timer[E]{
			Kind:     engine.Kind(slices.Index(timerKinds[:], t.Kind)),
			Name:     string(t.Name),
			Deadline: engine.Time(t.Deadline),
			After:    time.Duration(t.After),
			Event:    ev,
		})
	}
	return rejects
}

func (in *typedInstance[S, D, E]) restoreTasks(tasks []format.Task, into *engine.Snapshot[S, E]) {
	for i, t := range tasks {
		restored := engine.Task{Gen: uint64(i + 1), Kind: engine.OfState, Name: string(t.Name)}
		if t.Named {
			restored.Kind = engine.Named
		}
		in.rememberTask(restored.Gen, t.ID)
		into.Tasks = append(into.Tasks, restored)
	}
}
