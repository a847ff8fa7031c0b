package cell

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/engine"
	"github.com/heddle-go/heddle/internal/core/lifecycle"
)

// A restoration is a stored machine on its way to the engine.
type restoration[S comparable, D, E any] struct {
	*typedInstance[S, D, E]
	snapshot engine.Snapshot[S, E]
	rejects  []undecodable // no more than one commit can take

	// current has the timers and tasks as this version would store them, and
	// isOutdated says whether that differs from how they are stored.
	current    format.Machine
	isOutdated bool
}

func (in *typedInstance[S, D, E]) restore(m *format.Machine) ([]undecodable, error) {
	spec, err := in.kind.spec(in.cell.key)
	if err != nil {
		return nil, err
	}
	state, data, err := in.kind.DecodeMachine(m)
	if err != nil {
		return nil, err
	}
	in.wasFinal = m.Final
	in.state, in.data = m.State, m.Data
	if m.Version != in.kind.def.Version {
		in.data = nil
		in.state, err = in.kind.EncodeState(state)
		if err != nil {
			return nil, err
		}
	}
	in.m.Reset(in, spec, &data)
	in.setData(spec, &data)

	r := restoration[S, D, E]{typedInstance: in, snapshot: engine.Snapshot[S, E]{State: state}}
	if len(m.Timers)+len(m.Tasks) > 0 {
		r.matchLevels(m, state)
	}
	r.addPostponed(m.Postponed)
	r.addTimers(m.Timers)
	r.addTasks(m.Tasks)
	if len(r.rejects) > 0 {
		return r.rejects, nil
	}
	if r.isOutdated {
		in.upgrade = new(r.current)
	}
	in.m.Restore(&r.snapshot, lifecycle.Running)
	in.unnamed = slotsOf(in.m.Engine.Timers(nil, 0))
	in.descends = in.hierarchy().Leaf(state) != state
	return nil, nil
}

// matchLevels finds the stored states in the hierarchy, which may have changed.
func (r *restoration[S, D, E]) matchLevels(m *format.Machine, state S) {
	var parents []json.RawMessage
	_ = json.Unmarshal(m.Parents, &parents) // a flat machine has none
	path := r.hierarchy().Path(state)
	r.levels = map[int]int{len(parents): len(path) - 1}
	for i, encoded := range parents {
		parent, err := r.kind.DecodeState(m.Version, encoded, m.Data)
		level := slices.Index(path[:len(path)-1], parent)
		if err == nil && level >= 0 {
			r.levels[len(parents)-1-i] = level
		}
	}
}

// levelOf returns the level that a stored timer has in the engine.
func (in *typedInstance[S, D, E]) levelOf(t *format.Timer) int {
	if in.upgrade != nil && t.Kind == format.StateTimer {
		return in.levels[t.Level]
	}
	return t.Level
}

func (in *typedInstance[S, D, E]) isCurrent() bool { return in.upgrade == nil }

// moveToLevel changes a stored level to the current one. It reports false if the
// state is no longer active, and so has in effect been left.
func (r *restoration[S, D, E]) moveToLevel(level *int) (isActive bool) {
	current, isActive := r.levels[*level]
	r.isOutdated = r.isOutdated || !isActive || current != *level
	r.hasLeftStates = r.hasLeftStates || !isActive
	*level = current
	return isActive
}

func (r *restoration[S, D, E]) addPostponed(events []format.Event) {
	r.postponed = len(events)
	for i := 0; i < len(events) && len(r.rejects) < maxCommitWrites; i++ {
		ev, tickets, err := r.kind.decodeEvent(&events[i])
		if err != nil {
			r.rejects = append(r.rejects, undecodable{index: i, err: err})
			continue
		}
		o := newOrigin(ev, tickets, events[i])
		o.wasPostponed, o.isStored, o.index = true, true, i
		r.snapshot.Postponed = append(r.snapshot.Postponed, o.item())
		r.migratedEvents = r.migratedEvents || events[i].Version != r.kind.def.Version
	}
}

func (r *restoration[S, D, E]) addTimers(timers []format.Timer) {
	taken := map[int]bool{} // Migrate may have made one state of two
	for i := 0; i < len(timers) && len(r.rejects) < maxCommitWrites; i++ {
		t := timers[i]
		if t.Kind == format.StateTimer {
			if !r.moveToLevel(&t.Level) || taken[t.Level] {
				r.isOutdated, r.hasLeftStates = true, true
				continue
			}
			taken[t.Level] = true
		}
		ev, err := r.decodeTimer(&t)
		if err != nil {
			r.rejects = append(r.rejects, undecodable{timer: &timers[i], err: err})
			continue
		}
		r.current.Timers = append(r.current.Timers, t)
		r.snapshot.Timers = append(r.snapshot.Timers, engine.Timer[E]{
			Kind:     engineKind(&t),
			Name:     string(t.Name),
			Level:    t.Level,
			Deadline: engine.Time(t.Deadline),
			After:    time.Duration(t.After),
			Event:    ev,
		})
	}
}

// decodeTimer returns t's event, and brings its stored form up to date.
func (r *restoration[S, D, E]) decodeTimer(t *format.Timer) (ev E, err error) {
	if t.Fired {
		return ev, nil
	}
	ev, _, err = r.kind.decodeEvent(&t.Event)
	if err != nil || t.Event.Version == r.kind.def.Version {
		return ev, err
	}
	r.isOutdated = true
	t.Event, err = r.kind.encodeEvent(ev, r.cell.env.Calls.Export)
	return ev, err
}

func (r *restoration[S, D, E]) addTasks(tasks []format.Task) {
	for i, t := range tasks {
		restored := engine.Task{Gen: uint64(i + 1), Kind: engine.Named, Name: string(t.Name), Handle: t.ID}
		if !t.Named {
			if !r.moveToLevel(&t.Level) {
				r.orphans = append(r.orphans, t.ID)
				continue
			}
			restored.Kind, restored.Level = engine.OfState, t.Level
		}
		r.rememberTask(t.ID, restored.Gen)
		r.current.Tasks = append(r.current.Tasks, t)
		r.snapshot.Tasks = append(r.snapshot.Tasks, restored)
	}
}
