package inspect

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"

	"github.com/heddle-go/heddle/internal/hook/observe"
)

// A snapshot is a sample in the shape in which it is shown.
type snapshot struct {
	config
	root    *item
	all     []*item                     // children before their parents
	waiters map[observe.Source][]waiter // by whom they wait for

	// Caches.
	awaited map[observe.Source]ref
	states  map[any]string
	funcs   map[observe.Code]*function
}

type waiter struct {
	op   string
	item *item
}

func newSnapshot(c config, root *item) *snapshot {
	s := &snapshot{
		config: c, root: root, waiters: map[observe.Source][]waiter{},
		awaited: map[observe.Source]ref{}, states: map[any]string{}, funcs: map[observe.Code]*function{},
	}
	s.shape(root)
	return s
}

// shape makes items of tasks and workers, folds away the library's own wrappers,
// and puts trouble first.
func (s *snapshot) shape(it *item) {
	if it.Child != nil {
		foldChild(it)
	}
	var leaves []*item
	switch {
	case it.Machine != nil:
		it.kind, it.Label, it.state = kindMachine, s.machineLabel(it), s.stateName(it.Machine.State)
		for _, w := range it.Machine.Waits {
			s.waiters[w.On] = append(s.waiters[w.On], waiter{w.Op, it})
		}
		leaves = s.foldMachine(it)
	case it.Scope != nil:
		it.kind, leaves = kindScope, s.taskItems(it, nil)
	case it.Service != nil:
		it.kind, it.task, it.Label = kindService, it.Service, s.function(it.Service.Func).Name
	case it.Supervisor != nil:
		it.kind = kindSupervisor
	case it.Pool != nil:
		it.kind = kindPool
		for i := range it.Pool.Workers {
			leaves = append(leaves, it.leaf(kindWorker, strconv.Itoa(i), i))
		}
	case it.Child != nil:
		it.kind = kindChild
	}
	if leaves != nil {
		it.kids = append(it.kids, leaves...)
	}
	for _, kid := range it.kids {
		kid.parent = it
		s.shape(kid)
		it.rank, it.troubled = max(it.rank, kid.rank), it.troubled+kid.troubled
	}
	if it.rank > 0 {
		slices.SortStableFunc(it.kids, worstFirst)
	}
	if s.diagnose(it); it.troubles != nil {
		it.rank, it.troubled = max(it.rank, it.troubles[0].rank), it.troubled+1
	}
	s.all = append(s.all, it)
}

func worstFirst(a, b *item) int { return cmp.Compare(b.rank, a.rank) }

func (it *item) leaf(k kind, label string, index int) *item {
	return &item{Node: observe.Node{Label: label}, source: it.source, at: it.at, signs: it.signs, kind: k, index: index}
}

// foldChild makes one item of a supervisor's child and the machine or supervisor
// that it consists of.
func foldChild(it *item) {
	if len(it.kids) != 1 {
		return
	}
	only := it.kids[0]
	if only.Scope != nil && only.Label == it.Label && len(only.Scope.Tasks) == 0 && len(only.kids) == 1 {
		only = only.kids[0]
	}
	if only.Machine != nil || only.Supervisor != nil {
		only.Child, only.childID, only.parent = it.Child, it.Label, it.parent
		only.Label = cmp.Or(only.Label, it.Label)
		*it = *only
	}
}

// foldMachine gives a machine what its own scope holds, and returns the tasks of
// both. A Work is in both, and only the machine knows its name and context.
func (s *snapshot) foldMachine(it *item) []*item {
	tasks := s.taskItems(it, nil)
	i := slices.IndexFunc(it.kids, func(kid *item) bool { return kid.source == it.Machine.Scope })
	if i < 0 {
		return tasks
	}
	scope, works := it.kids[i], map[observe.Code]bool{}
	for _, t := range it.Machine.Tasks {
		works[observe.CodeOf(t.Func)] = true
	}
	it.kids = slices.Replace(it.kids, i, i+1, scope.kids...)
	return append(tasks, s.taskItems(scope, works)...)
}

func (s *snapshot) taskItems(it *item, except map[observe.Code]bool) (items []*item) {
	tasks := it.tasks()
	if len(tasks) == 0 {
		return nil
	}
	alike := map[taskKey]int{}
	for i := range tasks {
		t := &tasks[i]
		if key := keyOf(t); !except[key.code] {
			leaf := it.leaf(kindTask, cmp.Or(t.Name, s.function(t.Func).Name), alike[key])
			alike[key]++
			leaf.task = t
			items = append(items, leaf)
		}
	}
	return items
}

func (s *snapshot) machineLabel(it *item) string {
	if it.Label == "" {
		return s.function(it.Machine.Handler).Name
	}
	return it.Label
}

func (s *snapshot) stateName(state any) string {
	if k := reflect.ValueOf(state).Kind(); k > reflect.Uintptr && k != reflect.String {
		return observe.StateName(state) // it might not be a valid key
	}
	name, ok := s.states[state]
	if !ok {
		name = observe.StateName(state)
		s.states[state] = name
	}
	return name
}

func (s *snapshot) function(fn any) *function {
	code := observe.CodeOf(fn)
	f := s.funcs[code]
	if f == nil {
		f = new(function(observe.FuncOf(fn)))
		s.funcs[code] = f
	}
	return f
}

// functionOf returns a task's function or a machine's handler, or else nil.
func (s *snapshot) functionOf(it *item) *function {
	switch {
	case it.task != nil:
		return s.function(it.task.Func)
	case it.Machine != nil:
		return s.function(it.Machine.Handler)
	}
	return nil
}
