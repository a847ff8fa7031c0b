package durable

import (
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-go/heddle/durable/internal/codec"
	"github.com/heddle-go/heddle/durable/internal/format"
	"github.com/heddle-go/heddle/internal/core/call"
	"github.com/heddle-go/heddle/internal/core/engine"
)

// save encodes a machine at rest. before has its tasks as last saved.
func (in *instance[S, D, E]) save(before []format.Task) (m format.Machine, err error) {
	k, export := in.c.kind, in.c.calls.export
	state := in.m.Engine.State()
	m = format.Machine{Version: k.Version, Final: in.final, Err: format.FaultOf(in.reason)}
	if m.State, err = codec.Marshal(&state); err != nil {
		return m, fmt.Errorf("durable: encoding the state: %w", err)
	}
	if m.Data, m.Calls, in.tickets, err = k.encode(in.m.Data, export); err != nil {
		return m, err
	}
	var snap engine.Snapshot[S, E]
	if !in.final {
		in.m.Engine.Save(&snap)
	}
	for _, it := range snap.Postponed {
		m.Postponed = append(m.Postponed, it.Sender.(*origin).stored)
	}
	for _, t := range snap.Timers {
		ev, tickets, err := k.encodeEvent(t.Event, export)
		if err != nil {
			return m, err
		}
		in.tickets = append(in.tickets, tickets...)
		m.Timers = append(m.Timers, format.Timer{
			Kind: format.TimerKinds[t.Kind], Name: format.Name(t.Name), Deadline: int64(t.Deadline), After: int64(t.After), Event: ev,
		})
	}
	for _, t := range snap.Tasks {
		saved := format.Task{ID: in.tasks[t.Gen], Named: t.Kind == engine.Named, Name: format.Name(t.Name)}
		if i := slices.IndexFunc(before, func(old format.Task) bool { return old.ID == saved.ID }); i >= 0 {
			saved.Emitted, before = before[i].Emitted, before[i+1:]
		}
		m.Tasks = append(m.Tasks, saved)
	}
	if size := m.Size() + base64.StdEncoding.EncodedLen(len(in.c.key)); size > in.c.limit {
		return m, tooLarge("the machine with its key", size, in.c.limit)
	}
	for i, it := range snap.Postponed {
		o := it.Sender.(*origin)
		o.held, o.index = true, i
	}
	in.m.Engine.Trim()
	return m, nil
}

// restore decodes m, and takes out of it the events that cannot be decoded.
func (in *instance[S, D, E]) restore(m *format.Machine) (rejects []reject, err error) {
	k := in.c.kind
	spec, err := in.spec()
	if err != nil {
		return nil, err
	}
	state, data, err := k.decodeMachine(m)
	if err != nil {
		return nil, err
	}
	in.tickets = k.finder.Tickets(&data)
	in.reset(spec, &data)

	decode := func(stored format.Event) (ev E, tickets []call.Ticket, ok bool) {
		ev, tickets, err := k.decodeEvent(stored)
		if err != nil {
			rejects = append(rejects, reject{stored, err})
		}
		return ev, tickets, err == nil
	}
	snap := engine.Snapshot[S, E]{State: state}
	postponed, timers := m.Postponed, m.Timers
	m.Postponed, m.Timers = nil, nil
	for _, stored := range postponed {
		if len(rejects) >= roundEffects { // the rest is for the next commit
			m.Postponed = append(m.Postponed, stored)
			continue
		}
		ev, tickets, ok := decode(stored)
		if !ok {
			continue
		}
		o := newOrigin(tickets)
		if o.stored, o.held, o.index = stored, true, len(m.Postponed); stored.Version != k.Version {
			if o.stored, _, err = k.encodeEvent(ev, in.c.calls.export); err != nil {
				return nil, err
			}
		}
		m.Postponed = append(m.Postponed, stored)
		snap.Postponed = append(snap.Postponed, engine.Item[E]{Event: ev, Origin: engine.Origin{Sender: o}})
	}
	for _, t := range timers {
		if len(rejects) >= roundEffects {
			m.Timers = append(m.Timers, t)
		} else if ev, tickets, ok := decode(t.Event); ok {
			m.Timers, in.tickets = append(m.Timers, t), append(in.tickets, tickets...)
			snap.Timers = append(snap.Timers, engine.Timer[E]{
				Kind: engine.Kind(slices.Index(format.TimerKinds, t.Kind)), Name: string(t.Name),
				Deadline: engine.Time(t.Deadline), After: time.Duration(t.After), Event: ev,
			})
		}
	}
	for i, t := range m.Tasks {
		task := engine.Task{Gen: uint64(i + 1), Kind: engine.OfState, Name: string(t.Name)}
		if t.Named {
			task.Kind = engine.Named
		}
		if in.tasks == nil {
			in.tasks = map[uint64]string{}
		}
		in.tasks[task.Gen], snap.Tasks = t.ID, append(snap.Tasks, task)
	}
	in.m.Engine.Restore(&snap)
	return rejects, nil
}
