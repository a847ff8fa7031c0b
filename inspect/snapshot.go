package inspect

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-go/heddle/internal/hook/observe"
)

// A snapshot is a sample in the shape in which it is shown. It belongs to one request.
type snapshot struct {
	config
	root *item
	all  []*item // children before their parents
	dump *dump   // nil if none was worth taking

	// Caches.
	states map[any]*state
	funcs  map[observe.Code]*function
}

func newSnapshot(c config, root *item) *snapshot {
	s := &snapshot{config: c, root: root, states: map[any]*state{}, funcs: map[observe.Code]*function{}}
	s.shape(root)
	return s
}

// find returns the item with that id, or nil.
func (s *snapshot) find(id string) *item {
	number, err := strconv.ParseUint(id, 36, 64)
	if err != nil {
		return nil
	}
	i := slices.IndexFunc(s.all, func(it *item) bool { return it.id() == number })
	if i < 0 {
		return nil
	}
	return s.all[i]
}

// shape gives it and all below it their kinds, makes items of tasks and workers, and
// folds away the library's own wrappers.
func (s *snapshot) shape(it *item) {
	if it.Child != nil {
		foldChild(it)
	}
	var leaves []*item
	switch {
	case it.Machine != nil:
		s.shapeMachine(it)
		leaves = s.foldMachine(it)
	case it.Scope != nil:
		it.kind = kindScope
		leaves = s.taskItems(it, nil)
	case it.Service != nil:
		it.kind, it.task = kindService, it.Service
		it.Label = s.function(it.Service.Func).Name
	case it.Keyed != nil:
		it.kind = kindKeyed
		it.Label = cmp.Or(it.Label, s.function(it.Keyed.Spec).Name)
	case it.Supervisor != nil:
		it.kind = kindSupervisor
	case it.Pool != nil:
		it.kind = kindPool
		for i := range it.Pool.Workers {
			leaves = append(leaves, it.leaf(kindWorker, strconv.Itoa(i), i))
		}
	case it.Durable != nil:
		it.kind = kindEngine
		it.Label = cmp.Or(it.Label, it.Durable.Namespace())
	case it.Child != nil:
		it.kind = kindChild
	}
	if leaves != nil {
		it.children = append(it.children, leaves...)
	}
	it.children = slices.DeleteFunc(it.children, s.runsEngine)
	for _, child := range it.children {
		child.parent = it
		s.shape(child)
	}
	s.all = append(s.all, it)
}

// runsEngine reports whether it is the service behind a durable engine, which has a row
// of its own. Once cancelled it is shown, since it may be what holds a scope up.
func (s *snapshot) runsEngine(it *item) bool {
	return it.Service != nil && !it.Service.Cancelled && strings.Contains(s.function(it.Service.Func).File, "/durable/internal/host/")
}

func (s *snapshot) shapeMachine(it *item) {
	it.kind, it.state = kindMachine, s.stateOf(it.Machine.State)
	if it.Label == "" {
		it.Label = s.function(it.Machine.Handler).Name
	}
}

// leaf returns an item for a part of it that is no Source.
func (it *item) leaf(k kind, label string, index int) *item {
	return &item{Node: observe.Node{Label: label}, source: it.source, at: it.at, symptoms: it.symptoms, kind: k, index: index}
}

// foldChild makes one item of a supervisor's child and the machine or supervisor
// that it consists of.
func foldChild(it *item) {
	if len(it.children) != 1 {
		return
	}
	only := it.children[0]
	isWrapper := only.Scope != nil && only.Label == it.Label && len(only.Scope.Tasks) == 0
	if isWrapper && len(only.children) == 1 {
		only = only.children[0]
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
	i := slices.IndexFunc(it.children, func(child *item) bool { return child.source == it.Machine.Scope })
	if i < 0 {
		return tasks
	}
	scope, works := it.children[i], map[observe.Code]bool{}
	for _, t := range it.Machine.Tasks {
		works[observe.CodeOf(t.Func)] = true
	}
	it.children = slices.Replace(it.children, i, i+1, scope.children...)
	return append(tasks, s.taskItems(scope, works)...)
}

// taskItems returns an item for each task of it, except those of some functions.
func (s *snapshot) taskItems(it *item, except map[observe.Code]bool) (items []*item) {
	tasks := it.tasks()
	if len(tasks) == 0 {
		return nil
	}
	alike := map[taskKey]int{}
	for i := range tasks {
		t := &tasks[i]
		key := keyOf(t)
		if except[key.code] {
			continue
		}
		leaf := it.leaf(kindTask, cmp.Or(t.Name, s.function(t.Func).Name), alike[key])
		leaf.task = t
		alike[key]++
		items = append(items, leaf)
	}
	return items
}

// A state is a machine's state, named.
type state struct {
	name string   // for a nested one, its path: "Connected/Ready"
	path []string // the names in that, the root first; nil if it is not nested
}

func nestedState(path []string) *state { return &state{strings.Join(path, "/"), path} }

// nameState names a state, as observe.Machine and observe.Transition give it.
func nameState(value any) *state {
	nested, ok := value.(observe.Nested)
	if !ok {
		return &state{name: observe.StateName(value)}
	}
	var path []string
	for _, s := range nested.Path() {
		path = append(path, observe.StateName(s))
	}
	return nestedState(path)
}

// stateOf is nameState, remembered for the states that very many machines may share.
func (s *snapshot) stateOf(value any) *state {
	kind := reflect.ValueOf(value).Kind()
	_, nested := value.(observe.Nested)
	if kind > reflect.Uintptr && kind != reflect.String && !nested {
		return nameState(value) // it might not be a valid key
	}
	named := s.states[value]
	if named == nil {
		named = nameState(value)
		s.states[value] = named
	}
	return named
}

// is reports whether name is that of the state or of one of its ancestors, alone or
// as a path.
func (s *state) is(name string) bool {
	return s.name == name || s.path != nil && (slices.Contains(s.path, name) || strings.HasPrefix(s.name, name+"/"))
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
