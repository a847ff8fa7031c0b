package engine

import (
	"maps"
	"slices"
)

// A Task is one run of a Work. What it emits counts only while its generation
// is live: a driver checks Live as it takes each such event from the mailbox,
// and calls Finished when it has taken the last.
type Task struct {
	Gen  uint64
	Kind Kind // OfState or Named
	Name string
}

type roster struct {
	live    map[uint64]Task
	named   map[string]uint64
	ofState map[uint64]struct{}
}

func (m *Machine[S, E]) enrol(kind Kind, name string) Task {
	r := &m.needWork().tasks
	if r.live == nil {
		*r = roster{map[uint64]Task{}, map[string]uint64{}, map[uint64]struct{}{}}
	}
	t := Task{m.stamp(), kind, name}
	r.live[t.Gen] = t
	if kind == Named {
		r.named[name] = t.Gen
	} else {
		r.ofState[t.Gen] = struct{}{}
	}
	return t
}

// Live reports whether the task of that generation is neither cancelled nor
// finished.
func (m *Machine[S, E]) Live(gen uint64) bool {
	return m.work != nil && m.work.tasks.live[gen].Gen != 0
}

// Finished forgets a task that has returned.
func (m *Machine[S, E]) Finished(gen uint64) {
	if !m.Live(gen) {
		return
	}
	r := &m.work.tasks
	if t := r.live[gen]; t.Kind == Named {
		delete(r.named, t.Name)
	} else {
		delete(r.ofState, gen)
	}
	delete(r.live, gen)
}

// TaskCount returns the number of live tasks.
func (m *Machine[S, E]) TaskCount() int {
	if m.work == nil {
		return 0
	}
	return len(m.work.tasks.live)
}

func (m *Machine[S, E]) cancel(gen uint64) {
	t := m.work.tasks.live[gen]
	m.Finished(gen)
	m.host.CancelTask(t)
}

func (m *Machine[S, E]) cancelNamedTask(name string) {
	if gen, ok := m.work.tasks.named[name]; ok {
		m.cancel(gen)
	}
}

func (m *Machine[S, E]) cancelStateTasks() {
	if gens := m.work.tasks.ofState; len(gens) > 0 {
		for _, gen := range slices.Sorted(maps.Keys(gens)) {
			m.cancel(gen)
		}
	}
}
