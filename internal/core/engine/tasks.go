package engine

import (
	"cmp"
	"slices"
)

// A Task is one run of a source. What it emits counts only while it is live: a
// driver checks Live as it takes each such event from the mailbox, and calls
// Finished when it has taken the last.
type Task struct {
	Gen    uint64 // the task's generation, which is never 0 and never repeats
	Kind   Kind   // OfState or Named
	Name   string // of a named task
	Level  int    // of a state task's state
	Handle any    // the driver's own, from Host.StartTask
}

// A taskTable holds the live tasks. Each owner has a list of its own, so leaving a
// state costs only as much as that state has tasks. The nil *taskTable is empty.
type taskTable struct {
	named   taskList
	ofState []taskList        // by level
	byName  map[string]uint64 // generations of the named tasks; nil until there are many
	count   int               // of all live tasks
}

// few is the number of tasks or resources that a search goes through one by one.
// A map is made only for more, since it takes as much memory as an idle machine.
const few = 8

// A taskList holds tasks in the order started, which is that of their generations.
// Removing one leaves a hole, until half of the list is holes.
//
// A map would not do here. It never shrinks, so after a burst of tasks every
// change of state would walk through all its empty buckets.
type taskList struct {
	tasks []Task
	holes int
}

// hole is the Kind of a Task that has been removed from its list.
const hole Kind = 255

// find returns the live task of that generation, or nil.
func (l *taskList) find(gen uint64) *Task {
	i, found := slices.BinarySearchFunc(l.tasks, gen, func(t Task, gen uint64) int { return cmp.Compare(t.Gen, gen) })
	if !found || l.tasks[i].Kind == hole {
		return nil
	}
	return &l.tasks[i]
}

// remove takes out t, which find has returned.
func (l *taskList) remove(t *Task) {
	*t = Task{Gen: t.Gen, Kind: hole}
	l.holes++
	if l.holes > len(l.tasks)/2 {
		l.tasks = slices.DeleteFunc(l.tasks, func(t Task) bool { return t.Kind == hole })
		l.holes = 0
		l.tasks = shrunk(l.tasks)
	}
}

func (l *taskList) reset() {
	clear(l.tasks)
	*l = taskList{tasks: shrunk(l.tasks[:0])}
}

// shrunk returns s, or a copy if s uses little of a large array.
func shrunk[T any](s []T) []T {
	if cap(s) > few && len(s) < cap(s)/4 {
		return append([]T(nil), s...)
	}
	return s
}

func (tt *taskTable) len() int {
	if tt == nil {
		return 0
	}
	return tt.count
}

// add enters a task that is newer than all the others.
func (tt *taskTable) add(t Task) {
	list := &tt.named
	if t.Kind == OfState {
		for len(tt.ofState) <= t.Level {
			tt.ofState = append(tt.ofState, taskList{})
		}
		list = &tt.ofState[t.Level]
	}
	list.tasks = append(list.tasks, t)
	tt.count++

	switch {
	case t.Kind == OfState:
	case tt.byName != nil:
		tt.byName[t.Name] = t.Gen
	case len(list.tasks) > few:
		tt.byName = make(map[string]uint64)
		for _, t := range list.tasks {
			if t.Kind != hole {
				tt.byName[t.Name] = t.Gen
			}
		}
	}
}

// find returns the live task of that generation and its list, or nils.
func (tt *taskTable) find(gen uint64) (*Task, *taskList) {
	if tt == nil {
		return nil, nil
	}
	for level := range tt.ofState {
		list := &tt.ofState[level]
		if t := list.find(gen); t != nil {
			return t, list
		}
	}
	if t := tt.named.find(gen); t != nil {
		return t, &tt.named
	}
	return nil, nil
}

// findNamed returns the live task of that name, or nil.
func (tt *taskTable) findNamed(name string) *Task {
	if tt == nil {
		return nil
	}
	if tt.byName != nil {
		return tt.named.find(tt.byName[name])
	}
	for i := range tt.named.tasks {
		if t := &tt.named.tasks[i]; t.Kind != hole && t.Name == name {
			return t
		}
	}
	return nil
}

func (tt *taskTable) remove(t *Task, from *taskList) {
	if t.Kind == Named {
		delete(tt.byName, t.Name)
	}
	from.remove(t)
	tt.count--
}

// reset forgets every task.
func (tt *taskTable) reset() {
	for level := range tt.ofState {
		tt.ofState[level].reset()
	}
	tt.named.reset()
	tt.byName, tt.count = nil, 0
}

// taskTable returns the machine's table, which may be nil.
func (m *Machine[S, E]) taskTable() *taskTable {
	if m.work == nil {
		return nil
	}
	return m.work.tasks
}

func (m *Machine[S, E]) needTaskTable() *taskTable {
	w := m.needWork()
	if w.tasks == nil {
		w.tasks = new(taskTable)
	}
	return w.tasks
}

// Task returns the task of that generation, if it is live.
func (m *Machine[S, E]) Task(gen uint64) (_ Task, live bool) {
	if t, _ := m.taskTable().find(gen); t != nil {
		return *t, true
	}
	return Task{}, false
}

// Live reports whether the task of that generation is neither cancelled nor
// finished.
func (m *Machine[S, E]) Live(gen uint64) bool {
	t, _ := m.taskTable().find(gen)
	return t != nil
}

// Finished forgets a task that has ended by itself, if it is still live.
func (m *Machine[S, E]) Finished(gen uint64) {
	if t, list := m.taskTable().find(gen); t != nil {
		m.work.tasks.remove(t, list)
	}
}

// TaskCount returns the number of live tasks.
func (m *Machine[S, E]) TaskCount() int { return m.taskTable().len() }

// startTask starts a task for the state at that level, or under a name.
func (m *Machine[S, E]) startTask(kind Kind, name string, level int, req *taskRequest[E]) {
	if kind == Named {
		m.cancelNamedTask(name)
		level = 0
	}
	t := Task{Gen: m.nextGen(), Kind: kind, Name: name, Level: level}
	t.Handle = m.host.StartTask(t, req.source, req.site)
	m.needTaskTable().add(t)
}

func (m *Machine[S, E]) cancelNamedTask(name string) {
	tt := m.taskTable()
	if t := tt.findNamed(name); t != nil {
		cancelled := *t
		tt.remove(t, &tt.named)
		m.host.CancelTask(cancelled)
	}
}

func (m *Machine[S, E]) cancelStateTasks(level int) {
	if tt := m.taskTable(); tt != nil && level < len(tt.ofState) {
		m.cancelAll(&tt.ofState[level])
	}
}

func (m *Machine[S, E]) cancelNamedTasks() {
	if tt := m.taskTable(); tt != nil {
		tt.byName = nil
		m.cancelAll(&tt.named)
	}
}

// cancelAll cancels the tasks of a list, oldest first. Each becomes a hole before
// the Host is told, so none is cancelled twice even if the Host panics.
func (m *Machine[S, E]) cancelAll(list *taskList) {
	for i, t := range list.tasks {
		if t.Kind != hole {
			list.tasks[i].Kind = hole
			list.holes++
			m.work.tasks.count--
			m.host.CancelTask(t)
		}
	}
	list.reset()
}
